"""A trained model at work."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qfraud.backends import make_backend
from qfraud.backends.choice import BackendChoice
from qfraud.circuits.gates import Circuit
from qfraud.core.arrays import Flags, Floats
from qfraud.core.errors import InputError
from qfraud.core.threads import Spread, threaded_map
from qfraud.data.labels import find_label
from qfraud.data.loader import load_for_scoring
from qfraud.data.rows import Rows
from qfraud.data.settings import ColumnSettings, SamplingSettings
from qfraud.data.single_row import one_row_table
from qfraud.data.sources import Source, open_frames
from qfraud.features.derivations import Batch
from qfraud.features.history.columns import Block, with_block
from qfraud.features.history.spec import HistorySpec
from qfraud.features.pipeline import Pipeline
from qfraud.inference.column_explainer import ColumnExplainer
from qfraud.inference.drift import Batches, DriftCheck
from qfraud.inference.explanation import Explainer, Explanation
from qfraud.inference.history import History, card_metrics
from qfraud.inference.history_store import HISTORY_FILE_NAME
from qfraud.metrics.chance import beats_chance, verdict
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.model_api.model_file import Model, model_path, read_model
from qfraud.model_api.spec import model_spec


class Detector:
    """Scores, evaluates and explains with a trained model of any kind. `qfraud.load` makes one.

    Each method takes a DataFrame of transactions. Columns are matched by name, and those that the
    model does not need are ignored. For a graph model the table holds the transfers, and
    `accounts` the accounts, if the model scores those. Keywords such as `label="Outcome"` or
    `source="payer"` name a column whose role differs from training's. Bad input raises
    `InputError`. 200 rows or more that are far from the training rows raise `DriftError`, a kind
    of it, unless `allow_drift` is given.

    Args:
        model: The contents of a model file.
        backend: What runs the circuits: a name such as "lightning.qubit", or a `BackendChoice`.
        history: The file of the history store, if the model has history features.
        allow_gap: Score rows whose past is missing, which would raise `HistoryError`.
    """

    def __init__(
        self,
        model: Model,
        backend: BackendChoice | str = "exact",
        *,
        history: Path | None = None,
        allow_gap: bool = False,
    ) -> None:
        if isinstance(backend, BackendChoice) and backend.has_ibm_role:
            raise InputError("to score on a device, give the backend ibm with ibm_device")
        self.model, self.backend, plan = model, make_backend(backend), model.card.plan
        self.spec = model_spec(plan.model)
        self.schema = plan.data_schema
        self.pipeline = Pipeline(plan)
        self.network = self.spec.network(plan, self.backend)
        self._history = History(plan, history, allow_gap) if plan.history else None

    @property
    def history(self) -> History:
        """The past that the model's features read. Only a model with such features has one."""
        if self._history is None:
            raise InputError("this model has no history features, so it keeps no history")
        return self._history

    @property
    def threshold(self) -> float:
        """The lowest score that is an alert."""
        return self.model.card.threshold

    @property
    def circuit(self) -> Circuit:
        """The model's gate list. Where each row has its own, a typical one."""
        return self.network.circuit

    @property
    def weights(self) -> dict[str, Floats]:
        """A copy of the weights by block; "circuit" is the one that `circuit` takes."""
        return self.network.blocks.split(self.model.weights.copy())

    def score(
        self,
        table: pd.DataFrame,
        accounts: pd.DataFrame | None = None,
        *,
        allow_drift: bool = False,
        update: bool = False,
        **columns: Any,
    ) -> Floats:
        """A number from 0 to 1 for each row, or each account; higher is more suspicious.

        With `update`, the rows are then added to the `history`.
        """
        history = self.history if update else None
        is_plain = accounts is None and not (columns or self.schema.is_graph or self._history)
        is_one_row = isinstance(table, pd.DataFrame) and len(table) == 1
        if is_plain and is_one_row and table.columns.is_unique:
            row = zip(table.columns.tolist(), table.to_numpy(object)[0], strict=True)
            return np.array([self.score_one(dict(row))])
        data, settings = self._open(table, accounts, columns)
        ((_, rows),) = self.read_checked(data, settings, allow_drift)
        scores = self.score_rows(rows)
        if history:
            history.add_from(data, settings, corrects=False)
        return scores

    def score_one(self, transaction: Mapping[Any, Any], *, update: bool = False) -> float:
        """The score of one transaction, from a dict or a Series with a cell for each column."""
        if self._history or update:
            return float(self.score(one_row_table(dict(transaction)), update=update)[0])
        return float(self._scores(self.pipeline.one(dict(transaction)))[0])

    def predict(
        self,
        table: pd.DataFrame,
        accounts: pd.DataFrame | None = None,
        *,
        allow_drift: bool = False,
        **columns: Any,
    ) -> Flags:
        """Whether each score reaches the threshold."""
        return self.score(table, accounts, allow_drift=allow_drift, **columns) >= self.threshold

    def evaluate(
        self,
        table: pd.DataFrame,
        accounts: pd.DataFrame | None = None,
        *,
        fraud_rate: float | None = None,
        allow_drift: bool = False,
        **columns: Any,
    ) -> dict[str, Any]:
        """The metrics of `qfraud evaluate --json`. `fraud_rate` is for down-sampled data."""
        return self.evaluate_in(*self._open(table, accounts, columns), fraud_rate, allow_drift)

    def explain(
        self,
        table: pd.DataFrame,
        accounts: pd.DataFrame | None = None,
        *,
        row: object,
        **columns: Any,
    ) -> Explanation:
        """What drove one score. `row` is an id; with no id column, the row's number from 1."""
        return self.explain_in(*self._open(table, accounts, columns), row)

    def save(self, path: str | Path) -> None:
        """Write a model file that `qfraud score` and `qfraud.load` read."""
        self.model.save(Path(path))

    # The commands use the rest, on files.

    def read(
        self, data: Source, settings: ColumnSettings, **wanted: bool
    ) -> Iterator[tuple[pd.Series, Rows]]:
        """As `load_for_scoring`, and with the history's columns.

        Those take a pass of their own, since any row may be the earliest.
        """
        if not self.schema.is_graph:
            settings.refuse_graph_options(self.model.card.plan.model)
            if settings.amount:
                raise InputError("a table's amount needs the name that it had in training")
        if self._history is None:
            return load_for_scoring(data, self.schema, self.pipeline.columns, settings, **wanted)
        assert self.schema.timeline
        block = self._history.features(*self._history.read(data, settings))
        columns = (
            self.pipeline.columns or self.schema.timeline.key_columns[:1]
        )  # one counts the rows
        batches = load_for_scoring(data, self.schema, columns, settings, **wanted)
        return _beside(batches, self._history.spec, block)

    def read_checked(
        self, data: Source, settings: ColumnSettings, allow_drift: bool, **wanted: bool
    ) -> Batches:
        """As `read`. Far drift raises by the time that the last batch has been taken."""
        batches = self.read(data, settings, **wanted)
        return self._drift.watched(data, batches, allow_drift) if self._drift else batches

    def score_rows(self, rows: Rows) -> Floats:
        if len(chunks := rows.chunks()) == 1:
            return self._scores(self.pipeline(rows))
        scores = (self.score_rows(rows.take(chunk)) for chunk in chunks)
        return np.concatenate([np.empty(0), *scores])

    def metrics(self, batches: Iterable[Rows], fraud_rate: float | None) -> dict[str, Any]:
        return self._metrics(self._scored(batches), fraud_rate)

    def _scored(self, batches: Iterable[Rows]) -> Iterator[tuple[Floats, NDArray[np.int8]]]:
        """The scores and the labels of the labelled rows."""
        labelled = map(Rows.labelled, batches)
        return self.spread(lambda rows: (self.score_rows(rows), rows.labels), labelled)

    def _metrics(
        self, scored: Iterable[tuple[Floats, NDArray[np.int8]]], fraud_rate: float | None
    ) -> dict[str, Any]:
        fraud_rate = SamplingSettings.parse({"fraud_rate": fraud_rate}).fraud_rate
        total = sum((ScoreHistogram.of(*batch).sums for batch in scored), np.zeros(1))
        scores = ScoreHistogram(total, fraud_rate)
        return scores.metrics(self.threshold) | verdict(beats_chance(scores, self.threshold))

    def evaluate_in(
        self,
        data: Source,
        settings: ColumnSettings,
        fraud_rate: float | None,
        allow_drift: bool = False,
    ) -> dict[str, Any]:
        if self._history:  # which would not look for a label under another name
            named = self.schema.completed(settings, data.columns, data.columns)
            settings = settings.changed(label=find_label(data, data.columns, named))
        batches = self.read_checked(data, settings, allow_drift, with_labels=True)
        scored = self._scored(rows for _, rows in batches)
        if self._history is None or self.schema.timeline is None:
            return self._metrics(scored, fraud_rate)
        scores, labels = map(np.concatenate, zip(*scored, strict=True))
        rows = self._history.read(data, settings)[0]
        by_card = card_metrics(scores, rows.take(rows.labels >= 0), self.schema.timeline)
        return self._metrics([(scores, labels)], fraud_rate) | by_card

    def explain_in(self, data: Source, settings: ColumnSettings, row: object) -> Explanation:
        """The data is read to its end, since an id that stands twice names no row."""
        wanted, count = str(row).strip().removesuffix(".0" if isinstance(row, float) else ""), 0
        for ids, rows in self.read(data, settings, with_ids=True):
            if len(places := np.flatnonzero(ids.astype("str").str.strip() == wanted)):
                count, found = count + len(places), (rows, int(places[0]))
        if count != 1:
            by_number = "there is no id column, so rows are numbered from 1"
            where = by_number if ids.name is None else f"ids are in the column {ids.name!r}"
            raise InputError(f"{count or 'no'} rows have the id {str(row)!r}; {where}")
        return self.explainer.explain(*found, str(row))

    @cached_property
    def explainer(self) -> Explainer:
        explainer: Explainer = (self.spec.explainer() or ColumnExplainer)(self.model)
        return explainer

    @cached_property
    def _drift(self) -> DriftCheck | None:
        card = self.model.card
        if card.profile is None or card.profile.columns.keys().isdisjoint(
            card.plan.feature_titles()
        ):
            return None
        return DriftCheck(self.model, card.profile)

    @property
    def spread(self) -> Spread:
        """A `map` for batches. Only the exact backend keeps no state from one to the next."""
        exact = self.backend.choice.backend == "exact" and self.backend.ideal
        return threaded_map if exact and not self.schema.is_graph else map

    def _scores(self, batch: Batch) -> Floats:
        return self.network.checked_scores(self.model.weights, self.network.prepare(batch))

    def _open(
        self, table: pd.DataFrame, accounts: pd.DataFrame | None, columns: Mapping[str, Any]
    ) -> tuple[Source, ColumnSettings]:
        if accounts is not None and not self.schema.is_graph:
            raise InputError(f"{self.spec.title} reads no graph, and has no use for accounts")
        data = open_frames(table, accounts, as_graph=self.schema.is_graph)
        return data, ColumnSettings.parse(columns)


def _beside(batches: Batches, spec: HistorySpec, block: Block) -> Iterator[tuple[pd.Series, Rows]]:
    for ids, rows in batches:
        yield ids, with_block(rows, spec, block[:, : len(rows)])
        block = block[:, len(rows) :]


def load(
    path: str | Path,
    backend: BackendChoice | str = "exact",
    *,
    history: str | Path | None = None,
    allow_gap: bool = False,
    refit: bool = True,
) -> Detector:
    """The detector in a model file, or in a run's folder. `backend` runs its circuits.

    Its history is the one in the same folder, unless `history` names another file or folder.
    Without `refit`, it has the weights that have seen no validation or test row.
    """
    model = read_model(file := model_path(Path(path)))
    model = model if refit else model.without_refit()
    store = file.parent if history is None else Path(history)
    store = store / HISTORY_FILE_NAME if store.is_dir() else store
    return Detector(model, backend, history=store.absolute(), allow_gap=allow_gap)
