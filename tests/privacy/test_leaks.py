"""What two runs, or a dropout, show to the server. Each estimate succeeds against exact answers."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks import leak_estimates as leaks
from qfraud.data.cells import category_bucket
from qfraud.federation import wire
from qfraud.federation.participant import Participant
from qfraud.statistics.queries import CellCounts, ClassCounts, CountsBelow, Moments
from tests.support.exact import Exact, unrounded

# Fifteen banks take several times as long.
BANKS = pytest.mark.parametrize("count", [4, pytest.param(15, marks=pytest.mark.lengthy)])


@cache
def consortium(count, kind=Participant, seed=0):
    return leaks.Consortium(
        leaks.made_up_banks(count, 1000 * count, seed, skewed=False), seed, kind
    )


def ratio(*cases):
    estimate, guess = leaks.errors(cases)
    return estimate / guess


def test_exact_sums_and_unrounded_models_give_an_erased_row():
    with unrounded():
        cases = leaks.erased_row(replace(consortium(4, Exact)), label=0)
    assert ratio(cases["sums"]) < 1e-6
    assert ratio(cases["models"]) < 0.8  # its medians show only on which side the row lay


@BANKS
@pytest.mark.parametrize("label", [0, 1])
def test_an_erased_row_is_estimated_no_better_than_by_the_column_means(count, label):
    """Fitting four clues to 84 cells with hindsight gains about 2%, even if they are noise."""
    erased = [leaks.erased_row(consortium(count), label, n) for n in range(3)]
    for source in ("models", "sums"):
        assert ratio(*(cases[source] for cases in erased)) > 0.93


def test_exact_sums_give_an_absent_or_a_dropped_bank():
    banks = consortium(4, Exact)
    assert leaks.exact_fraction(banks) == 1
    cases = [*leaks.absent_bank(banks).values(), *leaks.dropped_bank(banks).values()]
    assert max(leaks.errors([case]).estimate for case in cases) < 1e-6
    assert leaks.errors([leaks.flapping_banks(banks)]).estimate < 1e-6
    assert ratio(leaks.first_update(banks)) < 0.2


@BANKS
def test_a_second_run_does_not_give_the_bank_that_it_lacks(count):
    banks = consortium(count)
    assert leaks.exact_fraction(banks) < 0.1  # by chance
    cases = leaks.absent_bank(banks)
    assert ratio(cases["column histograms"]) > 0.4
    assert ratio(cases["category counts"]) > 0.4
    assert ratio(cases["profile"]) > 0.4
    assert ratio(leaks.first_update(banks)) > 0.6


@BANKS
def test_a_dropout_between_two_sums_of_the_same_scores_does_not_give_the_banks_own(count):
    assert ratio(leaks.dropped_bank(consortium(count))["score histogram"]) > 0.3


@BANKS
def test_banks_that_come_and_go_do_not_average_out(count):
    assert leaks.errors([leaks.flapping_banks(consortium(count))]).estimate > 0.03


def training_rows(view):
    """Each kind of sum that counts them."""
    ways = {
        ClassCounts: lambda total: total[0].sum(),
        CellCounts: lambda total: total[0, 0],
        CountsBelow: lambda total: total[0, -1],
        Moments: lambda total: total[0, :, 0].sum(),
    }
    return [ways[type(s.query)](s.total) for s in view.sums if type(s.query) in ways]


@BANKS
def test_a_dropout_at_any_step_of_the_statistics_does_not_give_the_banks_rows(count):
    banks, misses = consortium(count), []
    truth = len(banks.bank(0).splits(banks.settings)["train"])
    for number, action in ((2, wire.DEAL_ACTION), (4, wire.SUM_ACTION), (6, wire.UNMASK_ACTION)):
        view = banks.run(leaks.leaving_at(number, action))
        with_it, without = dict.fromkeys(training_rows(view))  # one draw for each set of banks
        misses.append(with_it - without - truth)
    assert 0 not in misses
    assert len(set(misses)) == 1


def test_a_model_holds_no_rare_category_and_no_count_of_a_common_one():
    def tables(rare, common):
        first, *others = consortium(4).shards
        merchants = first.rows.frame["merchant"].copy()
        merchants.iloc[:rare], merchants.iloc[100 : 100 + common] = "a person", "a chain"
        rows = replace(first.rows, frame=first.rows.frame.assign(merchant=merchants))
        model = leaks.Consortium([replace(first, rows=rows), *others]).run().model
        return {f.kind: f.table for f in model.card.plan.features if f.column == "merchant"}

    found = tables(rare=22, common=200)  # of which about 18 train
    for table in found.values():
        assert category_bucket("a person") not in table
        assert category_bucket("a chain") in table
    assert not (np.array([*found["lookup"].values()]) % 0.25).any()
    assert list(found["level"])[1:] == sorted(list(found["level"])[1:])
