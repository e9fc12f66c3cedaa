"""The one ServerApp."""

import logging
from collections.abc import Callable

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from qfraud.core.errors import InputError
from qfraud.federation import wire
from qfraud.federation.coordinator import coordinate
from qfraud.federation.events import Event, Events, Planned, RefitRoundEnded, RoundEnded
from qfraud.federation.progress import Outcome
from qfraud.model_api.settings import TrainingSettings
from qfraud_server.federation import FederationState, GridFederation
from qfraud_server.roll_call import RollCall
from qfraud_server.settings import Attendance
from qfraud_server.store import RunStore

log = logging.getLogger(__name__)


def build_server_app(
    settings: TrainingSettings,
    events: Events,
    on_finish: Callable[[Outcome], None],
    *,
    attendance: Attendance | None = None,
    store: RunStore | None = None,
) -> ServerApp:
    """Without an `attendance`, the run needs every node that the grid starts with.

    With a `store`, it goes on from where that ends, and hands its model to the clients.
    """
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        roll = RollCall(grid, attendance or _everyone(grid), events)
        settings.require_a_majority(roll.clients)
        settings.require_a_group_to_share(roll.clients)
        if clear := settings.needs_in_the_clear(roll.clients):
            what, why = clear
            seen = "update" if what == "updates" else "statistics and updates"
            needed = f"; each client needs --allow-clear {what}" if store else ""
            log.warning("The server will see each bank's %s, as %s%s", seen, why, needed)
        if store is None:
            federation = GridFederation(roll)
            on_finish(coordinate(federation, settings, events, survey=federation.survey))
            return
        if store.model() is None:
            outcome = _train(roll, store, settings, events)
            store.note_verdict(outcome.better_than_chance)
            on_finish(outcome)
            store.finish(outcome.model.to_bytes())
        else:
            log.info("This run is finished; after its handover, --overwrite would begin another")
        _hand_over(roll, store)
        store.end_handover()

    return app


def _everyone(grid: Grid) -> Attendance:
    count = len(list(grid.get_node_ids()))
    return Attendance(clients=count, quorum=count, round_deadline=7 * 86_400, patience=0)


def _train(roll: RollCall, store: RunStore, settings: TrainingSettings, events: Events) -> Outcome:
    progress, state = store.load() or (None, FederationState())
    if progress:
        log.info("Resuming run %s after round %d", store.run, len(progress.history))
    roll.gather(state.present)

    def save(event: Event) -> None:
        if isinstance(event, RoundEnded | RefitRoundEnded) or (
            isinstance(event, Planned) and not progress
        ):
            store.save(event.progress, state)

    federation = GridFederation(roll, store.run, state, store, store.as_stored)
    try:
        with events.heard_by(save):
            return coordinate(
                federation, settings, events, resume=progress, survey=federation.survey
            )
    except InputError:
        store.forget_the_statistics()
        raise


def _hand_over(roll: RollCall, store: RunStore) -> None:
    model_file, owed = store.model(), store.owed_the_model()
    assert model_file is not None
    content = wire.pack_model(model_file, store.run, store.model_is_no_better_than_chance())
    kind = wire.query_type(wire.MODEL_ACTION)
    if absent := roll.deliver(kind, content, owed, store.note_receipt):
        names = ", ".join(sorted(absent))
        log.warning("%s did not confirm the model; the same command offers it again", names)
    else:
        log.info("Every client has the model")
