"""Reading a table of transfers, and one of accounts, as a graph."""

import pandas as pd
import pytest

from qfraud.core.errors import InputError
from tests.support.graphs import graph_of, transfer_table, with_totals

PAIR = [("a", "b", 5.0, 1)]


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
