"""QFNN-FFD's Fig. 3: accuracy under six channels, from p = 0 to 1."""

from itertools import product

from qfraud.circuits.noise import CHANNELS
from qfraud.federation.progress import Progress
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings, label
from qfraud_lab.studies.measurements import Measurements
from qfraud_lab.studies.noise_sweep import PLACES, WHERE_NOISE_ACTS, Rescorer, probabilities
from qfraud_lab.studies.qfnn_protocol import PROTOCOL, paper_figures, trainings
from qfraud_lab.studies.study import Study
from qfraud_lab.studies.training import PLAIN_SUMS, PlainFederation

_DRAWN = ("accuracy", "balanced_accuracy")


def run(study: Study) -> Findings:
    table = Measurements("Test rows under noise", "training", "noise", "channel", "p")
    some = Measurements("Accuracy at some values of p", "training", "noise", "channel")
    levels = probabilities(study.options.points)
    shown = [levels[at] for at in (0, 1, len(levels) // 2, -1)]
    for trial in study.random_trials():
        banks = PlainFederation(trial)
        for training, start in trainings(banks).items():
            rounds: list[Progress] = []
            banks.run(start, rounds.append)
            test = Rescorer(banks, start.plan, rounds[-1].weights, "test")
            for place, channel, p in product(PLACES, CHANNELS, levels):
                figures = paper_figures(test.histogram(f"{channel}:{p}", place))
                case = training, place, channel.replace("_", " ")
                table.add((*case, p), figures, (*_DRAWN, "recall", "roc_auc", "average_precision"))
                if p in shown:
                    some.add(case, {f"at_{p:g}": figures["accuracy"]})

    pictures = [
        charts.curves(
            f"{label(figure)}: fraud {training}, noise {place}",
            table,
            "p",
            figure,
            "channel",
            {"training": training, "noise": place},
            yaxis=charts.SHARE,
        )
        for figure, training, place in product(_DRAWN, table.levels("training"), PLACES)
    ]
    method = [PROTOCOL, WHERE_NOISE_ACTS, PLAIN_SUMS]
    return Findings("QFNN-FFD under noise", method, [some, table], pictures)
