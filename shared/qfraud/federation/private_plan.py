"""What differential privacy changes in a model's plan: fewer weights, and few, large steps."""

import math

from qfraud.core.arrays import Floats
from qfraud.model_api.plan import Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.models import model_spec

# Every bank adds the same noise whatever its rows, so the plain mean of their steps is the step
# on all rows. Weighting by rows would also give their number away.
_EVERY_MODEL = {"weighting": "equal", "hidden_units": 0, "fraud_weight": None, "cosine_decay": True}
_RECIPES = {
    ("qfnn", "default"): {
        "rounds": 60,
        "local_steps": 1,
        "sampling_rate": 0.25,
        "clip_norm": 8.0,
        "learning_rate": 0.1,
        "weight_decay": 0.15,
    },
    ("qfnn", "paper"): {"rounds": 60, "local_steps": 1, "sampling_rate": 0.1, "clip_norm": 1.0},
    ("qae", "default"): {"rounds": 10, "local_steps": 1, "sampling_rate": 0.1, "clip_norm": 0.1},
    ("qae", "paper"): {
        "rounds": 60,
        "local_steps": 1,
        "sampling_rate": 0.05,
        "clip_norm": 1.0,
        "learning_rate": 0.1,
    },
}
_KNOTS = (-6.0, -2.0, 0.0, 2.0, 6.0)
_FIRST_ANGLE, _READOUT = 1.0, 6.0


def private_plan(plan: Plan, settings: TrainingSettings, legitimate_weight: float) -> Plan:
    changes = _EVERY_MODEL | _RECIPES[plan.model, plan.preset]
    if plan.recipe.fraud_weight is not None:
        changes |= {"logit_offset": -math.log(legitimate_weight)}
    recipe = plan.recipe.model_copy(update=changes).overridden_by(settings)
    features = tuple(own.changed(knots=_KNOTS) if own.knots else own for own in plan.features)
    return plan.model_copy(update={"recipe": recipe, "features": features})


def private_start(plan: Plan, weights: Floats) -> Floats:
    """Noisy steps are too few to leave a flat spot of a random circuit.

    So QFNN starts near the identity, where its logit rises with the first angle from 0 to π.
    """
    block = model_spec(plan.model).blocks(plan).split(weights := weights.copy())
    if "ramp_bias" in block:
        block["circuit"] *= 0.1
        block["ramp_bias"][0] = _FIRST_ANGLE
        block["readout"][0], block["readout"][1:] = 0, -_READOUT / (plan.recipe.qubits - 1)
        block["readout_bias"] += _READOUT * math.cos(_FIRST_ANGLE)
    return weights
