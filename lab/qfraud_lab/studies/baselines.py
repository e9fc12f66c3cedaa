"""The federation beside all that could take its place, each tuned as often."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from qfraud.metrics.histogram import ScoreHistogram
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import model_spec
from qfraud.report import style
from qfraud.report.style import Figure
from qfraud_lab.baselines import Pool
from qfraud_lab.studies import charts, extra_contenders, model_packages, resolve
from qfraud_lab.studies.contenders import Contender, Setting, alone, federated
from qfraud_lab.studies.findings import Findings, Measurements, label
from qfraud_lab.studies.rivals import SLOW_ROWS, classical_rivals
from qfraud_lab.studies.study import Study, Trial
from qfraud_lab.studies.training import PLAIN_SUMS

log = logging.getLogger(__name__)

PER_ROWS = 100_000
_GAP = "average_precision_minus_the_first"
_METRICS = ("average_precision", "roc_auc", "precision", "recall", "f1")
_SYMBOLS = ("circle", "square", "diamond")


class Attempt:
    """A contender, fitted with one setting and timed."""

    def __init__(self, contender: Contender, setting: Setting) -> None:
        began = time.process_time()
        self.setting, self.fitted = setting, contender.fit(setting)
        self.seconds = (time.process_time() - began) * contender.cost_factor

    def merit(self) -> float:
        """The average precision on validation rows."""
        found = (fitted.validation.ranking()["average_precision"] for fitted in self.fitted)
        return float(np.mean([precision for precision in found if precision is not None] or [0.0]))


def run(study: Study) -> Findings:
    quality = Measurements("Detection on the test rows", "detector")
    costs = Measurements(f"Cost, and benefit for {PER_ROWS:,} rows", "detector")
    tuning = Measurements("Tuning, on the first seed's validation rows", "detector", "setting")
    chosen: dict[str, Setting] = {}
    prices = study.options.fraud_loss or 0, study.options.alert_cost or 0
    for number, trial in enumerate(study.trials()):
        for contender in _contenders(study, trial, number):
            log.info("%s", name := contender.name)
            if name in chosen:
                best = Attempt(contender, chosen[name])
            else:
                best = _tuned(contender, study.options.tries or 1, tuning)
                chosen[name] = best.setting
            for case, metrics in _evaluated(name, best, *prices):
                quality.add((case,), metrics, _METRICS)
                costs.add((case,), {n: value for n, value in metrics.items() if n not in _METRICS})
    quality.add_gaps(_GAP, "average_precision", quality.cases()[0])

    tall: dict[str, Any] = {"height": 90 + 24 * len(quality.cases())}
    plots = [
        charts.columns("Average precision", quality, "detector", "average_precision", **tall),
        charts.columns(f"Net benefit, {PER_ROWS:,} rows", costs, "detector", "net_benefit", **tall),
        _against_cost("Quality against time to train", quality, costs, "cpu_seconds"),
        _against_cost("Quality against size", quality, costs, "size"),
    ]
    return Findings("Baselines", _method(study), [quality, costs, tuning], plots)


def _contenders(study: Study, trial: Trial, number: int) -> Iterator[Contender]:
    whole = None
    if trial.settings.reads_graph:
        whole = study.sampled(replace(trial, shards=study.banks.pooled))
    first, *twins = federated(trial, whole)
    step = min(study.options.seeds, len(trial.shards))
    yield from (first, alone(trial, trial.shards[number % step :: step]), *twins)
    for model in model_packages():
        if guests := extra_contenders(model).guests:
            yield from resolve(guests)(trial)
    whole = whole or trial
    pool = Pool(whole.shards, TrainingSettings.pick(whole.settings))
    if pooled := extra_contenders(trial.settings.model).pooled:
        yield from resolve(pooled)(whole, pool)
    yield from classical_rivals(whole, pool)


def _tuned(contender: Contender, tries: int, tuning: Measurements) -> Attempt:
    attempts = [Attempt(contender, setting) for setting in contender.settings[:tries]]
    best = max(attempts, key=Attempt.merit)
    for attempt in attempts:
        words = ", ".join(f"{name} {value}" for name, value in attempt.setting.items())
        setting = (words or "the preset") + " (chosen)" * (attempt is best)
        tuning.add((contender.name, setting), {"average_precision": attempt.merit()})
    return best


def _evaluated(
    name: str, attempt: Attempt, fraud_loss: float, alert_cost: float
) -> Iterator[tuple[str, dict[str, float | None]]]:
    """The metrics of each test. If every bank has a detector, they are the means over the banks."""
    found: dict[str, list[dict[str, float]]] = {name: []}
    for fitted in attempt.fitted:
        others = {f"{name}, {how}": test for how, test in fitted.other_tests.items()}
        for case, scored in ({name: fitted.test} | others).items():
            test = scored()
            metrics = test.metrics(fitted.validation.best_threshold())
            found.setdefault(case, []).append(
                {metric: metrics[metric] for metric in _METRICS}
                | {"cpu_seconds": attempt.seconds, "size": fitted.size}
                | benefits(fitted.validation, test, fraud_loss, alert_cost)
            )
    for case, banks in found.items():
        names = banks[0] if banks else {}
        means = {metric: float(np.mean([bank[metric] for bank in banks])) for metric in names}
        yield case, dict.fromkeys(_METRICS) | means


def benefits(
    validation: ScoreHistogram, test: ScoreHistogram, fraud_loss: float, alert_cost: float
) -> dict[str, float]:
    """For PER_ROWS test rows, at the threshold that earns most on the validation rows."""

    def earned(histogram: ScoreHistogram) -> tuple[Any, Any]:
        false, true = np.pad(histogram.alerts(), ((0, 0), (0, 1)))  # the last: no alerts at all
        scale = PER_ROWS / (false[0] + true[0])
        return scale * fraud_loss * true, scale * alert_cost * (false + true)

    net = np.subtract(*earned(validation))
    tied = np.flatnonzero(net == net.max())
    saved, spent = (float(amounts[tied[len(tied) // 2]]) for amounts in earned(test))
    return {"losses_prevented": saved, "cost_of_alerts": spent, "net_benefit": saved - spent}


def _against_cost(title: str, quality: Measurements, costs: Measurements, cost: str) -> Figure:
    traces, precisions = [], quality.series("detector", "average_precision")
    for place, (name, spent) in enumerate(costs.series("detector", cost).items()):
        symbol, colour = divmod(place, len(style.COLOURS))
        x, y = [spent.mean], [precisions[name].mean]
        point = style.points(x, y, name, style.COLOURS[colour], symbol=_SYMBOLS[symbol], size=10)
        traces.append(point | style.errors([precisions[name].margin]))
    layout = {"xaxis": {"type": "log", "dtick": 1}, "height": 520}
    return style.figure(title, label(cost), "Average precision", traces, **layout)


def _method(study: Study) -> list[str]:
    options, specs = study.options, map(model_spec, model_packages())
    unsupervised = " and ".join(spec.title for spec in specs if not spec.tags.needs_labels)
    return [
        f"Every detector tries {options.tries} settings on the first seed, and keeps the one with "
        "the best average precision on validation rows. Validation rows also pick its round, "
        "epoch or number of trees, and its threshold. The gap to the first detector is taken seed "
        "by seed. Pooled detectors see all banks' rows, and a graph's whole. They get the "
        "categories and the weighting of recent rows that the federation uses. The autoencoder "
        f"and the isolation forest learn from legitimate rows, and like {unsupervised} may keep "
        "the features most correlated with fraud. The SVM, the random forest and the autoencoder "
        f"take {SLOW_ROWS:,} legitimate training rows at most.",
        "The banks take turns over the seeds to train alone, so that each does at least once. "
        "Each is scored on all banks' test rows, and the mean is shown; one with no fraud to "
        "learn from is left out. Its time is that of all banks. CPU seconds leave out reading the "
        "rows and agreeing on features. Size is the trained numbers, or a forest's nodes.",
        f"Net benefit assumes that a caught fraud saves {options.fraud_loss:g} and that each alert "
        f"costs {options.alert_cost:g} to look into (--fraud-loss, --alert-cost), at the threshold "
        "that earns most on validation rows. Seconds of simulation cost next to nothing; a quantum "
        "device's time is not priced.",
        PLAIN_SUMS,
    ]
