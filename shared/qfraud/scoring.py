"""Scoring and evaluating files, batch by batch, in memory that does not grow with them."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qfraud.data.cells import tidy_text
from qfraud.data.dataset import Dataset
from qfraud.data.roles import find_id
from qfraud.detector import Detector
from qfraud.files import atomic_file
from qfraud.metrics import ScoreHistogram


def score_files(
    detector: Detector, data: Dataset, out: Path, id_title: str | None = None
) -> tuple[int, int]:
    """Write each row's id, score and alert as CSV. Returns the numbers of rows and of alerts."""
    features = detector.extractor.columns
    key = _checked_id_column(detector, data, id_title)
    title = _csv_text(pa.array(["row" if key is None else data.titles[key]]))[0]
    verbatim = [] if key is None else [key]
    rows = alerts = 0
    with atomic_file(out) as file:
        file.write(f"{title},score,alert\n".encode())
        for frame in data.batches({*features, *verbatim}, verbatim):
            if key is None:
                ids = pc.cast(pa.array(frame.index.to_numpy()), pa.string())
            else:
                text = pa.array(frame[key], pa.string())
                ids = _csv_text(text)
                if key in features:
                    frame[key] = pd.Series(tidy_text(text).to_pandas().array, frame.index)
            scores = detector.score_tidy(frame[features])
            flagged = scores >= detector.threshold
            ends = pa.array(["0\n", "1\n"]).take(flagged.astype(np.int8))
            lines = pc.binary_join_element_wise(ids, pc.cast(scores, pa.string()), ends, ",")
            file.write("".join(lines.to_pylist()).encode())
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


def _csv_text(cells: Any) -> Any:
    """Cells that a spreadsheet shows as text: a leading ' stops a formula."""
    cells = pc.fill_null(cells, "")
    if not pc.any(pc.match_substring_regex(cells, r'^[\s=+@-]|[",;\t\r\n]')).as_py():
        return cells
    is_number = pc.match_substring_regex(cells, r"^[+-]?\d+(\.\d+)?$")
    cells = pc.if_else(is_number, cells, pc.replace_substring_regex(cells, r"^(\s*[=+@-])", r"'\1"))
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, r'[",;\t\r\n]'), quoted, cells)
