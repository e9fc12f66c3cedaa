"""A sum opens over the banks that its answers were worked out for, or not at all."""

import json
import random
import threading
from collections import Counter

import numpy as np
import pytest

from qfraud.core.errors import QFraudError
from qfraud.privacy.secure_aggregation.collector import Sealed
from qfraud.privacy.secure_aggregation.member import Member, Secrets
from qfraud_client.masking import Masking
from qfraud_client.settings import Consent
from tests.stored.fresh_keys import masked_sum
from tests.support.in_process import failing, tampering
from tests.support.sums import DEAL, SUM, UNMASK, OneSum, counting_bank


def banks(count):
    names = [f"bank-{place:03}" for place in range(count)]
    return names, [counting_bank(name, Masking(name, Consent())) for name in names]


def at(kind):
    return lambda message: message.metadata.message_type == kind


@pytest.mark.parametrize("step, left", [(DEAL, 5), (SUM, 5), (UNMASK, 6)])
def test_each_answer_in_a_sum_was_worked_out_for_just_the_banks_in_it(step, left):
    names, apps = banks(6)
    apps[5] = tampering(apps[5], at(step), failing)
    total = OneSum(quorum=4).among(apps)
    assert total.survivors == names[:left]
    assert total.values.tolist() == [left, left * left]


def test_banks_may_leave_one_try_after_another():
    names, apps = banks(9)
    for place, step in ((8, DEAL), (7, SUM), (6, SUM)):
        calls = iter(range(9))
        turn = 1 if place == 6 else 0
        apps[place] = tampering(
            apps[place], lambda m, s=step, c=calls, t=turn: at(s)(m) and next(c) == t, failing
        )
    total = OneSum(quorum=6).among(apps)
    assert (total.survivors, total.values.tolist()) == (names[:6], [6, 36])


@pytest.mark.parametrize("step", [DEAL, SUM])
def test_a_straggler_is_waited_for_once(step):
    """It is still online, as a frozen client is until it counts as lost."""
    (names, apps), asked, done = banks(5), [], threading.Event()
    healthy = apps[4]

    def frozen(message, context):
        if asked or at(step)(message):
            asked.append(message)
            done.wait(30)
        return healthy(message, context)

    total = OneSum(quorum=3, round_deadline=1, on_end=done.set).among([*apps[:4], frozen])
    assert (total.survivors, len(asked)) == (names[:4], 1)


def flaky(apps, chance, deals):
    def spoilt(place, app):
        rng = random.Random(place)

        def fails(message):
            deals[place] += at(DEAL)(message)
            return (at(DEAL)(message) or at(SUM)(message)) and rng.random() < chance

        return tampering(app, fails, failing)

    return [spoilt(place, app) for place, app in enumerate(apps)]


@pytest.mark.parametrize("count", [30, pytest.param(150, marks=pytest.mark.slow)])
def test_the_tries_end_however_flaky_the_banks(count):
    quorum, deals = 2 * count // 3, Counter()
    total = OneSum(quorum=quorum).among(flaky(banks(count)[1], 0.6 / count, deals))
    stayed = len(total.survivors)
    assert quorum <= stayed < count
    assert total.values.tolist() == [stayed, stayed * stayed]
    assert max(deals.values()) <= 1 + count - stayed
    with pytest.raises(QFraudError, match="gave up"):
        OneSum(quorum=quorum).among(flaky(banks(count)[1], 0.2, deals))


def test_a_stored_sum_of_format_1_opens_with_the_stored_secrets():
    sealed, secrets = masked_sum(np.array([1.5, -2.0]), ["a", "b", "c"], "round 3", "round 2")
    sealed, kept, revealed = Sealed.model_validate_json(json.dumps(sealed)), [], {}
    for name in ("a", "c"):
        stored = Secrets.model_validate_json(json.dumps(secrets[name]))
        reply = Member(name, 3, stored, kept.append).reveal(sealed.closing)
        revealed[name] = sealed.checked(name, reply)
    assert sealed.open(revealed).values().tolist() == [1.5, -2.0]
    assert {secrets.format_version for secrets in kept} == {2}


def test_a_stored_sum_of_format_1_that_lacks_a_bank_is_made_again_by_its_survivors():
    names, apps = banks(5)
    sealed, _ = masked_sum(np.zeros(2), names[:3], None, None)
    sealed["circle"] = names[:4]
    closings = []
    apps[0] = tampering(apps[0], at(UNMASK), lambda m, reply: closings.append(m) or reply)
    total = OneSum(quorum=3, stored=Sealed.model_validate_json(json.dumps(sealed))).among(apps)
    assert (total.survivors, total.values.tolist(), len(closings)) == (names[:3], [3, 9], 1)
