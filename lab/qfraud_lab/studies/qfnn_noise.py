"""QFNN-FFD's Fig. 3: accuracy under six channels, from p = 0 to 1."""

from itertools import product

from qfraud.noise import CHANNELS
from qfraud.training.coordinator import Progress
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings, label
from qfraud_lab.studies.measurements import Measurements
from qfraud_lab.studies.noise_sweep import WHERE_NOISE_ACTS, Rescorer, probabilities
from qfraud_lab.studies.qfnn_protocol import PROTOCOL, paper_figures, trainings
from qfraud_lab.studies.study import Study
from qfraud_lab.studies.training import PLAIN_SUMS, PlainFederation

_DRAWN = ("accuracy", "balanced_accuracy", "roc_auc")


def run(study: Study) -> Findings:
    table = Measurements("Test rows under noise", "training", "channel", "p")
    ends = Measurements("Accuracy at some values of p", "training", "channel")
    levels = probabilities(study.options.points)
    shown = [levels[at] for at in (0, 1, len(levels) // 2, -1)]
    for trial in study.random_trials():
        banks = PlainFederation(trial)
        for training, start in trainings(banks.start()).items():
            rounds: list[Progress] = []
            banks.run(start, rounds.append)
            model = Rescorer(banks, start.plan, rounds[-1].weights)
            for channel, p in product(CHANNELS, levels):
                (test,) = model.histograms("test", noise=f"{channel}:{p}")
                figures, case = paper_figures(test), (training, channel.replace("_", " "))
                table.add((*case, p), figures, (*_DRAWN, "recall", "average_precision"))
                if p in shown:
                    ends.add(case, {f"at_{p:g}": figures["accuracy"]})

    pictures = [
        charts.curves(f"{label(figure)}, {own}", table, "p", figure, "channel", {"training": own})
        for figure, own in product(_DRAWN, table.levels("training"))
    ]
    method = [PROTOCOL, WHERE_NOISE_ACTS, PLAIN_SUMS]
    return Findings("QFNN-FFD under noise", method, [ends, table], pictures)
