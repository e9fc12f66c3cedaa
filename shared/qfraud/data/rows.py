"""Labelled rows, and the ways to hold some of them out."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qfraud.arrays import Flags, Floats
from qfraud.data.dataset import Dataset
from qfraud.data.labels import LabelReader
from qfraud.data.roles import Roles
from qfraud.data.times import times
from qfraud.errors import InputError
from qfraud.graph.transfers import TransferGraph

log = logging.getLogger(__name__)

TEST_SHARE = 0.2


@dataclass(frozen=True)
class Rows:
    frame: pd.DataFrame  # tidy columns that may become features
    labels: NDArray[np.int8]  # in a graph, -1 stands for none
    time: str | None = None  # the frame's time column
    graph: TransferGraph | None = None  # whose units the frame's index numbers

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, chosen: NDArray[Any]) -> Self:
        return replace(self, frame=self.frame.iloc[chosen], labels=self.labels[chosen])

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        labels = np.concatenate([part.labels for part in parts])
        graph = parts[0].graph if all(part.graph is parts[0].graph for part in parts) else None
        return cls(pd.concat([part.frame for part in parts]), labels, parts[0].time, graph)

    def labelled(self) -> Self:
        return self if (self.labels >= 0).all() else self.take(self.labels >= 0)

    def presumed_legitimate(self) -> Self:
        return replace(self, labels=np.zeros_like(self.labels))

    def twins(self) -> NDArray[np.intp]:
        """A number for each row, in order of first appearance, which its exact copies share."""
        return pd.factorize(self.fingerprints())[0]

    def fingerprints(self) -> NDArray[np.uint64]:
        columns = self.frame[sorted(self.frame.columns)]
        hashes = pd.util.hash_pandas_object(columns, index=False, categorize=False)
        return np.asarray(hashes, np.uint64)


def read_rows(
    data: Dataset,
    roles: Roles,
    positive: str | None,
    *,
    also: Collection[str] = (),
    both_classes: bool = True,
) -> Rows:
    """The labelled rows of `data`, with the columns that may become features and those `also`."""
    usable = [key for key in data.columns if key not in roles.left_out and key != roles.label]
    if not usable:
        raise InputError(f"{data.name} has no column that could be a feature")
    wanted = list(dict.fromkeys([*usable, *also]))
    frame = data.read({*wanted, roles.label})
    reader = LabelReader(roles.label, positive, data.titles[roles.label])
    labels = reader.read(frame)
    reader.check(both_classes=both_classes)
    rows = Rows(frame[wanted], labels, roles.time)
    if unlabelled := int((labels < 0).sum()):
        log.warning("%s: %d rows have no label, and are left out", data.name, unlabelled)
        return rows.take(labels >= 0)
    return rows


def hold_out_test(rows: Rows, rng: np.random.Generator) -> Flags:
    """The latest fifth of the rows, or a random fifth of each class if they have no time."""
    if rows.time is None:
        return hold_out_at_random(rows, TEST_SHARE, rng)
    return _latest(times(rows.frame[rows.time]), rows.time)


def hold_out_at_random(rows: Rows, share: float, rng: np.random.Generator) -> Flags:
    """`share` of each class. Copies of a row stay on one side."""
    twins = rows.twins()
    labels = np.zeros(twins.max(initial=-1) + 1, np.int8)
    labels[twins] = rows.labels
    held = np.zeros(len(labels), bool)
    for label in (0, 1):
        members = rng.permutation(np.flatnonzero(labels == label))
        # Rounding at random keeps the share right over many banks with a fraud or two each.
        held[members[: int(share * len(members) + rng.random())]] = True
    return held[twins]


def _latest(moments: Floats, column: str) -> Flags:
    """Rows of one moment stay on one side. Rows with no time count as early."""
    distinct, counts = np.unique(np.nan_to_num(moments, nan=-np.inf), return_counts=True)
    if len(distinct) < 2:
        raise InputError(
            f"all rows have the same time in {column!r}, so none are the latest; "
            "leave the column out with --ignore"
        )
    share_later = 1 - np.cumsum(counts)[:-1] / len(moments)
    later: Flags = moments > distinct[np.argmin(abs(share_later - TEST_SHARE))]
    return later
