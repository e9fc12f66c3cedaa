"""The entry point. A command imports what it needs only when it runs, so --help is quick."""

import argparse
import gc
import sys
from collections.abc import Collection, Sequence
from importlib import import_module
from typing import NoReturn

from qfraud.core.errors import QFraudError
from qfraud.core.process import Terminated, unwinding_on_signals
from qfraud.federation.events import Events
from qfraud_cli.console import Console, plain

COMMANDS = (
    "demo",
    "simulate",
    "score",
    "evaluate",
    "explain",
    "history",
    "report",
    "dashboard",
    "study",
    "provision",
    "shard",
    "check",
    "server",
    "client",
)


def build_parser(
    only: Collection[str] = COMMANDS, short_help: bool = False
) -> argparse.ArgumentParser:
    """With the options of `only` these commands, since some list the installed models."""
    parser = argparse.ArgumentParser(
        prog="qfraud",
        description="Banks train one quantum fraud detector together, and share no transaction.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"qfraud_cli.commands.{name}")
        text = module.__doc__
        command = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        command.set_defaults(run=module.run, _short_help=short_help)
        if name in only:
            module.add_arguments(command)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = build_parser(arguments[:1], short_help=bool({"-h", "--help"} & {*arguments}))
    given = parser.parse_args(arguments)
    if given.version:
        print("qfraud", import_module("importlib.metadata").version("qfraud"))
        return 0
    if "run" not in given:
        parser.print_help(sys.stderr)
        return 2
    given.console = Console()
    given.events = Events(given.console)
    try:
        with unwinding_on_signals(), given.events.capturing_logs():
            given.run(given)
    except (QFraudError, OSError) as error:
        print(f"qfraud: error: {plain(str(error))}", file=sys.stderr)
        return error.exit_code if isinstance(error, QFraudError) else 1
    except MemoryError:
        print("qfraud: error: out of memory; use fewer rows or columns", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("qfraud: interrupted", file=sys.stderr)
        return 130
    except Terminated as stop:
        return 128 + stop.signal
    return 0


def run() -> NoReturn:
    """As a process. Imports make a million lasting objects, which need no collecting."""
    gc.set_threshold(10_000)
    code = main()
    gc.freeze()
    sys.exit(code)
