"""How well FiD-QAE detects fraud: by threshold, by fraud rate and by qubits."""

from collections.abc import Sequence
from itertools import product

from qfraud.core.errors import InputError
from qfraud.metrics.histogram import ScoreHistogram
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings, Measurements, label
from qfraud_lab.studies.qae.protocol import MIXES, REAL_RATE, mixes, paper_rate, protocol, runs
from qfraud_lab.studies.study import Study
from qfraud_lab.studies.training import PlainFederation

_METRICS = ("accuracy", "precision", "recall", "specificity", "f1", "g_mean", "mcc")
_PREVALENCE = (
    "The paper tests on 20% to 80% of its 492 frauds, beside what its tables imply to be about "
    "1,000 legitimate rows. Here all test rows are kept, and weighted to each of those mixes. So "
    "recall is the same in all, where the paper's varies with the frauds that it draws."
)
_QUBITS = (
    "The paper gives no τ here, so validation rows of the same mix pick that with the best F1."
)


def thresholds(study: Study) -> Findings:
    """Table II and Fig. 14: detection at each threshold."""
    tests = [test for run in runs(study) for test in mixes(run.test).items()]
    papers, swept = _by_threshold(tests, "test_rows", _METRICS, (0.40, 0.45, 0.50, 0.55), 40)
    plots = [
        charts.curves(f"Test rows, {mix}", table, "τ", _METRICS, yaxis=charts.UNIT_AXIS)
        for mix, table in swept.groups("test_rows").items()
    ]
    return Findings("FiD-QAE: thresholds", [protocol(study), MIXES], [papers, swept], plots)


def prevalence(study: Study) -> Findings:
    """Table III and Fig. 15: detection as fraud becomes more common."""
    tests, metrics = [], ("precision", "recall", "f1", "mcc")
    for run in runs(study):
        for used in (0.2, 0.4, 0.6, 0.8):
            rate = paper_rate(used)
            tests.append((f"{used:.0%} (rate {rate:.0%})", ScoreHistogram(run.test.sums, rate)))
        tests.append((REAL_RATE, run.test))
    papers, swept = _by_threshold(tests, "frauds_used", metrics, (0.30, 0.35, 0.40), 20)
    plots = [
        charts.curves(label(metric), swept, "τ", metric, "frauds_used", yaxis=charts.UNIT_AXIS)
        for metric in metrics
    ]
    method = [protocol(study), _PREVALENCE]
    return Findings("FiD-QAE: the prevalence of fraud", method, [papers, swept], plots)


def qubits(study: Study) -> Findings:
    """Table IV: three and four qubits, which the paper tries on its further data sets."""
    table = Measurements("Test rows", "test_rows", "circuit")
    ranking = Measurements("Threshold and ranking", "test_rows", "circuit")
    for trial in study.random_trials(pooled=True):
        for width in (3, 4) if study.settings.qubits is None else (study.settings.qubits,):
            try:
                run = PlainFederation(trial.changed(qubits=width)).run()
            except InputError as error:
                if width == 3 or study.settings.qubits:
                    raise
                study.note(f"Four qubits are left out: {error}.")
                continue
            validation = mixes(run.histogram("validation"))
            for mix, test in mixes(run.test).items():
                threshold, case = validation[mix].best_threshold(), (mix, f"{width} qubits")
                metrics = test.metrics(threshold) | {"τ": 1 - threshold}
                table.add(case, metrics, _METRICS)
                ranking.add(case, metrics, ("τ", "roc_auc", "average_precision"))
    plots = [
        charts.profiles(f"Test rows, {mix}", group, _METRICS, "circuit")
        for mix, group in table.groups("test_rows").items()
    ]
    method = [protocol(study), _QUBITS, MIXES]
    return Findings("FiD-QAE: three and four qubits", method, [table, ranking], plots)


def _by_threshold(
    tests: Sequence[tuple[str, ScoreHistogram]],
    varied: str,
    metrics: Sequence[str],
    paper_taus: Sequence[float],
    steps: int,
) -> tuple[Measurements, Measurements]:
    """The metrics at the paper's values of τ, and at each multiple of 1 / `steps`."""
    papers = Measurements("The paper's thresholds", varied, "τ")
    swept = Measurements("All thresholds", varied, "τ")
    for table, taus in ((papers, paper_taus), (swept, [n / steps for n in range(1, steps)])):
        for (mix, test), tau in product(tests, taus):
            table.add((mix, tau), test.metrics(1 - tau), metrics)
    return papers, swept
