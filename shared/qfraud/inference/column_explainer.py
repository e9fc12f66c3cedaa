"""The columns behind a score."""

from dataclasses import dataclass

import numpy as np

from qfraud.backends import make_backend
from qfraud.core.arrays import Floats, Integers
from qfraud.data.rows import Rows
from qfraud.features.derivations import Batch
from qfraud.features.pipeline import Pipeline
from qfraud.inference.explanation import ExplainedColumns, Explanation, effect_bars
from qfraud.inference.shapley import Shapley
from qfraud.metrics.histogram import logit
from qfraud.model_api.model_file import Model
from qfraud.model_api.spec import model_spec
from qfraud.report.document import Section, Tiles
from qfraud.report.labels import rounded

_EDGE = 1e-15


@dataclass(frozen=True)
class ColumnExplanation(Explanation):
    """The effects add up to the step from the reference row's output to this row's."""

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
    """The `Explainer` for any model of tables: each column's Shapley value."""

    def __init__(self, model: Model) -> None:
        plan = model.card.plan
        self._model, self._columns = model, ExplainedColumns(plan)
        self._pipeline = Pipeline(plan)
        self._network = model_spec(plan.model).network(plan, make_backend())
        self._shapley = Shapley(self._columns.owners, self._columns.reference)
        self._is_probability = plan.hyperparameters.loss == "log_loss"

    def explain(self, rows: Rows, place: int, row_id: str) -> ColumnExplanation:
        rows = rows.take(np.array([place]))
        values, threshold = self._pipeline(rows).values, self._model.card.threshold
        score, reference = self._scores(np.vstack([values, self._columns.reference])).tolist()
        return ColumnExplanation(
            row=row_id,
            score=score,
            threshold=threshold,
            alert=score >= threshold,
            columns=self._columns.table(rows.frame.iloc[0], self._shapley(self._output, values)[0]),
            reference_score=reference,
            unit="log-odds" if self._is_probability else "score",
        )

    def reasons(self, rows: Rows, count: int) -> list[list[str]]:
        effects = self._shapley(self._output, self._pipeline(rows).values)
        return self._columns.reasons(rows.frame, effects, count)

    def _scores(self, values: Floats) -> Floats:
        return self._network.scores(self._model.weights, self._network.prepare(Batch(values)))

    def _output(self, values: Floats, sources: Integers) -> Floats:
        scores = self._scores(values)
        if not self._is_probability:
            return scores
        return logit(scores.clip(_EDGE, 1 - _EDGE))
