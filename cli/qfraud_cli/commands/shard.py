"""Split a table into a file for each client, just as simulate would."""

import argparse
from pathlib import Path

from qfraud.core.errors import InputError
from qfraud.data.settings import ColumnSettings
from qfraud.model_api.settings import TrainingSettings
from qfraud_cli import arguments, console
from qfraud_cli.data_files import SAMPLES, sample_banks, sample_settings, settings_for_files
from qfraud_lab.settings import SERVER_CONFIG, ShardingSettings

_FOR_SERVER = (
    "model",
    "seed",
    "fraud_rate",
    "learning",
    "category",
    "history",
    "label_delay",
    "shared",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="*", type=Path, metavar="DATA", help="labelled transactions")
    text = "split the embedded sample instead, or with 'cards' the demo's made-up cards"
    parser.add_argument("--sample", nargs="?", const=SAMPLES[0], choices=SAMPLES, help=text)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="for the shards")
    parser.add_argument("--overwrite", action="store_true", help="replace other shards in DIR")
    arguments.add_test_files(parser, "partition this file as test rows, and hold out none of DATA")
    arguments.add_config(parser)
    arguments.add_json(parser)
    arguments.add_settings(parser, "for the server", TrainingSettings, only=_FOR_SERVER)
    arguments.add_settings(parser, "clients", ShardingSettings)
    arguments.add_settings(parser, "columns", ColumnSettings)


def run(given: argparse.Namespace) -> None:
    if bool(given.sample) == bool(given.data):
        raise InputError("name either DATA or --sample")
    settings = sample_settings(given, given.sample) if given.sample else settings_for_files(given)

    from qfraud_lab.shard_folder import write_shards
    from qfraud_lab.simulation import load_banks

    if given.sample:
        banks = sample_banks(given.sample, settings, given.test)
    else:
        banks = load_banks(given.data, given.test, settings)
    write_shards(
        given.out, banks, settings, given.overwrite, arguments.input_paths(given, settings)
    )
    sizes = {
        shard.name: {
            "rows": len(shard.rows),
            "frauds": int((shard.rows.labels == 1).sum()),
            "test_rows": len(shard.test),
        }
        for shard in banks.shards
    }
    if given.json:
        console.print_json(
            {"banks": sizes, "seed": settings.seed, "fraud_rate": settings.fraud_rate}
        )
        return
    rows = [[name, *(f"{count:,}" for count in counts.values())] for name, counts in sizes.items()]
    console.print_table([["", "Rows", "Frauds", "Test rows"], *rows])
    print(f"\nThe test rows are {console.plain(banks.test_rows)}.")
    print(f"Give the server --config {given.out / SERVER_CONFIG}")
