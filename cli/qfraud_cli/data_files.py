"""The data that `simulate`, `demo` and `shard` run on: a user's files, or a sample."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from qfraud.core.errors import InputError
from qfraud.core.files import read_toml
from qfraud.data.settings import ColumnSettings
from qfraud.model_api.registry import default_model
from qfraud_cli import arguments, console
from qfraud_lab.sample import SAMPLE_FRAUD_RATE, SAMPLE_PATH
from qfraud_lab.settings import SimulationSettings

if TYPE_CHECKING:
    from qfraud_lab.simulation import Banks


SAMPLES = "ulb", "cards"
_SHARED_IN_CARDS = "merchant_id"


def settings_for_files(given: argparse.Namespace) -> SimulationSettings:
    """A graph's files call for a graph model. A bad file is refused before the slow imports."""
    named = read_toml(given.config) if given.config else {}
    named = {name.replace("-", "_"): value for name, value in named.items()} | vars(given)
    columns = ColumnSettings.parse({n: named[n] for n in ColumnSettings.model_fields if n in named})

    from qfraud.data.dataset import Dataset

    transfers = Dataset(given.data, columns).transfers
    if transfers is None or "model" in named:
        return arguments.read_settings(given, SimulationSettings)
    model = default_model("graph")
    console.log.info(
        "%s lists transfers between accounts, so the model is %s", transfers.name, model
    )
    return arguments.read_settings(given, SimulationSettings, model=model)


def sample_settings(given: argparse.Namespace, sample: str) -> SimulationSettings:
    settings = arguments.read_settings(given, SimulationSettings)
    if sample == "cards":
        if settings.reads_graph:
            raise InputError(f"the made-up cards are a table, and {settings.model} reads a graph")
        if not settings.wants_history or settings.learning == "unsupervised":
            return settings
        return arguments.read_settings(given, SimulationSettings, shared=_SHARED_IN_CARDS)
    if settings.reads_graph:
        return settings
    return arguments.read_settings(given, SimulationSettings, fraud_rate=SAMPLE_FRAUD_RATE)


def sample_banks(sample: str, settings: SimulationSettings, test_paths: list[Path]) -> "Banks":
    from qfraud_lab.simulation import load_banks

    if sample == "cards":
        from qfraud_lab import synthetic_cards

        console.log.info(synthetic_cards.NOTICE)
        with TemporaryDirectory() as folder:
            path = synthetic_cards.write_synthetic_cards(Path(folder))
            return load_banks([path], test_paths, settings)

    if not settings.reads_graph:
        console.log.info("Real card transactions, from Worldline and ULB's Machine Learning Group")
        return load_banks([SAMPLE_PATH], test_paths, settings)

    from qfraud_lab.synthetic_graph import NOTICE, write_synthetic_graph

    console.log.info(NOTICE)
    with TemporaryDirectory() as folder:
        transfers, accounts = write_synthetic_graph(Path(folder))
        return load_banks([transfers], test_paths, settings.changed(accounts=str(accounts)))
