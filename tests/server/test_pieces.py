"""Queries whose answers would not fit in one message."""

import math

import numpy as np
import pytest
from pydantic import ValidationError

from qfraud.backends import make_backend
from qfraud.federation.messages import RunConfig
from qfraud.federation.participant import Participant
from qfraud.federation.private_training import noisy_answer
from qfraud.model_api.settings import TrainingSettings
from qfraud.privacy.ledger import PrivacyLedger
from qfraud.statistics.queries import CategoryCounts, CountsBelow
from qfraud_client.app import build_client_app
from qfraud_client.settings import Consent, Limits
from qfraud_server.local_grid import LocalGrid
from tests.support.deployment import assert_same_model
from tests.support.in_process import SETTINGS, run
from tests.support.tables import as_rows, transactions


def wide_run(text_columns, numeric_columns, settings, limits):
    """The outcome and the banks of a run in which no bank met an error."""
    banks, errors = [], []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        text = {f"t{n}": rng.choice([*"abc"], 400) for n in range(text_columns)}
        numbers = {f"n{n}": rng.normal(n, size=400) for n in range(numeric_columns)}
        rows = as_rows(transactions(400, seed))
        rows = type(rows)(rows.frame.join(type(rows.frame)(text | numbers)), rows.labels)
        banks.append(Participant(f"bank-{seed}", rows, rows, make_backend()))
    consent = Consent(allow_clear="all")
    apps = [build_client_app(b, errors.append, consent=consent, limits=limits) for b in banks]
    outcome = run(apps, settings=settings.changed(rounds=1))
    assert errors == []
    return outcome, banks


@pytest.mark.slow
def test_270_text_columns_stay_within_the_default_limit():
    wide_run(270, 0, SETTINGS, Limits())


@pytest.mark.parametrize("secure_sums", [True, False])
def test_pieces_give_the_model_that_the_whole_does(monkeypatch, secure_sums):
    settings = SETTINGS.changed(secure_sums=secure_sums)
    whole, _ = wide_run(6, 170, settings, Limits())
    monkeypatch.setattr(LocalGrid, "max_message_mb", 1)
    assert_same_model(wide_run(6, 170, settings, Limits(max_message_mb=1))[0].model, whole.model)


@pytest.mark.lengthy
def test_a_private_run_in_pieces_spends_what_the_whole_does_and_plans_alike(monkeypatch):
    monkeypatch.setattr("qfraud.federation.private_training.with_noise", lambda exact, _: exact)
    settings = SETTINGS.changed(epsilon=1000.0)
    whole, banks = wide_run(6, 0, settings, Limits())
    monkeypatch.setattr(LocalGrid, "max_message_mb", 1)
    pieces, others = wide_run(6, 0, settings, Limits(max_message_mb=1))
    assert pieces.model.card.plan == whole.model.card.plan
    assert others[0].ledger.spent == pytest.approx(banks[0].ledger.spent, rel=1e-9)


@pytest.mark.parametrize(
    "query", [CategoryCounts(columns=(*"abcde",)), CountsBelow(columns=(*"abcde",), edges=4096)]
)
def test_pieces_have_the_noise_of_the_whole_and_together_its_cost(query):
    def asked(queries):
        ledger, deviations = PrivacyLedger(), []
        for one in queries:
            zeros = np.zeros(one.shape())
            answer = noisy_answer(ledger, RunConfig(TrainingSettings(epsilon=3)), one, zeros, zeros)
            deviations.append(answer[:-1].std())
        return ledger.spent, deviations

    cost, (deviation,) = asked([query])
    spent, deviations = asked(p for _, p in query.pieces(2 * math.prod(query.shape()[1:])))
    assert spent == pytest.approx(cost, rel=1e-9)
    assert deviations == pytest.approx([deviation] * 3, rel=0.08)


def test_a_server_cannot_get_less_noise_by_calling_a_query_a_piece():
    with pytest.raises(ValidationError, match="more than the whole"):
        CategoryCounts(columns=("a", "b"), piece_of=1)
