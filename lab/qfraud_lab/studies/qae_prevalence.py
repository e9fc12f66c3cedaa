"""FiD-QAE's Table III and Fig. 15: detection as fraud becomes more common."""

from qfraud.metrics.histogram import ScoreHistogram
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings, label
from qfraud_lab.studies.measurements import Measurements
from qfraud_lab.studies.qae_protocol import (
    PAPER_FRAUDS,
    PAPER_LEGITIMATE,
    REAL_RATE,
    protocol,
    trained,
)
from qfraud_lab.studies.study import Study

_SHARES = (0.2, 0.4, 0.6, 0.8)
_PAPERS = (0.30, 0.35, 0.40)
_SWEPT = [step / 20 for step in range(1, 20)]
_FIGURES = ("precision", "recall", "f1", "mcc")
_METHOD = (
    "The paper tests on 20% to 80% of its 492 frauds, beside what its tables imply to be about "
    "1,000 legitimate rows. Here all test rows are kept, and weighted to each of those mixes. So "
    "recall is the same in all, where the paper's varies with the frauds that it draws."
)


def run(study: Study) -> Findings:
    papers = Measurements("The paper's thresholds", "frauds_used", "τ")
    swept = Measurements("All thresholds", "frauds_used", "τ")
    rates = {own: own * PAPER_FRAUDS / (own * PAPER_FRAUDS + PAPER_LEGITIMATE) for own in _SHARES}
    for run in trained(study):
        real = run.histogram("test")
        mixes = {
            f"{share:.0%} (rate {rate:.0%})": ScoreHistogram(real.sums, rate)
            for share, rate in rates.items()
        }
        for mix, test in (mixes | {REAL_RATE: real}).items():
            for table, taus in ((papers, _PAPERS), (swept, _SWEPT)):
                for tau in taus:
                    table.add((mix, tau), test.metrics(1 - tau), _FIGURES)
    pictures = [
        charts.curves(label(own), swept, "τ", own, "frauds_used", yaxis=charts.SHARE)
        for own in _FIGURES
    ]
    title = "FiD-QAE: the prevalence of fraud"
    return Findings(title, [protocol(study), _METHOD], [papers, swept], pictures)
