"""Writing a file of scores, batch by batch."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.core.files import PRIVATE_MODE, USUAL_MODE, atomic_file
from qfraud.core.threads import Spread, threaded_map
from qfraud.data.names import column_key
from qfraud.data.rows import Rows
from qfraud.data.settings import ColumnSettings
from qfraud.data.sources import Source
from qfraud.data.writer import csv_header, csv_lines
from qfraud.inference.detector import Detector

_HEADER_BYTES = 1 << 16


def check_score_path(out: Path, detector: Detector) -> None:
    """Scores may replace scores, an empty file, or a .csv that has none of the model's columns."""
    if not out.resolve().parent.is_dir():
        raise InputError(f"cannot write {out}: there is no folder {out.parent}")
    if not out.is_file():
        return
    with out.open("rb") as file:
        header = file.readline(_HEADER_BYTES).decode("utf-8-sig", "replace")
    keys = [column_key(title.strip('"')) for title in re.split(r"[,;|\t]", header.strip())]
    if not header or keys[1:3] == ["score", "alert"]:
        return
    is_data = not {*detector.pipeline.columns, *detector.schema.titles_by_key()}.isdisjoint(keys)
    if is_data or out.resolve().suffix.lower() != ".csv":
        raise InputError(f"{out} is not a file of scores, and would be lost; choose another --out")


def write_scores(
    detector: Detector,
    data: Source,
    settings: ColumnSettings,
    out: Path,
    reasons: int = 0,
    allow_drift: bool = False,
) -> tuple[int, int]:
    """Each row's id, score, alert and `reasons` as CSV. Returns the numbers of rows and alerts."""

    def scored(batch: tuple[pd.Series, Rows]) -> tuple[pd.Series, Rows, Floats]:
        return *batch, detector.score_rows(batch[1])

    def lines(batch: tuple[pd.Series, Rows, Floats]) -> tuple[pd.Series, bytes, int]:
        ids, rows, scores = batch
        flagged = scores >= detector.threshold
        why, places = np.full((reasons, len(scores)), "", object), np.flatnonzero(flagged)
        if reasons and len(places):
            found = detector.explainer.reasons(rows.take(places), reasons)
            for place, causes in zip(places, found, strict=True):
                why[: len(causes), place] = causes
        return ids, csv_lines([ids, scores, flagged.astype(np.int8), *why]), len(places)

    batches = detector.read_checked(data, settings, allow_drift, with_ids=True)
    pieces = ((ids.iloc[c], rows.take(c)) for ids, rows in batches for c in rows.chunks())
    # Reasons come from the exact backend, so they can use all cores whatever gave the scores.
    spread: Spread = map if detector.schema.is_graph else threaded_map
    written = alerts = 0
    with atomic_file(out, PRIVATE_MODE if reasons else USUAL_MODE) as file:  # reasons quote cells
        for ids, text, more_alerts in spread(lines, detector.spread(scored, pieces)):
            if not written:
                numbered = (f"reason_{number + 1}" for number in range(reasons))
                file.write(csv_header([ids.name or "row", "score", "alert", *numbered]))
            file.write(text)
            written, alerts = written + len(ids), alerts + more_alerts
    return written, alerts
