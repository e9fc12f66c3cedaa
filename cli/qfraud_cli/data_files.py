"""The settings for the files that `simulate` and `shard` are given."""

import argparse

from qfraud.model_api.registry import default_model
from qfraud_cli import arguments, console
from qfraud_lab.settings import SimulationSettings


def settings_for_files(given: argparse.Namespace) -> SimulationSettings:
    """A graph's files call for a graph model. A bad file is refused before the slow imports."""
    settings = arguments.read_settings(given, SimulationSettings)

    from qfraud.data.dataset import Dataset

    transfers = Dataset(given.data, settings.id).transfers
    if transfers is None or "model" in settings.model_fields_set:
        return settings
    model = default_model("graph")
    console.log.info(
        "%s lists transfers between accounts, so the model is %s", transfers.name, model
    )
    return arguments.read_settings(given, SimulationSettings, model=model)
