"""The columns behind a score of QFNN-FFD or FiD-QAE."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from qfraud.backends import make_backend
from qfraud.core.arrays import Floats, Integers
from qfraud.features.encoder import Encoder
from qfraud.inference.explanation import ExplainedColumns, Explanation, effect_bars
from qfraud.inference.shapley import Shapley
from qfraud.metrics.histogram import logit
from qfraud.model_api.model_file import Model
from qfraud.models import model_spec
from qfraud.report.document import Section, Tiles
from qfraud.report.labels import rounded

_EDGE = 1e-15


@dataclass(frozen=True)
class ColumnExplanation(Explanation):
    reference_score: float  # with every column at its usual value
    unit: str  # of the effects: "log-odds" or "score"

    @property
    def method(self) -> str:
        return (
            f"An effect is the column's Shapley value in the {self.unit}. The effects add up to "
            "the step from a reference row, which has every column at its usual value and scores "
            f"{rounded(self.reference_score)}, to this one."
        )

    def sections(self) -> list[Section]:
        tiles = [
            ("Score", rounded(self.score), "an alert" if self.alert else "no alert"),
            ("Threshold", rounded(self.threshold), "the model's own"),
            ("Reference row", rounded(self.reference_score), "with usual values"),
        ]
        bars = effect_bars(self.columns, "", self.unit)
        return [Section("", [Tiles(tiles)]), Section("What drove the score", [bars, self.method])]


class ColumnExplainer:
    """On the exact backend: the shots of another would drown the effects, and a device's cost."""

    def __init__(self, model: Model) -> None:
        plan = model.card.plan
        self._model, self._columns = model, ExplainedColumns(plan)
        self._extract = Encoder(plan.features)
        self._network = model_spec(plan.model).network(plan, make_backend())
        self._shapley = Shapley(self._columns.owners, self._columns.reference)
        self._is_probability = plan.recipe.loss == "log_loss"

    def explain(self, frame: pd.DataFrame, row: object) -> ColumnExplanation:
        """`frame` has that one row, in tidy columns."""
        values, threshold = self._extract(frame), self._model.card.threshold
        score, reference = self._scores(np.vstack([values, self._columns.reference])).tolist()
        return ColumnExplanation(
            row=str(row),
            score=score,
            threshold=threshold,
            alert=score >= threshold,
            columns=self._columns.table(frame.iloc[0], self._shapley(self._output, values)[0]),
            reference_score=reference,
            unit="log-odds" if self._is_probability else "score",
        )

    def reasons(self, frame: pd.DataFrame, count: int) -> list[list[str]]:
        effects = self._shapley(self._output, self._extract(frame))
        return self._columns.reasons(frame, effects, count)

    def _scores(self, values: Floats) -> Floats:
        return self._network.scores(self._model.weights, self._network.prepare(values))

    def _output(self, values: Floats, sources: Integers) -> Floats:
        scores = self._scores(values)
        if not self._is_probability:
            return scores
        return logit(scores.clip(_EDGE, 1 - _EDGE))
