"""Labelled rows, and the ways to hold some of them out."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qfraud.core.arrays import Flags, Floats
from qfraud.core.errors import InputError
from qfraud.data.dataset import Dataset
from qfraud.data.graph import TransferGraph
from qfraud.data.labels import LabelReader
from qfraud.data.names import listed
from qfraud.data.roles import Roles
from qfraud.data.times import times

log = logging.getLogger(__name__)

TEST_SHARE = 0.2


@dataclass(frozen=True)
class Rows:
    frame: pd.DataFrame  # tidy columns that may become features
    labels: NDArray[np.int8]  # -1 stands for none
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

    def without(self, columns: Collection[str]) -> Self:
        return replace(self, frame=self.frame.drop(columns=list(columns)))

    def require_columns(self, columns: Collection[str], test_file: str) -> None:
        """Rows to test on need the columns of these, but no time."""
        if missing := [c for c in self.frame.columns if c not in columns and c != self.time]:
            raise InputError(f"the test file {test_file} lacks the columns {listed(missing)}")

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
    keep_unlabelled: bool = False,
) -> Rows:
    """The rows of `data`, with the columns that may become features, and those `also` as written.

    With `keep_unlabelled`, any or all of the labels may be missing, and so may a class.
    """
    usable = [key for key in data.columns if key not in roles.left_out and key != roles.label]
    if not usable:
        raise InputError(f"{data.name} has no column that could be a feature")
    wanted, label = list(dict.fromkeys([*usable, *also])), roles.label
    if label not in data.columns and not keep_unlabelled:
        raise InputError(f"{data.name} lacks the label column {label!r}")
    if label is None or label not in data.columns:
        frame = data.read(wanted, also)
        return Rows(frame[wanted], np.full(len(frame), -1, np.int8), roles.time)
    frame = data.read({*wanted, label}, also)
    reader = LabelReader(label, positive, data.titles[label])
    rows = Rows(frame[wanted], reader.read(frame), roles.time)
    unlabelled = int((rows.labels < 0).sum())
    if unlabelled < len(rows) or not keep_unlabelled:
        reader.check(both_classes=not keep_unlabelled)
    if keep_unlabelled:
        return rows
    if unlabelled:
        log.warning("%s: %s rows have no label, and are left out", data.name, f"{unlabelled:,}")
    return rows.labelled()


def hold_out_test(rows: Rows, rng: np.random.Generator) -> Flags:
    """The latest fifth of the labelled rows, or a random fifth of each class if there is no time.

    Rows with no label go by the same date.
    """
    if rows.time is None:
        return hold_out_at_random(rows, TEST_SHARE, rng)
    moments = np.nan_to_num(times(rows.frame[rows.time]), nan=-np.inf)  # no time counts as early
    labelled = moments[rows.labels >= 0]
    later: Flags = moments > _last_early_moment(labelled if len(labelled) else moments, rows.time)
    return later


def hold_out_at_random(rows: Rows, share: float, rng: np.random.Generator) -> Flags:
    """`share` of each class. Copies of a row stay on one side."""
    twins = rows.twins()
    labels = np.zeros(twins.max(initial=-1) + 1, np.int8)
    labels[twins] = rows.labels
    held = np.zeros(len(labels), bool)
    for label in (0, 1, -1) if (labels < 0).any() else (0, 1):
        members = rng.permutation(np.flatnonzero(labels == label))
        # Rounding at random keeps the share right over many banks with a fraud or two each.
        held[members[: int(share * len(members) + rng.random())]] = True
    return held[twins]


def _last_early_moment(moments: Floats, column: str) -> float:
    """Rows of one moment stay on one side."""
    distinct, counts = np.unique(moments, return_counts=True)
    if len(distinct) < 2:
        raise InputError(
            f"all rows have the same time in {column!r}, so none are the latest; "
            "leave the column out with --ignore"
        )
    share_later = 1 - np.cumsum(counts)[:-1] / len(moments)
    return float(distinct[np.argmin(abs(share_later - TEST_SHARE))])
