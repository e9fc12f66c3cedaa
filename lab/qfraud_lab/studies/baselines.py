"""The federation beside all that could take its place, each tuned as often."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from qfraud.report import style
from qfraud.report.style import Figure
from qfraud_lab.studies import charts, contenders
from qfraud_lab.studies.contest import PER_ROWS, Attempt, Contender, Setting, benefits, in_words
from qfraud_lab.studies.findings import Findings, label
from qfraud_lab.studies.measurements import Measurements
from qfraud_lab.studies.rivals import SLOW_ROWS, Pool, classical_rivals
from qfraud_lab.studies.study import Study, Trial
from qfraud_lab.studies.training import PLAIN_SUMS

log = logging.getLogger(__name__)

_GAP = "average_precision_minus_the_first"
_FIGURES = ("average_precision", "roc_auc", "precision", "recall", "f1")
_SYMBOLS = ("circle", "square", "diamond")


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
                best = Attempt.of(contender, chosen[name])
            else:
                best = _tuned(contender, study.options.tries or 1, tuning)
                chosen[name] = best.setting
            for case, figures in _judged(name, best, *prices):
                quality.add((case,), figures, _FIGURES)
                costs.add((case,), {n: own for n, own in figures.items() if n not in _FIGURES})
    quality.add_gaps(_GAP, "average_precision", quality.cases()[0])

    tall: dict[str, Any] = {"height": 90 + 24 * len(quality.cases())}
    pictures = [
        charts.columns("Average precision", quality, "detector", "average_precision", **tall),
        charts.columns(f"Net benefit, {PER_ROWS:,} rows", costs, "detector", "net_benefit", **tall),
        _against_cost("Quality against time to train", quality, costs, "cpu_seconds"),
        _against_cost("Quality against size", quality, costs, "size"),
    ]
    return Findings("Baselines", _method(study), [quality, costs, tuning], pictures)


def _contenders(study: Study, trial: Trial, number: int) -> Iterator[Contender]:
    whole = None
    if trial.settings.reads_graph:
        whole = study.sampled(replace(trial, shards=study.pooled_shards))
    first, *twins = contenders.federated(trial, whole)
    step = min(study.options.seeds, len(trial.shards))
    yield from (first, contenders.alone(trial, trial.shards[number % step :: step]), *twins)
    if trial.settings.model == "qfnn":
        yield from contenders.federated(contenders.other_model(trial, "qae"))[:2]
    yield contenders.variational_classifier(trial)
    pool = Pool(whole or trial)
    if whole is not None:
        yield from contenders.on_the_pooled_graph(whole, pool)
    yield from classical_rivals(pool)


def _tuned(contender: Contender, tries: int, tuning: Measurements) -> Attempt:
    attempts = [Attempt.of(contender, setting) for setting in contender.settings[:tries]]
    best = max(attempts, key=lambda attempt: attempt.merit)
    for own in attempts:
        setting = in_words(own.setting) + " (chosen)" * (own is best)
        tuning.add((contender.name, setting), {"average_precision": own.merit})
    return best


def _judged(
    name: str, attempt: Attempt, fraud_loss: float, alert_cost: float
) -> Iterator[tuple[str, dict[str, float | None]]]:
    """Where each bank has a detector of its own, the mean over them."""
    found: dict[str, list[dict[str, float]]] = {name: []}
    for own in attempt.fitted:
        others = {f"{name}, {how}": test for how, test in own.other_tests.items()}
        for case, scored in ({name: own.test} | others).items():
            test = scored()
            figures = test.metrics(own.validation.best_threshold())
            found.setdefault(case, []).append(
                {figure: figures[figure] for figure in _FIGURES}
                | {"cpu_seconds": attempt.seconds, "size": own.size}
                | benefits(own.validation, test, fraud_loss, alert_cost)
            )
    for case, each in found.items():
        means = {n: float(np.mean([own[n] for own in each])) for n in (each[0] if each else ())}
        yield case, dict.fromkeys(_FIGURES) | means


def _against_cost(title: str, quality: Measurements, costs: Measurements, cost: str) -> Figure:
    traces, precisions = [], quality.series("detector", "average_precision")
    for place, (name, spent) in enumerate(costs.series("detector", cost).items()):
        symbol, colour = divmod(place, len(style.COLOURS))
        point = style.points(
            [spent.mean],
            [precisions[name].mean],
            name,
            style.COLOURS[colour],
            symbol=_SYMBOLS[symbol],
            size=10,
        )
        traces.append(point | style.errors([precisions[name].margin]))
    layout = {"xaxis": {"type": "log", "dtick": 1}, "height": 520}
    return style.figure(title, label(cost), "Average precision", traces, **layout)


def _method(study: Study) -> list[str]:
    options = study.options
    return [
        f"Every detector tries {options.tries} settings on the first seed, and keeps the one with "
        "the best average precision on validation rows. Validation rows also pick its round, "
        "epoch or number of trees, and its threshold. The gap to the first detector is taken seed "
        "by seed. Pooled detectors see all banks' rows, and a graph's whole. They get the "
        "categories and the weighting of recent rows that the federation uses. The autoencoder "
        "and the isolation forest learn from legitimate rows, and like FiD-QAE may keep the "
        "features most correlated with fraud. The SVM, the random forest and the autoencoder take "
        f"{SLOW_ROWS:,} legitimate training rows at most.",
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
