"""What FiD-QAE's studies have in common."""

from collections.abc import Iterator

from qfraud.metrics.histogram import ScoreHistogram
from qfraud_lab.studies.study import Study
from qfraud_lab.studies.training import PlainFederation, Trained

# The paper does not say how many legitimate rows it tests. Its Tables II and III both imply this.
_PAPER_FRAUDS, _PAPER_LEGITIMATE = 492, 1000
PAPER_MIX, REAL_RATE = "33% fraud", "real rate"
MIXES = (
    "The paper's precision and specificity imply a test set of its 492 frauds and about 1,000 "
    f"legitimate rows. '{PAPER_MIX}' weights the test rows to that mix; '{REAL_RATE}' leaves them "
    "as a bank would meet them."
)


def runs(study: Study) -> Iterator[Trained]:
    return (PlainFederation(trial).run() for trial in study.random_trials(pooled=True))


def protocol(study: Study) -> str:
    steps = study.settings.local_steps
    length = f"A round is {steps} steps, not a whole epoch" if steps else "A round is an epoch"
    return (
        "The paper preset, trained in one place on legitimate rows. F is the fidelity, and a row "
        f"with F below τ is an alert. {length}. Training rows alone pick the features."
    )


def paper_rate(fraction: float = 1) -> float:
    """The fraud rate of the paper's test set, with this fraction of its frauds."""
    return fraction * _PAPER_FRAUDS / (fraction * _PAPER_FRAUDS + _PAPER_LEGITIMATE)


def mixes(histogram: ScoreHistogram) -> dict[str, ScoreHistogram]:
    return {PAPER_MIX: ScoreHistogram(histogram.sums, paper_rate()), REAL_RATE: histogram}
