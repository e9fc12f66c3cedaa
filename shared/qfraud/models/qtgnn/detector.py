"""A trained QTGNN at work on a graph."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from qfraud.circuits import Circuit
from qfraud.core.arrays import Flags, Floats, Integers, chunks
from qfraud.data.graph_reader import Books, FrameTable, read_books
from qfraud.data.graph_roles import Source
from qfraud.data.names import column_key
from qfraud.features.derivations import DERIVED
from qfraud.inference.detector import Detector
from qfraud.inference.explanation import places_of, require_one
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.model_api.settings import ColumnSettings, TrainingSettings
from qfraud.models import model_spec
from qfraud.models.qtgnn.attribution import GraphExplanation, explain
from qfraud.models.qtgnn.network import QtgnnNetwork

_BATCH_ROWS = 1 << 14
_RECORDED = ("source", "target", "amount", "time", "id", "label")


class GraphDetector(Detector):
    """`table` holds the transfers. There is a score for each, or else for each row of `accounts`.

    Keywords such as `source="payer"` name the columns that are not found by themselves.
    """

    network: QtgnnNetwork

    @property
    def circuit(self) -> Circuit:
        """That of a chain of accounts. Each subgraph has its own."""
        return model_spec(self.model.card.plan.model).circuit(self.model.card.plan)

    def score(
        self, table: pd.DataFrame, accounts: pd.DataFrame | None = None, **columns: Any
    ) -> Floats:
        return np.concatenate([*self.batches(self._books(table, accounts, columns))])

    def predict(
        self, table: pd.DataFrame, accounts: pd.DataFrame | None = None, **columns: Any
    ) -> Flags:
        return self.score(table, accounts, **columns) >= self.threshold

    def evaluate(
        self,
        table: pd.DataFrame,
        accounts: pd.DataFrame | None = None,
        *,
        fraud_rate: float | None = None,
        **columns: Any,
    ) -> dict[str, Any]:
        books = self._books(table, accounts, columns, labelled=True)
        return self.histogram_of(books, fraud_rate).metrics(self.threshold)

    def explain(
        self,
        table: pd.DataFrame,
        accounts: pd.DataFrame | None = None,
        *,
        row: object,
        **columns: Any,
    ) -> GraphExplanation:
        """`row` is an id, as `qfraud score` writes it: for transfers with none, a number from 1."""
        return self.explain_in(self._books(table, accounts, columns), row)

    def explain_in(self, books: Books, row: object) -> GraphExplanation:
        units = places_of(row, pd.Series(books.cells.index) if books.ids is None else books.ids)
        require_one(row, len(units), None if books.ids is None else books.ids.name)
        return explain(self.network, self.model, books, int(units[0]), str(row))

    def read(
        self,
        transfers: Source,
        accounts: Source | None,
        settings: ColumnSettings,
        *,
        labelled: bool = False,
    ) -> Books:
        """Columns have the roles that they had in training, unless `settings` say otherwise."""
        columns = transfers.columns + (accounts.columns if accounts else [])
        roles = {
            role: getattr(settings, role) or self.recorded(role, columns) for role in _RECORDED
        }
        if roles["label"]:
            roles["positive"] = self.positive(column_key(roles["label"]), settings.positive)
        ignored = [own for own in self.model.card.settings.get("ignore", ()) if own]
        ignored = [own for own in ignored if column_key(own) in columns]
        return read_books(
            transfers,
            accounts,
            settings.model_copy(update=roles | {"ignore": (*settings.ignore, *ignored)}),
            scored=self.network.graph.scored,
            features=[own for own in self.encoder.columns if not own.startswith(DERIVED)],
            labelled=labelled,
        )

    def batches(self, books: Books, units: Integers | None = None) -> Iterator[Floats]:
        units = np.arange(len(books.cells)) if units is None else units
        for tile in chunks(len(units), max(_BATCH_ROWS, books.graph.accounts // 64)):
            values = self.encoder(books.rows(units[tile]).frame)
            inputs = self.network.prepare_units(values, books.graph, units[tile])
            yield self.network.scores(self.model.weights, inputs)

    def histogram_of(
        self, books: Books, fraud_rate: float | None, units: Integers | None = None
    ) -> ScoreHistogram:
        """Of `units`, or else of all that have a label."""
        fraud_rate = TrainingSettings.parse({"fraud_rate": fraud_rate}).fraud_rate
        if units is None:
            books.require_both_classes()
            units = np.flatnonzero(books.labels >= 0)
        scores = np.concatenate([np.empty(0), *self.batches(books, units)])
        return ScoreHistogram.of(scores, books.labels[units], fraud_rate)

    def _books(
        self,
        table: pd.DataFrame,
        accounts: pd.DataFrame | None,
        columns: dict[str, Any],
        labelled: bool = False,
    ) -> Books:
        listing = None if accounts is None else FrameTable(accounts, "the table of accounts")
        transfers = FrameTable(table, "the table of transfers")
        return self.read(transfers, listing, ColumnSettings.parse(columns), labelled=labelled)
