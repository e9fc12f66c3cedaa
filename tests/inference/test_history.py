"""The history as a user meets it: in `simulate`, `score`, `history` and `Detector`."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import qfraud
from qfraud.backends import make_backend
from qfraud.features.history.signals import Signals
from qfraud.federation.history_plan import planned_history
from qfraud.federation.participant import Participant
from qfraud.inference.history_store import HISTORY_FILE_NAME
from qfraud_cli.main import main
from qfraud_client.bank import bank_rows
from qfraud_client.history import keep_history
from qfraud_client.settings import BankSettings
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.simulation import load_banks
from tests.support.cards import small_town

TOWN = small_town(days=130)
DAYS = (TOWN.timestamp - TOWN.timestamp.min().normalize()).dt.days
OLD, NEW = TOWN[DAYS < 100], TOWN[DAYS >= 100]
QUICK = "--clients", 3, "--rounds", 6


def command(capsys, *arguments, code=0):
    capsys.readouterr()
    assert main([*map(str, arguments), "--json"]) == code
    out, err = capsys.readouterr()
    return err if code else json.loads(out)


def saved(table, path):
    table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("history")
    arguments = saved(OLD, root / "old.csv"), "--out", root / "run", "--shared", "merchant_id"
    assert main(["simulate", *map(str, (*arguments, *QUICK))]) == 0
    return root / "run"


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def test_the_saved_run_gives_the_test_rows_the_scores_that_were_reported(trained):
    summary = json.loads((trained / "summary.json").read_text())
    again = qfraud.load(trained, refit=False).evaluate(OLD.tail(summary["rows"]))
    assert summary["test_rows"].endswith("start 7 days after the training rows end")
    assert summary["average_precision"] > 3 * summary["fraud_rate"]
    for name in ("average_precision", "log_loss", "card_precision"):
        assert again[name] == pytest.approx(summary[name], rel=1e-9)
    trains = sum(map(sum, summary["class_counts"][:2]))
    start = OLD.timestamp.iloc[-summary["rows"]]
    assert trains == (OLD.timestamp <= start - pd.Timedelta("7D")).sum()


def test_scores_go_on_from_the_store_which_only_an_update_changes(capsys, run, tmp_path):
    store, out = run / HISTORY_FILE_NAME, tmp_path / "scores.csv"
    before, whole = store.read_bytes(), qfraud.load(run).score(TOWN)

    def scores(table, *options, model=run):
        command(capsys, "score", model, saved(table, tmp_path / "in.csv"), "--out", out, *options)
        return pd.read_csv(out).score

    first, second = NEW[:700], NEW[700:]
    assert scores(NEW, model=run / "model.qfraud").values == pytest.approx(whole[len(OLD) :])
    assert (store.read_bytes(), store.stat().st_mode & 0o777) == (before, 0o600)
    for table in (first, first, second, NEW, OLD):
        assert scores(table, "--update").values == pytest.approx(whole[table.index])
    assert command(capsys, "history", run)["transactions"] == len(TOWN)


def test_the_store_lets_go_of_what_no_window_needs(run):
    detector = qfraud.load(run)
    for part in (NEW[:700], NEW[700:]):
        detector.score(part, update=True)
    assert pd.Timestamp(detector.history.describe()["first"]) > TOWN.timestamp[DAYS == 20].min()
    with pytest.raises(qfraud.HistoryError, match="has let go of the time before"):
        detector.score(TOWN[DAYS.between(20, 25)])


def test_one_transaction_at_a_time_gives_the_scores_of_a_batch(run):
    batch, detector = qfraud.load(run).score(NEW[:25]), qfraud.load(run)
    found = [detector.score_one(row, update=True) for row in NEW[:25].to_dict("records")]
    assert found == pytest.approx(batch, rel=1e-12)
    assert qfraud.load(run).history.describe()["last"] == str(NEW.timestamp.iloc[24])


def test_any_order_and_spelling_give_the_same_scores(trained):
    detector, shuffled = qfraud.load(trained), NEW.sample(frac=1, random_state=0)
    respelled = shuffled.astype("str").assign(card_id=shuffled.card_id.map(" {:05}".format))
    respelled = respelled.rename(columns={"timestamp": "When"}).rename(columns=str.upper)
    expected = pd.Series(detector.score(NEW), NEW.index)[shuffled.index]
    assert detector.score(respelled, time="when") == pytest.approx(expected.values, rel=1e-12)


def test_a_files_labels_count_once_their_delay_has_passed(trained):
    detector, is_early = qfraud.load(trained), (DAYS[NEW.index] < 107).to_numpy()
    labelled, bare = detector.score(NEW), detector.score(NEW.drop(columns="is_fraud"))
    assert (labelled == bare)[is_early].all() and (labelled != bare).mean() > 0.1
    assert detector.score(NEW.assign(is_fraud=np.nan)).tolist() == bare.tolist()


def test_labels_can_follow_by_id(capsys, run, tmp_path):
    expected, (first, second) = qfraud.load(run).score(NEW)[900:], (NEW[:900], NEW[900:])
    added = command(
        capsys, "history", run, saved(first.drop(columns="is_fraud"), tmp_path / "a.csv")
    )
    assert added["added"] == {"transactions": 900, "labels": 0}
    assert qfraud.load(run).score(second) != pytest.approx(expected)
    verdicts = first[["transaction_id", "is_fraud"]]
    assert (
        command(capsys, "history", run, saved(verdicts, tmp_path / "b.csv"))["added"]["labels"]
        == 900
    )
    assert qfraud.load(run).score(second) == pytest.approx(expected)
    strangers = saved(verdicts.assign(transaction_id=-verdicts.transaction_id), tmp_path / "c.csv")
    assert "no id of" in command(capsys, "history", run, strangers, code=2)


def test_an_erased_card_leaves_no_trace(capsys, tmp_path):
    card, run = 4_929_123_456_789_012, tmp_path / "run"
    table = OLD.assign(card_id=OLD.card_id.replace(7, card))
    command(capsys, "simulate", saved(table, tmp_path / "a.csv"), "--out", run, *QUICK[:3], 1)
    assert card.to_bytes(8, "little") in (run / HISTORY_FILE_NAME).read_bytes()
    found = command(capsys, "history", run, "--erase", card)
    assert (found["erased"], found["entities"]["card_id"]) == ((OLD.card_id == 7).sum(), 59)
    for path in run.iterdir():
        assert not any(m in path.read_bytes() for m in (card.to_bytes(8, "little"), b"%d" % card))


@pytest.mark.parametrize(
    "table, problem",
    [
        (NEW.assign(timestamp=NEW.timestamp + pd.Timedelta("40D")), "no transaction for 40 days"),
        (NEW.assign(card_id="c" + NEW.card_id.astype("str")), "knows no 'card_id' of these rows"),
        (NEW.assign(merchant_id=np.nan), "hardly any row has a 'merchant_id'"),
        (
            NEW.assign(
                timestamp=NEW.timestamp + pd.to_timedelta(200 * (NEW.index > NEW.index[0]), "D")
            ),
            "200 days",
        ),
    ],
)
def test_rows_without_their_past_are_refused_with_the_remedy(trained, table, problem):
    with pytest.raises(qfraud.HistoryError, match=f"{problem}.*qfraud history.*--allow-gap"):
        qfraud.load(trained).score(table)
    assert len(qfraud.load(trained, allow_gap=True).score(table)) == len(table)


def test_a_model_away_from_its_history_is_refused_until_it_gets_one(capsys, trained, tmp_path):
    model = shutil.copy(trained / "model.qfraud", tmp_path)
    score = "score", model, saved(NEW, tmp_path / "new.csv"), "--out", tmp_path / "scores.csv"
    assert "qfraud history MODEL DATA" in command(capsys, *score, code=2)
    assert command(capsys, *score, "--history", trained)["rows"] == len(NEW)
    command(capsys, "history", model, saved(OLD, tmp_path / "old.csv"))
    assert command(capsys, *score)["rows"] == len(NEW)
    lacking = saved(NEW.drop(columns="card_id"), tmp_path / "new.csv")
    assert f"{lacking} lacks the columns 'card_id'" in command(capsys, *score, code=2)


def test_a_damaged_or_newer_store_is_named(run):
    store = run / HISTORY_FILE_NAME
    whole = store.read_bytes()
    newer = whole.replace(b'format_version\\":1', b'format_version\\":2')
    for content, problem in ((whole[:-9], "cut off or damaged"), (newer, "newer format")):
        store.write_bytes(content)
        with pytest.raises(qfraud.InputError, match=problem):
            qfraud.load(run).score(NEW, update=True)
        assert store.read_bytes() == content


def test_reasons_read_like_an_analysts_note(capsys, trained, tmp_path):
    out = tmp_path / "scores.csv"
    command(capsys, "score", trained, saved(NEW, tmp_path / "a.csv"), "--out", out, "--reasons", 9)
    reasons = pd.read_csv(out).filter(like="reason").stack().dropna()
    assert reasons.str.match(
        r"\d+ frauds at this merchant in the last week, across all banks"
    ).any()
    assert not reasons.str.contains("history:|nan").any()
    table = qfraud.load(trained).explain(NEW, row=NEW.transaction_id.iloc[5]).columns
    assert table.note.str.match(r"amount is [\d.]+ times this card's 30-day mean").sum() == 1
    assert table.note.str.fullmatch(r"made on a \w+day").sum() == 1


def test_a_model_that_is_trained_further_goes_on_from_the_old_history(capsys, trained, tmp_path):
    new, run = saved(NEW, tmp_path / "new.csv"), tmp_path / "run"
    further = "simulate", new, "--out", run, "--start-from", trained, *QUICK[:3], 1
    assert "give --shared merchant_id" in command(capsys, *further, code=2)
    summary = command(capsys, *further, "--shared", "merchant_id")
    assert command(capsys, "history", run)["transactions"] == len(TOWN)
    again = qfraud.load(run, refit=False).evaluate(NEW.tail(summary["rows"]))
    assert again["log_loss"] == pytest.approx(summary["log_loss"], rel=1e-9)


@pytest.mark.lengthy
def test_the_demo_on_made_up_cards_shows_a_gain(capsys, tmp_path):
    summary = command(capsys, "demo", "--data", "cards", "--out", tmp_path / "run")
    assert summary["synthetic"] and summary["test_rows"].startswith("made-up")
    alone = summary["baselines"]["one_bank_alone"]["average_precision"]
    assert (summary["average_precision"] > alone + 0.1, len(summary["bank_gains"])) == (True, 15)


def test_shards_and_studies_have_the_history_of_a_simulation(capsys, tmp_path):
    old = saved(OLD, tmp_path / "old.csv")
    command(capsys, "shard", old, "--out", tmp_path, "--clients", 3, "--shared", "merchant_id")
    assert 'shared = ["merchant_id"]' in (tmp_path / "server.toml").read_text()
    settings = SimulationSettings(clients=3)
    banks = load_banks([old], [], settings)
    files = ([tmp_path / "bank-01" / name] for name in ("data.parquet", "test.parquet"))
    bank = Participant("bank-01", *bank_rows(*files, BankSettings()), make_backend())
    bank.use_history(planned_history(settings, bank.columns()))
    splits, plain = bank.splits(settings), banks.with_plain_history(settings).shards[0]
    assert len(splits["train"]) + len(splits["validation"]) == len(plain.rows)
    np.testing.assert_array_equal(splits["test"].frame, plain.test.frame)


def test_rows_with_a_wrong_year_cannot_empty_the_store(run):
    history = qfraud.load(run).history
    for days in range(9000, 9005):
        history.add(NEW[:50].assign(timestamp=NEW.timestamp + pd.Timedelta(days=days)))
    assert history.describe()["transactions"] > (DAYS[OLD.index] > 40).sum()


def test_a_placeholder_label_is_scored_and_takes_no_fraud_away(run, caplog):
    detector = qfraud.load(run)
    bare, frauds = detector.score(NEW.drop(columns="is_fraud")), OLD.is_fraud.sum()
    assert detector.score(NEW.assign(is_fraud="pending")).tolist() == bare.tolist()
    assert "'pending' counts as no label" in caplog.text
    assert detector.score(NEW.drop(columns="is_fraud").assign(flag=1)).tolist() == bare.tolist()
    detector.score(OLD.assign(is_fraud=0), update=True)
    assert detector.history.describe()["frauds"] == frauds
    detector.history.add(OLD.assign(is_fraud=0))  # as a correction
    assert detector.history.describe()["frauds"] == 0


def test_a_run_without_a_history_leaves_no_old_store_behind(capsys, trained, run):
    old = trained.parent / "old.csv"
    command(capsys, "simulate", old, "--out", run, "--overwrite", "--no-history", *QUICK[:3], 1)
    assert not (run / HISTORY_FILE_NAME).exists()


def test_a_clients_new_run_keeps_the_rows_and_labels_that_were_added(trained, run):
    detector, unaware = qfraud.load(run), OLD.assign(is_fraud=OLD.is_fraud * (DAYS[OLD.index] < 80))
    detector.history.add(NEW[:10])
    rows = bank_rows([saved(unaware, run / "unaware.csv")], [], BankSettings())
    keep_history(run, Participant("bank", *rows, make_backend()), detector.model, Signals())
    found = detector.history.describe()
    assert (found["transactions"], found["frauds"]) == (
        len(OLD) + 10,
        TOWN[: len(OLD) + 10].is_fraud.sum(),
    )
