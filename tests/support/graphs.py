"""Small graphs, and QTGNN detectors with random weights."""

from functools import cache

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from qfraud.backends import make_backend
from qfraud.data.graph_reader import read_graph
from qfraud.data.settings import ColumnSettings
from qfraud.data.sources import open_frames
from qfraud.features.derivations import GraphTotals
from qfraud.features.pipeline import derive
from qfraud.federation.participant import Participant
from qfraud.federation.planning import federated_statistics
from qfraud.inference.detector import Detector
from qfraud.model_api.model_file import Model, ModelCard
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import model_spec
from qfraud_lab.synthetic_graph import synthetic_graph

COLUMNS = ["source", "target", "amount", "time"]


def transfer_table(rows):
    return pd.DataFrame(rows, columns=COLUMNS)


@st.composite
def tied_transfers(draw, accounts=14):
    """Few amounts and times, so that most choices are ties. Self-transfers and repeats too."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    count, kinds = draw(st.integers(1, 40)), draw(st.sampled_from([1, 2, 50]))
    ends = rng.integers(accounts, size=(2, count))
    amounts, times = 40.0 * rng.integers(1, kinds + 1, count), rng.integers(kinds, size=count)
    return pd.DataFrame(dict(zip(COLUMNS, [*ends, amounts, times], strict=True)))


def graph_of(transfers, accounts=None, **columns):
    data = open_frames(transfers, accounts, as_graph=True)
    return read_graph(data, ColumnSettings.parse(columns))


def with_totals(rows):
    return derive(rows, [GraphTotals()])


def labelled_transfers(accounts=300):
    transfers, listing = synthetic_graph(accounts)
    in_ring = transfers[["source", "target"]].isin(listing.account[listing.is_fraud == 1].tolist())
    return transfers.assign(is_fraud=in_ring.all(axis=1).astype(int))


@cache
def small_rows(scored):
    tables = synthetic_graph(300) if scored == "account" else [labelled_transfers()]
    return graph_of(*tables).rows


def lone_bank(scored="account", backend="exact"):
    rows = small_rows(scored)
    return Participant("bank", rows, rows.take(np.arange(0)), make_backend(backend))


@cache
def random_detector(scored="account", **options):
    """Untrained, so that every input moves its score."""
    settings, bank = TrainingSettings.parse({"model": "qtgnn"} | options), lone_bank(scored)
    statistics = federated_statistics(bank, settings)
    spec, rng = model_spec("qtgnn"), np.random.default_rng(0)
    plan = spec.plan(settings, statistics)
    weights = spec.initial_weights(plan, statistics, rng)
    card = ModelCard(plan=plan, threshold=0.5, best_round=0, settings={}, versions={})
    return Detector(Model(card, weights + rng.normal(0, 0.1, len(weights))))
