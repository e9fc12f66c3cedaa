"""This project's models as contenders: federated, alone, and with a part of them exchanged."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qfraud.backends.program import Backend
from qfraud.core.errors import InputError
from qfraud.data.names import DERIVED
from qfraud.data.rows import Rows
from qfraud.federation.messages import RunConfig
from qfraud.federation.progress import Progress
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.model_api.network import Network
from qfraud.model_api.plan import Plan
from qfraud.model_api.spec import model_spec
from qfraud.statistics.queries import Split
from qfraud_lab.sharding import Shard
from qfraud_lab.studies.contest import Contender, Fitted, Setting
from qfraud_lab.studies.rivals import Pool
from qfraud_lab.studies.study import Trial
from qfraud_lab.studies.training import MakeNetwork, PlainFederation, with_recipe
from qfraud_lab.studies.twins import TanhBackend, UnentangledBackend, principal_components

log = logging.getLogger(__name__)

# Factors on the preset's own values.
_RECIPES: list[Setting] = [
    {},
    {"learning_rate x": 0.3},
    {"learning_rate x": 3},
    {"weight_decay x": 10},
    {"learning_rate x": 0.1},
    {"learning_rate x": 3, "weight_decay x": 10},
]
_ANGLES: list[Setting] = [
    {"radians a deviation": radians, "layers": layers}
    for radians, layers in ((0.25, 1), (0.1, 1), (0.5, 2), (0.25, 2), (1, 1), (0.1, 2))
]
_PULLS: list[Setting] = [{"pull": own} for own in (0, 0.1, 0.01, 1, 0.001, 0.03)]
# One bank with the federation's recipe would take far fewer steps than the GNN gets.
_POOLED_GRAPH = {"rounds": 5, "local_steps": 120, "batch_size": 128, "learning_rate": 0.03}


def federated(trial: Trial, whole: Trial | None = None) -> list[Contender]:
    """The federation first, then its twins. `whole` has the same units, in the whole graph."""
    banks = PlainFederation(trial)
    start, model = banks.start(), trial.settings.model
    banks.warm_up(start)
    title = model_spec(model).title
    found = [Contender(f"{title}, federated", _RECIPES, partial(_fit, trial, start, None, whole))]
    if model == "qfnn":
        twin = partial(_fit, trial, start, partial(_on, TanhBackend), None)
        found.append(Contender(f"{title}, classical twin", _RECIPES, twin))
    if model == "qae":
        found.append(
            Contender(f"{title}, classical twin", _PULLS, partial(_pca, trial, start.plan))
        )
    if whole is None:
        unentangled = partial(_fit, trial, start, partial(_on, UnentangledBackend), None)
        found.append(Contender(f"{title}, no entanglement", _RECIPES, unentangled))
    return found


def alone(trial: Trial, shards: list[Shard]) -> Contender:
    """Each of `shards` agrees its own features and trains by itself, and scores all test rows."""
    everyone = PlainFederation(trial)
    starts = []
    for shard in shards:
        own = replace(trial, shards=[shard])
        try:
            starts.append((own, PlainFederation(own).start()))
        except InputError as error:
            log.warning("%s cannot train alone, and is left out: %s", shard.name, error)

    def fit(setting: Setting) -> list[Fitted]:
        return [
            replace(fitted, test=partial(everyone.histogram, plan, weights, "test"))
            for own, start in starts
            for fitted, plan, weights in [_train(PlainFederation(own), _scaled(start, setting))]
        ]

    name = f"{model_spec(trial.settings.model).title}, each bank alone"
    return Contender(name, _RECIPES, fit, len(trial.shards) / len(shards))


def variational_classifier(trial: Trial) -> Contender:
    """QFNN-FFD's circuit with nothing classical around it, and its angles' scale tuned."""
    starts: dict[int, Progress] = {}
    plain = partial(other_model, trial, "qfnn", preset="paper", learning_rate=0.05)

    def fit(setting: Setting) -> list[Fitted]:
        own = plain(layers=setting["layers"])
        banks = PlainFederation(own)
        if setting["layers"] not in starts:
            starts[setting["layers"]] = with_recipe(banks.start(), cosine_decay=True)
        start, gain = starts[setting["layers"]], setting["radians a deviation"]
        features = tuple(own.changed(scale=own.scale / gain) for own in start.plan.features)
        plan = start.plan.model_copy(update={"features": features})
        return [_train(banks, replace(start, plan=plan))[0]]

    return Contender("Variational classifier, federated", _ANGLES, fit)


def on_the_pooled_graph(whole: Trial, pool: Pool) -> list[Contender]:
    import torch

    from qfraud_lab.classical_gnn import train_gnn
    from qfraud_lab.studies.qtgnn_variants import HeadAloneNetwork

    torch.optim.AdamW([torch.zeros(1)])  # the first optimiser takes seconds of imports
    given = whole.settings.model_dump(include=set(_POOLED_GRAPH), exclude_none=True)
    together = whole.pooled().changed(**_POOLED_GRAPH | given)
    bare = together.changed(topology=False)
    start, head = (
        with_recipe(PlainFederation(own).start(), cosine_decay=True, stall_decay=False)
        for own in (together, bare)
    )
    plan, seed = pool.plan, pool.settings.seed
    rounds = {"checks": given["rounds"]} if "rounds" in given else {}

    def fit(topology: bool, setting: Setting) -> list[Fitted]:
        rate, decay = (setting.get(f"{own} x", 1) for own in ("learning_rate", "weight_decay"))
        scores, size = train_gnn(plan, pool.parts, seed, topology, rate, decay, **rounds)
        test = partial(pool.histogram, "test", scores["test"])
        return [Fitted(pool.histogram("validation", scores["validation"]), test, size)]

    return [
        Contender("QTGNN, pooled", _RECIPES, partial(_fit, together, start, None, None)),
        Contender(
            "QTGNN's head alone, pooled",
            _RECIPES,
            partial(_fit, bare, head, HeadAloneNetwork, None),
        ),
        Contender("GNN, pooled", _RECIPES, partial(fit, False)),
        Contender("GNN with topology, pooled", _RECIPES, partial(fit, True)),
    ]


def other_model(trial: Trial, model: str, **changes: Any) -> Trial:
    """The same rows as a table, without the settings that were meant for another circuit."""
    own = {"model": model, "qubits": None, "layers": None, "learning_rate": None} | changes
    shards = [Shard(s.name, _as_table(s.rows), _as_table(s.test)) for s in trial.shards]
    return replace(trial, shards=shards, settings=trial.settings.model_copy(update=own))


def _as_table(rows: Rows) -> Rows:
    """A model for tables would leave out the columns that are marked as a graph's."""
    frame = rows.frame.rename(columns=lambda name: name.replace(DERIVED, "graph "))
    return replace(rows, frame=frame, graph=None)


