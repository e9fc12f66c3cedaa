"""The derivation `GraphTotals`."""

import numpy as np
from numpy.typing import NDArray

from qfraud.core.arrays import Integers
from qfraud.data.graph import TransferGraph
from qfraud.features.graph import walks


def graph_totals(graph: TransferGraph, entities: Integers) -> NDArray[np.float32]:
    """(entities, `GraphTotals.columns`). Single precision halves most of a bank's memory."""
    seeds, times = graph.horizons(entities, None)
    # An account is totalled once, but a hub's transfers would each go over all earlier ones.
    reach = walks.REACH if graph.scores_transfers else len(graph.events.others)
    blocks = [
        walks.totals(graph.events, np.ascontiguousarray(accounts), times, reach).astype(np.float32)
        for accounts in seeds.T
    ]
    amounts = [graph.amounts[entities, None]] if graph.scores_transfers else []
    return np.hstack([*blocks, walks.loops(graph.events, seeds, times), *amounts], dtype=np.float32)
