"""What training decides about a column, a label, a graph's times and a folder."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest

from qfraud.core.errors import InputError
from qfraud.data import text_file
from qfraud.data.cells import numbers
from qfraud.data.column_types import typed_table
from qfraud.data.dataset import Dataset
from qfraud.data.graph_reader import read_graph
from qfraud.data.loader import load_for_scoring
from qfraud.data.schema import Column, Schema
from qfraud.data.settings import ColumnSettings
from qfraud.data.sources import open_files, open_frames
from qfraud.data.table_reader import read_table
from tests.support.deployment import model_in
from tests.support.tables import run_json, transactions

AMOUNTS = [f"{amount / 4}" for amount in range(1, 61)]


def typed(cells):
    frame, schema = typed_table(pd.DataFrame({"x": cells}))
    return frame.x, schema.column("x").kind


def scored(path, schema, columns):
    batches = load_for_scoring(
        open_files([path], ColumnSettings()), schema, columns, ColumnSettings()
    )
    return pd.concat([rows.frame for _, rows in batches])


@pytest.mark.parametrize("token", ["unknown", "#VALUE!", r"\N", "pending"])
def test_a_word_that_stands_for_a_missing_number_makes_no_category(token):
    cells, kind = typed([*AMOUNTS, *[token] * 40])
    assert (kind, cells.count(), cells.sum()) == ("number", 60, 457.5)


@pytest.mark.parametrize("cells", [[*AMOUNTS, "oops"], ["1", "2", None, None, "1o"]])
def test_a_slip_among_numbers_is_named(cells):
    column, kind = typed(cells)
    assert kind == "number"
    with pytest.raises(InputError, match=f"row {len(cells) - 1} has '{cells[-1]}'"):
        numbers(column)


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["12.5 EUR", "EUR 3", "1,200.00EUR", "4"], "number", [12.5, 3, 1200, 4]),
        (["12,5 EUR", "1.200 EUR"], "number", [12.5, 1200]),
        (["t", "F", "yes", "0"], "flag", [1, 0, 1, 0]),
        (["12:30 AM", "1:45 pm", "23:00:36"], "time_of_day", [0.5, 13.75, 23.01]),
        (["2 Jan 1970", "January 3, 1970", "13.01.70", "1970/1/5"], "date", [1, 2, 12, 4]),
        (["1.2.10", "1.3.11"], "category", ["1.2.10", "1.3.11"]),
        (["40-47-84", "20-00-00"], "category", ["40-47-84", "20-00-00"]),
        (["F", "F", "F", "F", "F", "M"], "category", [*"fffffm"]),
        (["1", "2", "3", "many", "many"], "category", ["1", "2", "3", "many", "many"]),
        (["0742", "5411.0", "A"] * 2, "category", ["742", "5411", "a"] * 2),
    ],
)
def test_types(cells, kind, values):
    column, found = typed(cells)
    assert (found, column.tolist()) == (kind, pytest.approx(values))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["5 EUR", "600 JPY"], "both EUR and JPY"),
        (["01/02/2024", "01/03/2024"], "day or the month could come first"),
        (["13/02/2024", "02/13/2024"], "mixes day-first and month-first"),
    ],
)
def test_what_cannot_be_read_in_one_way_is_refused(cells, cause):
    with pytest.raises(InputError, match=cause):
        typed(cells)


def test_a_later_batch_cannot_overturn_the_order_of_day_and_month(tmp_path, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 64)
    (tmp_path / "a.csv").write_text("x\n" + "01/02/2024\n" * 20 + "01/13/2024\n")
    schema = Schema(columns=(Column(name="x", kind="date", date_order="day"),))
    with pytest.raises(InputError, match="mixes day-first and month-first"):
        scored(tmp_path / "a.csv", schema, ["x"])


def test_one_german_row_is_read_as_its_training_file_was(tmp_path):
    (tmp_path / "train.csv").write_text("Betrag;fraud\n1.234;0\n12,5;1\n")
    (tmp_path / "one.csv").write_text("Betrag;fraud\n1.234;0\n")
    rows = read_table(Dataset([tmp_path / "train.csv"]), ColumnSettings(), needs_labels=True)
    assert rows.frame.betrag.tolist() == [1234, 12.5]
    assert scored(tmp_path / "one.csv", rows.schema, ["betrag"]).betrag.tolist() == [1234]


@pytest.mark.parametrize(
    ("training", "later", "seconds_apart"),
    [
        ([5, 40_000, 90_000], [40_000, 40_060], 60),
        ([40_000, 40_001, 45_000], [40_000, 40_060], 60 * 86_400),
        ([40_000, 40_001, 45_000], [60, 40_060], 40_000 * 86_400),
        (["2024-01-01", "2024-01-02", "2024-01-03"], [40_000, 40_001], 86_400),
        (["01/02/2024", "01/03/2024", "01/13/2024"], ["01/02/2024", "01/03/2024"], 86_400),
        (["01/02/2024", "01/03/2024", "13/03/2024"], ["01/02/2024", "01/03/2024"], 29 * 86_400),
    ],
)
def test_a_graphs_times_keep_the_unit_that_they_had_in_training(training, later, seconds_apart):
    def transfers(moments):
        table = pd.DataFrame({"source": "a", "target": "b", "amount": 1, "time": moments})
        return open_frames(table, as_graph=True)

    schema = read_graph(transfers(training), ColumnSettings()).rows.schema
    ((_, rows),) = load_for_scoring(transfers(later), schema, [], ColumnSettings())
    assert np.ptp(rows.graph.times) == seconds_apart


def test_a_graphs_unclear_dates_are_refused_even_if_their_order_is_clear():
    table = pd.DataFrame({"source": "a", "target": "b", "time": ["01/02/2024", "01/03/2024"]})
    with pytest.raises(InputError, match="day or the month"):
        read_graph(open_frames(table, as_graph=True), ColumnSettings())


def label_of(settings=None, **columns):
    table = open_frames(
        pd.DataFrame({"amount": range(12)} | {k: v * 4 for k, v in columns.items()})
    )
    rows = read_table(table, ColumnSettings(**settings or {}), needs_labels=True)
    return rows.schema.label, rows.labels[:3].tolist()


def test_a_column_is_the_label_only_if_its_values_can_be_one():
    assert label_of(target=["DE1", "DE2", "DE3"], TX_FRAUD=[0, 1, 0]) == ("tx_fraud", [0, 1, 0])
    assert label_of(Class=["eco", "first", "eco"], label=[1, 0, 0]) == ("label", [1, 0, 0])
    with pytest.raises(InputError, match=r"'is_fraud' must have two classes.*--unlabelled"):
        label_of(is_fraud=[0, 1, 2], flag=[0, 1, 1])
    with pytest.raises(InputError, match="These have two values: 'Outcome', 'Abroad'"):
        label_of(Outcome=["ok", "bad", "ok"], Abroad=[0, 1, 1], shop=["a", "b", "c"])


def test_unlabelled_rows_are_named_once_and_remembered(capsys, tmp_path):
    table = transactions(600)
    table.assign(Class=table.Class.mask(table.index < 100, -1)).to_csv(
        tmp_path / "a.csv", index=False
    )
    options = "--unlabelled", -1, "--clients", 1, "--rounds", 1, "--out", tmp_path / "run"
    assert run_json(capsys, "simulate", tmp_path / "a.csv", *options)["rows"] == 100
    assert run_json(capsys, "evaluate", tmp_path / "run", tmp_path / "a.csv")["rows"] == 500


def test_an_id_that_is_named_as_a_category_is_kept(capsys, tmp_path):
    transactions(1500).eval("TERMINAL_ID = index % 25").to_csv(tmp_path / "a.csv", index=False)
    options = "--category", "TERMINAL_ID", "--clients", 1, "--rounds", 1, "--out", tmp_path / "run"
    run_json(capsys, "simulate", tmp_path / "a.csv", *options)
    features = model_in(tmp_path / "run").card.plan.features
    assert {f.kind for f in features if f.column == "terminal_id"} == {"level", "lookup"}


def test_banks_keep_their_names(capsys, tmp_path):
    names = ["Nordbank AG", "../up", "a/b", "a:b", "007", None]
    table = transactions(600).assign(Bank=names * 100)
    table.to_csv(tmp_path / "a.csv", index=False)
    shard = "shard", tmp_path / "a.csv", "--out", tmp_path / "shards", "--overwrite"
    banks = run_json(capsys, *shard, "--bank", "Bank")["banks"]
    assert {*banks} == {"Nordbank AG", "_up", "a_b", "a_b-2", "007", "unnamed"}
    assert {path.name for path in (tmp_path / "shards").iterdir() if path.is_dir()} == {*banks}
    run_json(capsys, *shard, "--clients", 1)
    assert [path.name for path in (tmp_path / "shards").iterdir() if path.is_dir()] == ["bank-01"]


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_a_hive_folder_gives_its_partitions_as_columns(tmp_path, kind):
    table = pa.table({"x": [1, 2, 3], "bank": ["007", "a/b c", None], "day": [1, 2, 2]})
    options = {"format": kind, "partitioning": ["bank", "day"], "partitioning_flavor": "hive"}
    pyarrow.dataset.write_dataset(table, tmp_path, **options)
    (tmp_path / ".part-0.crc").write_bytes(b"\xff")
    (tmp_path / "part-9").touch()
    found = Dataset([tmp_path]).read(["x", "bank", "day"], ["bank"]).sort_values("x")
    assert found.fillna("").to_numpy().tolist() == [[1, "007", 1], [2, "a/b c", 2], [3, "", 2]]
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="deleted rows"):
        Dataset([tmp_path])


def test_sparks_dates_do_not_wrap_round(tmp_path):
    table = pa.table({"until": [datetime(9999, 12, 31), datetime(2024, 1, 1)]})
    pyarrow.parquet.write_table(table, tmp_path / "a", flavor="spark", store_schema=False)
    assert Dataset([tmp_path / "a"]).read(["until"]).until.dt.year.tolist() == [9999, 2024]


def test_decimal_commas_hold_for_a_short_part_and_may_first_show_late(tmp_path):
    (tmp_path / "0.csv").write_text("x;y;fraud\n" + "1.234;1;0\n" * 400 + "1;0,5;1\n" * 400)
    late = read_table(Dataset([tmp_path]), ColumnSettings(), needs_labels=True)
    assert late.frame.iloc[[0, -1]].to_numpy().tolist() == [[1234, 1], [1, 0.5]]
    (tmp_path / "1.csv").write_text("x;y;fraud\n1;0,5;0\n")
    (tmp_path / "2.csv").write_text("x;y;fraud\n2.345;1;0\n")
    assert Dataset([tmp_path / "2.csv", tmp_path / "1.csv"]).read(["x"]).x.tolist() == [2345, 1]
