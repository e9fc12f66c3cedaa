"""A broken feed is refused, and honest rows are not."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qfraud
from qfraud.inference import drift
from qfraud.inference.detector import Detector
from qfraud_cli.main import main
from qfraud_lab.sample import SAMPLE_PATH
from tests.support.graphs import labelled_transfers
from tests.support.ibm_stand_in import platform as platform
from tests.support.runs import files as files
from tests.support.runs import finished as finished
from tests.support.tables import run_command, run_json, transactions

FEATURES = ["V1", "V2", "V3", "Amount", "Channel"]
NEW = transactions(600, seed=1)
BROKEN = {
    "each of 'Amount', 'Channel', 'V1', 'V2', 'V3' is empty in 100%": NEW.assign(
        **dict.fromkeys(FEATURES, np.nan)
    ),
    "'V2' is empty in 100%": NEW.assign(V2=np.nan),
    "'V1' is about 100 times too large": NEW.assign(V1=100 * NEW.V1),
    "'V1' is out of the usual range": NEW.assign(V1=0.0),
    "'Channel' has unknown categories in 100%": NEW.assign(Channel="by " + NEW.Channel),
}
IN_CENTS = BROKEN["'V1' is about 100 times too large"]


@pytest.fixture(scope="module")
def model(finished):
    return finished / "runs" / "first"


@pytest.mark.parametrize("words", BROKEN)
def test_the_commands_name_the_column_and_write_nothing(model, tmp_path, capsys, words):
    BROKEN[words].to_csv(data := tmp_path / "new.csv", index=False)
    for command in (["score", model, data, "--out", tmp_path / "s.csv"], ["evaluate", model, data]):
        code, out, err = run_command(capsys, *command, "--json")
        assert (code, out) == (2, "")
        assert words in err
        assert "--allow-drift" in err
    assert list(tmp_path.iterdir()) == [data]


def test_allow_drift_scores_as_a_model_without_a_profile_does(model, tmp_path, capsys, caplog):
    detector = qfraud.load(model)
    unchecked = Detector(detector.model.changed(profile=None)).score(IN_CENTS)
    for method in (detector.score, detector.predict, detector.evaluate):
        with pytest.raises(qfraud.DriftError, match="'V1'"):
            method(IN_CENTS)
        method(IN_CENTS, allow_drift=True)
    assert np.array_equal(detector.score(IN_CENTS, allow_drift=True), unchecked)
    assert "'V1' is about 100 times too large" in caplog.text
    IN_CENTS.to_csv(data := tmp_path / "new.csv", index=False)
    run_json(capsys, "score", model, data, "--out", tmp_path / "s.csv", "--allow-drift")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "s.csv").score, unchecked, rtol=1e-5)
    assert run_json(capsys, "evaluate", model, data, "--allow-drift")["rows"] == 600


def test_new_rows_frauds_alone_and_a_few_odd_rows_pass_in_silence(model, caplog):
    detector, many = qfraud.load(model), transactions(8000, seed=2)
    for table in (many, many[many.Class == 1], IN_CENTS[:199]):
        assert len(detector.score(table)) == len(table) >= 199
    assert not caplog.messages


def test_milder_drift_is_a_warning(model, caplog):
    qfraud.load(model).score(NEW.assign(V1=NEW.V1.mask(NEW.index % 4 == 0)))
    (warning,) = caplog.messages
    assert "'V1' is empty in 2" in warning


def test_a_burst_of_odd_rows_is_scored_and_a_long_run_of_them_is_not(model):
    def mostly_odd(table):
        return table.assign(V1=table.V1.where(table.index % 4 == 0, -4000.0))

    qfraud.load(model).score(mostly_odd(NEW))
    with pytest.raises(qfraud.DriftError, match="'V1' is out of the usual range in 7"):
        qfraud.load(model).score(mostly_odd(transactions(4000, seed=5)))


def test_a_column_that_changes_no_score_is_only_warned_of(model, caplog):
    detector = qfraud.load(model)
    plan = detector.model.card.plan
    deaf = [f.changed(scale=1e9) if f.column == "v1" else f for f in plan.features]
    Detector(detector.model.changed(plan=plan.changed(features=tuple(deaf)))).score(IN_CENTS)
    assert "'V1' is about 100 times too large" in caplog.text


def test_a_feed_that_breaks_late_in_many_small_files_is_refused(
    model, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(drift, "_STRETCH", 600)
    table, paths = pd.concat([transactions(2400, seed=3), IN_CENTS]), []
    for start in range(0, len(table), 150):
        paths.append(tmp_path / f"{start}.csv")
        table[start : start + 150].to_csv(paths[-1], index=False)
    code, _, err = run_command(capsys, "score", model, *paths, "--out", tmp_path / "s.csv")
    assert code == 2
    assert "from row 2,401 on" in err
    assert sorted(tmp_path.iterdir()) == sorted(paths)


def test_shifted_headers_are_refused_though_the_models_columns_look_alike(files):
    detector, table = qfraud.load(files / "qae"), pd.read_csv(SAMPLE_PATH)[-2000:]
    detector.score(table)
    with pytest.raises(qfraud.DriftError, match="the headers seem shifted"):
        detector.score(table.set_axis(np.roll(table.columns, 1), axis=1))


def test_no_job_is_sent_for_a_broken_feed(model, platform, tmp_path, capsys):
    IN_CENTS.to_csv(data := tmp_path / "new.csv", index=False)
    device = "--backend", "ibm", "--ibm-ledger", tmp_path, "--ibm-real-rows"
    for command in (["score", model, data, "--out", tmp_path / "s.csv"], ["evaluate", model, data]):
        code, _, err = run_command(capsys, *command, *device)
        assert code == 2
        assert "'V1' is about 100 times too large" in err
    assert not platform.jobs


def test_an_estimator_checks_and_a_retrained_model_knows_the_new_data(model):
    fitted = qfraud.QFNNClassifier(rounds=3).fit(NEW[FEATURES], NEW.Class)
    with pytest.raises(qfraud.DriftError):
        fitted.predict(IN_CENTS[FEATURES])
    assert len(fitted.set_params(allow_drift=True).predict(IN_CENTS[FEATURES])) == 600
    retrained = qfraud.QFNNClassifier(start_from=model, rounds=2).fit(IN_CENTS[FEATURES], NEW.Class)
    retrained.predict(IN_CENTS[FEATURES])
    with pytest.raises(qfraud.DriftError, match="too small"):
        retrained.predict(NEW[FEATURES])


def test_countries_in_another_code_are_refused(tmp_path, capsys):
    case = Path(__file__).parents[1] / "data/cases/all-categories-unseen"
    run_json(capsys, "simulate", case / "train.csv", "--out", tmp_path / "run", "--clients", 1)
    command = "score", tmp_path / "run", "--out", tmp_path / "s.csv"
    code, _, err = run_command(capsys, *command, case / "new-recoded.csv")
    assert code == 2
    assert "'country' has unknown categories in 100% of the rows" in err
    assert run_command(capsys, *command, case / "new.csv")[0] == 0


def test_codes_that_training_never_saw_are_refused(tmp_path, capsys):
    def coded(table, first):
        return table.assign(Channel=table.Channel.map({"online": 0, "shop": 1, "atm": 2}) + first)

    coded(transactions(), 100).to_csv(tmp_path / "a.csv", index=False)
    options = "--category", "Channel", "--clients", 1, "--rounds", 4
    run_json(capsys, "simulate", tmp_path / "a.csv", "--out", tmp_path / "run", *options)
    qfraud.load(tmp_path / "run").score(coded(NEW, 100))
    with pytest.raises(qfraud.DriftError, match="'Channel' has unknown categories"):
        qfraud.load(tmp_path / "run").score(coded(NEW, 110))


def test_a_graph_may_grow_but_not_change_its_units(tmp_path):
    labelled_transfers().to_csv(data := tmp_path / "transfers.csv", index=False)
    options = "--model qtgnn --clients 1 --rounds 1 --qubits 3 --layers 1 --local-steps 1"
    assert main(["simulate", str(data), "--out", str(tmp_path / "run"), *options.split()]) == 0
    detector, table = qfraud.load(tmp_path / "run"), labelled_transfers()[:250]
    detector.score(pd.concat([table] * 4))
    with pytest.raises(qfraud.DriftError, match=r"'amount' is about \d+ times too large"):
        detector.score(table.assign(amount=100 * table.amount))
