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
    """An HTML table, whose first column is left-aligned. `header` may be empty."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    prose: bool = False  # the cells are sentences, so all are left-aligned


@dataclass(frozen=True)
class Tiles:
    """Headline numbers, each with a label, a value and a note."""

    tiles: Sequence[tuple[str, str, str]]


@dataclass(frozen=True)
class Drawing:
    """An inline SVG. It is not escaped, so it must hold no text from a user."""

    svg: str


@dataclass(frozen=True)
class Alarm:
    """A paragraph that the reader must not miss."""

    alarm: str


Block = str | Alarm | Table | Tiles | Drawing | Figure


@dataclass(frozen=True)
class Section:
    """A titled card. A str block is a paragraph, and consecutive charts stand side by side."""

    title: str
    blocks: Sequence[Block]
    half: bool = False  # on a wide screen, it shares its row with the next such section


def plotly_script() -> Traversable:
    return files("plotly") / "package_data" / "plotly.min.js"


def json_bytes(value: Any) -> bytes:
    """Arrays become lists, and a number that is not finite becomes null."""
    return to_json(value, inf_nan_mode="null", fallback=lambda array: array.tolist())


def html_page(title: str, sections: Sequence[Section], lead: str = "") -> bytes:
    """Render the page. All text is escaped, except inside charts: use `style.literal` there."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("qfraud.report", "assets"), autoescape=True
    )
    templates.filters["json"] = lambda value: json_bytes(value).decode()
    page = templates.get_template("document.html").render(title=title, lead=lead, sections=sections)
    # plotly's megabytes stay bytes: as text in the template they would be copied many times.
    scripts = (plotly_script().read_bytes(), (ASSETS / "charts.js").read_bytes())
    drawing = b"</script><script>drawStoredCharts()</script></html>"
    return b"".join((page.encode(), b"<script>", scripts[0], b"\n", scripts[1], drawing))
