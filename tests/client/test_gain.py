"""What a bank gains: the figures, the sentences in their place, and the pages."""

import json
import logging
import shutil
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from qfraud.backends import BackendChoice, make_backend
from qfraud.core.files import mode_of
from qfraud.core.quiet import unlogged
from qfraud.federation.coordinator import coordinate
from qfraud.federation.events import Events
from qfraud.federation.participant import Participant
from qfraud.inference.detector import Detector
from qfraud.model_api.settings import TrainingSettings
from qfraud_cli.console import print_gains
from qfraud_client import gain as gain_module
from qfraud_client.gain import bank_gain, write_gain_report
from tests.support.graphs import small_rows
from tests.support.runs import finished as finished
from tests.support.tables import as_rows, transactions

SETTINGS = TrainingSettings(rounds=4)
MARKUP = "<img src=x onerror=window.ran=1>%{x}"
TEST = as_rows(transactions(400, seed=1))


def bank(rows=None, test=TEST, backend=None):
    rows = as_rows(transactions(500, seed=2)) if rows is None else rows
    return Participant("bank", rows, test, backend or make_backend())


def trained(settings):
    return coordinate(bank(as_rows(transactions())), settings).model


def labelled(rows, label):
    return replace(rows, labels=np.full_like(rows.labels, label))


@pytest.fixture(scope="module")
def model():
    return trained(SETTINGS)


@pytest.fixture(scope="module")
def gain(model):
    return bank_gain(bank(), SETTINGS, model)


def with_gain(gain, difference, interval, verdict):
    changes = {"difference": difference, "interval": interval, "verdict": verdict}
    return gain | {"rivals": {key: rival | changes for key, rival in gain["rivals"].items()}}


@pytest.fixture
def gains(gain, model):
    return {
        MARKUP: with_gain(gain, 0.2, [0.1, 0.3], "better"),
        "b\x1b[2J": with_gain(gain, 0.1, None, "cannot tell"),
        "c": with_gain(gain, -0.2, [-0.3, -0.1], "worse"),
        "d": bank_gain(bank(test=labelled(TEST, 0)), SETTINGS, model),
    }


def test_the_figures_are_exact_and_of_the_same_rows(gain, model):
    assert (gain["rows"], gain["frauds"]) == (400, TEST.labels.sum())
    alone = coordinate(bank(), SETTINGS).model
    for metrics, scored_by in ((gain, model), (gain["rivals"]["same_model"], alone)):
        scores = Detector(scored_by).score(transactions(400, seed=1))
        expected = average_precision_score(TEST.labels, scores)
        assert metrics["average_precision"] == pytest.approx(expected)
    for rival in gain["rivals"].values():
        lead = gain["average_precision"] - rival["average_precision"]
        assert rival["interval"][0] <= rival["difference"] == pytest.approx(lead)
    assert gain["rivals"]["boosting"]["average_precision"] > 0.8
    few_shots = make_backend(BackendChoice(shots=8))
    assert bank_gain(bank(backend=few_shots), SETTINGS, model) == gain


@pytest.mark.lengthy
def test_a_private_run_spends_no_more_budget():
    settings = SETTINGS.changed(epsilon=50)
    participant = bank(as_rows(transactions(4000)))
    model = coordinate(participant, settings).model
    spent = participant.ledger.spent
    gain = bank_gain(participant, settings, model)
    assert participant.ledger.spent == spent
    assert all(rival["interval"] for rival in gain["rivals"].values())


@pytest.mark.parametrize(("label", "why"), [(-1, "has a label"), (0, "No test"), (1, "Every test")])
def test_test_rows_of_one_class_give_a_sentence(model, label, why, tmp_path):
    gain = bank_gain(bank(test=labelled(TEST, label)), SETTINGS, model)
    write_gain_report(tmp_path, gain)
    assert why in gain["why_not"]
    assert gain["why_not"] in (tmp_path / "gain.html").read_text()


@pytest.mark.parametrize(("rows", "label", "why"), [(50, 0, "no fraud"), (0, 0, "no legitimate")])
def test_a_bank_with_nothing_to_learn_from_still_measures_the_model(model, gain, rows, label, why):
    found = bank_gain(bank(labelled(TEST.take(slice(rows)), label)), SETTINGS, model)
    assert found["average_precision"] == gain["average_precision"]
    assert all(why in rival["why_not"] for rival in found["rivals"].values())


def test_a_bank_with_one_fraud_trains_both_rivals_and_logs_nothing(model):
    rows = as_rows(transactions(200))
    rows = rows.take((rows.labels == 0) | (np.cumsum(rows.labels) == 1))
    settings = SETTINGS.changed(seed=1)  # with which the fraud trains, and none validates
    with (events := Events()).capturing_logs():
        gain = bank_gain(bank(rows), settings, model)
        assert not events.warnings
        coordinate(bank(rows), settings)
        assert events.warnings
    assert [rival["why_not"] for rival in gain["rivals"].values()] == [None, None]


