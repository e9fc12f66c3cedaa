"""What differential privacy costs: average precision against ε."""

import logging

from qfraud.core.errors import InputError
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.privacy.settings import DEFAULT_DELTA
from qfraud_lab.simulation import simulate
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings, Measurements
from qfraud_lab.studies.study import Study, Trial

log = logging.getLogger(__name__)

_EPSILONS = (0.3, 1.0, 3.0, 10.0)
_METRICS = ("average_precision", "roc_auc", "f1")


def run(study: Study) -> Findings:
    plain = Measurements("Without differential privacy", "run")
    table = Measurements("With differential privacy", "epsilon")
    for trial in study.random_trials():
        private = {epsilon: trial.changed(epsilon=epsilon) for epsilon in _EPSILONS}
        plain.add(("secure sums alone",), reference := _metrics(trial), _METRICS)
        for epsilon, noisy in private.items():
            try:
                metrics = _metrics(noisy)
            except InputError as error:
                log.warning("No model at ε = %g: %s", epsilon, error)
                study.note(f"At ε = {epsilon:g}, the noise left some seeds without a model.")
                continue
            kept = metrics["average_precision"] / reference["average_precision"]
            table.add((epsilon,), metrics | {"share_kept": kept}, (*_METRICS, "share_kept"))
    method = [
        f"The unit is one transaction, at δ = {DEFAULT_DELTA:g}. Each bank adds all the noise that "
        "its own guarantee needs, to its statistics, its steps and its score histograms.",
        "The share kept is of the average precision without differential privacy, seed by seed. "
        "Test metrics are exact; F1 is at the threshold that the noisy validation histogram gave. "
        "The noise comes from a secure source, so a seed does not repeat it.",
    ]
    axis = {"type": "log", "tickvals": _EPSILONS}
    chart = charts.curves("Detection against ε", table, "epsilon", _METRICS, xaxis=axis)
    return Findings("The cost of differential privacy", method, [plain, table], [chart])


def _metrics(trial: Trial) -> dict[str, float]:
    outcome = simulate(trial.shards, trial.settings)
    return ScoreHistogram(outcome.test.sums, trial.test_rate).metrics(outcome.model.card.threshold)
