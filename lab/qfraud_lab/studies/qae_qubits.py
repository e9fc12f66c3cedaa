"""FiD-QAE's Table IV: three and four qubits, meant for other data than the paper's first."""

from qfraud.core.errors import InputError
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings
from qfraud_lab.studies.measurements import Measurements
from qfraud_lab.studies.qae_protocol import FIGURES, MIXES, Trained, mixes, protocol
from qfraud_lab.studies.study import Study

_RANKING = ("τ", "roc_auc", "average_precision")
_METHOD = (
    "The paper gives no τ here, so validation rows of the same mix pick that with the best F1."
)


def run(study: Study) -> Findings:
    table = Measurements("Test rows", "test_rows", "circuit")
    ranking = Measurements("Threshold and ranking", "test_rows", "circuit")
    for trial in study.random_trials(pooled=True):
        for qubits in (3, 4) if study.settings.qubits is None else (study.settings.qubits,):
            try:
                run = Trained.on(trial.changed(qubits=qubits))
            except InputError as error:
                if qubits == 3 or study.settings.qubits:
                    raise
                study.note(f"Four qubits are left out: {error}.")
                continue
            validation = mixes(run.histogram("validation"))
            for mix, test in mixes(run.histogram("test")).items():
                threshold, case = validation[mix].best_threshold(), (mix, f"{qubits} qubits")
                figures = test.metrics(threshold) | {"τ": 1 - threshold}
                table.add(case, figures, FIGURES)
                ranking.add(case, figures, _RANKING)
    pictures = [
        charts.profiles(f"Test rows, {mix}", table, FIGURES, "circuit", {"test_rows": mix})
        for mix in table.levels("test_rows")
    ]
    method = [protocol(study), _METHOD, MIXES]
    return Findings("FiD-QAE: three and four qubits", method, [table, ranking], pictures)
