"""What a client would make of a bank's files, worked out with no server."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qfraud.backends import make_backend
from qfraud.core.errors import InputError
from qfraud.data import names
from qfraud.data.rows import Rows
from qfraud.data.schema import ROLES
from qfraud.data.sources import open_files
from qfraud.data.times import DATE_PARTS
from qfraud.features.derivations import GraphTotals
from qfraud.features.pipeline import derive
from qfraud.federation.data_check import Findings, check_rows
from qfraud.federation.participant import Participant
from qfraud.federation.planning import federated_statistics
from qfraud.model_api.model_file import Model
from qfraud.model_api.registry import default_model
from qfraud.model_api.settings import TrainingSettings
from qfraud_client.bank import bank_data
from qfraud_client.settings import BankSettings


def preview(
    paths: Sequence[Path], test_paths: Sequence[Path], settings: BankSettings, model: Model | None
) -> dict[str, Any]:
    """What `qfraud check --json` prints. A `model` stands in for the other banks."""
    with _reasons_for_leaving_out() as left_out:
        data = bank_data(paths, test_paths, settings).without_leaks()
        rows, files = data.rows, open_files(paths, settings)
        titles = files.titles | (files.transfers.titles if files.transfers else {})
        found = _findings(rows, model)
        try:
            kinds = _kinds(rows)
        except InputError as error:
            kinds, found.problems = {}, found.problems or [str(error)]
    left_out |= dict.fromkeys(rows.leaks, "gives the label away")
    roles = {role: key for role in ROLES if (key := getattr(rows.schema, role))}
    if rows.time == names.JOINED_TIME:
        roles["time"] = ", ".join(titles[part] for part in DATE_PARTS)
    columns = {titles.get(key, key): {"type": kind} for key, kind in kinds.items()}
    if timeline := rows.schema.timeline:
        roles["entities"] = ", ".join(
            "+".join(map(titles.__getitem__, k)) for k in timeline.entities
        )
        roles |= timeline.model_dump(include={"amount", "label_time"}, exclude_none=True)
        columns |= {titles[key]: {"type": "for the history"} for key in timeline.no_features}
    for name, reason in left_out.items():
        if not name.startswith(names.DERIVED):
            columns.setdefault(titles.get(name, name), {"left_out": reason})
    if settings.allow_different:
        found = Findings([], found.problems + found.warnings)
    return {
        "entity": rows.schema.entity,
        "roles": {role: titles.get(key, key) for role, key in roles.items()},
        "columns": columns,
        "training": _counts(rows),
        "test": _counts(data.test),
        "test_rows": data.test_rows,
        **vars(found),
    }


def _counts(rows: Rows) -> dict[str, int]:
    frauds, unlabelled = (int((rows.labels == label).sum()) for label in (1, -1))
    return {"rows": len(rows), "frauds": frauds, "unlabelled": unlabelled}


def _findings(rows: Rows, model: Model | None) -> Findings:
    if model is None:
        return check_rows(rows)
    plan, profile = model.card.plan, model.card.profile
    found = check_rows(derive(rows, [GraphTotals()]) if rows.graph else rows, profile)
    try:
        names.require_columns(
            plan.file_columns(), rows.frame.columns, "the data", plan.feature_titles()
        )
    except InputError as error:
        found.problems.append(str(error))
    if profile is None:
        found.warnings.append("the model has no profile, so only its columns' names are compared")
    return found


def _kinds(rows: Rows) -> dict[str, str]:
    """As a run of this bank alone would type its columns."""
    rows = replace(rows, labels=np.maximum(rows.labels, 0))
    alone = Participant("this bank", rows, rows.take(slice(0)), make_backend())
    settings = TrainingSettings(model=default_model("graph" if rows.graph else "table"))
    statistics = federated_statistics(alone, settings)
    kinds = {number.feature.column: "number" for number in statistics.numbers(logs=False)}
    kinds |= {category.column: "category" for category in statistics.categories()}
    for key in {*rows.schema.of_kind("flag", "date", "time_of_day")} & kinds.keys():
        kinds[key] = rows.schema.column(key).kind.replace("_", " ")
    return {key: kinds[key] for key in rows.frame.columns if key in kinds}


@contextmanager
def _reasons_for_leaving_out() -> Iterator[dict[str, str]]:
    """The readers and the statistics each decide some, and all tell `log_left_out`."""
    reasons: dict[str, str] = {}

    def take(record: logging.LogRecord) -> bool:
        reasons.update(columns := getattr(record, "left_out", {}))
        return not columns

    names.log.addFilter(take)
    try:
        yield reasons
    finally:
        names.log.removeFilter(take)
