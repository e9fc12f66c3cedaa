"""The pictures of a QTGNN explanation."""

from typing import TYPE_CHECKING, Any

import numpy as np

from qfraud.inference.explanation import cell_text, effect_bars
from qfraud.report import style
from qfraud.report.document import Section, Tiles
from qfraud.report.labels import counted, rounded
from qfraud.report.style import Figure, literal

if TYPE_CHECKING:
    from qfraud.models.qtgnn.attribution import GraphExplanation

_STANDINGS = {
    "normal": (style.BLUE, "circle"),
    "suspicious": (style.GOLD, "diamond"),
    "fraudulent": (style.RED, "square"),
    "unscored": (style.GREY, "circle"),
}
_DIMENSIONS = ("Clusters (H₀)", "Loops (H₁)", "Voids (H₂)")
_HEIGHT = 400
_LANDSCAPE_STEPS = 120
_SUBGRAPH_NOTE = (
    "These are the model's verdicts, not known facts. An account is fraudulent if it, or a "
    "transfer of its own here, is an alert. It is suspicious if it has half the threshold's score, "
    "or fails the kernel test. An orange arrow speaks for fraud, and a wider one more so. Accounts "
    "whose qubits are in like states are at a short distance."
)
_TOPOLOGY_NOTE = (
    "As the distance grows, accounts merge into clusters and loops open and close. A point far "
    "from the diagonal, or a high tent, is a shape that lasts."
)


def sections(found: "GraphExplanation") -> list[Section]:
    tiles = [
        ("Score", rounded(found.score), "an alert" if found.alert else "no alert"),
        ("Threshold", rounded(found.threshold), "the model's own"),
        (
            "Kernel test",
            "abnormal" if found.abnormal else "normal",
            f"similarity {found.kernel:.3f}",
        ),
        (
            "Subgraph",
            counted(len(found.accounts), "account"),
            counted(len(found.transfers), "transfer"),
        ),
    ]
    tables = found.tables()
    bars = effect_bars(found.columns, "", "log-odds")
    result = [
        Section("", [Tiles(tiles)]),
        Section("The subgraph", [_subgraph(found), _distances(found), _SUBGRAPH_NOTE]),
        Section("What its own columns and totals add", [bars, found.method]),
        *(Section(title, [tables[title]], half=True) for title in ("Accounts", "Transfers")),
    ]
    if len(found.diagram):
        result.append(Section("Topology", [_diagram(found), _landscapes(found), _TOPOLOGY_NOTE]))
    return result


def _subgraph(found: "GraphExplanation") -> Figure:
    """On a circle, in the order of the qubits; the scored account is at the top."""
    accounts = found.accounts.sort_values("qubit")
    angles = 2 * np.pi * np.arange(len(accounts)) / len(accounts)
    spots = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    at = dict(zip(accounts.account, spots, strict=True))
    traces = []
    for standing, (colour, symbol) in _STANDINGS.items():
        if (own := (accounts.standing == standing).to_numpy()).any():
            names = [literal(cell_text(name)) for name in accounts.account[own]]
            x, y = spots[own].T
            trace = style.points(x, y, standing.capitalize(), colour, size=22, symbol=symbol)
            sides = [_outward(*spot) for spot in spots[own]]
            labels = {"text": names, "textposition": sides, "hoverinfo": "text+name"}
            traces.append(trace | labels | {"mode": "markers+text", "cliponaxis": False})
    flows = found.transfers.groupby(["source", "target"], as_index=False).effect.sum()
    largest = max(flows.effect.abs().max(), 1e-12) if len(flows) else 1.0
    arrows = [_arrow(at[a], at[b], effect / largest) for a, b, effect in flows.to_numpy()]
    axis = {"visible": False, "range": [-1.3, 1.3], "fixedrange": True}
    layout = {
        "xaxis": axis | {"range": [-1.6, 1.6]},
        "yaxis": axis,
        "annotations": arrows,
        "showlegend": True,
    }
    return style.figure("Accounts and transfers", "", "", traces, height=_HEIGHT, **layout)


def _outward(x: float, y: float) -> str:
    if abs(y) < 0.3:
        return "middle right" if x > 0 else "middle left"
    return "top center" if y > 0 else "bottom center"


def _arrow(source: Any, target: Any, strength: float) -> dict[str, Any]:
    return {
        **dict(zip(("ax", "ay", "x", "y"), (*source.tolist(), *target.tolist()), strict=True)),
        "axref": "x",
        "ayref": "y",
        "text": "",
        "arrowhead": 2,
        "standoff": 15,
        "startstandoff": 15,
        "arrowwidth": 1.3 + 2 * abs(strength),
        "arrowcolor": style.ORANGE if strength > 0 else style.GREY,
    }


def _distances(found: "GraphExplanation") -> Figure:
    names = [literal(cell_text(name)) for name in found.accounts.sort_values("qubit").account]
    places = list(range(len(names)))
    axis = {"tickvals": places, "ticktext": names, "showgrid": False, "ticks": ""}
    cells = style.heatmap(found.distances) | {"xgap": 2, "ygap": 2, "zmin": 0, "hoverinfo": "z"}
    layout = {"xaxis": axis, "yaxis": axis | {"autorange": "reversed"}}
    return style.figure("Fidelity distances", "", "", [cells], height=_HEIGHT, **layout)


def _diagram(found: "GraphExplanation") -> Figure:
    end = 1.1 * found.diagram.death.max()
    traces = [
        style.points(own.birth.tolist(), own.death.tolist(), title, colour, size=10)
        for title, colour, own in _by_dimension(found)
    ]
    diagonal = style.line([0, end], [0, end], "", style.GREY, dash="dot", width=1)
    traces.append(diagonal | {"showlegend": False})
    return style.figure("Persistence diagram", "Birth", "Death", traces)


def _landscapes(found: "GraphExplanation") -> Figure:
    """Whole, whereas the model reads them at a few distances."""
    x, traces = np.linspace(0, 1.1 * found.diagram.death.max(), _LANDSCAPE_STEPS), []
    for title, colour, own in _by_dimension(found):
        births, deaths = own.birth.to_numpy()[:, None], own.death.to_numpy()[:, None]
        layers = np.sort(np.minimum(x - births, deaths - x).clip(0), axis=0)[::-1]
        for depth, (layer, dash) in enumerate(zip(layers, ("solid", "dash"), strict=False), 1):
            traces.append(style.line(x, layer, f"{title}, layer {depth}", colour, dash=dash))
    return style.figure("Persistence landscapes", "Distance", "Height", traces, showlegend=True)


def _by_dimension(found: "GraphExplanation") -> list[tuple[str, str, Any]]:
    groups = (found.diagram[found.diagram.dimension == own] for own in range(len(_DIMENSIONS)))
    return [own for own in zip(_DIMENSIONS, style.COLOURS, groups, strict=False) if len(own[2])]
