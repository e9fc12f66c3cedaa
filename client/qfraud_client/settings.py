"""A bank's own settings. The server can change none of them."""

import math
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from pydantic import Field, field_validator

from qfraud.backends.choice import BackendChoice
from qfraud.core.failures import ClearError, LimitError, SharingError
from qfraud.core.options import Options, option_for
from qfraud.data.limits import MAX_COLUMNS
from qfraud.data.names import column_key
from qfraud.data.settings import ColumnSettings, HistorySettings, Names
from qfraud.federation.check_settings import CheckSettings
from qfraud.federation.link import DEFAULT_MESSAGE_MEGABYTES, DEFAULT_PORT, MEGABYTE
from qfraud.model_api.settings import MAX_QUBITS, TrainingSettings
from qfraud.privacy.secure_aggregation import MAX_MEMBERS, NUMBER_BYTES, SMALLEST_GROUP
from qfraud.privacy.settings import WHY_NOT_TWO

if TYPE_CHECKING:
    from qfraud.model_api.plan import Plan


class Consent(Options):
    """How well hidden this bank's numbers must be."""

    allow_clear: Literal["nothing", "updates", "all"] = Field(
        "nothing", description="what this bank will send without a mask, if the server asks"
    )
    min_group: int = Field(
        SMALLEST_GROUP, ge=2, le=MAX_MEMBERS, description="the fewest banks in a sum that it joins"
    )
    min_peer_share: float = Field(
        0.01, ge=0, lt=1, description="the least share of a sum's rows that the others must hold"
    )
    max_epsilon: float | None = Field(
        None, gt=0, description="demand differential privacy, with at most this ε over all runs"
    )
    allow_shared: Names = Field(
        (), description="a column whose frauds this bank counts with the others, if the server asks"
    )

    def check_shared(self, columns: Iterable[str]) -> None:
        for column in columns:
            if column_key(column) not in map(column_key, self.allow_shared):
                raise SharingError(
                    f"the server asks the banks to pool their counts of frauds and transactions "
                    f"for each {column!r}; if the bank agrees to that, add --allow-shared {column}"
                )

    def check_clear(self, settings: TrainingSettings, *, is_update: bool) -> None:
        if self.allow_clear == "all" or (self.allow_clear == "updates" and is_update):
            return
        # A bank is not told how many there are. If no setting explains the request, too few do.
        by_setting = settings.needs_in_the_clear(SMALLEST_GROUP)
        if by_setting and (is_update or by_setting[0] == "all"):
            what, why = by_setting
        else:
            what, why = "all", WHY_NOT_TWO
        raise ClearError(
            f"the server asks for this bank's {'update' if is_update else 'statistics'} without "
            f"a mask, as {why}; if the bank agrees to that, add --allow-clear {what}"
        )


class Limits(Options):
    """The most that a server may ask of this bank."""

    max_qubits: int = Field(MAX_QUBITS, ge=2, description="the most qubits that hold the data")
    max_layers: int = Field(32, ge=1, description="the most repeats of the circuit's layer")
    max_features: int = Field(MAX_COLUMNS, ge=1, description="the most features in a model")
    max_rounds: int = Field(100_000, ge=1, description="the most rounds in a run")
    max_rows_per_round: int = Field(
        10_000_000, ge=2, description="the most that local steps times batch size may come to"
    )
    max_message_mb: int = Field(
        DEFAULT_MESSAGE_MEGABYTES, ge=1, le=1024, description="the largest message, in MiB"
    )

    def check_plan(self, plan: "Plan") -> None:
        hyper = plan.hyperparameters
        self._check(
            max_features=len(plan.features),
            max_qubits=plan.architecture.qubits,
            max_layers=plan.architecture.layers,
            max_rounds=hyper.rounds,
            max_rows_per_round=(hyper.local_steps or 1) * hyper.batch_size,
        )

    def check_answer(self, shape: tuple[int, ...]) -> None:
        self._check(max_message_mb=math.ceil(NUMBER_BYTES * math.prod(shape) / MEGABYTE))

    def _check(self, **asked: int) -> None:
        over = [
            f"{value:,} where {option_for(name)} is {getattr(self, name):,}"
            for name, value in asked.items()
            if value > getattr(self, name)
        ]
        if over:
            raise LimitError(f"the server asks for {', and '.join(over)}")


class Pins(Options):
    """The only banks that this one will be summed with."""

    peer: Names = Field(
        (), description="NAME=FINGERPRINT of a bank; if any is given, join sums with these alone"
    )

    @field_validator("peer")
    @classmethod
    def _are_pins(cls, pins: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r".+=[0-9a-fA-F]{4}(-[0-9a-fA-F]{4}){7}", pin) for pin in pins):
            raise ValueError("each should be NAME=FINGERPRINT, as the client prints its peers")
        return pins

    def pinned(self) -> dict[str, str]:
        return {name: mark.lower() for name, mark in (pin.rsplit("=", 1) for pin in self.peer)}


class NodeSettings(Options):
    server: str = Field(f"127.0.0.1:{DEFAULT_PORT}", description="the server's HOST:PORT")
    patience: float = Field(
        3600, gt=0, description="seconds without the server before the client gives up"
    )


class DataKind(Options):
    graph: bool = Field(
        False, description="read DATA as transfers, for a graph model; --accounts implies it"
    )


class BankSettings(
    Consent, Limits, DataKind, CheckSettings, HistorySettings, ColumnSettings, BackendChoice
):
    pass


class Ending(Options):
    baselines: bool = Field(
        True, description="compare the final model with those that the bank could train alone"
    )


class ClientSettings(NodeSettings, Pins, Ending, BankSettings):
    pass
