"""A graph's totals and subgraphs, against plain Python and NetworkX."""

from itertools import combinations, permutations

import networkx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud.data.graph import TransferGraph
from qfraud.data.schema import Schema
from qfraud.features.derivations import EDGE_FEATURES, TOTALS, GraphTotals
from qfraud.features.graph import walks
from qfraud.features.graph.subgraphs import sample_subgraphs
from qfraud.features.graph.totals import graph_totals
from qfraud.models.qtgnn.architecture import subgraphs_of
from tests.support.graphs import (
    graph_of,
    random_detector,
    small_rows,
    tied_transfers,
    transfer_table,
    with_totals,
)

ACCOUNTS = pd.DataFrame({"account": range(14)})


def subgraphs(graph, entities=None, **options):
    detector = random_detector("transfer" if graph.scores_transfers else "account", **options)
    entities = np.arange(graph.entities) if entities is None else entities
    return sample_subgraphs(graph, entities, subgraphs_of(detector.model.card.plan))


def totals_of(graph, entities):
    schema = Schema(entity="transfer" if graph.scores_transfers else "account")
    return pd.DataFrame(graph_totals(graph, entities), columns=GraphTotals().columns(schema))


def linked(found):
    return found["edges"][..., EDGE_FEATURES.index("linked")] > 0


@given(tied_transfers())
def test_totals_and_loops_are_those_of_the_transfers(transfers):
    found = with_totals(graph_of(transfers, ACCOUNTS).rows).frame
    found = found.rename(columns=lambda name: name.removeprefix("graph:"))
    real = transfers[transfers.source != transfers.target]
    pays = set(zip(real.source, real.target, strict=True))
    graph = networkx.empty_graph(14)
    graph.add_edges_from(pays)
    for account, totals in found.iterrows():
        sent, received = (real.amount[real[end] == account] for end in ("source", "target"))
        near = list(graph[account])
        expected = {
            "sent": len(sent),
            "received_sum": received.sum(),
            "smallest_sent": sent.min(),
            "largest": pd.concat([sent, received]).max(),
            "counterparties": len(near),
            "mutual": sum({(account, a), (a, account)} <= pays for a in near),
            "triangles": networkx.triangles(graph, account),
            "cycles": sum(
                {(account, a), (a, b), (b, account)} <= pays for a, b in permutations(near, 2)
            ),
            "squares": sum(len({*graph[a]} & {*graph[b]}) - 1 for a, b in combinations(near, 2)),
        }
        np.testing.assert_allclose(totals[list(expected)].astype(float), list(expected.values()))


@given(tied_transfers(), st.sampled_from(["greedy", "random-walk", "spectral"]))
def test_a_subgraph_is_connected_and_has_all_edges_among_its_accounts(transfers, sampler):
    graph = graph_of(transfers, ACCOUNTS).rows.graph
    whole = networkx.empty_graph(14)
    whole.add_edges_from(zip(transfers.source, transfers.target, strict=True))
    found = subgraphs(graph, sampler=sampler)
    for account, (members, edges) in enumerate(zip(found["members"], linked(found), strict=True)):
        live = members[members >= 0].tolist()
        assert live[0] == account
        assert len(set(live)) == len(live)
        assert networkx.is_connected(whole.subgraph(live))
        assert edges.tolist() == [whole.has_edge(*pair) for pair in combinations(members, 2)]
        if sampler != "random-walk":
            assert len(live) == min(len(networkx.node_connected_component(whole, account)), 8)


@pytest.mark.parametrize("sampler", ["greedy", "spectral"])
def test_a_ring_is_preferred_to_an_accounts_other_partners(sampler):
    ring = [(a, b, 90.0, 1) for a, b in combinations(range(4), 2)]
    others = [(0, 4, 90.0, 2), *((a, b, 90.0, 2) for a, b in combinations(range(4, 9), 2))]
    graph = graph_of(transfer_table(ring + others), ACCOUNTS).rows.graph
    assert {*subgraphs(graph, sampler=sampler, qubits=4)["members"][0]} == {0, 1, 2, 3}


def test_window_filter_and_kappa_drop_edges():
    transfers = transfer_table(
        [(0, 1, 3.0, 1), (0, 2, 500.0, 8), (0, 3, 600.0, 9), (0, 4, 9e3, 10)]
    )
    graph = graph_of(transfers, ACCOUNTS).rows.graph

    def partners(**options):
        found = subgraphs(graph, **options)
        return {*found["members"][0, 1:][linked(found)[0, :7]].tolist()}

    assert partners() == {1, 2, 3, 4}
    assert partners(window=2) == {3, 4}
    assert partners(edge_filter=0.3) == {2, 3, 4}
    assert partners(kappa=0.5) == {1, 4}  # the most unusual amounts


@pytest.mark.parametrize("scores_transfers", [False, True])
def test_a_hub_with_100_000_equal_transfers_is_seen_through_its_latest(scores_transfers):
    count = 100_000
    leaves, same = np.arange(1, count + 1), np.ones(count)
    graph = TransferGraph(count + 1, leaves, 0 * leaves, same, same, scores_transfers)
    entities = np.arange(2000)
    assert (subgraphs(graph, entities)["members"] >= 0).all()
    column = "graph:receiver_received" if scores_transfers else "graph:received"
    assert totals_of(graph, entities)[column][0] == count > walks.REACH


def test_a_banks_view_has_the_transfers_that_touch_its_accounts_and_no_others():
    rows = with_totals(small_rows("account"))
    at_bank = np.arange(rows.graph.accounts) % 5 == 0
    view, numbers = rows.graph.seen_by(at_bank)
    touching = at_bank[rows.graph.sources] | at_bank[rows.graph.targets]
    assert (
        view.amounts.tolist()
        == rows.graph.amounts[touching].tolist()
        != rows.graph.amounts.tolist()
    )
    totals = [f"graph:{name}" for name in TOTALS]
    np.testing.assert_array_equal(
        totals_of(view, numbers[at_bank])[totals], rows.frame[at_bank][totals]
    )
