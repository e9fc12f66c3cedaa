"""Default runs on the in-process grid: what the server gets to see, and what they outlast."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from qfraud.backends import make_backend
from qfraud.core.errors import InputError, QFraudError
from qfraud.core.failures import ClearError, GroupError
from qfraud.federation import wire
from qfraud.federation.events import Events
from qfraud.federation.participant import Participant
from qfraud.model_api.settings import TrainingSettings
from qfraud.privacy.secure_aggregation.fixed_point import FixedPoint
from qfraud.privacy.secure_aggregation.steps import Closing
from qfraud.privacy.settings import ROBUST_STRATEGIES
from qfraud.statistics.queries import CountsBelow, Scores
from qfraud_client.app import build_client_app
from qfraud_client.audit import AUDIT_FILE_NAME
from qfraud_client.settings import Consent
from qfraud_client.state import SECRETS_FILE_NAME, ClientState
from qfraud_lab.grid import run_in_process
from qfraud_lab.studies import poisoning
from qfraud_server.settings import Attendance
from qfraud_server.store import STORE_FILE_NAME, RunStore
from qfraud_server.stored_run import stored_run as run_in_a_folder
from tests.support.deployment import assert_same_model
from tests.support.exact import Exact
from tests.support.in_process import Crash, failing, is_training, run, tampering
from tests.support.studies import study_of
from tests.support.tables import as_rows, transactions

SETTINGS = TrainingSettings(rounds=3, local_steps=2)
ALL_ROUNDS = SETTINGS.rounds + 3  # with those of the refit
FOUR_OF_SIX = Attendance(clients=6, quorum=4, patience=0, handover_wait=0)
THREE = Attendance(clients=3, quorum=3, patience=0, handover_wait=0)
HURRIED = FOUR_OF_SIX.model_copy(update={"join_wait": 0})
DEAL, UNMASK = wire.query_type(wire.DEAL_ACTION), wire.query_type(wire.UNMASK_ACTION)


@cache
def rows_of(place):
    return as_rows(transactions(400, place)), as_rows(transactions(100, 100 + place))


def bank(place, kind=Participant):
    return kind(f"bank-{place}", *rows_of(place), make_backend())


def app_of(participant, folder=None, errors=None, **consent):
    if folder:
        (folder := folder / participant.name).mkdir(exist_ok=True)
    on_error, state = (errors if errors is not None else []).append, folder and ClientState(folder)
    return build_client_app(participant, on_error, consent=Consent(**consent), state=state)


def apps(count, kind=Participant, **options):
    return [app_of(bank(place, kind), **options) for place in range(count)]


@cache
def undisturbed(count=6, settings=SETTINGS, kind=Participant):
    attendance = FOUR_OF_SIX if count > 3 else THREE
    return run(apps(count, kind, allow_clear="all"), attendance, settings)


MARKER, CATEGORY = 7_345_901.0, "Zanzibar-Marker-Ltd"


def all_that_the_server_has(tmp_path, caplog, secure_sums, blabs=""):
    """Its bytes; the marked bank's own vectors; and the highest value that it has homed in on."""
    vectors, received, edges = [], [], []

    class Marked(Participant):
        def status(self):
            return super().status().model_copy(update={"backend": blabs})

        def total(self, run_config, query, array=None):
            if isinstance(query, CountsBelow):
                edges.append(array[query.columns.index("amount"), :-1].max())
            vectors.append(answer := super().total(run_config, query, array))
            return answer

        def train(self, run_config, round_number, weights):
            update = super().train(run_config, round_number, weights)
            vectors.extend([update.weights, update.terms(weights)])
            return update

    table = transactions(400)
    table.loc[::7, "Channel"], table.loc[5:9, "Amount"] = CATEGORY, MARKER
    marked = Marked("bank-0", as_rows(table), rows_of(0)[1], make_backend())

    def record(message, reply):
        for record in reply.content.values():
            for value in record.values():
                received.append(getattr(value, "data", value))
        return reply

    banks = [app_of(participant, allow_clear="all") for participant in (marked, bank(1), bank(2))]
    settings = SETTINGS.model_copy(update={"secure_sums": secure_sums})
    events = Events()
    with (
        events.capturing_logs(),
        run_in_a_folder(tmp_path, settings, THREE, False, events) as server,
    ):
        run_in_process(server, [tampering(app, bool, record) for app in banks])
        # While the store is open, its write-ahead log still has what was since deleted.
        files = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert {"report.html", "log.jsonl", "run.sqlite-wal"} < files.keys()
    seen = [value if isinstance(value, bytes) else str(value).encode() for value in received]
    return b"".join([*seen, *files.values(), caplog.text.encode()]), vectors, edges[-1]


