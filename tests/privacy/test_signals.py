"""Shared signals: what the banks learn, and what the server and a difference of sums do not."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.sharing_banks import SPEC, exchange, sharing_bank
from qfraud.core.failures import GroupError, SharingError
from qfraud.features.history.signals import DailyCounts
from qfraud.federation import wire
from qfraud.privacy.secure_aggregation.member import Member
from qfraud.privacy.signals import SignalStep, lookup_table
from qfraud.privacy.signals.sharer import Sharer
from qfraud_client.audit import AUDIT_FILE_NAME
from qfraud_client.sharing import SIGNALS_FILE_NAME
from tests.support.cards import DAY, fast_features, ledgers
from tests.support.in_process import failing, tampering

SHOP = 0x1234_5678_9ABC
SHARED = [aggregate.shared for aggregate in SPEC.aggregates]


def as_dict(counts):
    return {(key, day): count for key, day, count in np.stack(counts).T.tolist()}


def rows_at(shop, days, label=1):
    times = (np.array(days, float) - 7.5) * DAY  # so that the labels are known on these days
    cells = {"time": times, "card": range(len(days)), "shop": shop, "amount": 1.0, "known": np.nan}
    return pd.DataFrame(cells | {"label": label})


def bank_with(name, table, *more, period=(0, 99), **options):
    """It has transactions from the first day of the `period` to the last."""
    return sharing_bank(name, pd.concat([table, rows_at(-1, period, label=0)]), *more, **options)


entries = st.dictionaries(
    st.tuples(st.integers(-(2**63) + 1, 2**63 - 1), st.integers(-50_000, 50_000)),
    st.integers(1, 10**6),
    max_size=50,
)


@given(st.lists(entries, min_size=1, max_size=4))
def test_summed_lookup_tables_give_the_summed_counts(banks):
    tables, expected = [], {}
    for counts in banks:
        cells = np.array([(*cell, count) for cell, count in counts.items()], np.int64)
        tables.append(lookup_table.encoded(DailyCounts(*cells.reshape(-1, 3).T), 4096))
        expected |= {cell: count + expected.get(cell, 0) for cell, count in counts.items()}
    assert as_dict(lookup_table.decoded(np.sum(tables, axis=0))) == expected


def test_a_table_that_is_too_full_is_asked_for_again_and_larger(monkeypatch):
    monkeypatch.setattr(lookup_table, "CELLS_FOR_AN_ENTRY", 0.7)
    tables = [rows_at(np.arange(400) + 1000 * n, [20] * 400) for n in range(3)]
    banks, apps = zip(*(bank_with(f"b{n}", t) for n, t in enumerate(tables)), strict=True)
    exchange(apps)
    assert banks[0].signals.columns["shop"].frauds.counts.tolist() == [1] * 1200


@settings(max_examples=15)
@given(ledgers(least=10, most=40), st.data())
def test_each_bank_gets_the_features_of_the_pooled_rows(table, data):
    homes = np.array(
        data.draw(st.lists(st.integers(0, 2), min_size=len(table), max_size=len(table)))
    )
    banks, apps = zip(*(bank_with(f"b{n}", table[homes == n]) for n in range(3)), strict=True)
    exchange(apps)
    pooled = fast_features(table, SPEC)[:, SHARED]
    for number, bank in enumerate(banks):
        found = fast_features(table[homes == number], SPEC, signals=bank.signals)[:, SHARED]
        np.testing.assert_array_equal(found, pooled[homes == number])


def three_banks(folder=None):
    tables = {
        "a": pd.concat([rows_at(SHOP, [40] * 777), rows_at(5, [40, 60], label=0)]),
        "b": pd.concat([rows_at(SHOP, [40] * 222), rows_at(SHOP, [5, 39] * 4321, label=0)]),
        "c": rows_at(6, [50, 60]),
    }
    return {name: bank_with(name, table, folder) for name, table in tables.items()}


def test_banks_learn_the_counts_near_a_fraud_and_no_others():
    banks = three_banks()
    exchange([app for _, app in banks.values()])
    for bank, _ in banks.values():
        frauds, transactions = map(as_dict, bank.signals.columns["shop"])
        assert frauds == {(SHOP, 40): 999, (6, 50): 1, (6, 60): 1}
        assert transactions == frauds | {(SHOP, 39): 4321}


def transcript():
    """Every message both ways, as text and as the bytes of its vectors."""
    texts, vectors = [], []

    def note(message, reply):
        for content in (message.content, reply.content):
            texts.append(
                repr({name: dict(content[name]) for name in content if name != wire.MASKED})
            )
            vectors.extend([wire.unpack_masked(content)] if wire.MASKED in content else [])
        return reply

    exchange([tampering(app, bool, note) for _, app in three_banks().values()])
    return "".join(texts), vectors


def shows_counts(vectors):
    words = np.concatenate([np.frombuffer(vector, "<u4") for vector in vectors])
    return (words < 10_000).sum() > 3 or any(SHOP.to_bytes(6, "little") in v for v in vectors)


def test_the_servers_whole_transcript_holds_no_counterparty_and_no_count():
    text, vectors = transcript()
    assert len(vectors) == 3 * 3 * 2  # banks, sums, and both ways
    assert not shows_counts(vectors)
    assert not any(
        f"{sign}{n}{end}" in text for n in (SHOP, 999, 4321) for sign in ": " for end in ",}"
    )


def test_without_the_pad_the_transcript_would_show_them(monkeypatch):
    def unpadded(self, delivery, words):
        from qfraud.privacy.secure_aggregation.fixed_point import FixedPoint

        return self._masked(delivery, FixedPoint(words.reshape(2, -1).copy()), None)

    monkeypatch.setattr(Member, "mask_and_pad", unpadded)
    monkeypatch.setattr(
        Member, "without_pad", lambda _, sum_, size: np.frombuffer(sum_.total, "<u8")
    )
    assert shows_counts(transcript()[1])


def test_a_bank_that_has_not_agreed_sends_nothing_about_the_column():
    errors, banks = [], three_banks()
    _, refusing = sharing_bank("d", rows_at(9, [30]), allowed=(), on_error=errors.append)
    exchange([*(app for _, app in banks.values()), refusing], quorum=3)
    assert isinstance(errors[0], SharingError) and "--allow-shared shop" in str(errors[0])
    assert 9 not in banks["a"][0].signals.columns["shop"].frauds.keys


def test_a_day_is_not_summed_again_over_other_banks(tmp_path):
    def frauds_among(names, days, later=()):
        tables = {n: rows_at(ord(n), [*days, *later]) for n in names}
        banks = [
            bank_with(name, table, tmp_path, period=(0, max(later, default=10)))
            for name, table in tables.items()
        ]
        exchange([app for _, app in banks])
        (found,) = {repr([*map(as_dict, bank.signals.columns["shop"])]) for bank, _ in banks}
        return as_dict(banks[0][0].signals.columns["shop"].frauds), found

    first, _ = frauds_among("abcd", [10])
    assert frauds_among("abcd", [10, 10])[0] == dict.fromkeys(first, 2)  # the same banks may
    second, _ = frauds_among("abce", [10, 10], later=[20])
    assert second == dict.fromkeys(first, 2) | {(ord(name), 20): 1 for name in "abce"}
    assert frauds_among("abce", [10, 10], later=[20])[0] == second
    assert (tmp_path / "a" / SIGNALS_FILE_NAME).stat().st_mode & 0o777 == 0o600
    sent = [
        json.loads(line) for line in (tmp_path / "e" / AUDIT_FILE_NAME).read_text().splitlines()
    ]
    kinds = {line["kind"] for line in sent if line.get("column") == "shop" and line["masked"]}
    assert kinds == {"signals_census", "signals_frauds", "signals_transactions"}


def test_a_bank_that_leaves_half_way_does_not_show_in_a_difference():
    def has_left(message):
        is_signal = wire.SIGNAL in message.content
        gone.extend([1] * (is_signal and wire.unpack_signal_step(message.content).stage[0] == "t"))
        return bool(gone)

    gone, banks = [], three_banks()
    _, leaving = sharing_bank("d", rows_at(9, [30]))
    exchange([*(app for _, app in banks.values()), tampering(leaving, has_left, failing)], quorum=3)
    frauds, transactions = map(as_dict, banks["a"][0].signals.columns["shop"])
    assert (gone[:1], frauds[9, 30], transactions[SHOP, 39]) == ([1], 1, 4321)


def test_no_day_is_shared_that_fewer_than_three_banks_have():
    periods = {"a": (0, 9000), "b": (10, 50), "c": (10, 50), "d": (20, 40)}
    frauds = {"a": [5, 30, 60], "b": [], "c": [], "d": []}
    banks = [bank_with(name, rows_at(SHOP, frauds[name]), period=periods[name]) for name in periods]
    exchange([app for _, app in banks])
    signals = banks[1][0].signals
    assert [*map(as_dict, signals.columns["shop"])] == [{(SHOP, 30): 1}] * 2
    assert signals.through == 50


def test_two_banks_never_share():
    with pytest.raises(GroupError, match="3 to 65 banks"):
        Sharer("a").words(SignalStep(column="shop"), ("a", "b"), None)
