"""How a run gets its plan and first weights: from federated statistics, or from a start model."""

import logging
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.core.seeds import stream
from qfraud.data.names import DERIVED, HISTORY, column_key, listed, require_columns
from qfraud.federation.history_plan import describe_history, planned_history
from qfraud.federation.messages import Federation, RunConfig
from qfraud.federation.progress import Best, Progress
from qfraud.metrics.histogram import legitimate_weight
from qfraud.model_api.model_file import Model, model_path, read_model
from qfraud.model_api.plan import Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import model_spec
from qfraud.privacy.denoising import denoised
from qfraud.statistics.federated import FederatedStatistics
from qfraud.statistics.profile import AMOUNTS, Profile
from qfraud.statistics.queries import ClassCounts, Columns, ProfileCounts, Query, Split

log = logging.getLogger(__name__)

_HARDLY_ANY = 2  # columns
_RATE_FACTOR = 0.3  # of the preset's learning rate, so that a start model is adjusted, not undone
# Every bank adds the same noise whatever its rows, so the plain mean of their steps is the step
# on all rows. Weighting by rows would also give their number away.
_PRIVATE = {"weighting": "equal", "fraud_weight": None, "cosine_decay": True}
_NOT_IN_THE_BUDGET = {"refit_fraction": 0.0, "hard_fraction": 0.0, "shrinkage": 0.0}
_PRIVATE_STEPS = {"rounds": 60, "local_steps": 1, "sampling_rate": 0.1, "clip_norm": 1.0}

Survey = Callable[[TrainingSettings], Profile | None]  # `pooled_profile`, with the banks' checks


def ask(
    federation: Federation, run_config: RunConfig, query: Query, array: Floats | None = None
) -> Floats:
    """The banks' summed answer. A noisy one is made into counts that could be true."""
    total = federation.total(run_config, query, array)
    if not run_config.settings.epsilon:
        return total
    return denoised(query, total, run_config.moments_fraction)


def pooled_profile(federation: Federation, settings: TrainingSettings) -> Profile | None:
    """The time has none, since it is each bank's own affair."""
    columns = _usable_columns(federation, settings)
    names = [name for name in columns.names if name != columns.time]
    names = sorted(n for n in names if not n.startswith((DERIVED, HISTORY)) or n in AMOUNTS)
    if not names:
        return None
    categories = {*map(column_key, settings.category), *columns.data_schema.of_kind("category")}
    codes = sorted(categories & {*names})
    query = ProfileCounts(columns=tuple(names), codes=tuple(codes), capped=not settings.epsilon)
    return Profile.of(names, codes, ask(federation, RunConfig(settings), query))


def agree_on_a_plan(
    federation: Federation,
    settings: TrainingSettings,
    start: Model | None = None,
    survey: Survey | None = None,
) -> Progress:
    """The `survey` comes first, so that a bank which it turns away is in no other statistic."""
    spec, start = model_spec(settings.model), start or start_model(settings)
    if history := planned_history(
        settings, federation.columns(), start.card.plan if start else None
    ):
        federation.use_history(history)
    columns = _usable_columns(federation, settings)
    profile = survey(settings) if survey else pooled_profile(federation, settings)
    if history and history.shared:
        federation.share_signals(settings)
    counts = ask(federation, RunConfig(settings), ClassCounts())
    if settings.learning == "unsupervised":
        counts[:2, 1] = 0  # which noise would hide
    elif not (settings.needs_labels or counts[0, 1]):
        log.warning(
            "No training row is labelled as fraud, so %s alerts on the most unusual rows",
            spec.title,
        )
    classes = 2 if settings.needs_labels or counts[0, 1] else 1
    evaluated_on = _split_to_evaluate_on(counts[:, :classes])
    if start is not None:
        plan = _plan_after(start.card.plan, settings, counts[0], columns)
        # Its refit may have trained on the rows that now validate and test.
        weights = start.without_refit().weights
    else:
        statistics = federated_statistics(federation, settings, counts[0])
        plan = _as_asked(spec.plan(settings, statistics), settings, counts[0])
        weights = spec.initial_weights(plan, statistics, stream(settings.seed, "start"))
    _describe_features(plan, columns, settings)
    return Progress(plan, counts, evaluated_on, weights, Best(0, weights), [], profile)


def _describe_features(plan: Plan, columns: Columns, settings: TrainingSettings) -> None:
    for line in describe_history(plan.history, plan.data_schema) if plan.history else ():
        log.info("History: %s", line)
    titles, offered = plan.feature_titles(), {*columns.names} - {columns.time}
    if len(titles) <= _HARDLY_ANY and len(offered) <= _HARDLY_ANY and not settings.reads_graph:
        remedy = ". History features need a --time, and an --entity such as the card"
        remedy *= settings.wants_history and not settings.start_from
        log.warning("Hardly any feature is left: only %s%s", listed(titles.values()), remedy)


