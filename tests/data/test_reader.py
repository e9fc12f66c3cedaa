import gzip
import os
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud.core.errors import InputError
from qfraud.data import text_file
from qfraud.data.cells import category_buckets, numbers
from qfraud.data.column_types import read_for_training
from qfraud.data.dataset import Dataset
from qfraud.data.labels import LabelReader
from qfraud.data.schema import Column, Schema
from qfraud.data.times import graph_times, times

CLEAN = "Id,Amount,Shop Type\n007,1234.5,atm\n008,,web\n009,-0.25,\n"
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "008", "009"],
        "amount": [1234.5, np.nan, -0.25],
        "shop_type": ["atm", "web", None],
    },
    index=pd.RangeIndex(1, 4),
)


def read(*paths):
    data = Dataset(paths)
    return data.read(data.columns, ["id"])


def read_text(folder, text):
    (folder / "table.csv").write_bytes(text.encode())
    return read(folder / "table.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.upper().replace("SHOP TYPE", " shop-type "),
        "Card transactions, May\n\n" + CLEAN,
        "Card transactions,,\n,,\n" + CLEAN,
        CLEAN.replace("\n008", "\n\n,,\n   \n008") + ",,\n\n",
        CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "(0.25)").replace(",,", ",N/A,"),
        CLEAN.replace(",", ";").replace("1234.5", "1.234,50 €").replace("-0.25", "\u22120,25"),
        CLEAN.replace("Type\n", "Type\n,[EUR],\n"),
        CLEAN + "010,3",
        CLEAN + "010,3\n\n",
        CLEAN.replace("Type", "Type,"),
        CLEAN + '010,3,"we',
        CLEAN + "Total,1234.25,\n,,\n",
        CLEAN.replace("\n008", "\n , , \n008"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    pd.testing.assert_frame_equal(read_text(tmp_path, text), EXPECTED)


def test_gzip_zip_and_parquet_read_alike(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
    EXPECTED.to_parquet(tmp_path / "a.parquet", index=False)
    for name in ("a.csv.gz", "a.zip", "a.parquet"):
        pd.testing.assert_frame_equal(read(tmp_path / name), EXPECTED)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"a,b\n", "no rows"),
        (b"a,b\n1,2\n3\n4,5\n", "line 3 has 1 cells"),
        (b"a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells"),
        (b'a,b\n1,2\n3,"x\n4,y\n5,z\n', "line 3 has a quotation mark"),
        (b'a,b\n1,"x\n4,y\n5,"z\n6,w\n', "line 2 has a quotation mark"),
        (b"a,A\n1,2\n", "two columns named 'a'"),
        (b"0.5,1.25\n1,2\n", "no header"),
        (b"a;b\n1,234;2\n", "decimals or thousands"),
        ("a,b\n1,caf\u00e9\n".encode("cp1252"), "not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.csv")


def test_a_cut_off_archive_is_refused(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode())[:-12])
    with pytest.raises(InputError, match="cannot read"):
        read(tmp_path / "a.csv.gz")


def test_a_broken_line_in_a_later_block_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 64)
    with pytest.raises(InputError, match="line 102 has 1 cells"):
        read_text(tmp_path, "a,b\n" + "1,2\n" * 100 + "3\n" + "1,2\n" * 100)


@given(ids=st.lists(st.text('ab,"\n ', min_size=1, max_size=6), min_size=20, max_size=80))
def test_blocks_never_split_a_quoted_cell(tmp_path_factory, ids):
    table = pd.DataFrame({"id": ids, "number": np.arange(len(ids), dtype=float), "other": 1.0})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_file, "BLOCK_BYTES", 97)
        found = read_text(tmp_path_factory.mktemp("blocks"), table.to_csv(index=False))
    pd.testing.assert_frame_equal(found.reset_index(drop=True), table)


def test_a_category_is_the_same_whether_its_block_has_text_or_not(tmp_path, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 64)
    codes = read_text(tmp_path, "code,b\n" + "150,1\n" * 50 + "X,1\n150.0,1\n")["code"]
    buckets = category_buckets(codes)
    assert buckets[0] == buckets[-1] != buckets[-2]
    with pytest.raises(InputError, match="row 51 has 'x'"):
        numbers(codes)


