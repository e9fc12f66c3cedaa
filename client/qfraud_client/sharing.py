"""A client's shared signals: its part in their exchange, and the file in which it keeps them."""

import logging
from pathlib import Path
from typing import Literal

import numpy as np
from flwr.app import RecordDict
from pydantic import BaseModel, Field

from qfraud.core.array_file import Arrays, read_arrays, write_arrays
from qfraud.core.failures import UnreadableError
from qfraud.features.history.signals import Signal, Signals
from qfraud.features.history.spec import HistorySpec
from qfraud.federation import wire
from qfraud.federation.participant import Participant
from qfraud.privacy.signals import SignalStep
from qfraud.privacy.signals.sharer import NEVER, Sharer, SharerState
from qfraud_client.masking import Masking
from qfraud_client.state import writing_to

log = logging.getLogger(__name__)

SIGNALS_FILE_NAME = "signals.safetensors"


class _Card(BaseModel):
    format_version: Literal[1] = 1
    columns: dict[str, SharerState] = Field(default_factory=dict)
    run: str | None = None  # of the last exchange that came to its end


class Sharing:
    """Without a `folder`, as in a simulation, nothing is written."""

    def __init__(self, participant: Participant, masking: Masking, folder: Path | None) -> None:
        self._participant, self._masking, self._folder = participant, masking, folder
        self._card, arrays = _Card(), Arrays()
        if folder and (path := folder / SIGNALS_FILE_NAME).exists():
            remedy = "restore it, since it says which days must not be summed again"
            self._card, arrays = read_arrays(path, _Card, remedy)
        self._sharers = {
            column: Sharer(participant.name, state, Signal.of_arrays(arrays, column))
            for column, state in self._card.columns.items()
        }
        self._part: Signal | None = None  # this bank's, in the exchange in progress
        self._warned = False
        participant.take_signals(self.signals())

    def signals(self) -> Signals:
        days = (sharer.state.summed["frauds"].through for sharer in self._sharers.values())
        pooled = {column: sharer.pooled for column, sharer in self._sharers.items()}
        return Signals(pooled, max((day for day in days if day != NEVER), default=None))

    def part(
        self, request: RecordDict, history: HistorySpec | None, peers: tuple[str, ...]
    ) -> RecordDict:
        step, sharer = self._asked(request, history)
        if self._part is None or step.stage == "census":
            self._part = self._participant.signal(step.column)
        return self._masking.padded(sharer.words(step, peers, self._part), request)

    def take(self, request: RecordDict, history: HistorySpec | None, run: str) -> SignalStep:
        step, sharer = self._asked(request, history)
        following = sharer.take(step, *self._masking.opened(request, step.size))
        if following.stage == "done":
            self._card.run, self._part = run, None
            self._participant.take_signals(self.signals())
            if (closed := sharer.state.summed["frauds"].closed) != NEVER:
                log.info(
                    "The banks have changed, so the signals up to %s are not summed again",
                    np.datetime64(closed, "D"),
                )
        if self._folder:
            self._card.columns = {name: sharer.state for name, sharer in self._sharers.items()}
            with writing_to(self._folder):
                write_arrays(self._folder / SIGNALS_FILE_NAME, self._card, self.signals().arrays())
        return following

    def warn_if_absent(self, history: HistorySpec | None, run: str) -> None:
        if history and history.shared and self._card.run != run and not self._warned:
            self._warned = True
            log.warning(
                "%s missed this run's exchange of signals, so it trains and scores without them",
                self._participant.name,
            )

    def _asked(self, request: RecordDict, history: HistorySpec | None) -> tuple[SignalStep, Sharer]:
        step = wire.unpack_signal_step(request)
        if history is None or step.column not in history.shared:
            raise UnreadableError("the request is for a column that its run does not share")
        return step, self._sharers.setdefault(step.column, Sharer(self._participant.name))
