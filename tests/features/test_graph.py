"""Reading a graph, its features and its subgraphs, against plain Python and NetworkX."""

from itertools import combinations, permutations

import networkx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud.core.errors import InputError
from qfraud.data.graph import TransferGraph
from qfraud.data.schema import Schema
from qfraud.features.derivations import EDGE_FEATURES, TOTALS, GraphTotals
from qfraud.features.graph import walks
from qfraud.features.graph.subgraphs import sample_subgraphs
from qfraud.features.graph.totals import graph_totals
from qfraud.federation import inputs
from qfraud.federation.messages import RunConfig
from qfraud.metrics.histogram import COARSE_BINS, FINE_BINS
from qfraud.model_api.settings import TrainingSettings
from qfraud.models.qtgnn.architecture import subgraphs_of
from qfraud.statistics.queries import Scores
from qfraud_lab.sharding import by_community
from tests.support.graphs import (
    graph_of,
    lone_bank,
    random_detector,
    small_rows,
    tied_transfers,
    transfer_table,
    with_totals,
)

ACCOUNTS = pd.DataFrame({"account": range(14)})
PAIR = [("a", "b", 5.0, 1)]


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


def test_communities_keep_more_transfers_within_a_bank_than_chance():
    graph = small_rows("account").graph
    banks = by_community(graph, graph.accounts, 5, np.random.default_rng(0))
    assert np.bincount(banks).tolist() == [60] * 5
    assert (banks[graph.sources] == banks[graph.targets]).mean() > 1.5 / 5


@pytest.mark.parametrize(
    ("rows", "accounts", "message"),
    [
        ([*PAIR, ("a", "b", -1.0, 2)], "ab", "negative amount in column 'amount', row 2"),
        ([*PAIR, ("a", "b", None, 2)], "ab", "missing amount.*row 2"),
        ([*PAIR, ("a", "b", "much", 2)], "ab", "no number.*row 2"),
        ([*PAIR, ("a", "b", 1.0, None)], "ab", "missing time"),
        ([*PAIR, ("a", " ", 1.0, 2)], "ab", "lacks an account id in column 'target'"),
        (PAIR, "aba", "'a' stands twice in column 'account', row 3"),
        (PAIR, "xy", "no transfer names any of the accounts"),
    ],
)
def test_bad_input_is_refused_by_name(rows, accounts, message):
    with pytest.raises(InputError, match=message):
        graph_of(transfer_table(rows), pd.DataFrame({"account": list(accounts)}))


def test_an_unknown_account_is_in_the_graph_and_an_unlabelled_one_is_scored():
    accounts = pd.DataFrame({"account": ["a", "007", "7"], "is_fraud": [1, None, 0]})
    dataset = graph_of(transfer_table([*PAIR, ("b", "007", 1.0, 2)]), accounts)
    assert dataset.rows.graph.names.tolist() == ["a", "007", "7", "b"]
    assert dataset.rows.labels.tolist() == [1, -1, 0]
    assert with_totals(dataset.rows).frame["graph:counterparties"].tolist() == [1, 1, 0]


def test_columns_are_found_by_name_or_named():
    table = pd.DataFrame({"x": ["a"], "y": ["b"], "sum": [2.0], "isFraud": [1], "kind": ["cash"]})
    with pytest.raises(InputError, match="--source"):
        graph_of(table)
    dataset = graph_of(table, source="x", target="y", amount="sum")
    assert dataset.rows.graph.scores_transfers
    assert dataset.rows.frame.columns.tolist() == ["kind"]


def test_subgraphs_on_demand_give_the_weights_and_scores_of_those_held(monkeypatch):
    model = random_detector("transfer", qubits=4).model
    run_config = RunConfig(TrainingSettings(model="qtgnn"), model.card.plan)

    def answers():
        bank = lone_bank("transfer")
        queries = (Scores(part="validation", bins=bins) for bins in (FINE_BINS, COARSE_BINS))
        sums = [bank.total(run_config, query, model.weights) for query in queries]
        return bank.train(run_config, 1, model.weights).weights, *sums

    held = answers()
    monkeypatch.setattr(inputs, "MOST_SUBGRAPHS_HELD", 100)
    weights, fine, coarse = answers()
    np.testing.assert_array_equal(weights, held[0])
    np.testing.assert_allclose(fine, held[1], rtol=1e-9)
    # Rounds are compared on a sample, which stands in for as many rows of each class.
    np.testing.assert_array_equal(*(sums[:, :COARSE_BINS].sum(1) for sums in (coarse, held[2])))
    np.testing.assert_allclose(coarse[1], held[2][1], rtol=1e-9)
    assert not np.allclose(coarse[0], held[2][0], rtol=1e-9)