def federated_statistics(
    federation: Federation, settings: TrainingSettings, counts: Floats | None = None
) -> FederatedStatistics:
    """`counts` are the legitimate and the fraudulent training rows, if they are known already."""
    total = partial(ask, federation, RunConfig(settings))
    return FederatedStatistics(
        total,
        _usable_columns(federation, settings),
        total(ClassCounts())[0] if counts is None else counts,
        noisy=settings.epsilon is not None,
        fraud_rate=settings.fraud_rate,
        categories=settings.category,
    )


def _usable_columns(federation: Federation, settings: TrainingSettings) -> Columns:
    """The banks' columns, and those that they will derive."""
    columns, model = federation.columns(), settings.model
    schema = columns.data_schema
    if settings.reads_graph and not schema.is_graph:
        raise InputError(
            f"{model} needs transfers between accounts; "
            "a client reads its data as a graph with --graph or --accounts"
        )
    if schema.is_graph and not settings.reads_graph:
        if schema.entity == "transfer":
            raise InputError(
                f"the clients read their data with --graph, which {model} does not use"
            )
        schema = schema.changed(entity="row", time=None, source=None, target=None, amount=None)
    steps, names = model_spec(model).derivations(settings), columns.names
    if history := columns.history:
        steps, names = (history, *steps), tuple(n for n in names if n not in history.dates)
    derived = (name for step in steps for name in step.columns(schema))
    return columns.changed(names=(*names, *derived), data_schema=schema)


def _split_to_evaluate_on(counts: Floats) -> Split:
    for count, name in zip(counts[0], ("legitimate row", "fraud"), strict=False):
        if count == 0:
            raise InputError(
                f"no {name} is left to train on, once test and validation rows are held out"
            )
    if counts[1].all():
        return "validation"
    if counts.shape[1] > 1:
        log.warning("The validation rows lack a class, so training rows pick round and threshold")
    return "train"


def _as_asked(plan: Plan, settings: TrainingSettings, counts: Floats) -> Plan:
    """With a refit and with differential privacy, or without."""
    if not settings.refit:
        plan = plan.changed(hyperparameters=plan.hyperparameters.changed(refit_fraction=0.0))
    if not settings.epsilon:
        return plan
    recipe = model_spec(plan.model).privacy_recipe(plan.preset)
    changes = {**_PRIVATE, **_PRIVATE_STEPS, **recipe.hyperparameters, **_NOT_IN_THE_BUDGET}
    if plan.hyperparameters.fraud_weight is not None:
        weight = legitimate_weight(counts[0], counts[1], settings.fraud_rate)
        changes["logit_offset"] = -math.log(weight)
    private = plan.hyperparameters.changed(**changes)
    return plan.changed(hyperparameters=private.overridden_by(settings))


def start_model(settings: TrainingSettings) -> Model | None:
    """The model that `start_from` names, if it names one. Only the coordinator opens it."""
    if settings.start_from is None:
        return None
    model = read_model(model_path(Path(settings.start_from)))
    _check_fits(model.card.plan, settings)
    return model


def _plan_after(before: Plan, settings: TrainingSettings, counts: Floats, columns: Columns) -> Plan:
    """The same features and architecture. The columns' roles are those of the new data."""
    _check_fits(before, settings)
    titles, schema = before.feature_titles(), before.data_schema
    if leaks := [titles[column] for column in columns.leaks if column in titles]:
        raise InputError(
            f"the start model reads {listed(leaks)}, which gives the label away; train a new "
            "model, or name it with --keep if it is known before the label is"
        )
    require_columns(titles, columns.names, "the data", titles)
    if schema.entity != columns.data_schema.entity:
        raise InputError(f"the start model scores {schema.entity}s, and this data does not")
    chosen = model_spec(before.model).hyperparameters_after(before, settings, counts)
    chosen = chosen.changed(rate_factor=1.0 if settings.learning_rate else _RATE_FACTOR)
    schema = columns.data_schema.after(schema)
    if history := columns.history:
        steps = (history if step == before.history else step for step in before.derivations)
        before, schema = (
            before.changed(derivations=(*steps,)),
            schema.only({*titles, *history.dates}),
        )
    else:
        schema = schema.changed(timeline=None).only(titles)
    plan = before.changed(hyperparameters=chosen.overridden_by(settings), data_schema=schema)
    return _as_asked(plan, settings, counts)


def _check_fits(plan: Plan, settings: TrainingSettings) -> None:
    fixed = {"model": plan.model, "preset": plan.preset} | plan.architecture.model_dump()
    for derivation in plan.derivations:
        fixed |= derivation.fixed_settings()
    if fixed.get("learning") == "unsupervised" and settings.learning is None:
        raise InputError("the start model learned without labels; add --learning unsupervised")
    for name, value in fixed.items():
        if (given := getattr(settings, name, None)) not in (None, value):
            raise InputError(
                f"the start model's {name} is {value!r}, and this run's is {given!r}; "
                "a run cannot change that of the model it starts from"
            )
    model_spec(plan.model).check(settings, plan)
