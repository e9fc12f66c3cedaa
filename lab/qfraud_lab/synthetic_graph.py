"""A made-up graph of transfers with laundering patterns in it, for the demo and for tests."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from qfraud.core.files import write_atomically
from qfraud.core.seeds import stream

PATTERNS = ("cycle", "fan-in", "fan-out", "scatter-gather")
NOTICE = f"A synthetic graph, with planted rings ({', '.join(PATTERNS)}); no real transfers"
_DAYS, _TRANSFERS_EACH, _FRAUD_FRACTION = 120, 4, 0.1


def synthetic_graph(accounts: int = 3000, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The transfers, and the accounts with their labels.

    Ring members also pay and are paid like anyone. Each link of a ring carries one to three
    transfers within two weeks. Their amounts are similar, and somewhat larger than most.
    """
    rng = stream(seed, "synthetic graph")
    count = accounts * _TRANSFERS_EACH
    busy, popular = (row / row.sum() for row in rng.lognormal(0, [[0.5], [0.9]], (2, accounts)))
    sources, targets = (rng.choice(accounts, count, p=chances) for chances in (busy, popular))
    again = rng.integers(count, size=count // 10)  # regular payments, and some refunds
    sources, targets = (
        np.hstack([one, one[again], other[again[::8]]])
        for one, other in ((sources, targets), (targets, sources))
    )
    amounts, days = rng.lognormal(4.5, 1.1, len(sources)), rng.integers(_DAYS, size=len(sources))
    transfers = [*zip(sources, targets, amounts, days, strict=True)]

    labels, free = np.zeros(accounts, np.int64), rng.permutation(accounts).tolist()
    while labels.mean() < _FRAUD_FRACTION:
        ring = [free.pop() for _ in range(rng.integers(3, 7))]
        labels[ring] = 1
        amount, day = rng.lognormal(5.8, 0.6), rng.integers(_DAYS - 14)
        for source, target in _links(PATTERNS[rng.integers(len(PATTERNS))], ring):
            for _ in range(rng.integers(1, 4)):
                payment = amount * rng.uniform(0.9, 1.0), day + rng.integers(14)
                transfers.append((source, target, *payment))

    names = np.array([f"A{number:06}" for number in range(accounts)])
    table = pd.DataFrame(transfers, columns=["source", "target", "amount", "time"])
    table = table.assign(source=names[table["source"]], target=names[table["target"]])
    table = table.round(2).sort_values("time", kind="stable", ignore_index=True)
    return table, pd.DataFrame({"account": names, "is_fraud": labels})


def _links(pattern: str, ring: list[int]) -> Iterator[tuple[int, int]]:
    first, *middle, last = ring
    if pattern == "cycle":
        yield from pairwise([*ring, first])
    elif pattern == "fan-in":
        yield from ((member, last) for member in (first, *middle))
    elif pattern == "fan-out":
        yield from ((first, member) for member in (*middle, last))
    else:
        yield from (link for member in middle for link in ((first, member), (member, last)))


def write_synthetic_graph(folder: Path, accounts: int = 3000) -> tuple[Path, Path]:
    """The paths of the transfers and of the accounts."""
    paths = folder / "transfers.csv", folder / "accounts.csv"
    for table, path in zip(synthetic_graph(accounts), paths, strict=True):
        write_atomically(path, table.to_csv(index=False).encode())
    return paths
