"""The derivation `Subgraphs`: the weighted subgraph around each account or transfer."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qfraud.core.arrays import Floats, Integers, chunks
from qfraud.data.graph import TransferGraph
from qfraud.features.derivations import EDGE_FEATURES, NODE_FEATURES, TOTALS, Subgraphs
from qfraud.features.graph import spectral, walks

_BALLS_AT_ONCE = 512


def sample_subgraphs(
    graph: TransferGraph, entities: Integers, spec: Subgraphs
) -> dict[str, NDArray[Any]]:
    """Arrays of one width. A member of -1 is a spare place, and pairs i < j come in order."""
    sample, count, pairs = _Sampler(graph, spec), len(entities), math.comb(spec.size, 2)
    members = np.empty((count, spec.size), np.int64)
    nodes = np.empty((count, spec.size, len(NODE_FEATURES)))
    edges = np.empty((count, pairs, len(EDGE_FEATURES)))
    for chunk in chunks(count, max(4096, graph.accounts // 16)):
        members[chunk], nodes[chunk], edges[chunk] = sample(entities[chunk])
    return {"members": members, "nodes": nodes, "edges": edges}


class _Sampler:
    def __init__(self, graph: TransferGraph, spec: Subgraphs) -> None:
        self._graph, self._spec, self._size = graph, spec, spec.size
        self._seeds = 1 + graph.scores_transfers  # the first places hold the scored accounts
        self._oddness = self._how_unusual(graph.events.amounts)

    def __call__(self, entities: Integers) -> tuple[Integers, Floats, Floats]:
        spec, events = self._spec, self._graph.events
        seeds, times = self._graph.horizons(entities, spec.window)
        members = self._members(seeds, times)
        edges = self._edges(walks.links(events, members, times))
        spans = times.repeat(self._size, axis=0)
        totals = walks.totals(events, members.ravel(), spans, walks.REACH)
        degrees = totals[:, TOTALS.index("counterparties")].reshape(members.shape)
        return members, self._nodes(members, degrees, edges), edges

    def _members(self, seeds: Integers, times: Floats) -> Integers:
        spec, events, size = self._spec, self._graph.events, self._size
        if spec.sampler == "random-walk":
            return walks.walked_members(events, seeds, times, size, spec.seed)
        if spec.sampler == "greedy":
            return walks.greedy_members(events, seeds, times, size, self._oddness)
        balls = walks.greedy_members(events, seeds, times, spectral.BALL, self._oddness)
        for chunk in chunks(len(balls), _BALLS_AT_ONCE):
            _, _, sent, returned, *_ = walks.links(events, balls[chunk], times[chunk]).T
            linked = (sent + returned > 0).T
            balls[chunk, :size] = spectral.spectral_cluster(balls[chunk], linked, self._seeds, size)
        return balls[:, :size].copy()

    def _weights(self, amounts: Floats) -> Floats:
        scales = self._spec.scales
        scale = (
            np.asarray
            if self._spec.min_max
            else lambda amount: np.arcsinh(amount / scales.small_amount)
        )
        low, high = scale(scales.small_amount), scale(scales.large_amount)
        weights: Floats = ((scale(amounts) - low) / max(high - low, 1e-9)).clip(0, 1)
        return weights if high > low else np.ones_like(amounts)

    def _how_unusual(self, amounts: Floats) -> Floats:
        typical = self._weights(np.array(self._spec.scales.typical_amount))
        return abs(self._weights(amounts) - typical)

    def _edges(self, links: Floats) -> Floats:
        spec = self._spec
        forward, backward, sent, returned, smallest, first, last = np.moveaxis(links, 2, 0)
        weights, mutual = self._weights(np.maximum(forward, backward)), (sent > 0) & (returned > 0)
        scored = np.triu_indices(self._size, 1)[0] < self._seeds
        linked = (sent + returned > 0) & (weights >= spec.edge_filter)
        if spec.kappa < 1:
            merits = np.where(linked, scored + mutual.astype(int) + self._how_unusual(smallest), -1)
            ranks = np.argsort(np.argsort(-merits, axis=1, kind="stable"), axis=1)
            kept = np.floor(spec.kappa * linked.sum(axis=1, keepdims=True) + 1e-9).clip(1)
            linked &= ranks < kept
        features = {
            "linked": linked,
            "weight": weights,
            "net_flow": (forward - backward) / np.maximum(forward + backward, 1e-300),
            "smallest": self._weights(smallest),
            "mutual": mutual,
            "repeats": np.tanh(np.log(np.maximum(sent + returned, 1))),
            "duration": np.tanh((last - first) / spec.scales.long_time),
            "scored": scored,
        }
        return np.stack([features[name] * linked for name in EDGE_FEATURES], 2, dtype=float)

    def _nodes(self, members: Integers, degrees: Floats, edges: Floats) -> Floats:
        scales, places = self._spec.scales, np.arange(self._size)
        first, second = (places == ends[:, None] for ends in np.triu_indices(self._size, 1))
        linked, flow = (edges[..., EDGE_FEATURES.index(name)] for name in ("linked", "net_flow"))
        log_degrees = np.minimum(np.log1p(degrees) / np.log1p(scales.large_degree), 1)
        features = {
            "live": 1,
            "centrality": degrees / scales.summed_degree if self._spec.min_max else log_degrees,
            "sender": places == 0,
            "receiver": (places == 1) & self._graph.scores_transfers,
            "links": linked @ (first | second) / (self._size - 1),
            "net_flow": flow @ (1.0 * first - second) / (self._size - 1),
        }
        return np.stack([features[name] * (members >= 0) for name in NODE_FEATURES], 2, dtype=float)
