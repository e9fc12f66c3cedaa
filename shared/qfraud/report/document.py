"""A page of titled sections, in one file that needs no network."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

import jinja2
from pydantic_core import to_json

from qfraud.report.style import Figure

ASSETS = files("qfraud.report") / "assets"


@dataclass(frozen=True)
class Table:
    """The first column is set to the left, the others to the right. `header` may be empty."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    prose: bool = False  # the cells are sentences, which wrap and are all set to the left


@dataclass(frozen=True)
class Tiles:
    """Headline figures: a label, a value and a note each."""

    tiles: Sequence[tuple[str, str, str]]


@dataclass(frozen=True)
class Drawing:
    svg: str  # not escaped, so it must hold no text of a user's


Block = str | Table | Tiles | Drawing | Figure


@dataclass(frozen=True)
class Section:
    """A str is a paragraph. Figures that follow each other stand side by side."""

    title: str
    blocks: Sequence[Block]
    half: bool = False  # on a wide screen, it shares its row with the next such section


def plotly_script() -> Traversable:
    return files("plotly") / "package_data" / "plotly.min.js"


def json_bytes(value: Any) -> bytes:
    """Arrays become lists, and a number that is not finite becomes null."""
    return to_json(value, inf_nan_mode="null", fallback=lambda array: array.tolist())


def html_page(title: str, sections: Sequence[Section], lead: str = "") -> bytes:
    """All text is escaped, but for that inside figures: see `style.literal`."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("qfraud.report", "assets"), autoescape=True
    )
    templates.filters["json"] = lambda value: json_bytes(value).decode()
    page = templates.get_template("document.html").render(title=title, lead=lead, sections=sections)
    # plotly's megabytes stay bytes: as text in the template they would be copied many times.
    scripts = (plotly_script().read_bytes(), (ASSETS / "charts.js").read_bytes())
    drawing = b"</script><script>drawStoredCharts()</script></html>"
    return b"".join((page.encode(), b"<script>", scripts[0], b"\n", scripts[1], drawing))
