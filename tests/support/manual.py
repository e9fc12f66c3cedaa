"""The manual's pages, and the commands and code on them."""

import re
import shlex
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "deploy" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WALKTHROUGHS = [page for page in PAGES if page.name.startswith("walkthrough-")]


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page):
    """Each block of code with its language, in order. An indented one is taken for shell."""
    found = re.findall(r"```(\w+)\n(.*?)```|\n\n((?: {4}[^\n]*\n)+)", page.read_text(), re.DOTALL)
    return [(language or "sh", code or textwrap.dedent(other)) for language, code, other in found]


def commands(script):
    """The arguments of each `qfraud` command."""
    lines = re.findall(r"^ *qfraud (.*?)&?$", script.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]
