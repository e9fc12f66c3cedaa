"""The path for one transaction, against the one for tables."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qfraud import InputError, QFNNClassifier
from qfraud.data.cells import category_bucket
from qfraud.data.loader import load_for_scoring
from qfraud.data.schema import Column, Schema
from qfraud.data.settings import ColumnSettings
from qfraud.data.single_row import RowReader
from qfraud.data.sources import open_frames
from qfraud.features.derivations import PipelineSpec
from qfraud.features.encoder import Encoder
from qfraud.features.feature import Feature
from qfraud.features.pipeline import Pipeline
from tests.support.tables import transactions

TABLE = {0: 0.5} | {category_bucket(name): 1.0 + at for at, name in enumerate(["atm", 150, 1])}
FEATURES = (
    Feature(column="amount", log_unit=0.1, centre=2, scale=3),
    Feature(column="amount", side=-1),
    Feature(column="amount", kind="lookup", decimals=True, table={0: 1, 1: 2, 501: 3}),
    Feature(column="card_type", kind="level", table=TABLE),
    Feature(column="card_type", kind="lookup", decimals=True, table={0: 1, 1: 2, 501: 3}),
)
numbers = (
    st.floats()
    | st.integers(-200, 200)
    | st.booleans()
    | st.sampled_from(
        [
            None,
            pd.NA,
            np.float32(1.5),
            "1,234.50",
            "(12.5)",
            " $150 ",
            "N/A",
            "",
            "inf",
            "true",
            "1e400",
        ]
    )
)


@given(
    st.lists(
        st.tuples(numbers, numbers | st.sampled_from([" ATM", "150.0"]) | st.text("a1 .,")),
        min_size=1,
    )
)
def test_a_row_has_the_features_that_it_has_in_a_table(rows):
    schema = Schema(columns=(Column.of_format_1("card_type"),))
    pipeline = Pipeline(PipelineSpec(features=FEATURES, data_schema=schema))
    for amount, card in rows:
        row = {"Card Type": card, "unused": object(), "Amount": amount}
        table = open_frames(pd.DataFrame([row]))
        ((_, read),) = load_for_scoring(table, schema, pipeline.columns, ColumnSettings())
        expected = Encoder(FEATURES)(read.frame)
        np.testing.assert_allclose(pipeline.one(row).values, expected, rtol=1e-14)


def test_a_transaction_scores_as_in_a_table_and_its_faults_are_named():
    table = transactions()[["V1", "V2", "Amount", "Channel"]]
    detector = QFNNClassifier(rounds=2).fit(table, transactions()["Class"]).detector_
    rows = table[:20].to_dict("records")
    np.testing.assert_allclose([*map(detector.score_one, rows)], detector.score(table[:20]))
    assert (
        len({detector.score_one(rows[0] | {"Channel": channel}) for channel in ("atm", "ATM.")})
        == 1
    )
    assert detector.score(table[3:4]) == detector.score_one(table.iloc[3])
    with pytest.raises(InputError, match="lacks the model's feature columns 'V2'"):
        detector.score_one({"v1": 1, "AMOUNT": 2, "Channel": "atm"})
    with pytest.raises(InputError, match="'Amount' should be a number, not 'lots'"):
        detector.score_one(rows[0] | {"Amount": "lots"})


CELLS = st.text("aefinlrstu 01.,-/", max_size=7) | st.sampled_from(
    ["True", "t rue", "Inf", "EUR 3", "NA", "n/a", "Web ", "1.234", "12,5", "007", "1e2", "\\N"]
)
DATES = st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1))


@settings(max_examples=150)
@given(
    number=CELLS,
    name=CELLS,
    day=DATES | DATES.map(str) | DATES.map(datetime.date) | DATES.map("{:%d/%m/%Y}".format),
    mark=st.sampled_from([None, ","]),
)
def test_the_short_cuts_read_a_cell_as_a_table_does(number, name, day, mark):
    columns = (
        Column(name="number", decimal_mark=mark),
        Column(name="name", kind="category", decimal_mark=mark),
        Column(name="day", kind="date", date_order="day"),
    )
    row, schema = {"number": number, "name": name, "day": day}, Schema(columns=columns)
    ((_, table),) = load_for_scoring(
        open_frames(pd.DataFrame([row])), schema, [*row], ColumnSettings()
    )
    expected = pytest.approx(table.frame.iloc[0].to_dict(), abs=1e-9, nan_ok=True)
    assert RowReader([*row], schema)(row) == expected
