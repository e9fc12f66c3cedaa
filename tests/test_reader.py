import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud.data import text_file
from qfraud.data.cells import category_buckets, numbers
from qfraud.data.dataset import Dataset
from qfraud.data.times import times
from qfraud.errors import InputError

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
        CLEAN + "010,3",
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
    np.testing.assert_array_equal(np.diff(found), 31 * 3600)


def test_unclear_dates_are_refused():
    with pytest.raises(InputError, match="day or the month"):
        times(pd.Series(["01/02/2025", "02/01/2025"], name="date"))
    with pytest.raises(InputError, match="'soon' in row 1"):
        times(pd.Series(["2025-01-01", "soon"], name="date"))
