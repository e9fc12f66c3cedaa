"""The contenders that any model has in the study `baselines`: federated, alone and unentangled."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from qfraud.backends.choice import BackendChoice
from qfraud.backends.exact import ExactBackend
from qfraud.backends.program import Backend, Program
from qfraud.circuits import Circuit
from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.data.names import DERIVED
from qfraud.data.rows import Rows
from qfraud.federation.progress import Progress
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.model_api.spec import model_spec
from qfraud.statistics.queries import Split
from qfraud_lab.baselines import Pool
from qfraud_lab.sharding import Shard
from qfraud_lab.studies import extra_contenders, resolve
from qfraud_lab.studies.study import Trial
from qfraud_lab.studies.training import (
    MakeNetwork,
    PlainFederation,
    Snapshot,
    Trained,
    with_hyperparameters,
)

log = logging.getLogger(__name__)

Setting = Mapping[str, Any]

# The settings to try on a model: factors on its preset's hyperparameters.
FACTORS: list[Setting] = [
    {},
    {"learning_rate x": 0.3},
    {"learning_rate x": 3},
    {"weight_decay x": 10},
    {"learning_rate x": 0.1},
    {"learning_rate x": 3, "weight_decay x": 10},
]


@dataclass(frozen=True)
class Fitted:
    """One trained detector. Its test rows are scored only once its setting has been chosen."""

    validation: ScoreHistogram
    test: Callable[[], ScoreHistogram]
    size: int  # trained numbers, or a forest's nodes
    other_tests: Mapping[str, Callable[[], ScoreHistogram]] = field(default_factory=dict)


@dataclass(frozen=True)
class Contender:
    name: str
    settings: Sequence[Setting]  # the likeliest first
    fit: Callable[[Setting], list[Fitted]]  # several, if each bank trains its own
    cost_factor: float = 1.0  # if `fit` does only a fraction of the work


class UnentangledBackend(ExactBackend):
    """Runs a circuit without its gates on two or more wires."""

    def compile(self, circuit: Circuit) -> Program:
        gates = tuple(gate for gate in circuit.gates if len(gate.wires) == 1)
        return super().compile(replace(circuit, gates=gates))


def federated(trial: Trial, whole: Trial | None = None) -> list[Contender]:
    """The federation first, then its twins. `whole` has the same entities, in the whole graph."""
    banks, model = PlainFederation(trial), trial.settings.model
    banks.warm_up(start := banks.start())
    title = model_spec(model).title
    found = [variant(f"{title}, federated", trial, start, whole=whole)]
    if twin := extra_contenders(model).twin:
        found.append(resolve(twin)(trial, start))
    if whole is None:
        found.append(variant(f"{title}, no entanglement", trial, start, on(UnentangledBackend)))
    return found


def variant(
    name: str,
    trial: Trial,
    start: Progress,
    network: MakeNetwork | None = None,
    whole: Trial | None = None,
) -> Contender:
    """Trains the plan's network, or else `network`. It is also tested on `whole`, if given."""

    def fit(setting: Setting) -> list[Fitted]:
        run = PlainFederation(trial, network).run(_scaled(start, setting))
        others = {"whole graph": _test_on(PlainFederation(whole), run)} if whole else {}
        return [fitted(run, start, other_tests=others)]

    return Contender(name, FACTORS, fit)


def on(backend: Callable[[BackendChoice], Backend]) -> MakeNetwork:
    return lambda plan: model_spec(plan.model).network(plan, backend(BackendChoice()))


def alone(trial: Trial, shards: list[Shard]) -> Contender:
    """Each of `shards` picks its features and trains by itself, and scores all banks' test rows."""
    everyone, starts = PlainFederation(trial), []
    for shard in shards:
        bank = replace(trial, shards=[shard])
        try:
            starts.append((bank, PlainFederation(bank).start()))
        except InputError as error:
            log.warning("%s cannot train alone, and is left out: %s", shard.name, error)

    def fit(setting: Setting) -> list[Fitted]:
        runs = (
            (PlainFederation(bank).run(_scaled(start, setting)), start) for bank, start in starts
        )
        return [fitted(run, start, test=_test_on(everyone, run)) for run, start in runs]

    name = f"{model_spec(trial.settings.model).title}, each bank alone"
    return Contender(name, FACTORS, fit, len(trial.shards) / len(shards))


def fitted(run: Trained, start: Progress, **changes: Any) -> Fitted:
    validation, test = run.histogram(start.evaluated_on), run.test
    return replace(Fitted(validation, lambda: test, len(run.weights)), **changes)


def pooled_fit(trial: Trial, pool: Pool, score: Callable[[Split], Floats], size: int) -> Fitted:
    def histogram(split: Split) -> ScoreHistogram:
        return pool.histogram(split, score(split), trial.fraud_rate(split))

    return Fitted(histogram("validation"), partial(histogram, "test"), size)


def other_model(trial: Trial, model: str, **changes: Any) -> Trial:
    """The same rows as a table, without the settings that were meant for another circuit."""
    changes = {"model": model, "qubits": None, "layers": None, "learning_rate": None} | changes
    shards = [Shard(s.name, _as_table(s.rows), _as_table(s.test)) for s in trial.shards]
    return replace(trial, shards=shards, settings=trial.settings.changed(**changes))


def _as_table(rows: Rows) -> Rows:
    """A model for tables would leave out the columns that are marked as derived from a graph."""
    frame = rows.frame.rename(columns=lambda name: name.replace(DERIVED, "graph "))
    return replace(rows, frame=frame, graph=None, schema=rows.schema.changed(entity="row"))


def _scaled(start: Progress, setting: Setting) -> Progress:
    factors = {name.removesuffix(" x"): factor for name, factor in setting.items()}
    preset = start.plan.hyperparameters
    return with_hyperparameters(start, **{n: getattr(preset, n) * x for n, x in factors.items()})


def _test_on(banks: PlainFederation, run: Trained) -> Callable[[], ScoreHistogram]:
    return partial(Snapshot(banks, run.plan, run.weights).histogram, "test")
