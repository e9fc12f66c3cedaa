"""A trained model at work."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

from qfraud.backends import BackendChoice, make_backend
from qfraud.circuits import Circuit
from qfraud.core.arrays import Flags, Floats
from qfraud.core.errors import InputError
from qfraud.core.threads import Spread, threaded_map
from qfraud.data.cells import tidy_frame
from qfraud.data.labels import LabelReader
from qfraud.data.names import column_key
from qfraud.data.roles import find_id, find_label
from qfraud.data.single_row import RowExtractor
from qfraud.features.encoder import Encoder
from qfraud.inference.column_explainer import ColumnExplainer
from qfraud.inference.explanation import Explanation, places_of, require_one
from qfraud.metrics.histogram import FINE_BINS, ScoreHistogram
from qfraud.model_api.model_file import Model, model_path, read_model
from qfraud.model_api.settings import TrainingSettings
from qfraud.models import model_spec

_BATCH_ROWS = 1 << 15


class Detector:
    """Scores tables. Columns are matched by name, and those it does not need are ignored."""

    def __init__(self, model: Model, backend: BackendChoice | str = "exact") -> None:
        self.model = model
        plan = model.card.plan
        if isinstance(backend, BackendChoice) and backend.has_ibm_role:
            raise InputError("to score on a device, give the backend ibm with ibm_device")
        self.backend = make_backend(backend)
        self.network = model_spec(plan.model).network(plan, self.backend)
        self.encoder = Encoder(plan.features)
        self._row_extractor = RowExtractor(plan.features)

    @property
    def threshold(self) -> float:
        return self.model.card.threshold

    @property
    def circuit(self) -> Circuit:
        return self.network.program.circuit

    @property
    def weights(self) -> dict[str, Floats]:
        """By block; "circuit" is the one that `circuit` takes."""
        return self.network.blocks.split(self.model.weights.copy())

    def score(self, table: pd.DataFrame) -> Floats:
        """A number from 0 to 1 for each row, higher being more suspicious."""
        if isinstance(table, pd.DataFrame) and len(table) == 1 and table.columns.is_unique:
            row = zip(table.columns.tolist(), table.to_numpy(object)[0], strict=True)
            return np.array([self.score_one(dict(row))])
        return self.score_tidy(self._tidy(table))

    def score_one(self, transaction: Mapping[Any, Any]) -> float:
        """The score of one transaction, given as a cell for each column name."""
        if self.model.card.plan.graph is not None:
            raise InputError("a graph model scores a transfer among the others; use score")
        inputs = self.network.prepare(self._row_extractor(dict(transaction)))
        return float(self.network.scores(self.model.weights, inputs)[0])

    def predict(self, table: pd.DataFrame) -> Flags:
        """Whether each row is an alert."""
        return self.score(table) >= self.threshold

    def evaluate(
        self,
        table: pd.DataFrame,
        *,
        label: str | None = None,
        positive: str | None = None,
        fraud_rate: float | None = None,
    ) -> dict[str, Any]:
        """The figures of `qfraud evaluate --json`."""
        column = self.label_column([column_key(str(title)) for title in table.columns], label)
        histogram = self.histogram([self._tidy(table, column)], column, positive, fraud_rate)
        return histogram.metrics(self.threshold)

    def explain(self, table: pd.DataFrame, *, row: object) -> Explanation:
        """`row` is an id, as `qfraud score` writes it: with no id column, a number from 1."""
        frame = self._tidy(table)
        titles = {column_key(str(title)): title for title in table.columns}
        key = find_id(list(titles), self.recorded("id", list(titles)))
        ids = pd.Series(range(1, len(table) + 1)) if key is None else table[titles[key]]
        places = places_of(row, ids)
        require_one(row, len(places), key and titles[key])
        return ColumnExplainer(self.model).explain(frame.iloc[places], row)

    def save(self, path: str | Path) -> None:
        self.model.save(Path(path))

    def score_tidy(self, frame: pd.DataFrame) -> Floats:
        if len(frame) > _BATCH_ROWS:
            starts = range(0, len(frame), _BATCH_ROWS)
            return np.concatenate(
                [self.score_tidy(frame.iloc[s : s + _BATCH_ROWS]) for s in starts]
            )
        return self.network.scores(self.model.weights, self.network.prepare(self.encoder(frame)))

    @property
    def spread(self) -> Spread:
        """A `map` for batches. Only the exact backend keeps no state from one to the next."""
        exact = self.backend.choice.backend == "exact" and self.backend.ideal
        return threaded_map if exact else map

    def recorded(self, setting: str, columns: list[str]) -> str | None:
        """The column that training used in this role, if it is among `columns`."""
        title: str | None = self.model.card.settings.get(setting)
        return title if title is not None and column_key(title) in columns else None

    def label_column(self, columns: list[str], title: str | None) -> str:
        return find_label(columns, title or self.recorded("label", columns))

    def positive(self, label: str, given: str | None) -> str | None:
        """The value that means fraud in the column `label`: as given, or else as in training."""
        if given is None and label == self.recorded("label", [label]):
            given = self.model.card.settings.get("positive")
        return given

    def histogram(
        self,
        frames: Iterable[pd.DataFrame],
        label: str,
        positive: str | None,
        fraud_rate: float | None,
    ) -> ScoreHistogram:
        """Of the labelled rows in batches of tidy columns."""
        fraud_rate = TrainingSettings.parse({"fraud_rate": fraud_rate}).fraud_rate
        labels = LabelReader(label, self.positive(label, positive))
        sums = np.zeros(ScoreHistogram.shape(FINE_BINS))
        for frame, scores in self.spread(lambda own: (own, self.score_tidy(own)), frames):
            sums += ScoreHistogram.of(scores, labels.read(frame)).sums
        labels.check()
        return ScoreHistogram(sums, fraud_rate)

    def _tidy(self, table: pd.DataFrame, *also: str) -> pd.DataFrame:
        if not isinstance(table, pd.DataFrame):
            raise InputError(f"columns are matched by name: pass a DataFrame, not {type(table)}")
        frame = tidy_frame(table, {*self.encoder.columns, *also})
        self.encoder.require(frame.columns.tolist(), "the table")
        return frame


def load(path: str | Path, backend: BackendChoice | str = "exact") -> Detector:
    """The detector in a model file, or in a run's folder."""
    model = read_model(model_path(Path(path)))
    detector: Detector = resolve_name(model_spec(model.card.plan.model).detector)(model, backend)
    return detector
