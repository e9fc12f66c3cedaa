"""How large QFNN-FFD's `default` preset is and how it trains, by the number of frauds.

Each setting moves smoothly, with their logarithm, from its value for few frauds to that for many.
"""

import math

import numpy as np

from qfraud.metrics.histogram import legitimate_weight
from qfraud.model_api.plan import Hyperparameters
from qfraud.model_api.settings import TrainingSettings
from qfraud.models.qfnn.architecture import QfnnArchitecture

_FEW, _MANY = 1200, 10_000  # frauds
_UNITS, _MOST_UNITS = 8, 64


def architecture(frauds: float) -> QfnnArchitecture:
    units = min(_UNITS * round(max(frauds, 1) ** 0.28), _MOST_UNITS)
    return QfnnArchitecture(
        hidden_units=units,
        hidden_slope=-1,  # with |x|, no unit dies
        dropout=round(_between(0.2, 0.3, frauds), 2),
        mix_rate=round(_between(0.2, 0.5, frauds), 2),
    )


def hyperparameters(
    settings: TrainingSettings, legitimate: float, frauds: float
) -> Hyperparameters:
    weight = legitimate_weight(legitimate, frauds, settings.fraud_rate)
    fraud_rate = frauds / (frauds + weight * legitimate)
    common = Hyperparameters(
        rounds=round(_between(25, 90, frauds)),
        local_steps=round(_between(10, 5, frauds)),
        batch_size=8 * round(_between(16, 64, frauds)),
        learning_rate=_between(0.03, 0.007, frauds),
        cosine_decay=True,
        fraud_fraction=0.125,
        fraud_weight=1 / weight,
        fraud_odds=frauds / legitimate,
        weighting="classes",
        loss="log_loss",
    )
    if settings.epsilon:  # the privacy recipe sets the steps
        return common.changed(adam_epsilon=0.4 * fraud_rate)
    return common.changed(
        # Gradients scale with the fraud rate. A large epsilon keeps Adam from blowing up the tiny
        # ones of weights that few rows touch, which would fit those rows' noise.
        adam_epsilon=fraud_rate * _between(0.2, 0.001, frauds),
        weight_decay=0.5 * _progress(frauds),
        shrinkage=0.93 * (1 - _progress(frauds)) / math.sqrt(max(frauds, 1)),
        hard_fraction=0.5 * (1 - _progress(frauds)),
        recency=_between(1.0, 1.5, frauds),
        local_offset=0.8 * _progress(frauds),
        refit_fraction=_between(0.7, 0.55, frauds),
    )


def _progress(frauds: float) -> float:
    """From 0 at `_FEW` to 1 at `_MANY`."""
    return float(np.clip(math.log(max(frauds, 1) / _FEW) / math.log(_MANY / _FEW), 0, 1))


def _between(few: float, many: float, frauds: float) -> float:
    return float(few * (many / few) ** _progress(frauds))