def test_files_are_stacked_or_joined_by_name(tmp_path):
    files = {
        "a": "id,x\n1,10\n2,20\n",
        "b": "X,ID\n30,3\n",
        "c": "id,y\n3,5\n1,7\n",
        "d": "id,x,z\n1,1,1\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    table = read(*(tmp_path / name for name in "abc"))
    assert table.fillna(0).to_numpy().tolist() == [["1", 10, 7], ["2", 20, 0], ["3", 30, 5]]
    with pytest.raises(InputError, match="differ in the columns 'z'"):
        read(tmp_path / "a", tmp_path / "d")


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d %b %Y %H:%M",
    ],
)
def test_dates_keep_their_order_in_any_spelling(spelling):
    moments = pd.date_range("2025-12-02", periods=60, freq="31h")
    found = times(pd.Series(moments.strftime(spelling).str.lower(), name="date"))
    np.testing.assert_allclose(np.diff(found), 31 / 24, rtol=1e-9)


def test_unclear_dates_are_refused():
    with pytest.raises(InputError, match="day or the month"):
        times(pd.Series(["01/02/2025", "02/01/2025"], name="date"))
    with pytest.raises(InputError, match="'soon' in row 1"):
        times(pd.Series(["2025-01-01", "soon"], name="date"))


@pytest.mark.parametrize(
    "as_numbers",
    [
        lambda dates: dates.as_unit("s").asi8,
        lambda dates: dates.as_unit("ms").asi8,
        lambda dates: dates.as_unit("ns").asi8,
        lambda dates: (dates - pd.Timestamp("1899-12-30")).days,
        lambda dates: dates.strftime("%Y%m%d").astype(int),
    ],
)
def test_dates_saved_as_numbers_give_the_same_seconds(as_numbers):
    dates = pd.date_range("2025-01-20", periods=30, freq="D")
    column = pd.Series(as_numbers(dates), name="time", dtype=float)
    expected = dates.as_unit("s").asi8
    np.testing.assert_array_equal(graph_times(column, Column(name="time"))[0], expected)


def test_steps_stay_steps():
    for name, cells in (("time", [1.0, 40_000.0]), ("step", [40_000.0, 40_001.0])):
        assert graph_times(pd.Series(cells, name=name), Column(name=name))[0].tolist() == cells


def test_a_row_is_kept_if_only_the_unwanted_columns_are_filled(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n,3\n,\nTotal,4\n")
    assert Dataset([tmp_path / "a.csv"]).read(["a"])["a"].fillna("").tolist() == ["1", "", "total"]


def test_a_repeated_name_matters_only_if_the_column_is_used(tmp_path):
    (tmp_path / "a.csv").write_text("note,x,Note\na,1,b\n")
    assert Dataset([tmp_path / "a.csv"]).read(["x"])["x"].tolist() == [1]


def test_parquet_of_any_types_reads_like_its_csv(tmp_path):
    table = pd.DataFrame(
        {
            "id": [7, 8],
            "flag": [True, False],
            "count": pd.array([None, 3], "Int16"),
            "price": [Decimal("1.50"), None],
            "kind": pd.Categorical(["Web", None]),
            "code": pd.Categorical([5, 6]),
            "date": pd.to_datetime(["2025-01-02 03:04:05", None], utc=True),
            "nothing": None,
        }
    )
    table.to_parquet(tmp_path / "a.parquet")
    table.to_csv(tmp_path / "a.csv", index=False)
    names = [*table.columns[1:]]
    parquet, csv = (
        read_for_training(Dataset([tmp_path / name]), names, (), ["id"], categories=["code"])
        for name in ("a.parquet", "a.csv")
    )
    pd.testing.assert_frame_equal(parquet[0], csv[0])
    assert parquet[1] == csv[1]


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        ([f"x{number}" for number in range(200)], "no 'id' of .*, such as 'x0', is among"),
        (range(200), "spell an id as '000' and '0'"),
        (["001", "001"], "stands twice"),
    ],
)
def test_a_join_that_would_lose_rows_is_refused(tmp_path, ids, cause):
    main = pd.DataFrame({"id": [f"{number:03}" for number in range(200)], "time": 1})
    main.to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame({"id": ids, "y": 1}).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "b.csv", tmp_path / "a.csv")


def test_a_pipe_is_refused_because_it_can_be_read_only_once(tmp_path):
    os.mkfifo(tmp_path / "a.csv")
    with pytest.raises(InputError, match="a pipe"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize("pair", ["0 1", "0.0 1.0", "FALSE True", "no YES", "N Y", "f t"])
def test_labels_in_the_usual_spellings(tmp_path, pair):
    frame = read_text(tmp_path, "id,label\n1,{}\n2,{}\n3,\n".format(*pair.split()))
    assert LabelReader("label", Schema()).read(frame).tolist() == [0, 1, -1]
