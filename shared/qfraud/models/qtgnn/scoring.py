"""Scoring and evaluating a graph's files. The graph is held whole; its subgraphs are not."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa

from qfraud.core.arrays import Integers
from qfraud.data.graph_reader import Books
from qfraud.data.graph_splitting import graph_tables
from qfraud.inference.score_file import Files, Scored, write_scores
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.models.qtgnn import attribution
from qfraud.models.qtgnn.detector import GraphDetector
from qfraud.models.qtgnn.network import QtgnnNetwork


class GraphFiles(Files):
    detector: GraphDetector

    def write_scores(self, out: Path, reasons: int = 0) -> tuple[int, int]:
        books, detector = self._read(), self.detector
        ids = pa.array(books.cells.index if books.ids is None else books.ids).cast(pa.string())

        def reasons_for(first: int, places: Integers) -> list[list[str]]:
            network = detector.network.judge()  # exact, whatever gave the scores
            assert isinstance(network, QtgnnNetwork)
            return attribution.reasons(network, detector.model, books, first + places, reasons)

        def batches() -> Iterator[Scored]:
            done = 0
            for scores in detector.batches(books):
                yield Scored(ids[done : done + len(scores)], scores, partial(reasons_for, done))
                done += len(scores)

        title = "row" if books.ids is None else str(books.ids.name)
        return write_scores(out, title, batches(), detector.threshold, reasons)

    def explain(self, row: str) -> attribution.GraphExplanation:
        return self.detector.explain_in(self._read(), row)

    def rehearse(self) -> None:
        for _ in self.detector.batches(self._read()):
            pass

    def histogram(self, fraud_rate: float | None) -> ScoreHistogram:
        return self.detector.histogram_of(self._read(labelled=True), fraud_rate)

    def _read(self, labelled: bool = False) -> Books:
        tables = graph_tables(self.data, self.columns)
        return self.detector.read(*tables, self.columns, labelled=labelled)
