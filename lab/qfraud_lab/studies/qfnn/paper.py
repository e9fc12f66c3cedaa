"""The two experiments of QFNN-FFD's paper."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from qfraud.circuits.noise import CHANNELS
from qfraud.federation.progress import Progress
from qfraud.metrics.histogram import COARSE_BINS, ScoreHistogram, legitimate_weight
from qfraud.report import style
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings, Measurements, label
from qfraud_lab.studies.noise_sweep import (
    PLACES,
    WHERE_NOISE_ACTS,
    Rescorer,
    noise_curves,
    probabilities,
)
from qfraud_lab.studies.study import Study
from qfraud_lab.studies.training import PLAIN_SUMS, PlainFederation, Trained, with_hyperparameters

_THRESHOLD = 0.5
_PROTOCOL = (
    "The paper preset: the four features most correlated with the label are angles, the score is "
    "(1 - ⟨Z₀⟩)/2, and a score of 0.5 or more is an alert. The last round's model is used. The "
    "paper does not say whether it balances the classes, so both are tried: 'up-sampled' trains on "
    "batches that are half fraud, and 'as it comes' weights fraud back to its fraction of the "
    "rows. Accuracy is at the real fraud rate; balanced accuracy is that on equal classes."
)
_BY_ROUND = ("accuracy", "squared_error", "balanced_accuracy", "average_precision")
_FINAL = (*_BY_ROUND, "precision", "recall", "f1", "roc_auc", "accuracy_of_no_alerts")
_UNDER_NOISE = ("accuracy", "balanced_accuracy", "recall", "roc_auc", "average_precision")


def training(study: Study) -> Findings:
    """Fig. 2 and Table I: accuracy and loss by round."""
    rounds = Measurements("Validation rows, by round", "training", "round")
    final = Measurements("Test rows, after the last round", "training")
    for balance, start, run in _runs(study):
        for number, snapshot in enumerate(run.rounds):
            validation = snapshot.histogram(start.evaluated_on, COARSE_BINS)
            rounds.add((balance, number), _metrics(validation), _BY_ROUND)
        final.add((balance,), _metrics(run.rounds[-1].histogram("test")), _FINAL)

    accuracy, *others = (
        charts.curves(f"Validation {label(metric).lower()}", rounds, "round", metric, "training")
        for metric in _BY_ROUND
    )
    idle = final.estimates(final.cases()[0])["accuracy_of_no_alerts"].mean
    plots = [style.marked(accuracy, "no alerts at all", y=idle), *others]
    title = "QFNN-FFD: accuracy and loss by round"
    return Findings(title, [_PROTOCOL, PLAIN_SUMS], [final, rounds], plots)


def noise(study: Study) -> Findings:
    """Fig. 3: accuracy under six channels, from p = 0 to 1."""
    table = Measurements("Test rows under noise", "training", "noise", "channel", "p")
    some = Measurements("Accuracy at some values of p", "training", "noise", "channel")
    levels = probabilities(study.options.points)
    shown = [levels[at] for at in (0, 1, len(levels) // 2, -1)]
    for balance, _, run in _runs(study):
        test = Rescorer(run.rounds[-1], "test")
        for place, channel, p in product(PLACES, CHANNELS, levels):
            metrics = _metrics(test.histogram(f"{channel}:{p}", place))
            case = balance, place, channel.replace("_", " ")
            table.add((*case, p), metrics, _UNDER_NOISE)
            if p in shown:
                some.add(case, {f"at_{p:g}": metrics["accuracy"]})

    plots = [
        noise_curves(table.where(training=balance), "p", metric, place, f"fraud {balance}, ")
        for metric, balance, place in product(_UNDER_NOISE[:2], table.levels("training"), PLACES)
    ]
    method = [_PROTOCOL, WHERE_NOISE_ACTS, PLAIN_SUMS]
    return Findings("QFNN-FFD under noise", method, [some, table], plots)


def _runs(study: Study) -> Iterator[tuple[str, Progress, Trained]]:
    """For each seed, a run with balanced classes and one without, each with its name and start."""
    for banks in map(PlainFederation, study.random_trials()):
        start = banks.start()
        yield "up-sampled", start, banks.run(start)
        legitimate, frauds = start.class_counts[0]
        weight = 1 / legitimate_weight(legitimate, frauds, banks.settings.fraud_rate)
        yield "as it comes", start, banks.run(with_hyperparameters(start, fraud_weight=weight))


def _metrics(histogram: ScoreHistogram) -> dict[str, Any]:
    metrics, weights = histogram.metrics(_THRESHOLD), histogram.class_weights()
    return metrics | {
        "balanced_accuracy": ScoreHistogram(histogram.sums, 0.5).metrics(_THRESHOLD)["accuracy"],
        "squared_error": histogram.sums[:, -1] @ weights / (histogram.counts.sum(axis=1) @ weights),
        "accuracy_of_no_alerts": 1 - metrics["fraud_rate"],
    }
