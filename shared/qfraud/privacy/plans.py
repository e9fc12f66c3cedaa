"""What differential privacy changes in a model's plan: fewer weights, and few, large steps."""

import math

from qfraud.models.plan import Plan
from qfraud.settings import TrainingSettings

# Every bank adds the same noise whatever its rows, so the plain mean of their steps is the step
# on all rows. Weighting by rows would also give their number away.
_EVERY_MODEL = {"weighting": "equal", "hidden_units": 0, "fraud_weight": None, "cosine_decay": True}
_RECIPES = {
    ("qfnn", "default"): {
        "rounds": 60,
        "local_steps": 1,
        "sampling_rate": 0.25,
        "clip_norm": 1.0,
        "learning_rate": 0.1,
        "weight_decay": 0.0,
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
_KNOTS = (-12.0, -3.0, 0.0, 3.0, 12.0)


def private_plan(plan: Plan, settings: TrainingSettings, legitimate_weight: float) -> Plan:
    changes = _EVERY_MODEL | _RECIPES[plan.model, plan.preset]
    if plan.recipe.fraud_weight is not None:
        changes |= {"logit_offset": -math.log(legitimate_weight)}
    recipe = plan.recipe.model_copy(update=changes).overridden_by(settings)
    features = tuple(own.changed(knots=_KNOTS) if own.knots else own for own in plan.features)
    return plan.model_copy(update={"recipe": recipe, "features": features})
