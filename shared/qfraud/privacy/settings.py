"""The settings that decide what the server sees of each bank, and what it makes of that."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from qfraud.core.errors import InputError
from qfraud.core.options import Options
from qfraud.privacy.secure_aggregation import SMALLEST_GROUP

Strategy = Literal[
    "fedavg",
    "fedprox",
    "fedavgm",
    "fedadam",
    "fedyogi",
    "median",
    "trimmed-mean",
    "krum",
    "multi-krum",
]
ROBUST_STRATEGIES = ("median", "trimmed-mean", "krum", "multi-krum")
DEFAULT_DELTA = 1e-6
_BAD_FRACTION = 0.2
FEWEST_TO_OUTVOTE = 3  # of two updates, neither can be told to be the bad one

_SETTINGS_OF = {
    "proximal_mu": ("fedprox",),
    "server_learning_rate": ("fedavgm", "fedadam", "fedyogi"),
    "server_momentum": ("fedavgm", "fedadam", "fedyogi"),
    "bad_share": ROBUST_STRATEGIES[1:],
}
WHY_NOT_TWO = "secure aggregation needs 3 clients: of two, each could work out the other's numbers"


class PrivacySettings(Options):
    secure_sums: bool | None = Field(
        None, description="secure aggregation (default: on with three or more clients)"
    )
    epsilon: float | None = Field(
        None, ge=0.01, le=1000, description="the budget of differential privacy for one transaction"
    )
    delta: float | None = Field(
        None, ge=1e-15, le=0.01, description=f"the δ beside it (default: {DEFAULT_DELTA:g})"
    )
    sampling_rate: float | None = Field(
        None, ge=1e-6, le=1, description="with epsilon, each row's chance to be in a step"
    )
    strategy: Strategy = Field(
        "fedavg", description="how updates are combined; the last four need them in the clear"
    )
    proximal_mu: float | None = Field(
        None, gt=0, le=1000, description="the weight μ of FedProx's proximal term (default: 0.01)"
    )
    server_learning_rate: float | None = Field(
        None, gt=0, le=10, description="the server's step (fedavgm: 1; fedadam, fedyogi: 0.03)"
    )
    server_momentum: float | None = Field(
        None, ge=0, lt=1, description="the server's momentum (fedavgm: 0.5; fedadam, fedyogi: 0.9)"
    )
    bad_share: float | None = Field(
        None,
        ge=0,
        lt=0.5,
        description=f"fraction of clients that the strategy distrusts (default: {_BAD_FRACTION})",
    )

    @model_validator(mode="after")
    def _each_has_a_use(self) -> Self:
        for name, strategies in _SETTINGS_OF.items():
            if getattr(self, name) is not None and self.strategy not in strategies:
                raise ValueError(f"{name} is a setting of the strategy {' or '.join(strategies)}")
        for name in ("delta", "sampling_rate"):
            if getattr(self, name) is not None and self.epsilon is None:
                raise ValueError(f"{name} needs an epsilon")
        return self

    @property
    def budget_delta(self) -> float:
        return self.delta or DEFAULT_DELTA

    @property
    def proximal_weight(self) -> float:
        """The weight of FedProx's term in each client's loss."""
        return (self.proximal_mu or 0.01) if self.strategy == "fedprox" else 0.0

    @property
    def outvotes(self) -> bool:
        """Whether the strategy is meant to withstand a bad update."""
        return self.strategy in ROBUST_STRATEGIES and self.bad_share != 0

    def distrusted(self, clients: int, updates: int) -> int:
        """How many of a round's `updates` to distrust, in a run of `clients`.

        The fraction is of all clients, since those that miss a round may be the honest ones.
        """
        fraction = _BAD_FRACTION if self.bad_share is None else self.bad_share
        rounded_up = math.ceil(round(fraction * clients, 9))  # 0.28 * 25 is a hair over 7
        return min(rounded_up, (updates - 1) // 2)

    def require_a_majority(self, clients: int) -> None:
        if self.outvotes and clients < FEWEST_TO_OUTVOTE:
            raise InputError(
                f"the strategy {self.strategy} needs {FEWEST_TO_OUTVOTE} clients to outvote a bad "
                f"one, and this run has {clients}; use more clients, or the strategy fedavg"
            )

    def masks_sums(self, clients: int) -> bool:
        return self.secure_sums is not False and clients >= SMALLEST_GROUP

    def masks_updates(self, clients: int) -> bool:
        return self.masks_sums(clients) and self.strategy not in ROBUST_STRATEGIES

    def needs_in_the_clear(self, clients: int) -> tuple[Literal["updates", "all"], str] | None:
        """What the clients must agree to send unmasked, and why."""
        if clients < SMALLEST_GROUP:
            if self.secure_sums:
                raise InputError(WHY_NOT_TWO)
            return "all", WHY_NOT_TWO
        if self.secure_sums is False:
            return "all", "secure aggregation is turned off"
        if self.strategy in ROBUST_STRATEGIES:
            return "updates", f"the strategy {self.strategy} compares the banks' updates"
        return None
