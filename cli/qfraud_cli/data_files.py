"""The settings for the files that `simulate` and `shard` are given."""

import argparse

from qfraud_cli import arguments, console
from qfraud_lab.settings import SimulationSettings


def settings_for_files(given: argparse.Namespace) -> SimulationSettings:
    """A graph's files call for qtgnn. A bad file is refused here, before the slow imports."""
    settings = arguments.read_settings(given, SimulationSettings)

    from qfraud.data.dataset import Dataset

    transfers = Dataset(given.data, settings.id).transfers
    if transfers is None or "model" in settings.model_fields_set:
        return settings
    console.log.info("%s lists transfers between accounts, so the model is qtgnn", transfers.name)
    return arguments.read_settings(given, SimulationSettings, model="qtgnn")
