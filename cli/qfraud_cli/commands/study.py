"""Rerun a paper's experiment, or compare with the alternatives, over several seeds."""

import argparse
from pathlib import Path

from qfraud.core.files import protect_inputs
from qfraud.data.settings import ColumnSettings
from qfraud.model_api.settings import TrainingSettings
from qfraud_cli import arguments, console
from qfraud_lab.settings import ShardingSettings, SimulationSettings
from qfraud_lab.studies import all_studies
from qfraud_lab.studies.options import TRAINING_SETTINGS, StudyOptions, study_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    width = max(map(len, studies := all_studies()))
    listing = (f"  {name:{width}}  {entry.summary}" for name, entry in studies.items())
    parser.description = "\n".join([f"{__doc__}\n\nstudies:", *listing])
    parser.epilog = "A study may have defaults of its own; --json shows those that it used."
    parser.add_argument("study", metavar="NAME", help="one of the studies above")
    text = "labelled transactions; with none, the embedded sample or a made-up graph"
    arguments.add_optional_data(parser, text)
    text = "the folder for NAME.csv and NAME.html (default: study-NAME)"
    parser.add_argument("--out", type=Path, metavar="DIR", help=text)
    parser.add_argument("--overwrite", action="store_true", help="write in a DIR that has files")
    arguments.add_json(parser)
    arguments.add_settings(parser, "study", StudyOptions)
    arguments.add_settings(parser, "training", TrainingSettings, only=TRAINING_SETTINGS)
    arguments.add_settings(parser, "clients", ShardingSettings)
    arguments.add_settings(parser, "columns", ColumnSettings)


def run(given: argparse.Namespace) -> None:
    known = SimulationSettings.model_fields | StudyOptions.model_fields
    chosen = {name: value for name, value in vars(given).items() if name in known}
    settings, options = study_settings(given.study, chosen, embedded=not given.data)

    from qfraud.report.run_folder import check_run_folder
    from qfraud_lab.studies.running import run_study, study_files

    folder = given.out or Path(f"study-{given.study}")
    check_run_folder(folder, given.overwrite)
    protect_inputs(
        study_files(given.study, folder).values(), arguments.input_paths(given, settings)
    )
    findings, record = run_study(given.study, given.data, settings, options, folder)
    if given.json:
        console.print_json(record)
        return
    print(f"\n{findings.title}\n{console.plain(record['data'])}")
    for title, rows in findings.shown().items():
        print(f"\n{title}\n")
        console.print_table([[console.plain(cell) for cell in row] for row in rows])
    print(f"\nWrote {' and '.join(record['files'].values())}")
