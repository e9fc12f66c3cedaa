"""The robust strategies, on made-up updates."""

import numpy as np
import pytest
from flwr.app import ConfigRecord

from qfraud.core.errors import InputError
from qfraud.federation.messages import Update
from qfraud.privacy.settings import ROBUST_STRATEGIES, PrivacySettings
from qfraud_server.strategies import Aggregator
from tests.support.in_process import SETTINGS, run


@pytest.fixture(autouse=True)
def _identity(monkeypatch):
    """Flower makes no message outside a run."""
    for name in ("run_id", "task_id", "node_id"):
        monkeypatch.setattr(f"flwr.supercore.task_identity.TaskIdentity._{name}", 1)


def combined(honest, liars, absent=0, **settings):
    weights = [*np.full((liars, 5), 1000.0), *np.random.default_rng(0).random((honest, 5))]
    aggregator = Aggregator(
        PrivacySettings(**settings), 1, np.zeros(5), ConfigRecord(), np.empty(0)
    )
    return aggregator.combine([Update(one, 1.0, 0.0) for one in weights], absent)[0]


@pytest.mark.parametrize("strategy", ROBUST_STRATEGIES)
@pytest.mark.parametrize(
    ("honest", "liars", "absent"), [(2, 1, 0), (3, 1, 0), (4, 2, 0), (11, 3, 0), (7, 3, 5)]
)
def test_a_fifth_of_the_clients_rounded_up_cannot_move_the_model(strategy, honest, liars, absent):
    assert combined(honest, liars, absent, strategy=strategy).max() < 1


@pytest.mark.parametrize("strategy", ["trimmed-mean", "krum", "multi-krum"])
def test_liars_who_agree_do_not_vouch_for_each_other(strategy):
    assert combined(3, 2, strategy=strategy, bad_share=0.49).max() < 1


@pytest.mark.parametrize(("share", "clients", "bad"), [(0.2, 15, 3), (0.28, 25, 7), (0, 9, 0)])
def test_a_whole_number_of_clients_is_not_rounded_up(share, clients, bad):
    assert PrivacySettings(strategy="krum", bad_share=share).distrusted(clients, clients) == bad


@pytest.mark.parametrize("strategy", ROBUST_STRATEGIES)
def test_two_clients_are_refused(strategy):
    with pytest.raises(InputError, match="needs 3 clients"):
        run([None] * 2, settings=SETTINGS.changed(strategy=strategy))
