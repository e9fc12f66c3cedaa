"""Measure a model on labelled transactions."""

import argparse
from collections import deque
from functools import partial
from pathlib import Path

from qfraud.backends import BackendChoice
from qfraud.core.errors import InputError
from qfraud.core.options import option_for
from qfraud.data.settings import ColumnSettings, SamplingSettings
from qfraud.model_api.registry import installed_models
from qfraud_cli import arguments, console, device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model_and_data(parser)
    for name, text in _evaluations().items():
        parser.add_argument(option_for(name), type=Path, metavar="FILE", help=text)
    text = "use the weights from before the refit, which the run's test rows have not trained"
    parser.add_argument("--no-refit", dest="refit", action="store_false", help=text)
    arguments.add_allow_drift(parser)
    arguments.add_history(parser)
    arguments.add_json(parser)
    arguments.add_settings(parser, "weighting", SamplingSettings)
    device.add_scoring_backend(parser)
    arguments.add_scoring_columns(parser)


def _evaluations() -> dict[str, str]:
    specs = installed_models().items()
    return {
        name: f"for {model}: {text}"
        for model, spec in specs
        for name, text in spec.evaluations.items()
    }


def run(given: argparse.Namespace) -> None:
    backend = arguments.read_settings(given, BackendChoice)
    columns = arguments.read_settings(given, ColumnSettings)
    fraud_rate = arguments.read_settings(given, SamplingSettings).fraud_rate
    other = next((name for name in _evaluations() if getattr(given, name)), None)

    from qfraud.data.shard_file import holds_held_out_rows
    from qfraud.data.sources import open_files
    from qfraud.inference.detector import load

    data = open_files(given.data, columns)  # first, since loading a model may take seconds
    is_held_out = data.is_shard and any(map(holds_held_out_rows, given.data))
    if is_held_out:
        console.log.info("A refit trains on these rows, so the weights are those from before it")
    detector = load(
        given.model_path,
        backend,
        history=given.history,
        allow_gap=given.allow_gap,
        refit=given.refit and not is_held_out,
    )

    if detector.model.before_refit is not None:
        console.log.info("If these are rows that the model's run held out, add --no-refit")
    evaluate = partial(detector.evaluate_in, data, columns, fraud_rate, given.allow_drift)
    if other is not None:
        method, path = detector.spec.evaluation(other), getattr(given, other)
        fitting = open_files([path], columns)
        evaluate = partial(method, detector, fitting, data, columns, fraud_rate)
        if any(map(path.samefile, given.data)):
            raise InputError(f"{option_for(other)} needs other rows than it evaluates")
        for source in (fitting, data):
            deque(detector.read_checked(source, columns, given.allow_drift), 0)
    if not device.send_jobs(detector.backend, evaluate, given.json):
        return  # a dry run
    if other is None:
        device.warn_of_other_noise(detector)
    metrics = evaluate() | device.backend_facts(detector.backend)
    if given.json:
        console.print_json(metrics)
    else:
        console.print_metrics(metrics, data.name)
