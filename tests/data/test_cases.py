"""Small made-up files that tools are known to misread, each with its right result."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import qfraud
from qfraud import QAEClassifier, QFNNClassifier
from qfraud_client.bank import bank_rows
from qfraud_client.settings import BankSettings
from tests.support.deployment import model_in
from tests.support.tables import run_command, run_json

CASES = Path(__file__).parent / "cases"
QUICK = ("--clients", 1, "--rounds", 8)
QUICK_GRAPH = ("--clients", 1, "--rounds", 1, "--qubits", 3, "--local-steps", 2)


@pytest.fixture
def train(capsys, tmp_path):
    def simulate(*arguments, quick=QUICK):
        out = "--out", tmp_path / "run", "--overwrite"
        return run_json(capsys, "simulate", *arguments, *quick, *out)

    return simulate


@pytest.fixture
def score(capsys, tmp_path):
    def scores(*arguments):
        run_json(capsys, "score", tmp_path / "run", *arguments, "--out", tmp_path / "scores.csv")
        return pd.read_csv(tmp_path / "scores.csv").score.to_numpy()

    return scores


def columns_of(tmp_path):
    return {feature.column for feature in model_in(tmp_path / "run").card.plan.features}


def test_ids_in_a_column_of_doubles_match_their_accounts(train, score):
    case = CASES / "parquet-float-ids"
    train(case / "transfers.csv", case / "accounts.csv", quick=QUICK_GRAPH)
    twins = (
        score(case / f"transfers.{kind}", case / "accounts.csv") for kind in ("csv", "parquet")
    )
    np.testing.assert_array_equal(*twins)


def test_a_pandas_category_of_codes_is_a_category():
    table = pd.read_csv(CASES / "category-dtype-as-number/rows.csv", dtype={"mcc": int})
    features, fraud = table[["mcc", "amount"]].astype({"mcc": "category"}), table.is_fraud
    model = QFNNClassifier().fit(features[:2000], fraud[:2000])
    scores = model.predict_proba(features[2000:])[:, 1]
    assert average_precision_score(fraud[2000:], scores) > 0.55
    np.testing.assert_array_equal(model.detector_.score(table[2000:]), scores)


def test_namibia_is_not_a_missing_value(train, score, tmp_path):
    spelled_out = train(CASES / "country-na/nam.parquet")["average_precision"]
    assert train(CASES / "country-na/na.parquet")["average_precision"] > spelled_out - 0.05
    table = pd.read_parquet(CASES / "country-na/na.parquet")
    table.to_csv(tmp_path / "na.csv", index=False)
    scores = score(CASES / "country-na/na.parquet")
    assert scores[table.country == "NA"].min() > scores[table.country.isna()].max()
    np.testing.assert_array_equal(score(tmp_path / "na.csv"), scores)


@pytest.mark.parametrize("classifier", [QFNNClassifier, QAEClassifier])
@pytest.mark.parametrize("words", [("fraud", "legit"), ("bad", "good"), ("yes", "no")])
def test_an_estimator_alerts_on_fraud_whatever_its_word(tmp_path, classifier, words):
    table = pd.read_csv(CASES / "text-labels-inverted/rows.csv")
    fraud = (table.pop("outcome") == "fraud").to_numpy()
    model = classifier(rounds=8).fit(table, np.where(fraud, *words))
    model.save(tmp_path / "model.qfraud")
    scores = qfraud.load(tmp_path / "model.qfraud").score(table)
    assert scores[fraud].mean() > scores[~fraud].mean()
    np.testing.assert_array_equal(
        model.predict_proba(table)[:, model.classes_ == words[0]].T, [scores]
    )
    np.testing.assert_array_equal(model.predict(table) == words[0], scores >= model.threshold_)


def test_a_date_is_the_feature_that_its_day_number_is(train):
    dates, days = (train(CASES / f"date-column-dropped/{name}.csv") for name in ("dates", "days"))
    assert dates["average_precision"] == days["average_precision"] > 0.3


def test_a_time_of_day_is_ordered_within_its_date():
    table = pd.read_csv(path := CASES / "time-of-day-split/cards.csv")
    when = pd.to_datetime(table[["Year", "Month", "Day"]]) + pd.to_timedelta(table.Time + ":00")
    rows, test = bank_rows([path], [], BankSettings())
    assert when[rows.frame.index - 1].max() < when[test.frame.index - 1].min()


def test_two_times_need_no_option_unless_they_differ(train, capsys, tmp_path):
    path = CASES / "two-time-columns/cards.csv"
    assert train(path)["rows"] == 80
    assert columns_of(tmp_path) == {"amt"}
    table = pd.read_csv(path).eval("unix_time = unix_time % 1000")
    table.to_csv(tmp_path / "other.csv", index=False)
    code, _, error = run_command(capsys, "shard", tmp_path / "other.csv", "--out", tmp_path / "s")
    assert (code, "order the rows differently" in error) == (2, True)


def test_running_counts_are_no_features_unless_they_are_kept(train, score, tmp_path):
    train(CASES / "raw-times-kept/train.csv")
    assert len(score(CASES / "raw-times-kept/new.csv")) == 20
    train(CASES / "raw-times-kept/train.csv", "--keep", "TX_TIME_DAYS")
    assert columns_of(tmp_path) == {"tx_amount", "tx_time_days"}


@pytest.mark.parametrize("name", ["claims", "handbook", "tabformer", "vehicle"])
def test_well_known_labels_are_found(name):
    table = pd.read_csv(path := CASES / f"label-names/{name}.csv")
    rows, test = bank_rows([path], [], BankSettings())
    assert rows.labels.sum() + test.labels.sum() == table.iloc[:, -1].sum()


def test_an_option_of_graphs_goes_with_a_graphs_files(train, tmp_path):
    files = sorted((CASES / "graph-amount-option").iterdir())
    train(*files, "--amount", "rating", quick=QUICK_GRAPH)
    assert model_in(tmp_path / "run").card.plan.data_schema.amount == "rating"


def test_a_table_of_few_distinct_rows_has_test_rows(train):
    summary = train(CASES / "few-distinct-rows/rows.csv", quick=("--rounds", 2, "--clients", 5))
    assert summary["rows"] == pytest.approx(200, abs=1)
    assert summary["average_precision"] is not None


def test_a_folder_from_spark_scores_as_its_parts_and_as_one_file(train, score, tmp_path):
    train(CASES / "spark-folder/train.csv")
    scores = score(folder := CASES / "spark-folder/new.parquet")
    pd.read_parquet(folder).to_csv(tmp_path / "new.csv", index=False)
    assert len(scores) == 300
    np.testing.assert_array_equal(score(*sorted(folder.glob("part-*"))), scores)
    np.testing.assert_array_equal(score(tmp_path / "new.csv"), scores)


def test_other_encodings_are_named_and_never_guessed(train, score, capsys, tmp_path):
    case, out = CASES / "windows-encodings", ("--out", tmp_path / "scores.csv")
    train(case / "train.csv")
    for name, encoding in (("cp1252.csv", "cp1252"), ("utf16.txt", "utf-16")):
        named = score(case / name, "--encoding", encoding)
        np.testing.assert_array_equal(named, score(case / "utf8.csv"))
        for wrong in ((), ("--encoding", "ascii"), ("--encoding", "base64")):
            code, _, error = run_command(
                capsys, "score", tmp_path / "run", case / name, *out, *wrong
            )
            assert (code, "cp1252 or utf-16" in error) == (2, True)