def test_other_threads_still_log(caplog):
    log = logging.getLogger("qfraud.anything")
    with unlogged():
        log.warning("dropped")
        (thread := threading.Thread(target=log.warning, args=["kept"])).start()
        thread.join()
    log.warning("after")
    assert caplog.messages == ["kept", "after"]


def test_too_few_columns_give_a_sentence():
    settings = SETTINGS.changed(model="qae")
    flat = transactions(500).assign(V2=np.nan, V3=np.nan, Amount=np.nan, Time=np.nan, Channel="atm")
    rivals = bank_gain(bank(as_rows(flat)), settings, trained(settings))["rivals"]
    assert "1 feature" in rivals["same_model"]["why_not"]
    assert rivals["boosting"]["interval"]


def test_a_large_banks_rivals_train_on_a_sample(model, gain, monkeypatch, capsys):
    monkeypatch.setattr(gain_module, "MOST_ROWS", (100, 100))
    sizes, fit = [], gain_module.fit_boosting

    def counting(splits, *others):
        sizes.append(len(splits["train"]) + len(splits["validation"]))
        return fit(splits, *others)

    monkeypatch.setattr(gain_module, "fit_boosting", counting)
    found = bank_gain(participant := bank(), SETTINGS, model)
    assert 100 < found["alone"]["rows_used"] == sizes[0] < 170
    assert len(participant.splits(SETTINGS)["train"]) > 350
    print_gains({"bank": found})
    assert "from a sample" in capsys.readouterr().out


@pytest.mark.lengthy
@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("name", ["qfnn", "qae", "qae unsupervised", "qtgnn", "qtgnn unsupervised"])
def test_every_model_and_preset(name, preset):
    model, _, learning = name.partition(" ")
    settings = TrainingSettings(model=model, preset=preset, learning=learning or None, rounds=2)
    rows = small_rows("account") if settings.reads_graph else as_rows(transactions())
    held = np.arange(len(rows)) % 3 == 0
    participant = bank(rows.take(~held), rows.take(held))
    rivals = bank_gain(participant, settings, coordinate(participant, settings).model)["rivals"]
    assert rivals["same_model"]["interval"] == [0, 0]  # this bank was the whole federation
    boosting = rivals["boosting"]
    assert ("without them" in boosting["why_not"]) if learning else boosting["interval"]


def test_the_files_are_private_and_text_stays_text(gain, tmp_path):
    write_gain_report(folder := tmp_path / "new", gain | {"bank": MARKUP})
    assert {p.name: mode_of(p) for p in folder.iterdir()} == {
        "gain.json": 0o600,
        "gain.html": 0o600,
    }
    stored = json.loads((folder / "gain.json").read_text())
    assert stored == gain | {"bank": MARKUP, "format_version": 1}
    assert "<img src=x" not in (folder / "gain.html").read_text()


def test_the_console_counts_the_banks(gains, capsys):
    print_gains(gains)
    out = capsys.readouterr().out
    assert "\x1b" not in out
    assert "+0.200 (+0.100 to +0.300)" in out
    assert "d: No test row is a fraud" in out
    assert out.endswith(
        "ahead of boosting alone at 2 of 3 banks; at 1 the interval excludes 0. "
        "At 1 it is behind, with an interval below 0.\n"
    )
    print_gains({"c": gains["c"]})
    assert capsys.readouterr().out.endswith("The federated model is worse than boosting alone.\n")


@pytest.fixture
def redrawn(finished, gains, tmp_path):
    """A report with the banks' gains, drawn by a process that must load no table library."""
    folder = shutil.copytree(finished / "runs" / "first", tmp_path / "run")
    summary = json.loads((folder / "summary.json").read_text()) | {"bank_gains": gains}
    (folder / "summary.json").write_text(json.dumps(summary))
    code = (
        "import sys; from qfraud_cli.main import main; import qfraud_server.dashboard.app;"
        "assert main(sys.argv[1:]) == 0; assert not {'pandas', 'sklearn', 'scipy'} & {*sys.modules}"
    )
    page = tmp_path / "report.html"
    subprocess.run([sys.executable, "-c", code, "report", folder, "--out", page], check=True)
    return page


@pytest.mark.lengthy
def test_the_report_shows_the_gains(redrawn):
    page = redrawn.read_text()
    assert "What each bank gains" in page
    assert "None was run beside" not in page
    assert "<img src=x" not in page


@pytest.mark.browser
def test_both_pages_in_a_browser(redrawn, gain, tmp_path):
    from playwright.sync_api import expect

    from benchmarks.deployment.browser import chromium

    write_gain_report(tmp_path, gain | {"bank": MARKUP})
    with chromium() as browser:
        page, errors = browser.new_page(viewport={"width": 390, "height": 844}), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(redrawn.as_uri())
        expect(page.locator(".ytick", has_text=MARKUP)).to_have_count(2)
        page.goto((tmp_path / "gain.html").as_uri())
        expect(page.locator("h1")).to_contain_text(MARKUP)
        expect(page.locator(".scatterlayer .point")).to_have_count(2)
        assert page.evaluate("[document.documentElement.scrollWidth, window.ran]") == [390, None]
    assert errors == []
