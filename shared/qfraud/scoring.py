"""Scoring and evaluating files, batch by batch, in memory that does not grow with them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from qfraud.arrays import Floats
from qfraud.data.cells import tidy_text
from qfraud.data.dataset import Dataset
from qfraud.data.roles import find_id
from qfraud.data.writer import csv_header, csv_lines
from qfraud.detector import Detector
from qfraud.files import atomic_file
from qfraud.metrics import ScoreHistogram
from qfraud.settings import ColumnSettings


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

        from qfraud.qtgnn.scoring import GraphFiles

        return GraphFiles(detector, data, columns)

    def write_scores(self, out: Path) -> tuple[int, int]:
        return score_files(self.detector, self.data, out, self.columns.id)

    def rehearse(self) -> None:
        score_and_discard(self.detector, self.data, self.columns.id)

    def histogram(self, fraud_rate: float | None) -> ScoreHistogram:
        label, positive = self.columns.label, self.columns.positive
        return evaluate_files(self.detector, self.data, label, positive, fraud_rate)


def score_files(
    detector: Detector, data: Dataset, out: Path, id_title: str | None = None
) -> tuple[int, int]:
    """Write each row's id, score and alert as CSV. Returns the numbers of rows and of alerts."""
    features = detector.extractor.columns
    key = _checked_id_column(detector, data, id_title)
    verbatim = [] if key is None else [key]

    def batches() -> Iterator[tuple[Any, Floats]]:
        for frame in data.batches({*features, *verbatim}, verbatim):
            ids = pa.array(frame.index.to_numpy() if key is None else frame[key]).cast(pa.string())
            if key in features:
                frame[key] = pd.Series(tidy_text(ids).to_pandas().array, frame.index)
            yield ids, detector.score_tidy(frame[features])

    title = "row" if key is None else data.titles[key]
    return write_scores(out, title, batches(), detector.threshold)


def write_scores(
    out: Path, title: str, batches: Iterable[tuple[Any, Floats]], threshold: float
) -> tuple[int, int]:
    """`batches` hold ids, as Arrow text, and their scores."""
    rows = alerts = 0
    with atomic_file(out) as file:
        file.write(csv_header([title, "score", "alert"]))
        for ids, scores in batches:
            flagged = scores >= threshold
            file.write(csv_lines([ids, scores, flagged.astype(np.int8)]))
            rows, alerts = rows + len(scores), alerts + int(flagged.sum())
    return rows, alerts


def score_and_discard(detector: Detector, data: Dataset, id_title: str | None = None) -> None:
    """The batches of `score_files`, so that a device's jobs are known before any is sent."""
    _checked_id_column(detector, data, id_title)
    for frame in data.batches(set(detector.extractor.columns)):
        detector.score_tidy(frame)


def evaluate_files(
    detector: Detector,
    data: Dataset,
    label: str | None = None,
    positive: str | None = None,
    fraud_rate: float | None = None,
) -> ScoreHistogram:
    detector.extractor.require(data.columns, data.name)
    column = detector.label_column(data.columns, label)
    frames = data.batches({*detector.extractor.columns, column})
    return detector.histogram(frames, column, positive, fraud_rate)


def _checked_id_column(detector: Detector, data: Dataset, title: str | None) -> str | None:
    detector.extractor.require(data.columns, data.name)
    return find_id(data.columns, title or detector.recorded("id", data.columns))
