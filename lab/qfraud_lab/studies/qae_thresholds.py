"""FiD-QAE's Table II and Fig. 14: detection at each threshold."""

from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings
from qfraud_lab.studies.measurements import Measurements
from qfraud_lab.studies.qae_protocol import FIGURES, MIXES, mixes, protocol, trained
from qfraud_lab.studies.study import Study

_PAPERS = (0.40, 0.45, 0.50, 0.55)
_SWEPT = [step / 40 for step in range(1, 40)]


def run(study: Study) -> Findings:
    papers = Measurements("The paper's thresholds", "test_rows", "τ")
    swept = Measurements("All thresholds", "test_rows", "τ")
    for run in trained(study):
        for mix, test in mixes(run.histogram("test")).items():
            for table, taus in ((papers, _PAPERS), (swept, _SWEPT)):
                for tau in taus:
                    table.add((mix, tau), test.metrics(1 - tau), FIGURES)
    pictures = [
        charts.curves(
            f"Test rows, {mix}", swept, "τ", FIGURES, where={"test_rows": mix}, yaxis=charts.SHARE
        )
        for mix in swept.levels("test_rows")
    ]
    return Findings("FiD-QAE: thresholds", [protocol(study), MIXES], [papers, swept], pictures)
