"""A network's inputs for some of a bank's rows."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from qfraud.core.arrays import Floats, Integers, chunks
from qfraud.data.names import require_columns
from qfraud.data.rows import Rows
from qfraud.features.pipeline import Pipeline
from qfraud.model_api.network import Inputs, Network

MOST_SUBGRAPHS_HELD = 4096
_MOST_ROWS_HELD = 1 << 16  # with history features
_ACCOUNTS_FOR_A_ROW = 128  # a chunk costs a pass over all accounts, so it grows with the graph


class _OnDemand:
    """Inputs that are made when they are asked for: a subgraph takes about 3 kB, and a row's
    history several times the memory of the row.
    """

    def __init__(self, rows: Rows, prepare: Callable[[Rows], Floats]) -> None:
        self._rows, self._prepare = rows, prepare

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, chosen: Integers) -> Floats:
        return self._prepare(self._rows.take(chosen))

    def scores(self, score: Callable[[Floats], Floats]) -> Floats:
        places, size = np.arange(len(self)), _MOST_ROWS_HELD
        if (graph := self._rows.graph) is not None:
            size = max(MOST_SUBGRAPHS_HELD, graph.accounts // _ACCOUNTS_FOR_A_ROW)
        return np.concatenate([score(self[places[chunk]]) for chunk in chunks(len(self), size)])

    def rough_scores(self, score: Callable[[Floats], Floats]) -> Floats:
        """Of a large class every k-th row is scored, and stands in for the next k - 1."""
        inputs, stand_ins = self._sample
        return score(inputs)[stand_ins]

    @cached_property
    def _sample(self) -> tuple[Floats, Integers]:
        stand_ins = np.arange(len(self))
        most = MOST_SUBGRAPHS_HELD if self._rows.graph else _MOST_ROWS_HELD // 4
        for label in np.unique(self._rows.labels):
            members = np.flatnonzero(self._rows.labels == label)
            stride = -(-len(members) // most)
            stand_ins[members] = members[::stride].repeat(stride)[: len(members)]
        chosen, stand_ins = np.unique(stand_ins, return_inverse=True)
        return self[chosen], stand_ins


class JoinedInputs:
    """Several, end to end, without a copy of them all."""

    def __init__(self, parts: Sequence[Inputs]) -> None:
        self._parts, self._starts = parts, np.cumsum([0, *map(len, parts)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, chosen: Integers) -> Floats:
        owners = np.searchsorted(self._starts, chosen, side="right") - 1
        found = [self._parts[n][chosen[owners == n] - self._starts[n]] for n in np.unique(owners)]
        return np.concatenate(found)[np.argsort(np.argsort(owners, kind="stable"))]


def inputs_of(rows: Rows, network: Network) -> Inputs:
    pipeline, plan = Pipeline(network.plan), network.plan
    require_columns(pipeline.columns, rows.frame.columns, "the data", plan.feature_titles())
    most = MOST_SUBGRAPHS_HELD if plan.data_schema.is_graph else _MOST_ROWS_HELD
    if len(rows) > most and (plan.data_schema.is_graph or plan.history):
        return _OnDemand(rows, lambda some: network.prepare(pipeline(some)))
    return network.prepare(pipeline(rows))


def scores_of(inputs: Inputs, network: Network, weights: Floats, *, rough: bool) -> Floats:
    """`rough` scores are good enough to compare rounds, but not for a threshold or a metric."""
    if not isinstance(inputs, _OnDemand):
        assert isinstance(inputs, np.ndarray)
        return network.checked_scores(weights, inputs)
    scores = inputs.rough_scores if rough else inputs.scores
    return scores(lambda some: network.checked_scores(weights, some))
