"""What `explain` gives for QTGNN, and its charts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from qfraud.core.arrays import Floats
from qfraud.inference.explanation import Explanation, cell_text, effect_bars, effect_table
from qfraud.report import style
from qfraud.report.document import Section, Table, Tiles
from qfraud.report.labels import counted, rounded
from qfraud.report.style import Figure, literal

_VERDICTS = {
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
    "or fails the kernel test. An orange arrow raises the score, and a wider one more so. Accounts "
    "whose qubits are in similar states are at a short distance."
)
_TOPOLOGY_NOTE = (
    "As the distance grows, accounts merge into clusters and loops open and close. A point far "
    "from the diagonal, or a high tent, is a shape that lasts."
)


@dataclass(frozen=True)
class GraphExplanation(Explanation):
    anomaly_score: float  # Eq. 23
    kernel: float  # Eq. 19
    abnormal: bool  # the kernel test's verdict
    entropy: float
    correlation_entropy: float
    wasserstein: float
    accounts: pd.DataFrame  # account, qubit, x, y, z, standing, effect
    transfers: pd.DataFrame  # row, source, target, amount, time, effect
    distances: Floats  # Eq. 11, between the accounts in the order of their qubits
    landscape: pd.DataFrame  # dimension, depth, scale, value, slope, effect
    diagram: pd.DataFrame  # dimension, birth, death
    curves: pd.DataFrame  # scale, betti_0, …, euler

    @property
    def method(self) -> str:
        return (
            "Effects are in log-odds. A column's is its Shapley value, against its usual value. "
            "An account's or a transfer's is a gradient through the circuit times its "
            "input; what a transfer adds to the totals is under the columns."
        )

    def tables(self) -> dict[str, Table]:
        return super().tables() | {
            "Accounts": effect_table(self.accounts, ["account", "standing"]),
            "Transfers": effect_table(self.transfers, ["source", "target", "row", "amount"]),
        }

    def sections(self) -> list[Section]:
        kernel_test = "abnormal" if self.abnormal else "normal"
        accounts, transfers = len(self.accounts), len(self.transfers)
        tiles = [
            ("Score", rounded(self.score), "an alert" if self.alert else "no alert"),
            ("Threshold", rounded(self.threshold), "the model's own"),
            ("Kernel test", kernel_test, f"similarity {self.kernel:.3f}"),
            ("Subgraph", counted(accounts, "account"), counted(transfers, "transfer")),
        ]
        tables = self.tables()
        bars = effect_bars(self.columns, "", "log-odds")
        result = [
            Section("", [Tiles(tiles)]),
            Section("The subgraph", [_subgraph(self), _distances(self), _SUBGRAPH_NOTE]),
            Section("What its own columns and totals add", [bars, self.method]),
            *(Section(title, [tables[title]], half=True) for title in ("Accounts", "Transfers")),
        ]
        if len(self.diagram):
            result.append(Section("Topology", [_diagram(self), _landscapes(self), _TOPOLOGY_NOTE]))
        return result


def _subgraph(found: GraphExplanation) -> Figure:
    """The accounts on a circle in qubit order, with the scored account at the top."""
    accounts = found.accounts.sort_values("qubit")
    angles = 2 * np.pi * np.arange(len(accounts)) / len(accounts)
    spots = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    at = dict(zip(accounts.account, spots, strict=True))
    traces = []
    for verdict, (colour, symbol) in _VERDICTS.items():
        if (chosen := (accounts.standing == verdict).to_numpy()).any():
            names = [literal(cell_text(name)) for name in accounts.account[chosen]]
            x, y = spots[chosen].T
            trace = style.points(x, y, verdict.capitalize(), colour, size=22, symbol=symbol)
            sides = [_outward(*spot) for spot in spots[chosen]]
            labels = {"text": names, "textposition": sides, "hoverinfo": "text+name"}
            traces.append(trace | labels | {"mode": "markers+text", "cliponaxis": False})
    flows = found.transfers.groupby(["source", "target"], as_index=False).effect.sum()
    largest = max(flows.effect.abs().max(), 1e-12) if len(flows) else 1.0
    arrows = [_arrow(at[a], at[b], effect / largest) for a, b, effect in flows.to_numpy()]
    axis = {"visible": False, "range": [-1.3, 1.3], "fixedrange": True}
    wide = axis | {"range": [-1.6, 1.6]}
    layout = {"xaxis": wide, "yaxis": axis, "annotations": arrows, "showlegend": True}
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


def _distances(found: GraphExplanation) -> Figure:
    names = [literal(cell_text(name)) for name in found.accounts.sort_values("qubit").account]
    places = list(range(len(names)))
    axis = {"tickvals": places, "ticktext": names, "showgrid": False, "ticks": ""}
    cells = style.heatmap(found.distances) | {"xgap": 2, "ygap": 2, "zmin": 0, "hoverinfo": "z"}
    layout = {"xaxis": axis, "yaxis": axis | {"autorange": "reversed"}}
    return style.figure("Fidelity distances", "", "", [cells], height=_HEIGHT, **layout)


def _diagram(found: GraphExplanation) -> Figure:
    end = 1.1 * found.diagram.death.max()
    traces = [
        style.points(bars.birth.tolist(), bars.death.tolist(), title, colour, size=10)
        for title, colour, bars in _by_dimension(found)
    ]
    diagonal = style.line([0, end], [0, end], "", style.GREY, dash="dot", width=1)
    traces.append(diagonal | {"showlegend": False})
    return style.figure("Persistence diagram", "Birth", "Death", traces)


def _landscapes(found: GraphExplanation) -> Figure:
    """The whole landscapes. The model reads them at only a few distances."""
    x, traces = np.linspace(0, 1.1 * found.diagram.death.max(), _LANDSCAPE_STEPS), []
    for title, colour, bars in _by_dimension(found):
        births, deaths = bars.birth.to_numpy()[:, None], bars.death.to_numpy()[:, None]
        layers = np.sort(np.minimum(x - births, deaths - x).clip(0), axis=0)[::-1]
        for depth, (layer, dash) in enumerate(zip(layers, ("solid", "dash"), strict=False), 1):
            traces.append(style.line(x, layer, f"{title}, layer {depth}", colour, dash=dash))
    return style.figure("Persistence landscapes", "Distance", "Height", traces, showlegend=True)


def _by_dimension(found: GraphExplanation) -> list[tuple[str, str, Any]]:
    groups = (found.diagram[found.diagram.dimension == n] for n in range(len(_DIMENSIONS)))
    return [row for row in zip(_DIMENSIONS, style.COLOURS, groups, strict=False) if len(row[2])]