def _on(backend: Callable[[], Backend], plan: Plan) -> Network:
    return model_spec(plan.model).network(plan, backend())


def _scaled(start: Progress, setting: Setting) -> Progress:
    factors = {name.removesuffix(" x"): factor for name, factor in setting.items()}
    recipe = start.plan.recipe
    return with_recipe(start, **{n: getattr(recipe, n) * own for n, own in factors.items()})


def _fit(
    trial: Trial, start: Progress, network: MakeNetwork | None, whole: Trial | None, own: Setting
) -> list[Fitted]:
    fitted, plan, weights = _train(PlainFederation(trial, network), _scaled(start, own))
    if whole is not None:
        test = partial(PlainFederation(whole).histogram, plan, weights, "test")
        fitted = replace(fitted, other_tests={"whole graph": test})
    return [fitted]


def _train(banks: PlainFederation, start: Progress) -> tuple[Fitted, Plan, Any]:
    outcome = banks.run(start)
    plan, weights = outcome.model.card.plan, outcome.model.weights
    validation = banks.histogram(plan, weights, start.evaluated_on)
    return Fitted(validation, lambda: outcome.test, len(weights)), plan, weights


def _pca(trial: Trial, plan: Plan, setting: Setting) -> list[Fitted]:
    """The mean of |x⟩⟨x| is a sum over banks, so they could work this out together."""
    banks = PlainFederation(trial)
    run_config = RunConfig(banks.settings, plan)
    inputs, labels = banks.inputs(run_config, "train")

    def histogram(part: Split) -> ScoreHistogram:
        rows, own = banks.inputs(run_config, part)
        scores = principal_components(
            rows, inputs[labels == 0], plan.recipe.trash_qubits, **setting
        )
        return ScoreHistogram.of(scores, own, banks.fraud_rate(part))

    used = int(np.count_nonzero(inputs.any(axis=0)))
    return [Fitted(histogram("validation"), partial(histogram, "test"), used * (used + 1) // 2)]
