"""FiD-QAE's Figs. 10 and 11: loss and fidelity by epoch."""

from functools import partial

from qfraud.federation.messages import RunConfig
from qfraud.federation.progress import Progress
from qfraud.report import style
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings
from qfraud_lab.studies.measurements import Measurements
from qfraud_lab.studies.qae_protocol import protocol
from qfraud_lab.studies.study import Study
from qfraud_lab.studies.training import PlainFederation
from qfraud_lab.studies.twins import principal_components

_BOUND = "best possible, training"
_METHOD = (
    "The loss is 1 - F on legitimate rows. The best possible mean F is the sum of the largest "
    "eigenvalues of the mean of |x⟩⟨x|, as many as the kept qubits hold."
)


def run(study: Study) -> Findings:
    rounds = Measurements("By round", "rows", "round")
    final = Measurements("After the last round", "rows")

    def follow(banks: PlainFederation, progress: Progress) -> None:
        number, plan = len(progress.history), progress.plan
        train, test = (
            banks.histogram(plan, progress.weights, part, 2).ranking() for part in ("train", "test")
        )
        for rows, loss in {
            "legitimate, training": train["mean_score_legitimate"],
            "legitimate, test": test["mean_score_legitimate"],
            "fraud, test": test["mean_score_fraud"],
        }.items():
            assert loss is not None
            figures = {"fidelity": 1 - loss, "loss": None if rows.startswith("fraud") else loss}
            rounds.add((rows, number), figures)
            if number == plan.recipe.rounds:
                final.add((rows,), figures)

    for trial in study.random_trials(pooled=True):
        banks = PlainFederation(trial)
        follow(banks, start := banks.start())
        banks.run(start, partial(follow, banks))
        inputs, labels = banks.inputs(RunConfig(banks.settings, start.plan), "train")
        legitimate = inputs[labels == 0]
        least = principal_components(legitimate, legitimate, start.plan.recipe.trash_qubits).mean()
        final.add((_BOUND,), {"fidelity": 1 - least, "loss": least})

    bound = final.estimates((_BOUND,))
    pictures = [
        style.marked(
            charts.curves(title, rounds, "round", figure, "rows"),
            "best possible",
            y=bound[figure].mean,
        )
        for figure, title in (("loss", "Loss on legitimate rows"), ("fidelity", "Mean fidelity"))
    ]
    method = [protocol(study), _METHOD]
    return Findings("FiD-QAE: loss and fidelity by round", method, [final, rounds], pictures)
