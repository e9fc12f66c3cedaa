"""QFNN-FFD's Fig. 2 and Table I: accuracy and loss by round, over several trials."""

from functools import partial

from qfraud.federation.progress import Progress
from qfraud.metrics.histogram import COARSE_BINS
from qfraud.report import style
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings, label
from qfraud_lab.studies.measurements import Measurements
from qfraud_lab.studies.qfnn_protocol import PROTOCOL, paper_figures, trainings
from qfraud_lab.studies.study import Study
from qfraud_lab.studies.training import PLAIN_SUMS, PlainFederation

_FOLLOWED = ("accuracy", "squared_error", "balanced_accuracy", "average_precision")
_REPORTED = (*_FOLLOWED, "precision", "recall", "f1", "roc_auc", "accuracy_of_no_alerts")


def run(study: Study) -> Findings:
    rounds = Measurements("Validation rows, by round", "training", "round")
    final = Measurements("Test rows, after the last round", "training")

    def follow(banks: PlainFederation, training: str, progress: Progress) -> None:
        number = len(progress.history)
        histogram = banks.histogram(
            progress.plan, progress.weights, progress.evaluated_on, COARSE_BINS
        )
        rounds.add((training, number), paper_figures(histogram), _FOLLOWED)
        if number == progress.plan.recipe.rounds:
            test = banks.histogram(progress.plan, progress.weights, "test")
            final.add((training,), paper_figures(test), _REPORTED)

    for trial in study.random_trials():
        banks = PlainFederation(trial)
        for training, start in trainings(banks).items():
            follow(banks, training, start)
            banks.run(start, partial(follow, banks, training))

    accuracy, *others = (
        charts.curves(f"Validation {label(own).lower()}", rounds, "round", own, "training")
        for own in _FOLLOWED
    )
    idle = final.estimates(final.cases()[0])["accuracy_of_no_alerts"].mean
    pictures = [style.marked(accuracy, "no alerts at all", y=idle), *others]
    title = "QFNN-FFD: accuracy and loss by round"
    return Findings(title, [PROTOCOL, PLAIN_SUMS], [final, rounds], pictures)
