"""Scoring and evaluating a graph's files. The graph is held whole; its subgraphs are not."""

from pathlib import Path

import pyarrow as pa

from qfraud.graph.books import Books
from qfraud.graph.splitting import graph_tables
from qfraud.metrics import ScoreHistogram
from qfraud.qtgnn.detector import GraphDetector
from qfraud.scoring import Files, write_scores


class GraphFiles(Files):
    detector: GraphDetector

    def write_scores(self, out: Path) -> tuple[int, int]:
        books = self._read()
        ids = pa.array(books.cells.index if books.ids is None else books.ids).cast(pa.string())
        title, done = "row" if books.ids is None else str(books.ids.name), 0
        batches = (
            (ids[done : (done := done + len(scores))], scores)
            for scores in self.detector.batches(books)
        )
        return write_scores(out, title, batches, self.detector.threshold)

    def rehearse(self) -> None:
        for _ in self.detector.batches(self._read()):
            pass

    def histogram(self, fraud_rate: float | None) -> ScoreHistogram:
        return self.detector.histogram_of(self._read(labelled=True), fraud_rate)

    def _read(self, labelled: bool = False) -> Books:
        tables = graph_tables(self.data, self.columns)
        return self.detector.read(*tables, self.columns, labelled=labelled)
