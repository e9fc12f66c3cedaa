"""A bank's side of differential privacy: noisy answers, and rounds of clipped, noisy steps."""

import hashlib
import logging
import math

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.core.failures import BudgetError, UnreadableError
from qfraud.federation.inputs import Inputs
from qfraud.federation.trainer import Trainer
from qfraud.model_api.settings import TrainingSettings
from qfraud.privacy.accounting import Release, least_noise
from qfraud.privacy.ledger import PrivacyLedger
from qfraud.privacy.mechanisms import mechanism, released_form, statistics_share
from qfraud.privacy.randomness import poisson_sample, with_noise
from qfraud.statistics.queries import Query, RunConfig, Update

log = logging.getLogger(__name__)


def _noise_for(settings: TrainingSettings, share: float) -> float:
    assert settings.epsilon
    return least_noise(settings.epsilon, settings.budget_delta) / math.sqrt(share)


def noisy_answer(
    ledger: PrivacyLedger, run_config: RunConfig, query: Query, array: Floats | None, answer: Floats
) -> Floats:
    digest = hashlib.sha256(repr((run_config, query)).encode())
    digest.update(b"" if array is None else array.tobytes())
    if (given := ledger.answer_to(request := digest.hexdigest())) is not None:
        return np.array(given)
    parts, share, scales = mechanism(run_config.settings, query)
    noise = _noise_for(run_config.settings, share)
    noisy = with_noise(released_form(query, answer, array), noise * scales)
    noisy = np.append(noisy, noise**2)
    ledger.charge(
        run_config.settings, parts, Release(noise), request=request, answer=noisy.tolist()
    )
    return noisy


def noisy_round(
    ledger: PrivacyLedger,
    settings: TrainingSettings,
    trainer: Trainer,
    number: int,
    weights: Floats,
    inputs: Inputs,
    labels: Floats,
) -> Update:
    """Nothing else about the rows leaves with it: no loss, and not how many there are."""
    assert settings.epsilon
    recipe = trainer.network.plan.recipe
    steps, sampling_rate, bound = recipe.local_steps, recipe.sampling_rate, recipe.clip_norm
    if not (steps and sampling_rate and bound):
        raise UnreadableError("the plan is not one for differential privacy")
    statistics = Release(_noise_for(settings, statistics_share(settings)))
    all_steps = recipe.rounds * steps
    noise = least_noise(
        settings.epsilon, settings.budget_delta, all_steps, sampling_rate, statistics
    )
    try:
        ledger.charge(settings, ["train"], Release(noise, sampling_rate), steps)
    except BudgetError as error:
        log.warning("Round %d gets no update: %s", number, error)
        return Update(weights, 0.0, 0.0)
    trained, learns_from = weights.copy(), (labels == 0) | (recipe.fraud_share > 0)
    for _ in range(steps):
        batch = np.flatnonzero(poisson_sample(len(labels), sampling_rate) & learns_from)
        total = trainer.network.clipped_gradient(trained, inputs[batch], labels[batch], bound)
        gradient = with_noise(total / bound, noise) / noise
        trainer.descend(trained, gradient, trainer.rate(number))
    return Update(trained, 1.0, 0.0)
