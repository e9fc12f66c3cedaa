"""The manual names only what exists."""

import re

import pytest

from qfraud_cli.main import COMMANDS, build_parser
from tests.support.manual import PAGES, ROOT, blocks, commands, name_of

# Of Docker, Flower and the benchmarks.
FOREIGN_OPTIONS = {"--enable-supernode-auth", "--node-config", "--run-config"}

pytestmark = pytest.mark.parametrize("page", PAGES, ids=name_of)


def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_every_command_parses_and_every_option_exists(page):
    parser, text = build_parser(), page.read_text()
    for language, code in blocks(page):
        for arguments in commands(code) if language == "sh" else ():
            parser.parse_args(arguments)
    subparsers = parser._subparsers._group_actions[0].choices
    known = {option for name in COMMANDS for option in subparsers[name]._option_string_actions}
    assert set(re.findall(r"`(--[\w-]+)", text)) - known - FOREIGN_OPTIONS == set()
    for benchmark in re.findall(r"-m benchmarks ([a-z]+)", text):
        assert (ROOT / "benchmarks" / f"{benchmark}.py").exists()
    for target in re.findall(r"(?:`| {4})make ([\w-]+)", text):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()
