"""Measure a model on labelled transactions."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qfraud.backends import BackendChoice
from qfraud.core.errors import InputError
from qfraud.model_api.settings import GRAPH_COLUMN_SETTINGS, ColumnSettings, TrainingSettings
from qfraud_cli import arguments, console, device

if TYPE_CHECKING:
    from qfraud.inference.score_file import Files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model_and_data(parser)
    parser.add_argument(
        "--fidelity-entropy",
        type=Path,
        metavar="FILE",
        help="judge a qae model by the fidelity and entropy of its counts, with a classifier "
        "fitted on the labelled rows of FILE",
    )
    arguments.add_json(parser)
    arguments.add_settings(parser, "weighting", TrainingSettings, only=["fraud_rate"])
    device.add_scoring_backend(parser)
    roles = ["label", "positive", "id", "time", *GRAPH_COLUMN_SETTINGS]
    arguments.add_settings(parser, "columns", ColumnSettings, only=roles)


def run(given: argparse.Namespace) -> None:
    backend = arguments.read_settings(given, BackendChoice)
    columns = arguments.read_settings(given, ColumnSettings)
    fraud_rate = arguments.read_settings(given, TrainingSettings).fraud_rate

    from qfraud.data.dataset import Dataset
    from qfraud.inference.detector import load
    from qfraud.inference.score_file import Files

    data = Dataset(given.data, columns.id)  # first, since loading a model may take seconds
    detector = load(given.model_path, backend)
    files = Files.of(detector, data, columns)
    figures = (_by_counts if given.fidelity_entropy else _by_score)(given, files, fraud_rate)
    if figures is None:  # a dry run
        return
    figures |= device.backend_facts(detector.backend)
    if given.json:
        console.print_json(figures)
    else:
        console.print_metrics(figures, data.name)


def _by_score(
    given: argparse.Namespace, files: "Files", fraud_rate: float | None
) -> dict[str, Any] | None:
    detector = files.detector

    def evaluate() -> dict[str, Any]:
        return files.histogram(fraud_rate).metrics(detector.threshold)

    if not device.send_jobs(detector.backend, evaluate, given.json):
        return None
    device.warn_of_other_noise(detector)
    return evaluate()


def _by_counts(
    given: argparse.Namespace, files: "Files", fraud_rate: float | None
) -> dict[str, Any] | None:
    from qfraud.data.dataset import Dataset
    from qfraud.metrics.histogram import ScoreHistogram
    from qfraud.models.qae.fidelity_entropy import CountClassifier, CountMeter

    detector, data, columns = files.detector, files.data, files.columns
    fitting, meter = Dataset([given.fidelity_entropy], columns.id), CountMeter(detector)
    if any(map(given.fidelity_entropy.samefile, given.data)):
        raise InputError("--fidelity-entropy needs other rows than those it is judged on")

    def measure() -> list[Any]:
        return [meter.measure(own, columns.label, columns.positive) for own in (fitting, data)]

    if not device.send_jobs(detector.backend, measure, given.json):
        return None
    fitted_on, (features, labels) = measure()
    classifier = CountClassifier.fit(*fitted_on)
    histogram = ScoreHistogram.of(classifier.scores(features), labels, fraud_rate)
    fidelity, entropy = classifier.coefficients.tolist()
    logit = {"fidelity": fidelity, "entropy": entropy, "intercept": classifier.intercept}
    return histogram.metrics(classifier.threshold) | {"fidelity_entropy": logit}
