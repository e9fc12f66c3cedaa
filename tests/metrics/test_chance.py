"""A model that is no better than chance is called so, everywhere."""

import json
from contextlib import closing

import numpy as np
import pytest
from scipy import stats

from qfraud.backends import make_backend
from qfraud.federation.coordinator import coordinate
from qfraud.federation.participant import Participant
from qfraud.metrics.chance import NO_BETTER_THAN_CHANCE, _chance_of_catching, beats_chance
from qfraud.metrics.histogram import COARSE_BINS, ScoreHistogram
from qfraud_client.app import build_client_app
from qfraud_client.settings import Consent
from qfraud_server.dashboard.runs import Run
from qfraud_server.dashboard.views import comparison_view, run_view
from qfraud_server.store import RunStore
from tests.support.in_process import SETTINGS, run
from tests.support.tables import as_rows, run_command, run_json, transactions


def judged(legitimate, frauds, threshold=0.5, fraud_rate=None):
    labels = np.repeat([0, 1], [len(legitimate), len(frauds)])
    scores = ScoreHistogram.of(np.append(legitimate, frauds), labels, fraud_rate, COARSE_BINS)
    return beats_chance(scores, threshold)


def shuffled(seed=0):
    table = transactions(seed=seed)
    return table.assign(Class=np.random.default_rng(seed).permutation(table.Class))


@pytest.mark.parametrize("frauds", [5, 75])
def test_guessing_passes_about_once_in_a_hundred_times(frauds):
    rng = np.random.default_rng(0)
    verdicts = [judged(rng.random(1000), rng.random(frauds), 0.95) for _ in range(1000)]
    assert verdicts.count(False) >= 980


def test_what_counts_as_better():
    even = np.linspace(0.01, 0.4, 2000)
    assert judged(even, even[::20] + 0.05) is True  # by its ranking, with no alert
    assert judged(even, [*even[::30], *[0.9] * 5]) is True  # by a few sure alerts
    assert judged(even, even[::20] / 2) is False  # worse than chance
    assert judged(even, even[::20] + 0.01, fraud_rate=1e-4) is False
    assert judged([0.7] * 999, [0.7] * 33) is False
    assert judged(even, [0.39]) is None
    assert judged(even, []) is None


def test_the_chance_of_a_catch_is_fishers():
    expected = stats.hypergeom.sf(6, 1075, 75, 40)
    assert _chance_of_catching(7, 40, 75, 1000) == pytest.approx(expected)


@pytest.mark.parametrize("useless", [True, False])
def test_a_run_says_so_everywhere(capsys, tmp_path, useless):
    data, folder = tmp_path / "data.csv", tmp_path / "run"
    (shuffled() if useless else transactions()).to_csv(data, index=False)
    _, console, _ = run_command(
        capsys, "simulate", data, "--rounds", 3, "--clients", 1, "--out", folder
    )
    summary, shown = json.loads((folder / "summary.json").read_text()), Run("run", folder).refresh()
    assert summary["better_than_chance"] is not useless
    for text in (
        console,
        str(summary["verdict"]),
        *((folder / name).read_text() for name in ("report.html", "log.jsonl")),
    ):
        assert (NO_BETTER_THAN_CHANCE in text) == useless
    status = run_view(shown, [])["status"]
    expected = (
        ("This model is no better than chance", "bad")
        if useless
        else ("The model is ready", "good")
    )
    assert (status["headline"], status["tone"]) == expected
    assert (comparison_view([shown], [])["runs"][0]["state"] != "finished") == useless

    del summary["verdict"], summary["better_than_chance"]
    (folder / "summary.json").write_text(json.dumps(summary))
    assert run_view(Run("run", folder).refresh(), [])["status"]["headline"] == expected[0]
    shuffled(1).to_csv(data, index=False)
    assert run_json(capsys, "evaluate", folder, data)["verdict"] == NO_BETTER_THAN_CHANCE


def test_without_test_rows_the_validation_rows_can_only_speak_against_it():
    for table, expected in ((shuffled(), False), (transactions(), None)):
        rows = as_rows(table)
        alone = Participant("bank", rows, rows.take(np.arange(0)), make_backend())
        assert coordinate(alone, SETTINGS).better_than_chance is expected


def test_each_bank_is_told_with_the_model(tmp_path, caplog):
    banks = [
        Participant(f"bank-{n}", as_rows(shuffled(n)), as_rows(shuffled(n + 9)), make_backend())
        for n in range(3)
    ]
    apps = [build_client_app(bank, print, consent=Consent(allow_clear="all")) for bank in banks]
    with closing(RunStore(tmp_path, SETTINGS)) as store:
        run(apps, store=store)
    assert caplog.messages.count(NO_BETTER_THAN_CHANCE) == 3
