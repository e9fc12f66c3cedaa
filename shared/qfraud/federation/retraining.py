"""A run that goes on from a finished model: the same features and shape, and new rows."""

from pathlib import Path

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.features.derivations import GraphPlan
from qfraud.features.feature import require_columns
from qfraud.federation.private_plan import private_plan
from qfraud.metrics.histogram import legitimate_weight
from qfraud.model_api.model_file import Model, model_path, read_model
from qfraud.model_api.plan import Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.models import model_spec
from qfraud.statistics.queries import Columns

_SHAPE = {"qubits", "layers", "trash_qubits", "hidden_units", "hidden_slope"}
_RATE_FACTOR = 0.3  # of the preset's learning rate, so that the model is adjusted and not undone


def start_model(settings: TrainingSettings) -> Model | None:
    """The model that `start_from` names, if it names one. Only the coordinator opens it."""
    if settings.start_from is None:
        return None
    model = read_model(model_path(Path(settings.start_from)))
    _check_fits(model.card.plan, settings)
    return model


def plan_after(start: Model, settings: TrainingSettings, counts: Floats, columns: Columns) -> Plan:
    """`counts` are the legitimate and the fraudulent training rows."""
    before = start.card.plan
    _check_fits(before, settings)
    require_columns(before.features, columns.names, "the data")
    recipe = model_spec(before.model).recipe_after(before, settings, counts)
    if settings.epsilon:
        weight = legitimate_weight(counts[0], counts[1], settings.fraud_rate)
        recipe = private_plan(before.model_copy(update={"recipe": recipe}), settings, weight).recipe
    kept = before.recipe.model_dump(include=_SHAPE)
    kept["rate_factor"] = 1.0 if settings.learning_rate else _RATE_FACTOR
    return before.model_copy(update={"recipe": recipe.model_copy(update=kept)})


def _check_fits(plan: Plan, settings: TrainingSettings) -> None:
    fixed = {"model": plan.model, "preset": plan.preset} | plan.recipe.model_dump(include=_SHAPE)
    if plan.graph is not None:
        fixed |= plan.graph.model_dump(include=set(GraphPlan.model_fields) - {"seed", "kappa"})
        if plan.graph.learning == "unsupervised" and settings.learning is None:
            raise InputError("the start model learned without labels; add --learning unsupervised")
    for name, value in fixed.items():
        if (given := getattr(settings, name, None)) not in (None, value):
            raise InputError(
                f"the start model's {name} is {value!r}, and this run's is {given!r}; "
                "a run cannot change that of the model it starts from"
            )
    if settings.epsilon and plan.recipe.hidden_units:
        raise InputError("the start model has hidden units, which do not go with epsilon")
