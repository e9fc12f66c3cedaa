"""The round to keep, when banks come and go."""

import math
from contextlib import closing, suppress

import numpy as np
import pytest

from qfraud.backends import make_backend
from qfraud.federation.best_round import beats
from qfraud.federation.messages import Update
from qfraud.federation.participant import Participant
from qfraud.federation.progress import Best, RoundReport
from qfraud.statistics.queries import Scores
from qfraud_client.app import build_client_app
from qfraud_client.settings import Consent
from qfraud_server.store import RunStore
from tests.support.deployment import assert_same_model
from tests.support.in_process import SETTINGS, Crash, run
from tests.support.tables import as_rows, transactions


@pytest.mark.parametrize(
    ("banks", "losses", "kept"),
    [
        ("aaaaa", [5, 3, 4, 3, 4], 4),
        ("aaaabb", [5, 3, 4, 5, 1, 1.5], 2),  # a bank with hard rows leaves
        ("aaaabb", [5, 3, 4, 5, 9, 8], 2),
        ("aaaabb", [5, 3, 4, 5, 9, 6], 6),  # the loss falls by more than it had risen
        ("aaabb", [5, 4, 3, 9, 8], 5),
        ("aaabaa", [5, 3, 4, 1, 4, 3.5], 2),  # it comes back
        ("aaabcde", [5, 3, 3.1, 2, 2, 2, 2], 7),  # other banks in every round
        ("ababab", [5, 9, 3, 8, 4, 9], 4),
        ("aabb", [5, 3, math.inf, math.inf], 2),  # the only bank with frauds leaves
    ],
)
def test_the_round_that_is_kept(banks, losses, kept):
    best, history = Best(0, np.zeros(1)), []
    for number, (present, loss) in enumerate(zip(banks, losses, strict=True), 1):
        rows = [float(ord(present)), 1.0]
        if beats(latest := Best(number, np.zeros(1), loss, tuple(rows), np.ones(1)), best, history):
            best = latest
        history.append(RoundReport(number, len(losses), 0.0, loss, 0.0, rows))
    assert best.number == kept


class Worsening(Participant):
    """From round 3 on it undoes its training. One bank stops answering in round 5."""

    round, crashes = 0, False

    def train(self, run_config, round_number, weights):
        self.round = round_number
        if self.crashes and round_number == 6:
            raise Crash
        self._require_to_be_there()
        update = super().train(run_config, round_number, weights)
        step = (update.weights - weights) * (1 if round_number < 3 else -1)
        return Update(weights + step, update.aggregation_weight, update.loss)

    def total(self, run_config, query, array=None):
        self._require_to_be_there()
        if isinstance(query, Scores) and query.part == "validation":
            self.validated.append(array.tobytes())
        return super().total(run_config, query, array)

    def _require_to_be_there(self):
        if self.name == "bank-2" and self.round >= 5:
            raise RuntimeError


def test_a_bank_that_freezes_late_neither_costs_the_best_round_nor_is_exposed(tmp_path):
    settings, validated = SETTINGS.changed(rounds=6), []

    def run_with(store=None, crashes=False):
        apps = []
        for seed in range(3):
            rows = as_rows(transactions(500, seed))
            bank = Worsening(f"bank-{seed}", rows, rows, make_backend())
            bank.validated, bank.crashes = [] if seed else validated, crashes
            apps.append(build_client_app(bank, id, consent=Consent(allow_clear="all")))
        return run(apps, settings=settings, store=store)

    outcome = run_with()
    assert outcome.history[-1].validation_rows != outcome.history[0].validation_rows
    assert outcome.model.card.best_round == 2
    assert len(validated) == len(set(validated)) == 6 + 1  # and the refit
    assert outcome.model.before_refit is None  # which was worse, and so is dropped
    assert outcome.test.metrics(outcome.model.card.threshold)["f1"] > 0.3

    for crashes in (True, False):
        with closing(RunStore(tmp_path, settings)) as store, suppress(Crash):
            resumed = run_with(store, crashes)
    assert_same_model(resumed.model, outcome.model)
