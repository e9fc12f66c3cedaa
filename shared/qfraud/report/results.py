"""What a finished run comes to, and its form in summary.json."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from qfraud.federation.progress import Outcome
from qfraud.metrics.chance import beats_chance, verdict
from qfraud.metrics.histogram import FINE_BINS, NOISY_BINS, ScoreHistogram
from qfraud.model_api.model_file import ModelCard

SUMMARY_FORMAT_VERSION = 2
_FACTS = ("test_rows", "clients", "rounds", "best_round", "backends", "device_jobs")


@dataclass(frozen=True)
class StoredScores:
    """A `ScoreHistogram` without its zeros."""

    bins: int
    places: list[int]  # in its sums, read row by row
    sums: list[float]
    fraud_rate: float | None

    @classmethod
    def of(cls, scores: ScoreHistogram) -> Self:
        places = np.flatnonzero(scores.sums)
        sums = scores.sums.ravel()[places]
        return cls(scores.counts.shape[1], places.tolist(), sums.tolist(), scores.fraud_rate)

    def histogram(self) -> ScoreHistogram:
        if not 2 <= self.bins <= FINE_BINS:
            raise ValueError(f"{self.bins} bins")
        sums = np.zeros(ScoreHistogram.shape(self.bins))
        sums.ravel()[self.places] = self.sums
        return ScoreHistogram(sums, self.fraud_rate)


@dataclass(frozen=True)
class Results:
    card: ModelCard
    summary: dict[str, Any]  # what `--json` prints
    history: list[dict[str, Any]]
    class_counts: list[list[float]]
    test: ScoreHistogram

    @classmethod
    def of(cls, outcome: Outcome, summary: dict[str, Any]) -> Self:
        history = [report.published() for report in outcome.history]
        counts = outcome.class_counts.tolist()
        return cls(outcome.model.card, summary, history, counts, outcome.test)

    @classmethod
    def from_record(cls, card: ModelCard, record: dict[str, Any]) -> Self:
        summary = dict(record)
        del summary["format_version"]
        history, counts = summary.pop("history"), summary.pop("class_counts")
        test = StoredScores(**summary.pop("test_scores")).histogram()
        if missing := {*_FACTS, *test.metrics(card.threshold)} - summary.keys():
            raise KeyError(missing)
        if "verdict" not in summary:  # as 0.1.0 wrote it
            summary |= verdict(beats_chance(test, card.threshold))
        return cls(card, summary, history, counts, test)

    @property
    def is_noisy(self) -> bool:
        """Under differential privacy, a server learns the test scores only through noise."""
        return len(self.test.edges) == NOISY_BINS

    def record(self) -> dict[str, Any]:
        return {
            "format_version": SUMMARY_FORMAT_VERSION,
            **self.summary,
            "history": self.history,
            "class_counts": self.class_counts,
            "test_scores": vars(StoredScores.of(self.test)),
        }