def leaks(everything, vectors):
    found = [text for text in (CATEGORY, CATEGORY.lower()) if text.encode() in everything]
    found += ["marker"] * (b"7345901" in everything or np.float64(MARKER).tobytes() in everything)
    for vector in vectors:
        flat = vector.ravel()
        forms = flat.tobytes(), FixedPoint.of(flat).words[0].tobytes(), str(flat.tolist()).encode()
        found += ["vector"] * any(form in everything for form in forms)
    return found


def test_the_server_receives_stores_and_logs_nothing_of_one_bank(tmp_path, caplog):
    everything, vectors, highest_sought = all_that_the_server_has(tmp_path, caplog, None)
    assert len(vectors) > 15
    assert 1000 < highest_sought < MARKER / 100
    assert leaks(everything, vectors) == []


def test_the_same_search_finds_the_banks_vectors_without_secure_aggregation(tmp_path, caplog):
    everything, vectors, _ = all_that_the_server_has(tmp_path, caplog, False)
    assert leaks(everything, vectors).count("vector") >= len(vectors) - ALL_ROUNDS


def test_the_search_would_find_the_markers(tmp_path, caplog):
    everything, _, _ = all_that_the_server_has(tmp_path, caplog, None, f"{CATEGORY} {MARKER}")
    assert leaks(everything, []) == [CATEGORY, "marker"]


def test_masks_change_the_model_by_rounding_alone():
    plain = undisturbed(6, SETTINGS.model_copy(update={"secure_sums": False}), Exact).model
    np.testing.assert_allclose(undisturbed(kind=Exact).model.weights, plain.weights, atol=1e-6)


def nth(kind, number):
    seen = []

    def when(message):
        seen.append(message.metadata.message_type)
        return seen[-1] == kind and seen.count(kind) == number

    return when


def gone_from(first):
    since = []
    return lambda message: bool(since or (first(message) and not since.append(1)))


@hypothesis_settings(max_examples=10)
@given(
    st.lists(
        st.tuples(st.sampled_from([DEAL, wire.query_type("sum"), UNMASK]), st.integers(1, 14)),
        min_size=2,
        max_size=2,
    )
)
def test_a_third_may_leave_for_good_at_any_step(departures):
    banks = apps(6, Exact)
    for place, step in enumerate(departures):
        banks[place] = tampering(banks[place], gone_from(nth(*step)), failing)
    outcome = run(banks, FOUR_OF_SIX, SETTINGS)
    assert outcome.test.counts.sum() == 4 * 100
    assert len(outcome.history) == 3


def test_when_more_leave_the_sum_begins_again_before_anything_is_unmasked(caplog):
    banks, closings = apps(6), []
    for place in range(3):
        banks[place] = tampering(banks[place], is_training, failing)
    banks[5] = tampering(
        banks[5],
        lambda message: message.metadata.message_type == UNMASK,
        lambda m, reply: closings.append(wire.unpack_step(m.content, Closing)) or reply,
    )
    run(banks, FOUR_OF_SIX.model_copy(update={"quorum": 3}), SETTINGS)
    assert "Beginning round 1 again, without bank-0, bank-1, bank-2" in caplog.text
    assert [len(closing.survivors) for closing in closings].count(3) == ALL_ROUNDS


