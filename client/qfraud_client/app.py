"""The one ClientApp."""

import logging
from collections.abc import Callable
from functools import lru_cache

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable, Mod

from qfraud.core.arrays import Floats
from qfraud.core.failures import ColumnsError, UnreadableError, failure_of
from qfraud.data.names import DERIVED, listed
from qfraud.federation import checks, wire
from qfraud.federation.messages import RunConfig
from qfraud.federation.participant import Participant
from qfraud.metrics.chance import NO_BETTER_THAN_CHANCE
from qfraud.privacy.secure_aggregation.member import Member
from qfraud.privacy.secure_aggregation.steps import Closing, Delivery, Invitation
from qfraud.statistics.queries import Columns
from qfraud_client.audit import auditing
from qfraud_client.settings import Consent, Limits
from qfraud_client.state import ClientState

log = logging.getLogger(__name__)


def hiding_errors(on_error: Callable[[Exception], None]) -> Mod:
    """`on_error` hears of an error at the bank. The server gets only a code."""

    def hide(message: Message, context: Context, handle: ClientAppCallable) -> Message:
        try:
            return handle(message, context)
        except Exception as error:
            on_error(error)
            return Message(Error(failure_of(error).value), reply_to=message)

    return hide


def build_client_app(
    participant: Participant,
    on_error: Callable[[Exception], None],
    *,
    consent: Consent | None = None,
    limits: Limits | None = None,
    state: ClientState | None = None,
) -> ClientApp:
    """A bank on its own machine has `limits` for the server, and a `state` on its disk."""
    hide, consent = hiding_errors(on_error), consent or Consent()
    # A reply that cannot be written to the audit log does not leave.
    app = ClientApp(mods=[hide, auditing(state.folder), hide] if state else [hide])
    stored = (state.secrets(), state.keep_secrets) if state else ()
    member = Member(participant.name, consent.min_group, *stored)
    if state:
        participant.ledger = state.ledger()

    def reply(content: RecordDict, message: Message) -> Message:
        return Message(wire.signed(content, participant.name), reply_to=message)

    def masked(values: Floats, message: Message, topic: str | None = None) -> Message:
        delivery = wire.unpack_step(message.content, Delivery)
        return reply(wire.pack_masked(member.mask(delivery, values, topic)), message)

    @lru_cache(maxsize=1)
    def check_columns(agreed: Columns) -> None:
        participant.leave_out(_spare_columns(participant.columns(), agreed))
        participant.test_rows_by_hash = agreed.test_rows_by_hash

    def accepted(message: Message, *, is_update: bool) -> tuple[RunConfig, wire.Terms]:
        run_config, terms = wire.unpack_run_config(message.content)
        if state:
            state.check_data(terms.run)
        check_columns(terms.columns)
        if not wire.has_step(message.content):
            consent.check_clear(run_config.settings, is_update=is_update)
        participant.ledger.join(terms.run, run_config.budget, consent.max_epsilon)
        if limits and run_config.plan:
            limits.check_plan(run_config.plan)
        return run_config, terms

    @app.query(wire.COLUMNS_ACTION)
    def columns(message: Message, context: Context) -> Message:
        return reply(wire.pack_facts(participant.columns()), message)

    @app.query(wire.STATUS_ACTION)
    def status(message: Message, context: Context) -> Message:
        return reply(wire.pack_facts(participant.status()), message)

    @app.query(wire.GREET_ACTION)
    def greet(message: Message, context: Context) -> Message:
        return reply(wire.pack_step(member.greet()), message)

    @app.query(wire.DEAL_ACTION)
    def deal(message: Message, context: Context) -> Message:
        dealt = member.deal(wire.unpack_step(message.content, Invitation))
        return reply(wire.pack_step(dealt), message)

    @app.query(wire.UNMASK_ACTION)
    def unmask(message: Message, context: Context) -> Message:
        revealed = member.reveal(wire.unpack_step(message.content, Closing))
        return reply(wire.pack_step(revealed), message)

    @app.query(wire.SUM_ACTION)
    def answer(message: Message, context: Context) -> Message:
        run_config, _ = accepted(message, is_update=False)
        query, array = wire.unpack_query(message.content)
        if limits:
            limits.check_answer(run_config.answer_shape(query))
        total = participant.total(run_config, query, array)
        checks.check_answer(run_config.settings, query, total)
        if wire.has_step(message.content):
            return masked(total.ravel(), message)
        return reply(wire.pack_numbers(total), message)

    @app.train()
    def train(message: Message, context: Context) -> Message:
        run_config, terms = accepted(message, is_update=True)
        number, weights = wire.unpack_round(message.content), wire.unpack_numbers(message.content)
        if run_config.plan is None or not 1 <= number <= run_config.plan.hyperparameters.rounds:
            raise UnreadableError(f"round {number} is not part of the request's plan")
        checks.check_weights(weights)
        if state:
            update = state.train(participant, terms.run, run_config, number, weights)
        else:
            update = participant.train(run_config, number, weights)
        checks.check_update(update, run_config.plan.hyperparameters.weighting)
        if wire.has_step(message.content):
            return masked(update.terms(weights), message, f"{terms.run} round {number}")
        return reply(wire.pack_update(update), message)

    @app.query(wire.MODEL_ACTION)
    def keep_model(message: Message, context: Context) -> Message:
        if state:
            model_file, run = wire.unpack_model(message.content)
            state.check_data(run)
            state.keep_model(model_file, participant.columns().data_schema, run)
        if wire.model_is_no_better_than_chance(message.content):
            log.warning(NO_BETTER_THAN_CHANCE)
        return reply(RecordDict(), message)

    return app


def _spare_columns(offered: Columns, agreed: Columns) -> list[str]:
    if agreed.data_schema.entity not in ("row", offered.data_schema.entity):
        raise ColumnsError(
            f"the other banks score a graph's {agreed.data_schema.entity}s, and this one does not; "
            "a client reads its data as a graph with --graph or --accounts"
        )
    needed = {name for name in agreed.names if not name.startswith(DERIVED)}
    missing, spare = sorted(needed - {*offered.names}), sorted({*offered.names} - needed)
    if missing:
        instead = f", and has {listed(spare)}, which they lack" if spare else ""
        raise ColumnsError(f"the data lacks the other banks' columns {listed(missing)}{instead}")
    if lacking := [name for name in spare if name not in agreed.leaks]:
        log.warning("The other banks lack the columns %s, so they are not used", listed(lacking))
    if unseen := [name for name in spare if name in agreed.leaks and name not in offered.leaks]:
        log.warning(
            "The run leaves out %s for giving the label away at another bank", listed(unseen)
        )
    if used := [name for name in offered.leaks if name in needed]:
        log.warning(
            "The run had agreed on %s before this bank found that it gives the label away, and "
            "goes on using it. Do not trust its metrics; ask the server's operator for a new run",
            listed(used),
        )
    return spare
