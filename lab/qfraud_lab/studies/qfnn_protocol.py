"""What QFNN-FFD's two studies share."""

from typing import Any

from qfraud.federation.progress import Progress
from qfraud.metrics.histogram import ScoreHistogram, legitimate_weight
from qfraud_lab.studies.training import PlainFederation, with_recipe

THRESHOLD = 0.5
PROTOCOL = (
    "The paper preset: the four features most correlated with the label are angles, the score is "
    "(1 - ⟨Z₀⟩)/2, and a score of 0.5 or more is an alert. The last round's model is used. The "
    "paper does not say whether it balances the classes, so both are tried: 'up-sampled' trains on "
    "batches that are half fraud, and 'as it comes' weights fraud back to its share of the rows. "
    "Accuracy is at the real fraud rate; balanced accuracy is that on equal classes."
)


def trainings(banks: PlainFederation) -> dict[str, Progress]:
    start = banks.start()
    legitimate, frauds = start.class_counts[0]
    true_weight = 1 / legitimate_weight(legitimate, frauds, banks.settings.fraud_rate)
    return {"up-sampled": start, "as it comes": with_recipe(start, fraud_weight=true_weight)}


def paper_figures(histogram: ScoreHistogram) -> dict[str, Any]:
    figures = histogram.metrics(THRESHOLD)
    balanced = ScoreHistogram(histogram.sums, 0.5).metrics(THRESHOLD)
    weights = histogram.class_weights()
    squared_error = histogram.sums[:, -1] @ weights / (histogram.counts.sum(axis=1) @ weights)
    return figures | {
        "balanced_accuracy": balanced["accuracy"],
        "squared_error": squared_error,
        "accuracy_of_no_alerts": 1 - figures["fraud_rate"],
    }
