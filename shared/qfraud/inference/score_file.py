"""Scoring and evaluating files, batch by batch, in memory that does not grow with them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from qfraud.core.arrays import Floats, Integers
from qfraud.core.files import atomic_file
from qfraud.core.threads import Spread, threaded_map
from qfraud.data.cells import tidy_text
from qfraud.data.dataset import Dataset
from qfraud.data.roles import find_id
from qfraud.data.writer import csv_header, csv_lines
from qfraud.inference.column_explainer import ColumnExplainer
from qfraud.inference.detector import Detector
from qfraud.inference.explanation import Explanation, places_of, require_one
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.model_api.settings import ColumnSettings


class Scored(NamedTuple):
    ids: Any  # Arrow text
    scores: Floats
    reasons_for: Callable[[Integers], list[list[str]]]  # some of these rows


@dataclass(frozen=True)
class Files:
    """What the commands do with a detector and its data."""

    detector: Detector
    data: Dataset
    columns: ColumnSettings

    @staticmethod
    def of(detector: Detector, data: Dataset, columns: ColumnSettings) -> "Files":
        plan = detector.model.card.plan
        if plan.graph is None:
            columns.refuse_graph_options(plan.model)
            return Files(detector, data, columns)

        from qfraud.models.qtgnn.scoring import GraphFiles

        return GraphFiles(detector, data, columns)

    def write_scores(self, out: Path, reasons: int = 0) -> tuple[int, int]:
        return score_files(self.detector, self.data, out, self.columns.id, reasons)

    def explain(self, row: str) -> Explanation:
        return explain_in_files(self.detector, self.data, row, self.columns.id)

    def rehearse(self) -> None:
        score_and_discard(self.detector, self.data, self.columns.id)

    def histogram(self, fraud_rate: float | None) -> ScoreHistogram:
        label, positive = self.columns.label, self.columns.positive
        return evaluate_files(self.detector, self.data, label, positive, fraud_rate)


def score_files(
    detector: Detector, data: Dataset, out: Path, id_title: str | None = None, reasons: int = 0
) -> tuple[int, int]:
    """Write each row's id, score and alert as CSV. Returns the numbers of rows and of alerts."""
    key = _checked_id_column(detector, data, id_title)
    explainer = cache(lambda: ColumnExplainer(detector.model))

    def scored(batch: tuple[Any, pd.DataFrame]) -> Scored:
        ids, frame = batch

        def reasons_for(places: Integers) -> list[list[str]]:
            return explainer().reasons(frame.iloc[places], reasons)

        return Scored(ids, detector.score_tidy(frame), reasons_for)

    title = "row" if key is None else data.titles[key]
    batches = detector.spread(scored, _named_batches(detector, data, key))
    return write_scores(out, title, batches, detector.threshold, reasons, threaded_map)


def _named_batches(
    detector: Detector, data: Dataset, key: str | None
) -> Iterator[tuple[Any, pd.DataFrame]]:
    """Ids, as Arrow text, and the model's columns."""
    features, verbatim = detector.encoder.columns, [] if key is None else [key]
    for frame in data.batches({*features, *verbatim}, verbatim):
        ids = pa.array(frame.index.to_numpy() if key is None else frame[key]).cast(pa.string())
        if key in features:
            frame[key] = pd.Series(tidy_text(ids).to_pandas().array, frame.index)
        yield ids, frame[features]


def write_scores(
    out: Path,
    title: str,
    batches: Iterable[Scored],
    threshold: float,
    reasons: int,
    spread: Spread = map,
) -> tuple[int, int]:
    """With a column for each of `reasons`, which is empty unless the row is an alert."""

    def lines(batch: Scored) -> tuple[bytes, int, int]:
        ids, scores, reasons_for = batch
        flagged = scores >= threshold
        why, places = np.full((reasons, len(scores)), "", object), np.flatnonzero(flagged)
        if reasons and len(places):
            for place, own in zip(places, reasons_for(places), strict=True):
                why[: len(own), place] = own
        return csv_lines([ids, scores, flagged.astype(np.int8), *why]), len(scores), len(places)

    rows = alerts = 0
    with atomic_file(out) as file:
        numbered = (f"reason_{number + 1}" for number in range(reasons))
        file.write(csv_header([title, "score", "alert", *numbered]))
        for text, more_rows, more_alerts in spread(lines, batches):
            file.write(text)
            rows, alerts = rows + more_rows, alerts + more_alerts
    return rows, alerts


def explain_in_files(
    detector: Detector, data: Dataset, row: str, id_title: str | None = None
) -> Explanation:
    """The files are read to their end, since an id that stands twice names no row."""
    key, count, found = _checked_id_column(detector, data, id_title), 0, pd.DataFrame()
    for ids, frame in _named_batches(detector, data, key):
        if len(places := places_of(row, ids.to_pandas())):
            count, found = count + len(places), frame.iloc[places]
    require_one(row, count, key and data.titles[key])
    return ColumnExplainer(detector.model).explain(found, row)


def score_and_discard(detector: Detector, data: Dataset, id_title: str | None = None) -> None:
    """The batches of `score_files`, so that a device's jobs are known before any is sent."""
    _checked_id_column(detector, data, id_title)
    for frame in data.batches(set(detector.encoder.columns)):
        detector.score_tidy(frame)


def evaluate_files(
    detector: Detector,
    data: Dataset,
    label: str | None = None,
    positive: str | None = None,
    fraud_rate: float | None = None,
) -> ScoreHistogram:
    detector.encoder.require(data.columns, data.name)
    column = detector.label_column(data.columns, label)
    frames = data.batches({*detector.encoder.columns, column})
    return detector.histogram(frames, column, positive, fraud_rate)


def _checked_id_column(detector: Detector, data: Dataset, title: str | None) -> str | None:
    detector.encoder.require(data.columns, data.name)
    return find_id(data.columns, title or detector.recorded("id", data.columns))
