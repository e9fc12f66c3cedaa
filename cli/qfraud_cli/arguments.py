"""Command-line options made from the settings classes, so that each setting is declared once."""

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from qfraud.core.errors import InputError
from qfraud.core.files import read_toml
from qfraud.core.options import Options, option_for
from qfraud.data.settings import GRAPH_COLUMN_SETTINGS, ColumnSettings
from qfraud.model_api.registry import installed_models, load_model, model_names
from qfraud.model_api.settings import TrainingSettings

Settings = TypeVar("Settings", bound=Options)

_PLACEHOLDERS = {int: "N", float: "X"}
_NAMED_PLACEHOLDERS = {
    "accounts": "FILE",
    "encoding": "NAME",
    "unlabelled": "VALUE",
    "label_delay": "TIME",
}


def add_settings(
    parser: argparse.ArgumentParser,
    title: str,
    settings: type[Options],
    only: Collection[str] | None = None,
) -> None:
    group = parser.add_argument_group(title)
    for name, field in settings.model_fields.items():
        if only is not None and name not in only:
            continue
        kinds = [field.annotation, *get_args(field.annotation)]
        text = (field.description or "").replace("%", "%%")
        options: dict[str, Any] = {"default": argparse.SUPPRESS}
        if bool in kinds:
            options["action"] = argparse.BooleanOptionalAction
        else:
            choices = [c for kind in kinds if get_origin(kind) is Literal for c in get_args(kind)]
            number = next((_PLACEHOLDERS[kind] for kind in (int, float) if kind in kinds), None)
            named = "COLUMN" if " column" in text else name.upper()
            named = _NAMED_PLACEHOLDERS.get(name, named)
            choices = model_names() if name == "model" else choices
            options["metavar"] = "|".join(choices) or number or named
        if get_origin(field.annotation) is tuple:
            options["action"], text = "append", f"{text} (may be repeated)"
        elif not field.is_required() and (default := field.get_default(call_default_factory=True)):
            text = f"{text} (default: {default})"
        group.add_argument(option_for(name), help=text, **options)


def add_model_settings(parser: argparse.ArgumentParser) -> None:
    """A group for each installed model. An option that several have is listed under the first."""
    if parser.get_default("_short_help"):
        return  # it shows none of these, and loading the models would slow it down
    general = {action.dest for action in parser._actions} | {"run", "events", "console"}
    added = set[str]()
    for name, spec in installed_models().items():
        fields = spec.Settings.model_fields.keys() - general
        also = "".join(f", also {option_for(field)}" for field in sorted(fields & added))
        add_settings(parser, f"--model {name}{also}", spec.Settings, only=fields - added)
        added |= fields
    parser.set_defaults(_model_options=added)


def shorten_help(parser: argparse.ArgumentParser, common: str) -> None:
    """--help shows only the options named in `common`, and --help-all every one."""
    parser.add_argument("--help-all", action="help", help="show every option")

    class ShortHelp(argparse.Action):
        def __call__(self, *_: Any, **__: Any) -> None:
            for action in parser._actions:
                if action.option_strings and action.dest not in f"help help_all {common}".split():
                    action.help = argparse.SUPPRESS
            parser.print_help()
            parser.exit()

    parser.conflict_handler = parser._optionals.conflict_handler = "resolve"
    parser.add_argument("-h", "--help", action=ShortHelp, nargs=0, help="show the common options")


def add_config(parser: argparse.ArgumentParser) -> None:
    text = "settings in a TOML file, named like the options; options override it"
    parser.add_argument("--config", type=Path, metavar="FILE.toml", help=text)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object and no table")


def read_settings(given: argparse.Namespace, settings: type[Settings], **defaults: Any) -> Settings:
    """From `defaults`, then the --config file, then the options."""
    trains = issubclass(settings, TrainingSettings)
    of_models = getattr(given, "_model_options", None) if trains else None
    known = {*settings.model_fields, *(of_models or ())}
    options = {name: value for name, value in vars(given).items() if name in known}
    config = getattr(given, "config", None)
    chosen = settings.parse(defaults | (read_toml(config) if config else {}) | options)
    if of_models is not None and isinstance(chosen, TrainingSettings):
        for name in load_model(chosen.model).Settings.model_fields.keys() - of_models:
            raise InputError(f"{chosen.model} has a setting {name}, and so has qfraud; rename it")
    return chosen


def add_run_folder(parser: argparse.ArgumentParser, *, required: bool) -> None:
    text = "the folder for the model and the report"
    parser.add_argument("--out", required=required, type=Path, metavar="DIR", help=text)
    parser.add_argument("--overwrite", action="store_true", help="replace a run that is in DIR")


def add_optional_data(parser: argparse.ArgumentParser, text: str) -> None:
    """With nargs="*", argparse would refuse files that come after an option."""
    data = parser.add_argument("data", nargs="+", default=[], type=Path, metavar="DATA", help=text)
    data.required = False


def add_test_files(parser: argparse.ArgumentParser, purpose: str) -> None:
    text = f"{purpose} (may be repeated)"
    parser.add_argument("--test", action="append", default=[], type=Path, metavar="FILE", help=text)


def add_scoring_columns(parser: argparse.ArgumentParser) -> None:
    labels = "label", "positive", "unlabelled", "label_time"
    roles = "id", "time", "amount", "encoding", *labels, *GRAPH_COLUMN_SETTINGS
    add_settings(parser, "columns", ColumnSettings, only=roles)


def add_history(parser: argparse.ArgumentParser, *, scores: bool = True) -> None:
    text = "the model's history store, if it is not beside the model"
    parser.add_argument("--history", type=Path, metavar="FILE", help=text)
    if scores:
        text = "go on although the history lacks the past of DATA"
        parser.add_argument("--allow-gap", action="store_true", help=text)


def add_allow_drift(parser: argparse.ArgumentParser) -> None:
    text = "go on although DATA is far from the rows that the model learned from"
    parser.add_argument("--allow-drift", action="store_true", help=text)


def add_model_and_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model_path", type=Path, metavar="MODEL", help="a model file or run folder")
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA", help="transactions")


def input_paths(given: argparse.Namespace, columns: ColumnSettings) -> list[Path]:
    """The data and the settings that a command reads."""
    named = [columns.accounts, getattr(given, "config", None)]
    return [*given.data, *getattr(given, "test", ()), *(Path(path) for path in named if path)]


def page_path(path: Path) -> Path:
    """The ending is required, so that a slip cannot put a page in the place of data or a model."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {path} should end in .html")
    return path