def test_no_query_is_asked_twice_of_the_same_banks_when_banks_come_and_go():
    asked = []

    class Counting(Participant):
        def total(self, run_config, query, array=None):
            if isinstance(query, CountsBelow | Scores):
                asked.append((query, array.tobytes(), run_config.peers))
            return super().total(run_config, query, array)

    banks = [app_of(bank(0, Counting)), *apps(6)[1:]]
    for place, number in ((1, 4), (2, 10)):
        banks[place] = tampering(banks[place], nth(wire.query_type("sum"), number), failing)
    run(banks, FOUR_OF_SIX, SETTINGS)
    assert len(set(asked)) == len(asked) > 8


def stored_run(root, crash=None, places=range(3), attendance=THREE, settings=SETTINGS):
    """Everyone starts afresh from their disks, and all stop at the `crash` of one client."""

    def stop(message, reply):
        raise Crash

    banks = [app_of(bank(place), root) for place in places]
    banks[1] = tampering(banks[1], crash or (lambda message: False), stop)
    with closing(RunStore(root, settings)) as store:
        try:
            return run(banks, attendance, settings, store)
        except Crash:
            return None


@hypothesis_settings(max_examples=8)
@given(
    st.sampled_from(["fedavg", "fedadam", "fedavgm"]),
    st.lists(
        st.tuples(
            st.sampled_from([DEAL, "train", wire.query_type("sum"), UNMASK]), st.integers(1, 13)
        ),
        min_size=1,
        max_size=2,
    ),
)
@pytest.mark.lengthy
def test_stops_at_any_step_leave_the_model_unchanged(tmp_path_factory, strategy, crashes):
    root, settings = (
        tmp_path_factory.mktemp("run"),
        SETTINGS.model_copy(update={"strategy": strategy}),
    )
    outcomes = [stored_run(root, nth(*crash), settings=settings) for crash in crashes]
    outcome = next(filter(None, [*outcomes, stored_run(root, settings=settings)]))
    assert_same_model(outcome.model, undisturbed(3, settings).model)


def unmasking_of_round(number):
    trained = []

    def when(message):
        trained.append(is_training(message))
        return message.metadata.message_type == UNMASK and sum(trained) == number

    return when


def stored_clients(root, number):
    with closing(sqlite3.connect(root / STORE_FILE_NAME)) as store:
        query = "SELECT clients FROM rounds WHERE number = ?"
        return json.loads(store.execute(query, [number]).fetchone()[0])


def test_a_restarted_server_finishes_a_sealed_round_over_the_same_banks(tmp_path):
    stored_run(tmp_path, unmasking_of_round(2), range(6), FOUR_OF_SIX)
    stored_run(tmp_path, None, range(4), HURRIED)
    assert [len(stored_clients(tmp_path, number)) for number in (1, 2, 3)] == [6, 6, 4]


def test_lost_shares_mean_new_masks_for_the_very_same_banks(tmp_path):
    stored_run(tmp_path, unmasking_of_round(2), range(6), FOUR_OF_SIX)
    for secrets in tmp_path.glob(f"*/{SECRETS_FILE_NAME}"):
        secrets.unlink()
    outcome = stored_run(tmp_path, None, range(7), HURRIED)
    assert [len(stored_clients(tmp_path, number)) for number in (2, 3)] == [6, 7]
    assert outcome.history[1].training_loss == undisturbed().history[1].training_loss


def test_a_sealed_round_whose_banks_are_gone_for_good_is_skipped(tmp_path, caplog):
    stored_run(tmp_path, unmasking_of_round(2), range(6), FOUR_OF_SIX)
    outcome = stored_run(tmp_path, None, [0, 1, 2, 6], HURRIED)
    assert "waiting for bank-3, bank-4, bank-5. It is skipped" in caplog.text
    assert [report.training_loss is None for report in outcome.history] == [False, True, False]


def test_a_run_goes_on_once_the_bank_that_spoiled_a_round_or_the_statistics_is_mended(tmp_path):
    class Spoiler(Participant):
        def train(self, *request):
            return replace(super().train(*request), aggregation_weight=1e10)

    class Unlabelled(Participant):
        def total(self, run_config, query, array=None):
            total = super().total(run_config, query, array)
            return total * [1, 0] if query.kind == "class_counts" else total

    for kind, words in ((Unlabelled, "no fraud is left"), (Spoiler, "has spoiled round 1")):
        with (
            closing(RunStore(tmp_path, SETTINGS)) as store,
            pytest.raises(QFraudError, match=words),
        ):
            run([app_of(bank(place, kind)) for place in range(3)], THREE, SETTINGS, store)
    assert_same_model(stored_run(tmp_path).model, undisturbed(3).model)


