"""A row means the same alone and in any batch, in a file of any format, a DataFrame or a dict."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qfraud
from qfraud.core.errors import InputError
from qfraud.data import text_file
from qfraud.data.loader import load_for_scoring
from qfraud.data.settings import ColumnSettings
from qfraud.data.sources import open_files
from qfraud_cli.main import main
from qfraud_client.bank import bank_rows
from qfraud_client.settings import BankSettings
from tests.support.formats import SAVERS, payments

TABLE = payments()
LOCAL = ("german", "american")  # whose spellings one row can leave open


@pytest.fixture(scope="module")
def detectors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    for name in ("pandas", *LOCAL):
        SAVERS[name](TABLE, data := folder / f"{name}.csv")
        quick = "--clients", "1", "--rounds", "4"
        assert main(["simulate", str(data), *quick, "--out", str(folder / name)]) == 0
    return {name: qfraud.load(folder / name) for name in ("pandas", *LOCAL)}


def read(detector, path):
    data, columns = open_files([path], ColumnSettings()), detector.pipeline.columns
    batches = [*load_for_scoring(data, detector.schema, columns, ColumnSettings(), with_ids=True)]
    ids = pd.concat([ids for ids, _ in batches]).tolist()
    return ids, np.concatenate([detector.score_rows(rows) for _, rows in batches])


@pytest.mark.parametrize("name", SAVERS)
def test_training_reads_the_same_rows_from_any_format(tmp_path, monkeypatch, name):
    SAVERS["pandas"](TABLE, tmp_path / "clean")
    SAVERS[name](TABLE, tmp_path / "other")
    clean = bank_rows([tmp_path / "clean"], [], BankSettings())
    monkeypatch.setattr(text_file, "BLOCK_BYTES", len(TABLE) * 30)
    for expected, found in zip(
        clean, bank_rows([tmp_path / "other"], [], BankSettings()), strict=True
    ):
        pd.testing.assert_frame_equal(found.frame, expected.frame)
        np.testing.assert_array_equal(found.labels, expected.labels)
    assert clean[0].frame[["code", "merchant"]].nunique().tolist() == [5, 4]


def test_every_column_counts_and_every_format_trains_the_same_model(detectors):
    scores = detectors["pandas"].score(TABLE)
    for name in LOCAL:
        np.testing.assert_array_equal(detectors[name].score(TABLE), scores)
    for column in TABLE.columns[1:-1]:
        shuffled = TABLE.assign(**{column: TABLE[column][::-1].array})
        assert (detectors["pandas"].score(shuffled) != scores).mean() > 0.5


@settings(max_examples=60)
@given(
    places=st.lists(st.integers(0, len(TABLE) - 1), min_size=1, max_size=6, unique=True),
    saver=st.sampled_from([*SAVERS]),
    trained_on=st.sampled_from(["pandas", *LOCAL]),
)
def test_a_rows_score_is_the_same_alone_in_any_batch_and_in_any_format(
    detectors, tmp_path_factory, places, saver, trained_on
):
    detector = detectors[saver if saver in LOCAL else trained_on]
    batch, path = TABLE.iloc[places], tmp_path_factory.mktemp("batch") / "batch"
    expected = pytest.approx(detectors["pandas"].score(TABLE)[places], abs=1e-12)
    SAVERS[saver](batch, path)
    assert read(detector, path) == (batch.id.tolist(), expected)
    frames = [batch, batch.astype(object), batch.convert_dtypes(dtype_backend="pyarrow")]
    if saver in LOCAL:
        frames.append(pd.read_csv(path, sep=None, engine="python", dtype=str, na_filter=False))
    for frame in (*frames, batch.astype("category")):
        assert detector.score(frame) == expected
        assert [detector.score_one(row) for row in frame.to_dict("records")] == expected


@pytest.mark.parametrize("saver", LOCAL)
def test_a_file_that_shows_another_spelling_is_read_by_that(detectors, tmp_path, saver):
    SAVERS[saver](TABLE, tmp_path / "new")
    for detector in detectors.values():
        np.testing.assert_array_equal(read(detector, tmp_path / "new")[1], detector.score(TABLE))


def test_an_explanation_shows_dates_and_codes_as_the_file_has_them(detectors):
    row = TABLE.iloc[5]
    shown = detectors["german"].explain(TABLE, row=row.id).columns.set_index("column").value
    assert [shown.Opened, shown.Merchant] == [f"{row.Opened:%Y-%m-%d}", str(row.Merchant)]


def test_a_date_that_nothing_settles_is_refused(detectors):
    row = TABLE.iloc[0].to_dict()
    with pytest.raises(InputError, match=r"'opened' has dates such as '01/02/2022', where the day"):
        detectors["pandas"].score_one(row | {"Opened": "01/02/2022"})
    for name, meant in (("german", "2022-02-01"), ("american", "2022-01-02")):
        spelled = (detectors[name].score_one(row | {"Opened": d}) for d in ("01/02/2022", meant))
        assert len({*spelled}) == 1


def test_a_code_that_has_been_through_a_float_is_refused(detectors):
    with pytest.raises(InputError, match=r"'merchant' are floating-point numbers, which have lost"):
        detectors["pandas"].score(TABLE.astype({"Merchant": float}))
