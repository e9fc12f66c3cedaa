"""Measure a model on labelled transactions."""

import argparse

from qfraud.backends import BackendChoice
from qfraud.settings import ColumnSettings, TrainingSettings
from qfraud_cli import arguments, console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model_and_data(parser)
    arguments.add_json(parser)
    arguments.add_settings(parser, "weighting", TrainingSettings, only=["fraud_rate"])
    arguments.add_settings(parser, "backend", BackendChoice)
    arguments.add_settings(parser, "columns", ColumnSettings, only=["label", "positive", "id"])


def run(given: argparse.Namespace) -> None:
    backend = arguments.read_settings(given, BackendChoice)
    columns = arguments.read_settings(given, ColumnSettings)
    fraud_rate = arguments.read_settings(given, TrainingSettings).fraud_rate

    from qfraud.data.dataset import Dataset
    from qfraud.detector import load
    from qfraud.scoring import evaluate_files

    detector, data = load(given.model_path, backend), Dataset(given.data, columns.id)
    histogram = evaluate_files(detector, data, columns.label, columns.positive, fraud_rate)
    figures = histogram.figures(detector.threshold)
    if given.json:
        console.print_json(figures)
    else:
        console.print_figures(figures, data.name)