def test_a_client_may_be_a_new_process_for_every_message(tmp_path):
    def anew(place):
        return lambda message, context: app_of(bank(place), tmp_path)(message, context)

    assert_same_model(run([anew(p) for p in range(3)], THREE, SETTINGS).model, undisturbed(3).model)


def test_a_bank_with_a_higher_minimum_is_left_out_and_the_rest_go_on(caplog):
    errors = []
    outcome = run([app_of(bank(3), None, errors, min_group=5), *apps(3)], THREE, SETTINGS)
    assert {type(error) for error in errors} == {GroupError}
    assert "see its --min-group" in caplog.text
    assert_same_model(outcome.model, undisturbed(3).model)


@pytest.mark.parametrize(
    "count, changes, words",
    [
        (2, {}, "each could work out the other.*--allow-clear all"),
        (3, {"secure_sums": False}, "turned off.*--allow-clear all"),
        (3, {"strategy": "krum"}, "krum compares.*--allow-clear updates"),
    ],
)
def test_a_bank_answers_in_the_clear_only_if_it_has_agreed_to(caplog, count, changes, words):
    errors, settings = [], SETTINGS.model_copy(update=changes)
    with pytest.raises(QFraudError, match="gave up"):
        run(apps(count, errors=errors), THREE.model_copy(update={"quorum": 2}), settings)
    with pytest.raises(ClearError, match=words):
        raise errors[0]
    assert words.split(".*")[0] in caplog.text


def test_secure_aggregation_between_two_banks_is_refused():
    with pytest.raises(InputError, match="needs 3 clients"):
        run(apps(2), settings=SETTINGS.model_copy(update={"secure_sums": True}))


def test_the_audit_log_has_every_reply_and_says_which_were_masked(tmp_path):
    replies, settings = [], SETTINGS.model_copy(update={"strategy": "median"})
    banks = apps(3, folder=tmp_path, allow_clear="updates")
    banks[0] = tampering(banks[0], bool, lambda message, reply: replies.append(reply) or reply)
    run(banks, THREE, settings)
    log = tmp_path / "bank-0" / AUDIT_FILE_NAME
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert len(lines) == len(replies)
    for line, reply in zip(lines, replies, strict=True):
        if line["masked"]:
            assert 0 < line["bytes"] - len(wire.unpack_masked(reply.content)) < 40
    clear = [
        (line["kind"], line.get("round")) for line in lines if line["from_rows"] > line["masked"]
    ]
    assert clear == [("update", number) for number in range(1, ALL_ROUNDS + 1)]
    assert {"moments", "scores"} < {line["kind"] for line in lines if line["masked"]}


@pytest.mark.lengthy
def test_only_the_robust_strategies_outlast_the_liars_of_the_poisoning_study(tmp_path):
    transactions(2500).to_csv(data := tmp_path / "data.csv", index=False)
    (table,) = poisoning.run(study_of(data, {"clients": 5, "rounds": 3}, seeds=1)).tables
    for strategy in ("fedavg", *ROBUST_STRATEGIES):
        kept = table.series("attack", "share_kept", strategy=strategy)
        assert (min(estimate.mean for estimate in kept.values()) > 0.9) == (strategy != "fedavg")


@pytest.mark.parametrize("strategy", ["fedprox", "fedavgm", "fedadam", "fedyogi"])
def test_each_averaging_strategy_is_the_same_under_masks_and_is_not_fedavg(strategy):
    masked, plain = (
        undisturbed(3, SETTINGS.model_copy(update={"strategy": strategy, "secure_sums": on}), Exact)
        for on in (None, False)
    )
    loss = pytest.approx(masked.history[-1].validation_loss, rel=1e-6)
    fedavg = undisturbed(3, kind=Exact)
    assert plain.history[-1].validation_loss == loss != fedavg.history[-1].validation_loss
