"""What FiD-QAE's studies share."""

from collections.abc import Iterator
from dataclasses import dataclass

from qfraud.metrics.histogram import ScoreHistogram
from qfraud.model_api.model_file import Model
from qfraud.statistics.queries import Split
from qfraud_lab.studies.noise_sweep import Rescorer
from qfraud_lab.studies.study import Study, Trial
from qfraud_lab.studies.training import PlainFederation

# The paper does not say how many legitimate rows it tests. Its Tables II and III both imply this.
PAPER_FRAUDS, PAPER_LEGITIMATE = 492, 1000
PAPER_RATE = PAPER_FRAUDS / (PAPER_FRAUDS + PAPER_LEGITIMATE)
PAPER_TAU = 0.45
PAPER_MIX, REAL_RATE = "33% fraud", "real rate"
CHANNELS = ("amplitude_damping", "bit_flip", "depolarizing", "phase_damping", "phase_flip")
FIGURES = ("accuracy", "precision", "recall", "specificity", "f1", "g_mean", "mcc")
NOISY_FIGURES = ("f1_at_0.45", "f1_with_τ_chosen_again", "f1_at_the_real_rate", "roc_auc")
THRESHOLDS = (
    f"F1 is given three ways: at 33% fraud with the paper's τ of {PAPER_TAU}; at 33% fraud with τ "
    "chosen again on validation rows under the same noise; and so at the real rate. At 33% fraud, "
    "alerting on every row gives an F1 of 0.50."
)
MIXES = (
    "The paper's precision and specificity imply a test set of its 492 frauds and about 1,000 "
    f"legitimate rows. '{PAPER_MIX}' weights the test rows to that mix; '{REAL_RATE}' leaves them "
    "as a bank would meet them."
)


@dataclass(frozen=True)
class Trained:
    banks: PlainFederation
    model: Model

    @classmethod
    def on(cls, trial: Trial) -> "Trained":
        banks = PlainFederation(trial)
        return cls(banks, banks.run().model)

    def rows(self, part: Split) -> Rescorer:
        return Rescorer(self.banks, self.model.card.plan, self.model.weights, part)

    def histogram(self, part: Split) -> ScoreHistogram:
        return self.banks.histogram(self.model.card.plan, self.model.weights, part)


def trained(study: Study) -> Iterator[Trained]:
    return map(Trained.on, study.random_trials(pooled=True))


def protocol(study: Study) -> str:
    steps = study.settings.local_steps
    length = f"A round is {steps} steps, not a whole epoch" if steps else "A round is an epoch"
    return (
        "The paper preset, trained in one place on legitimate rows. F is the fidelity, and a row "
        f"with F below τ is an alert. {length}. Training rows alone pick the features."
    )


def mixes(histogram: ScoreHistogram) -> dict[str, ScoreHistogram]:
    return {PAPER_MIX: ScoreHistogram(histogram.sums, PAPER_RATE), REAL_RATE: histogram}


def noisy_figures(validation: ScoreHistogram, test: ScoreHistogram) -> dict[str, float]:
    """NOISY_FIGURES. Noise moves all scores, so a bank would choose its threshold again."""
    pairs = zip(mixes(validation).values(), mixes(test).values(), strict=True)
    chosen = [own.metrics(choosing.best_threshold())["f1"] for choosing, own in pairs]
    fixed = mixes(test)[PAPER_MIX].metrics(1 - PAPER_TAU)
    return dict(zip(NOISY_FIGURES, (fixed["f1"], *chosen, fixed["roc_auc"]), strict=True))
