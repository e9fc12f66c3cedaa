"""A simulation from its banks to its folder, as `simulate` and `demo` run it."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from qfraud.core.memory import release_memory
from qfraud.data.names import column_key
from qfraud.data.transactions import Transactions
from qfraud.federation.events import Events
from qfraud.federation.messages import RunConfig
from qfraud.federation.participant import Participant
from qfraud.inference.history import card_metrics
from qfraud.model_api.model_file import Model
from qfraud.model_api.settings import TrainingSettings
from qfraud_client.gain import bank_gain
from qfraud_lab.history import write_history
from qfraud_lab.recorded import recorded
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.simulation import Banks, participants_for, simulate_with

log = logging.getLogger(__name__)


def whole_run(
    banks: Banks,
    settings: SimulationSettings,
    folder: Path | None,
    overwrite: bool,
    events: Events,
    *,
    progress: AbstractContextManager[object],
    gains: bool = False,
    more: Callable[[], dict[str, Any]] = dict,
) -> dict[str, Any]:
    """Returns the summary, with each bank's `gains` if they are wanted, and what `more` gives."""
    training = TrainingSettings.pick(settings)
    with recorded(folder, settings, len(banks.shards), overwrite, events) as finish:
        participants = participants_for(banks.shards, settings)
        with progress:
            outcome = simulate_with(participants, settings, events)
        summary, model = banks.summary(outcome, events), outcome.model
        summary |= _by_card(banks, participants, training, outcome.tested)
        if gains:
            log.info("Training each bank's own models")
            summary["bank_gains"] = {p.name: bank_gain(p, training, model) for p in participants}
        del participants
        if model.card.plan.history:
            release_memory()  # theirs, to make room for the store
        summary |= more()
        if folder:
            write_history(folder, banks.shards, model, settings.bank and column_key(settings.bank))
        finish(outcome, summary)
    return summary


def _by_card(
    banks: Banks, participants: Sequence[Participant], settings: TrainingSettings, model: Model
) -> dict[str, Any]:
    if (timeline := model.card.plan.data_schema.timeline) is None:
        return {}
    works = (participant.work(RunConfig(settings, model.card.plan)) for participant in participants)
    scores = np.concatenate([work.scores("test", model.weights, rough=False) for work in works])
    tested = [Transactions.of(shard.test.labelled(), timeline) for shard in banks.shards]
    return card_metrics(scores, Transactions.stack(tested), timeline)
