"""The one ClientApp."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable, Mod

from qfraud.core.arrays import Floats
from qfraud.core.failures import UnreadableError, failure_of
from qfraud.federation import checks, wire
from qfraud.federation.messages import RunConfig
from qfraud.federation.participant import Participant
from qfraud.metrics.chance import NO_BETTER_THAN_CHANCE
from qfraud.statistics.queries import Columns
from qfraud_client.audit import auditing
from qfraud_client.history import keep_history, stored_past
from qfraud_client.masking import Masking
from qfraud_client.self_check import SelfCheck
from qfraud_client.settings import Consent, Limits
from qfraud_client.sharing import Sharing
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
    masking: Masking | None = None,
    allow_different: bool = False,
) -> ClientApp:
    """A bank on its own machine has `limits` for the server, and a `state` on its disk."""
    hide, consent = hiding_errors(on_error), consent or Consent()
    # A reply that cannot be written to the audit log does not leave.
    app = ClientApp(mods=[hide, auditing(state.folder), hide] if state else [hide])
    masking = masking or Masking(participant.name, consent, state)
    masking.serve(app)
    if state:
        participant.ledger = state.ledger()

    def reply(content: RecordDict, message: Message) -> Message:
        return Message(wire.signed(content, participant.name), reply_to=message)

    def masked(values: Floats, message: Message, topic: str | None = None) -> Message:
        return reply(masking.masked(values, message.content, topic), message)

    @lru_cache(maxsize=1)
    def accept_columns(agreed: Columns, goes_on: bool) -> None:
        participant.accept(agreed)
        if state and goes_on and agreed.history:
            participant.past = stored_past(state.folder, participant, participant.timeline())

    self_check = SelfCheck(participant, allow_different)
    sharing = Sharing(participant, masking, state.folder if state else None)

    def fitting(message: Message) -> tuple[RunConfig, wire.Terms]:
        run_config, terms = wire.unpack_run_config(message.content)
        run_config = replace(run_config, run=terms.run)
        if state:
            state.check_data(terms.run)
        if history := terms.columns.history:
            if run_config.settings.epsilon:  # a row would count for more than its budget allows
                raise UnreadableError("the request has both epsilon and history features")
            consent.check_shared(history.shared)
        accept_columns(terms.columns, run_config.settings.start_from is not None)
        if terms.pool:
            self_check.against(terms.pool, run_config)
        return run_config, terms

    def accepted(message: Message, *, is_update: bool) -> tuple[RunConfig, wire.Terms]:
        run_config, terms = fitting(message)
        if not wire.has_step(message.content):
            consent.check_clear(run_config.settings, is_update=is_update)
        participant.ledger.join(terms.run, run_config.budget, consent.max_epsilon)
        if limits and run_config.plan:
            limits.check_plan(run_config.plan)
        return replace(run_config, peers=masking.peers(message.content)), terms

    @app.query(wire.COLUMNS_ACTION)
    def columns(message: Message, context: Context) -> Message:
        return reply(wire.pack_facts(participant.columns()), message)

    @app.query(wire.STATUS_ACTION)
    def status(message: Message, context: Context) -> Message:
        return reply(wire.pack_facts(participant.status()), message)

    @app.query(wire.CHECK_ACTION)
    def check(message: Message, context: Context) -> Message:
        fitting(message)
        return reply(RecordDict(), message)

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

    @app.query(wire.SIGNAL_ACTION)
    def signal(message: Message, context: Context) -> Message:
        run_config, terms = accepted(message, is_update=False)
        if limits:
            limits.check_answer((wire.unpack_signal_step(message.content).size,))
        part = sharing.part(message.content, terms.columns.history, run_config.peers)
        return reply(part, message)

    @app.query(wire.POOLED_ACTION)
    def pooled(message: Message, context: Context) -> Message:
        _, terms = fitting(message)
        following = sharing.take(message.content, terms.columns.history, terms.run)
        return reply(wire.pack_step(following), message)

    @app.train()
    def train(message: Message, context: Context) -> Message:
        run_config, terms = accepted(message, is_update=True)
        number, weights = wire.unpack_round(message.content), wire.unpack_numbers(message.content)
        hyper = run_config.plan.hyperparameters if run_config.plan else None
        if hyper is None or not 1 <= number <= hyper.rounds + hyper.refit_rounds:
            raise UnreadableError(f"round {number} is not part of the request's plan")
        checks.check_weights(weights)
        sharing.warn_if_absent(terms.columns.history, terms.run)
        if state:
            update = state.train(participant, terms.run, run_config, number, weights)
        else:
            update = participant.train(run_config, number, weights)
        checks.check_update(update, hyper.weighting)
        if wire.has_step(message.content):
            return masked(update.terms(weights), message, f"{terms.run} round {number}")
        return reply(wire.pack_update(update), message)

    @app.query(wire.MODEL_ACTION)
    def keep_model(message: Message, context: Context) -> Message:
        if state:
            model_file, run = wire.unpack_model(message.content)
            state.check_data(run)
            history = partial(keep_history, state.folder, participant, signals=sharing.signals())
            state.keep_model(model_file, participant.columns().data_schema, run, history)
        if wire.model_is_no_better_than_chance(message.content):
            log.warning(NO_BETTER_THAN_CHANCE)
        return reply(RecordDict(), message)

    return app
