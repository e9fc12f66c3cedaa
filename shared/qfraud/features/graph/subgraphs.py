"""Stage 0: the weighted subgraph around each account or transfer, in arrays of one width."""

from dataclasses import dataclass

import numpy as np

from qfraud.core.arrays import Floats, Integers, chunks
from qfraud.data.graph import TransferGraph
from qfraud.features.derivations import EDGE_FEATURES, NODE_FEATURES, GraphPlan
from qfraud.features.graph import spectral, walks

_BALLS_AT_ONCE = 512


@dataclass(frozen=True)
class Subgraphs:
    members: Integers  # (units, qubits): each qubit's account, or -1
    nodes: Floats  # (units, qubits, NODE_FEATURES)
    edges: Floats  # (units, pairs, EDGE_FEATURES), for the pairs i < j in order


class SubgraphSampler:
    """With `paper`, weights are min-max scaled and centrality is a share of all degrees."""

    def __init__(self, graph: TransferGraph, plan: GraphPlan, qubits: int, paper: bool) -> None:
        self._graph, self._plan, self._qubits, self._paper = graph, plan, qubits, paper
        self._oddness = self._how_unusual(graph.events.amounts)

    def __call__(self, units: Integers) -> Subgraphs:
        plan, events = self._plan, self._graph.events
        seeds, times = self._graph.horizons(units, plan.window)
        members = self._members(seeds, times)
        edges = self._edges(walks.links(events, members, times))
        spans = times.repeat(self._qubits, axis=0)
        totals = walks.totals(events, members.ravel(), spans, walks.REACH)
        degrees = totals[:, walks.TOTALS.index("counterparties")].reshape(members.shape)
        return Subgraphs(members, self._nodes(members, degrees, edges), edges)

    def _members(self, seeds: Integers, times: Floats) -> Integers:
        plan, events, size = self._plan, self._graph.events, self._qubits
        if plan.sampler == "random-walk":
            return walks.walked_members(events, seeds, times, size, plan.seed)
        if plan.sampler == "greedy":
            return walks.greedy_members(events, seeds, times, size, self._oddness)
        balls = walks.greedy_members(events, seeds, times, spectral.BALL, self._oddness)
        for tile in chunks(len(balls), _BALLS_AT_ONCE):
            _, _, sent, returned, *_ = walks.links(events, balls[tile], times[tile]).T
            linked = (sent + returned > 0).T
            balls[tile, :size] = spectral.spectral_cluster(balls[tile], linked, plan.seeds, size)
        return balls[:, :size].copy()

    def _weights(self, amounts: Floats) -> Floats:
        scales = self._plan.scales
        scale = np.asarray if self._paper else lambda own: np.arcsinh(own / scales.small_amount)
        low, high = scale(scales.small_amount), scale(scales.large_amount)
        weights: Floats = ((scale(amounts) - low) / max(high - low, 1e-9)).clip(0, 1)
        return weights if high > low else np.ones_like(amounts)

    def _how_unusual(self, amounts: Floats) -> Floats:
        return abs(
            self._weights(amounts) - self._weights(np.array(self._plan.scales.typical_amount))
        )

    def _edges(self, links: Floats) -> Floats:
        plan = self._plan
        forward, backward, sent, returned, smallest, first, last = np.moveaxis(links, 2, 0)
        weights, mutual = self._weights(np.maximum(forward, backward)), (sent > 0) & (returned > 0)
        scored = np.triu_indices(self._qubits, 1)[0] < plan.seeds
        linked = (sent + returned > 0) & (weights >= plan.edge_filter)
        if plan.kappa < 1:  # Eq. 28
            merits = np.where(linked, scored + mutual.astype(int) + self._how_unusual(smallest), -1)
            ranks = np.argsort(np.argsort(-merits, axis=1, kind="stable"), axis=1)
            linked &= ranks < np.floor(plan.kappa * linked.sum(axis=1, keepdims=True) + 1e-9).clip(
                1
            )
        features = {
            "linked": linked,
            "weight": weights,
            "net_flow": (forward - backward) / np.maximum(forward + backward, 1e-300),
            "smallest": self._weights(smallest),
            "mutual": mutual,
            "repeats": np.tanh(np.log(np.maximum(sent + returned, 1))),
            "duration": np.tanh((last - first) / plan.scales.long_time),
            "scored": scored,
        }
        return np.stack([features[name] * linked for name in EDGE_FEATURES], 2, dtype=float)

    def _nodes(self, members: Integers, degrees: Floats, edges: Floats) -> Floats:
        scales, places = self._plan.scales, np.arange(self._qubits)
        first, second = (places == ends[:, None] for ends in np.triu_indices(self._qubits, 1))
        linked, flow = (edges[..., EDGE_FEATURES.index(name)] for name in ("linked", "net_flow"))
        log_degrees = np.minimum(np.log1p(degrees) / np.log1p(scales.large_degree), 1)
        features = {
            "live": 1,
            "centrality": degrees / scales.summed_degree if self._paper else log_degrees,
            "sender": places == 0,
            "receiver": (places == 1) & (self._plan.scored == "transfer"),
            "links": linked @ (first | second) / (self._qubits - 1),
            "net_flow": flow @ (1.0 * first - second) / (self._qubits - 1),
        }
        return np.stack([features[name] * (members >= 0) for name in NODE_FEATURES], 2, dtype=float)
