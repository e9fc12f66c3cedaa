"""The columns that a bank works out for each scored account or transfer."""

import numpy as np
import pandas as pd

from qfraud.core.arrays import Floats, Integers
from qfraud.data.cells import ENTITY_INDEX
from qfraud.data.graph import TransferGraph
from qfraud.features.derivations import DERIVED, RECEIVER, TRANSFER_AMOUNT
from qfraud.features.graph import walks


def own_features(graph: TransferGraph, units: Integers) -> pd.DataFrame:
    """Indexed by unit. For a transfer, its sender's and its receiver's totals until then."""
    seeds, times = graph.horizons(units, None)
    # An account is totalled once, but a hub's transfers would each go over all earlier ones.
    reach = walks.REACH if graph.scores_transfers else len(graph.events.others)
    columns: dict[str, Floats] = {}
    for prefix, accounts in zip((DERIVED, RECEIVER), seeds.T, strict=False):
        totals = walks.totals(graph.events, np.ascontiguousarray(accounts), times, reach)
        columns |= {prefix + name: own for name, own in zip(walks.TOTALS, totals.T, strict=True)}
    loops = walks.loops(graph.events, seeds, times)
    columns |= {DERIVED + name: own for name, own in zip(walks.LOOPS, loops.T, strict=True)}
    if graph.scores_transfers:
        columns[TRANSFER_AMOUNT] = graph.amounts[units]
    # Single precision halves what is most of a bank's memory.
    single = {name: own.astype(np.float32) for name, own in columns.items()}
    return pd.DataFrame(single, pd.Index(units, name=ENTITY_INDEX))
