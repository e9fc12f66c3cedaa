"""QTGNN's Fig. 5: the variance of a gradient against depth, for three ways to initialise."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from qfraud.core.errors import InputError
from qfraud.core.seeds import stream
from qfraud.core.torch_threads import one_torch_thread
from qfraud.features.pipeline import Pipeline
from qfraud.models.qtgnn.embedding import CENTRALITY, LINKED, WEIGHT, triangle_weights
from qfraud.models.qtgnn.engine import Convolution, bloch_vectors
from qfraud.models.qtgnn.subspace_engine import SubspaceEngine
from qfraud.report import style
from qfraud.report.style import Figure
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings, Measurements, label
from qfraud_lab.studies.qtgnn.contenders import network_of
from qfraud_lab.studies.study import Study, Trial
from qfraud_lab.studies.training import PlainFederation

STARTS = ("random", "smart", "structured")
_SUBGRAPHS, _DRAWS, _CANDIDATES = 32, 8, 512
_WIDTHS = (4, 8, 12, 16, 20)  # up to two and a half times --qubits
_TRAINABLE = 1e-4  # the paper's line
_METHOD = (
    "The gradient is that of the scored qubit's ⟨Z⟩ by the first layer's angle on the edge "
    f"between the first two qubits. Each seed takes {_SUBGRAPHS} training subgraphs that have this "
    f"edge, in the untrained model's start state, and {_DRAWS} draws of the angles for each. The "
    "variance is over a subgraph's draws, and is averaged over the subgraphs.",
    "The paper does not define its three ways. 'Random' draws every gate's angle from 0 to 2π. "
    "'Smart' draws each near the identity, with a deviation of 1/(2√layers). 'Structured' draws "
    "one angle from 0 to 2π for each layer and kind of gate, and multiplies it by the graph's "
    "weights. The channel has the strength that training starts with.",
)


@one_torch_thread()
def run(study: Study) -> Findings:
    deepest = study.settings.layers or 1
    depths = np.unique(np.linspace(min(2, deepest), deepest, study.options.points or 2).round())
    by_depth = Measurements("Gradient variance by depth", "channel", "start", "layers")
    ends = Measurements("Gradient variance at some depths", "channel", "start")
    by_width = Measurements(f"By qubits, at {deepest} layers and no channel", "start", "qubits")
    for trial in study.random_trials(pooled=True):
        rng, usual = stream(trial.settings.seed, "angles"), trial.settings.qubits or 8
        subgraphs = SubgraphSample(trial)
        for channel, start, layers in product(("on", "off"), STARTS, map(int, depths)):
            variance = subgraphs.variance(start, layers, channel == "on", rng)
            by_depth.add((channel, start, layers), {"variance": variance})
            if layers in depths[[0, len(depths) // 2, -1]]:
                ends.add((channel, start), {f"{layers}_layers": variance})
        for qubits in (width for width in _WIDTHS if width <= 2.5 * usual):
            subgraphs = SubgraphSample(trial.changed(qubits=qubits))
            for start in STARTS:
                variance = subgraphs.variance(start, deepest, False, rng)
                by_width.add((start, qubits), {"variance": variance})

    plots = [
        _chart(f"Channel {channel}", table, "layers")
        for channel, table in by_depth.groups("channel").items()
    ]
    plots.append(_chart(by_width.title, by_width, "qubits"))
    title = "QTGNN: gradient variance against depth"
    return Findings(title, _METHOD, [ends, by_width, by_depth], plots)


def _chart(title: str, table: Measurements, along: str) -> Figure:
    """On a log scale, where an interval is cut off at a tenth of its mean."""
    traces = []
    for start, group in table.groups("start").items():
        series = group.series(along, "variance")
        margins = [estimate.margin for estimate in series.values()]
        below = [min(estimate.margin, 0.9 * estimate.mean) for estimate in series.values()]
        line = style.line(list(series), charts.means(series), start)
        traces.append(line | style.errors(margins, below))
    axis = {"type": "log", "exponentformat": "power", "dtick": 1}
    chart = style.figure(title, label(along), "Variance", traces, yaxis=axis)
    chart = style.marked(chart, "the paper's limit", y=_TRAINABLE)
    # plotly places a line on a log axis by its value, but a label by its logarithm.
    chart["layout"]["annotations"][-1]["y"] = math.log10(_TRAINABLE)
    return chart


class SubgraphSample:
    """Some training subgraphs, each repeated for its draws."""

    def __init__(self, trial: Trial) -> None:
        banks = PlainFederation(trial.changed(layers=1))
        start = banks.start()
        network, rows = (
            network_of(start.plan),
            banks.participants[0].splits(banks.settings)["train"],
        )
        rows = rows.take(stream(trial.settings.seed, "units").permutation(len(rows))[:_CANDIDATES])
        inputs = torch.tensor(network.prepare(Pipeline(start.plan)(rows)))
        inputs = inputs[network.split(inputs)[2][:, 0, LINKED] > 0][:_SUBGRAPHS]
        if not len(inputs):
            raise InputError("the sampled subgraphs have no edges, so there is no gradient to take")
        inputs = inputs.repeat_interleave(_DRAWS, 0)
        self._work = network.convolution(network.tensors(torch.tensor(start.weights)), inputs)
        _, nodes, edges, _ = network.split(inputs)
        triangles = triangle_weights(edges, nodes.shape[1])
        self._weights = edges[..., WEIGHT], nodes[..., CENTRALITY], triangles
        self._gates = self._work.edges, self._work.live, triangles.numpy() > 0

    def circuits(
        self, start: str, layers: int, channel: bool, rng: np.random.Generator
    ) -> Convolution:
        def angles(weights: Tensor, present: np.ndarray) -> Tensor:
            shape = len(weights), layers, weights.shape[1]
            if start == "structured":
                return torch.tensor(rng.uniform(0, 2 * np.pi, (*shape[:2], 1))) * weights[:, None]
            if start == "smart":
                return torch.tensor(rng.normal(0, 0.5 / layers**0.5, shape) * present[:, None])
            return torch.tensor(rng.uniform(0, 2 * np.pi, shape) * present[:, None])

        theta, phi, psi = map(angles, self._weights, self._gates)
        assert self._work.flips is not None
        flips = self._work.flips.expand(-1, layers, -1) if channel else None
        return replace(self._work, theta=theta, phi=phi, psi=psi, flips=flips)

    def variance(self, start: str, layers: int, channel: bool, rng: np.random.Generator) -> float:
        slopes = first_slopes(self.circuits(start, layers, channel, rng))
        return slopes.view(-1, _DRAWS).var(1).mean().item()


def scored_heights(work: Convolution) -> Tensor:
    return bloch_vectors(SubspaceEngine().reduced_states(work, pairs=False)[0])[:, 0, 2]


def first_slopes(work: Convolution) -> Tensor:
    theta = work.theta.clone().requires_grad_()
    heights = scored_heights(replace(work, theta=theta))
    return torch.autograd.grad(heights.sum(), theta)[0][:, 0, 0]
