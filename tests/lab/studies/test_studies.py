"""What all studies have in common: estimates, trials and the plain federation."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from qfraud_lab.simulation import simulate
from qfraud_lab.studies import all_studies, extra_contenders, model_packages, resolve
from qfraud_lab.studies.findings import Estimate, Findings, Measurements
from qfraud_lab.studies.training import PlainFederation
from tests.support.studies import study_of
from tests.support.tables import transactions


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    transactions().to_csv("data.csv", index=False)
    return tmp_path / "data.csv"


@given(st.lists(st.integers(-1000, 1000), min_size=2, max_size=12, unique=True))
def test_an_interval_is_students(values):
    estimate = Estimate.of(values)
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=1e-6)


def test_gaps_are_paired_by_seed_and_skip_what_is_undefined():
    table = Measurements("t", "model")
    for ours, theirs in [(0.1, 0.2), (0.7, 0.8), (0.5, None)]:
        table.add(("ours",), {"f1": ours})
        table.add(("theirs",), {"f1": theirs})
    table.add_gaps("gap", "f1", ("ours",))
    assert table.estimates(("theirs",))["gap"] == pytest.approx((0.1, 0.1, 0.1, 2))
    assert table.series("model", "gap").keys() == {"theirs"}


@pytest.mark.parametrize("settings", [{"preset": "paper"}, {"sharding": "size-skew"}], ids=str)
def test_the_plain_federation_trains_the_model_of_simulate(data, settings):
    (trial,) = study_of(data, settings, seeds=1).trials()
    ours, theirs = (
        PlainFederation(trial).run(),
        simulate(trial.shards, trial.settings.changed(refit=False)),
    )
    np.testing.assert_allclose(ours.model.weights, theirs.model.weights, atol=1e-4)
    assert ours.model.card.best_round == theirs.model.card.best_round


def test_each_seed_tests_on_other_rows_and_trains_on_none_of_them(data):
    tested = []
    for trial in study_of(data, seeds=2).random_trials():
        (shard,) = trial.pooled().shards
        tested.append(set(shard.test.frame.index))
        assert tested[-1].isdisjoint(shard.rows.frame.index)
        assert (len(shard.rows), len(shard.test)) == pytest.approx((1200, 300), abs=2)
    assert tested[0] != tested[1]


def test_a_sample_keeps_frauds_and_test_rows_and_knows_the_true_rate(data):
    (whole,), (sample,) = (study_of(data, seeds=1, rows=most).trials() for most in (None, 300))
    (all_rows,), (few,) = whole.pooled().shards, sample.pooled().shards
    assert few.rows.labels.sum() == all_rows.rows.labels.sum()
    assert (few.rows.labels == 0).sum() == pytest.approx(300, abs=50)
    assert len(few.test) == len(all_rows.test)
    assert sample.settings.fraud_rate == pytest.approx(all_rows.rows.labels.mean())
    assert PlainFederation(sample).run().test.fraud_rate is None


def test_text_stays_text_in_the_table_and_the_page(tmp_path):
    table = Measurements("<b>t", "model")
    table.add(("=1+1",), {"gap": -0.5})
    findings = Findings("A study", ["<i>how"], [table], [])
    findings.write_table(tmp_path / "t.csv")
    findings.write_page(tmp_path / "t.html", "<u>data")
    line = pd.read_csv(tmp_path / "t.csv").iloc[0]
    assert (line["model"], line["mean"], line["seeds"]) == ("'=1+1", -0.5, 1)
    page = (tmp_path / "t.html").read_text().partition("<script>")[0]
    assert "&lt;b&gt;t" in page
    assert not any(tag in page for tag in ("<b>t", "<i>how", "<u>data"))


def test_each_declared_function_exists():
    functions = [entry.function for entry in all_studies().values()]
    for extra in map(extra_contenders, model_packages()):
        functions += [extra.twin, extra.guests, extra.pooled, *(f for _, f in extra.demo.values())]
    assert all(callable(resolve(function)) for function in functions if function)


def test_the_help_lists_the_studies_without_heavy_imports():
    command = sys.executable, "-X", "importtime", "-m", "qfraud_cli", "study", "--help"
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in run.stdout for name in all_studies())
    assert not {"numpy", "pandas", "torch"} & set(run.stderr.split())
