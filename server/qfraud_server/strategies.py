"""Flower's strategies by name. Those that begin with a mean take it from secure aggregation."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from flwr.app import ConfigRecord, Message
from flwr.serverapp import Grid
from flwr.serverapp import strategy as flower
from flwr.serverapp.strategy.fedopt import FedOpt

from qfraud.core.arrays import Floats
from qfraud.federation import wire
from qfraud.federation.messages import Update
from qfraud.privacy.settings import FEWEST_TO_OUTVOTE, ROBUST_STRATEGIES, PrivacySettings, Strategy

log = logging.getLogger(__name__)

logging.getLogger("flwr").setLevel(logging.WARNING)

# A strategy that saw the real grid would wait without a limit for a node that left as it counted.
# It writes the request for this one node, and the roll call sends that to all.
_ONE_NODE = cast(Grid, SimpleNamespace(get_node_ids=lambda: [0]))
_ANY: dict[str, Any] = {"min_train_nodes": 0, "min_available_nodes": 0}


def _or(given: float | None, default: float) -> float:
    return default if given is None else given


def _adaptive(settings: PrivacySettings) -> dict[str, Any]:
    rate, momentum = _or(settings.server_learning_rate, 0.03), _or(settings.server_momentum, 0.9)
    return {"eta": rate, "beta_1": momentum, **_ANY}


_STRATEGIES: dict[Strategy, Callable[[PrivacySettings], flower.FedAvg]] = {
    "fedavg": lambda s: flower.FedAvg(**_ANY),
    "fedprox": lambda s: flower.FedProx(proximal_mu=s.proximal_weight, **_ANY),
    "fedavgm": lambda s: flower.FedAvgM(
        server_learning_rate=_or(s.server_learning_rate, 1.0),
        server_momentum=_or(s.server_momentum, 0.5),
        **_ANY,
    ),
    "fedadam": lambda s: flower.FedAdam(**_adaptive(s)),
    "fedyogi": lambda s: flower.FedYogi(**_adaptive(s)),
    "median": lambda s: flower.FedMedian(**_ANY),
    "trimmed-mean": lambda s: flower.FedTrimmedAvg(**_ANY),
    "krum": lambda s: flower.Krum(**_ANY),
    "multi-krum": lambda s: flower.MultiKrum(**_ANY),
}


class Aggregator:
    """One round of a strategy. `momenta`, end to end, are all that it needs of earlier rounds."""

    def __init__(
        self,
        settings: PrivacySettings,
        number: int,
        weights: Floats,
        config: ConfigRecord,
        momenta: Floats,
    ) -> None:
        self._settings, self._number = settings, number
        strategy = self._strategy = _STRATEGIES[settings.strategy](settings)
        rows = momenta.reshape(-1, len(weights))
        if isinstance(strategy, flower.FedAvgM) and len(rows):
            strategy.momentum_vector = list(rows)
        elif isinstance(strategy, FedOpt) and len(rows):
            strategy.m_t, strategy.v_t = ({wire.VALUES: row} for row in rows)
        arrays = wire.pack_array(weights)
        (self.request,) = strategy.configure_train(number, arrays, config, _ONE_NODE)

    def combine(self, updates: Sequence[Update], absent: int = 0) -> tuple[Floats, float]:
        """The next weights, and the mean loss. `absent` clients of the run sent no update."""
        strategy = self._strategy
        if self._settings.strategy in ROBUST_STRATEGIES:
            # A client that lies would lie about its rows too.
            updates = [replace(u, aggregation_weight=1.0) for u in updates if u.aggregation_weight]
            self._distrust(len(updates), absent)
        # Packed afresh, so that the strategy sees nothing that has not been checked.
        replies = [Message(wire.pack_update(u), reply_to=self.request) for u in updates]
        arrays, metrics = strategy.aggregate_train(self._number, replies)
        assert arrays is not None
        assert metrics is not None
        return wire.unpack_array(arrays), float(np.asarray(metrics["loss"]))

    def _distrust(self, updates: int, absent: int) -> None:
        strategy, bad = self._strategy, self._settings.distrusted(updates + absent, updates)
        if self._settings.outvotes and updates < FEWEST_TO_OUTVOTE:
            log.warning("Round %d has too few updates for a bad one to be outvoted", self._number)
        if isinstance(strategy, flower.FedTrimmedAvg):
            strategy.beta = (bad + 0.25) / updates  # Flower rounds the product down
        elif isinstance(strategy, flower.MultiKrum):
            # Krum measures an update against its n - f - 2 nearest. With fewer than `bad` of those,
            # liars who agree would be measured only against each other.
            strategy.num_malicious_nodes = min(bad, updates - 2 - bad)
            if not isinstance(strategy, flower.Krum):
                strategy.num_nodes_to_select = updates - bad

    def momenta(self) -> Floats:
        strategy, rows = self._strategy, []
        if isinstance(strategy, flower.FedAvgM):
            rows = strategy.momentum_vector or []
        elif isinstance(strategy, FedOpt):
            rows = [state[wire.VALUES] for state in (strategy.m_t, strategy.v_t) if state]
        return np.array(rows, np.float64).ravel()
