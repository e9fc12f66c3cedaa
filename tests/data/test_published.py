"""Public data sets in their publishers' layouts, with no option but the file names."""

import zipfile
from itertools import permutations

import pandas as pd
import pytest

from qfraud.core.errors import InputError
from qfraud.core.seeds import stream
from qfraud.data.cells import category_buckets
from qfraud.data.dataset import Dataset
from qfraud.data.graph_reader import read_graph
from qfraud.data.loader import load_for_training
from qfraud.data.settings import ColumnSettings
from qfraud.data.sources import open_files
from qfraud_client.bank import bank_rows
from qfraud_client.settings import BankSettings
from tests.support import published_files
from tests.support.deployment import model_in
from tests.support.tables import run_json

QUICK = ("--rounds", 2, "--clients", 1, "--qubits", 3, "--local-steps", 4)
AMLWORLD = {"amount_received", "receiving_currency", "amount_paid", "payment_currency"}
TABFORMER = {"year", "month", "day", "time", "amount", "use_chip", "zip", "mcc", "errors?"}
TABFORMER |= {"merchant_name", "merchant_city", "merchant_state"}
SPARKOV = {"merchant", "category", "amt", "gender", "city", "state", "zip", "lat", "long", "job"}
SPARKOV |= {"city_pop", "dob", "merch_lat", "merch_long"}
ELLIPTIC = {f"feature_{number}" for number in range(1, 166)}


def graph_in(paths):
    """The graph dataset, and which of its entities training would hold out."""
    settings = ColumnSettings()
    data = load_for_training(
        paths, [], settings, stream(0, "test"), as_graph=True, needs_labels=True
    )
    dataset = read_graph(open_files(paths, settings), settings)
    return dataset, dataset.rows.frame.index.isin(data.test.frame.index)


@pytest.mark.parametrize(
    ("layout", "model", "id_title", "columns"),
    [
        ("ieee_cis", "qfnn", "TransactionID", {"transactionamt", "id_01", "devicetype"}),
        ("amlworld", "qfnn", "row", {*AMLWORLD, "payment_format"}),
        ("amlsim_output", "qfnn", "tran_id", {"tx_type", "base_amt"}),
        ("tabformer", "qfnn", "row", TABFORMER),
        ("sparkov", "qfnn", "trans_num", SPARKOV),
        ("amlsim", "qtgnn", "nodeid", {"init_balance"}),
        ("elliptic", "qtgnn", "txId", ELLIPTIC),
    ],
)
def test_every_command_takes_the_files(capsys, tmp_path, layout, model, id_title, columns):
    paths, run = getattr(published_files, layout)(tmp_path), tmp_path / "run"
    summary = run_json(capsys, "simulate", *paths[::-1], *QUICK, "--out", run)
    assert model_in(run).card.plan.model == model
    scored = run_json(capsys, "score", run, *paths, "--out", tmp_path / "scores.csv")
    assert pd.read_csv(tmp_path / "scores.csv").columns[0] == id_title
    labelled = run_json(capsys, "evaluate", run, *paths)["rows"]
    assert labelled == (133 if layout == "elliptic" else scored["rows"])
    assert summary["rows"] == pytest.approx(0.2 * labelled, rel=0.1)

    banks = run_json(capsys, "shard", *paths, "--clients", 2, "--out", tmp_path / "shards")["banks"]
    assert sum(bank["test_rows"] for bank in banks.values()) == summary["rows"]
    rows, test = bank_rows(paths, [], BankSettings())
    assert (rows.graph is not None, len(test.labelled())) == (model == "qtgnn", summary["rows"])
    assert set(rows.frame) - {rows.time, *rows.schema.history_only} == columns


def test_ieee_cis_test_files_get_the_scores_of_the_same_training_rows(capsys, tmp_path):
    train, test = (published_files.ieee_cis(tmp_path, part) for part in ("train", "test"))
    assert run_json(capsys, "simulate", *train, *QUICK, "--out", tmp_path / "run")["roc_auc"] > 0.9
    for name, paths in (("a.csv", train), ("b.csv", test[::-1])):
        run_json(capsys, "score", tmp_path / "run", *paths, "--out", tmp_path / name)
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()


@pytest.mark.lengthy
def test_elliptic_reads_alike_in_any_order_and_from_one_zip_file(tmp_path):
    paths = published_files.elliptic(tmp_path)
    with zipfile.ZipFile(tmp_path / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in paths:
            archive.write(path, f"elliptic/{path.name}")
        archive.writestr("README.md", "no table")
    classes = pd.read_csv(paths[1])["class"][::-1].map({"1": 1, "2": 0, "unknown": -1})
    for files in [*permutations(paths), [tmp_path / "all.zip"]]:
        dataset, held = graph_in(files)
        assert dataset.rows.labels.tolist() == classes.tolist()
        assert dataset.ids.iloc[0] == "230425980"
        assert held.tolist() == [False] * 160 + [True] * 40  # the last four time steps


def test_a_tabular_model_takes_elliptic_without_its_edges(capsys, tmp_path):
    paths = published_files.elliptic(tmp_path)
    options = "--model", "qfnn", *QUICK, "--out", tmp_path / "run"
    assert run_json(capsys, "simulate", *paths, *options)["roc_auc"] > 0.9
    scored = run_json(capsys, "score", tmp_path / "run", paths[0], "--out", tmp_path / "s.csv")
    assert scored["rows"] == 200


def test_amlworld_accounts_are_told_apart_by_their_banks(capsys, tmp_path):
    paths = published_files.amlworld(tmp_path)
    dataset, held = graph_in(paths)
    assert {"01/8000E0007", "001/8000E0007"} <= set(dataset.rows.graph.names)
    assert set(dataset.rows.frame) == {*AMLWORLD, "payment_format"} - {"amount_paid"}
    assert dataset.rows.graph.times[held].min() > dataset.rows.graph.times[~held].max()
    for model in ("qfnn", "qtgnn"):
        options = "--bank", "From Bank", "--model", model, "--out", tmp_path / model
        assert len(run_json(capsys, "shard", *paths, *options)["banks"]) == 2


def test_a_graph_whose_files_are_unclear_or_spell_ids_differently_is_refused(tmp_path):
    files = {
        "moves": "id,source,target\n1,7,10\n",
        "unclear": "id,is_fraud\n1,0\n",
        "accounts": "account,is_fraud\n007,0\n10,1\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="--accounts, or join the two with --id id"):
        Dataset([tmp_path / "moves", tmp_path / "unclear"])
    assert (
        "is_fraud"
        in Dataset([tmp_path / "moves", tmp_path / "unclear"], ColumnSettings(id="id")).columns
    )
    with pytest.raises(InputError, match="spell an id as '7' and '007'"):
        graph_in([tmp_path / "moves", tmp_path / "accounts"])


def test_tabformers_merchants_stay_apart_and_its_latest_days_are_the_test(tmp_path):
    rows, test = bank_rows(published_files.tabformer(tmp_path), [], BankSettings())
    assert len({*category_buckets(rows.frame.merchant_name)}) == 5
    assert rows.frame.amount.min() < 0
    assert rows.frame[rows.time].max() < test.frame[rows.time].min()
    assert ({*test.frame.year}, {*test.frame.month}) == ({2020}, {2})
    assert rows.schema.raw_times == ["year"]


def test_amlsims_own_output_is_a_graph_without_its_alerts(tmp_path):
    dataset, _ = graph_in(published_files.amlsim_output(tmp_path))
    assert (dataset.rows.schema.entity, [*dataset.rows.frame]) == ("transfer", ["tx_type"])
