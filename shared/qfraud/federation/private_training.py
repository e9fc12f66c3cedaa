"""A bank's side of differential privacy: noisy answers, and rounds of clipped, noisy steps."""

import hashlib
import logging
import math

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.core.failures import BudgetError, UnreadableError
from qfraud.federation.messages import RunConfig, Update
from qfraud.federation.trainer import Trainer
from qfraud.model_api.network import Inputs
from qfraud.privacy.accounting import Release, least_noise
from qfraud.privacy.ledger import Budget, PrivacyLedger
from qfraud.privacy.mechanisms import mechanism, released_form, sensitivity, statistics_fraction
from qfraud.privacy.randomness import poisson_sample, with_noise
from qfraud.statistics.queries import Query

log = logging.getLogger(__name__)


def _noise_for(budget: Budget, fraction: float) -> float:
    return least_noise(budget.epsilon, budget.delta) / math.sqrt(fraction)


def noisy_answer(
    ledger: PrivacyLedger, run_config: RunConfig, query: Query, array: Floats | None, answer: Floats
) -> Floats:
    budget = run_config.budget
    assert budget
    digest = hashlib.sha256(f"({run_config.fingerprint()}, {query!r})".encode())
    digest.update(b"" if array is None else array.tobytes())
    if (given := ledger.answer_to(request := digest.hexdigest())) is not None:
        return np.array(given)
    splits, fraction, scales = mechanism(query, run_config.moments_fraction)
    noise = _noise_for(budget, fraction)
    noisy = with_noise(released_form(query, answer, array), noise * scales)
    noisy = np.append(noisy, noise**2)
    release = Release(noise / sensitivity(query))
    ledger.charge(budget, splits, release, request=request, answer=noisy.tolist())
    return noisy


def noisy_round(
    ledger: PrivacyLedger,
    run_config: RunConfig,
    trainer: Trainer,
    number: int,
    weights: Floats,
    inputs: Inputs,
    labels: Floats,
) -> Update:
    """Nothing else about the rows leaves with it: no loss, and not how many there are."""
    budget = run_config.budget
    assert budget
    hyper = trainer.network.plan.hyperparameters
    steps, sampling_rate, bound = hyper.local_steps, hyper.sampling_rate, hyper.clip_norm
    if not (steps and sampling_rate and bound):
        raise UnreadableError("the plan is not one for differential privacy")
    statistics = Release(_noise_for(budget, statistics_fraction(run_config.moments_fraction)))
    all_steps = hyper.rounds * steps
    noise = least_noise(budget.epsilon, budget.delta, all_steps, sampling_rate, statistics)
    try:
        ledger.charge(budget, ["train"], Release(noise, sampling_rate), steps)
    except BudgetError as error:
        log.warning("Round %d gets no update: %s", number, error)
        return Update(weights, 0.0, 0.0)
    trained, learns_from = weights.copy(), (labels == 0) | (hyper.fraud_fraction > 0)
    for _ in range(steps):
        batch = np.flatnonzero(poisson_sample(len(labels), sampling_rate) & learns_from)
        total = trainer.network.clipped_gradient(trained, inputs[batch], labels[batch], bound)
        gradient = with_noise(total / bound, noise) / noise
        trainer.descend(trained, gradient, trainer.rate(number))
    return Update(trained, 1.0, 0.0)
