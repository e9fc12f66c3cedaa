"""What a bank gains from a run: the federated model beside what it could train on its own."""

import json
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from qfraud.backends import make_backend
from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError, QFraudError
from qfraud.core.files import PRIVATE_MODE, write_together
from qfraud.core.quiet import unlogged
from qfraud.core.seeds import stream
from qfraud.data.rows import Rows
from qfraud.federation.coordinator import coordinate
from qfraud.federation.inputs import inputs_of, scores_of
from qfraud.federation.participant import Participant
from qfraud.federation.planning import federated_statistics
from qfraud.metrics.bootstrap import Difference, average_precision, paired_differences
from qfraud.model_api.model_file import Model
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import model_spec
from qfraud.report.gain_labels import gain_notes, gain_tallies
from qfraud.report.gain_page import gain_page
from qfraud_client.boosting import FOR_FEW_FRAUDS, every_column, fit_boosting
from qfraud_client.settings import Limits

log = logging.getLogger(__name__)

GAIN_FORMAT_VERSION = 1
GAIN_FILE_NAME, GAIN_PAGE_NAME = "gain.json", "gain.html"
MOST_ROWS = 100_000, 25_000  # legitimate and fraud, that the rivals train and validate on


def bank_gain(participant: Participant, settings: TrainingSettings, model: Model) -> dict[str, Any]:
    """The metrics of `model` and of its rivals on the bank's test rows, as in docs/gain.md.

    They are exact, so they are for the bank and never for a server.
    """
    test, rate = participant.splits(settings)["test"], settings.fraud_rate
    groups = participant.test_cards()
    if participant.columns().test_is_held_out:
        model = model.without_refit()
    gain: dict[str, Any] = {
        "bank": participant.name,
        "model": model.card.plan.model,
        "preset": model.card.plan.preset,
        "epsilon": settings.epsilon,
        "rows": len(test),
        "frauds": int(test.labels.sum()),
        "weighted_to_fraud_rate": rate,
        "groups": None if groups is None else len(np.unique(groups)),
        "average_precision": None,
        "why_not": _why_untestable(test),
        "alone": None,
        "rivals": {},
    }
    if gain["why_not"]:
        return gain

    with unlogged(), threadpool_limits(1):
        federated = _scores(model, test)
        alone, alone_settings = participant.on_its_own(settings)
        gain["alone"] = _thin_out(alone, alone_settings)
        scores, failures = {}, {}
        for name, rival in _RIVALS.items():
            try:
                scores[name] = rival(alone, alone_settings)
            except QFraudError as error:
                failures[name] = f"It could not be trained: {error}."
    differences = paired_differences(
        federated, scores, test.labels, fraud_rate=rate, groups=groups, seed=settings.seed
    )
    gain["average_precision"] = average_precision(federated, test.labels, rate)
    for name in _RIVALS:
        precision = average_precision(scores[name], test.labels, rate) if name in scores else None
        gain["rivals"][name] = _rival(precision, differences.get(name), failures.get(name))
    return gain


def report_gain(folder: Path, participant: Participant, model: Model, limits: Limits) -> None:
    """At a client's end. The model is on the disk by then, so a failure here costs only this."""
    log.info("Comparing the model with those that %s could train alone", participant.name)
    try:
        limits.check_plan(model.card.plan)
        if (history := model.card.plan.history) and not participant.has_history:
            participant.use_history(history)  # it was started again after the last round
        gain = bank_gain(participant, TrainingSettings.parse(model.card.settings), model)
        write_gain_report(folder, gain)
    except (QFraudError, OSError) as error:
        log.warning("There is no report of what this bank gains: %s", error)
        return
    gains = {participant.name: gain}
    for line in (*gain_notes(gains), *gain_tallies(gains), f"See {folder / GAIN_PAGE_NAME}"):
        log.info("%s", line)


def write_gain_report(folder: Path, gain: Mapping[str, Any]) -> None:
    """Only the files' owner can read them."""
    record = json.dumps({"format_version": GAIN_FORMAT_VERSION, **gain}, indent=1, allow_nan=False)
    contents = {GAIN_FILE_NAME: record.encode(), GAIN_PAGE_NAME: gain_page(gain)}
    folder.mkdir(parents=True, exist_ok=True)
    write_together((folder / name, content, PRIVATE_MODE) for name, content in contents.items())


def _why_untestable(test: Rows) -> str | None:
    if not len(test):
        return "No test row has a label, so there is nothing to compare."
    if not test.labels.any():
        return "No test row is a fraud, so there is nothing to compare."
    if test.labels.all():
        return "Every test row is a fraud, so there is nothing to compare."
    return None


def _rival(
    precision: float | None, difference: Difference | None, why_not: str | None
) -> dict[str, Any]:
    return {
        "average_precision": precision,
        "difference": difference.value if difference else None,
        "interval": [*difference.interval] if difference and difference.interval else None,
        "verdict": difference.verdict if difference else None,
        "why_not": why_not,
    }


def _thin_out(alone: Participant, settings: TrainingSettings) -> dict[str, int]:
    """Cut each class to `MOST_ROWS` at random, and count the training and validation rows.

    This changes the splits that `alone` keeps, since its columns must be derived from all rows.
    """
    splits, rng = alone.splits(settings), stream(settings.seed, "alone", alone.name)
    parts = [splits["train"], splits["validation"]]
    counts = np.bincount(np.concatenate([rows.labels for rows in parts]), minlength=2)
    if (chances := np.divide(MOST_ROWS, np.maximum(counts, 1))).min() < 1:
        parts = [rows.take(rng.random(len(rows)) < chances[rows.labels]) for rows in parts]
        splits["train"], splits["validation"] = parts
    return {"rows": int(counts.sum()), "frauds": int(counts[1]), "rows_used": sum(map(len, parts))}


def _scores(model: Model, rows: Rows) -> Floats:
    plan = model.card.plan
    network = model_spec(plan.model).network(plan, make_backend())
    return scores_of(inputs_of(rows, network), network, model.weights, rough=False)


def _same_model(alone: Participant, settings: TrainingSettings) -> Floats:
    _require_rows(alone.splits(settings)["train"], frauds=settings.needs_labels)
    return _scores(coordinate(alone, settings).tested, alone.splits(settings)["test"])


def _boosting(alone: Participant, settings: TrainingSettings) -> Floats:
    if settings.learning == "unsupervised":
        raise InputError("it needs labels, and this run learns without them")
    splits = alone.splits(settings)
    _require_rows(splits["train"], frauds=True)
    statistics = federated_statistics(alone, settings)
    categories = statistics.categories() + statistics.hidden_categories()
    features = every_column(statistics) + [category.frequency() for category in categories]
    return fit_boosting(splits, features, settings.seed, (FOR_FEW_FRAUDS, {}))(splits["test"])


def _require_rows(train: Rows, *, frauds: bool) -> None:
    if train.labels.all():
        raise InputError("the bank has no legitimate row to train on")
    if frauds and not train.labels.any():
        raise InputError("the bank has no fraud to train on")


_RIVALS: dict[str, Callable[[Participant, TrainingSettings], Floats]] = {
    "same_model": _same_model,
    "boosting": _boosting,
}
