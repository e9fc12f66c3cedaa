"""The one ServerApp."""

import logging
from collections.abc import Callable

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from qfraud.core.errors import InputError
from qfraud.federation import wire
from qfraud.federation.coordinator import Outcome, RoundReport, coordinate
from qfraud.model_api.settings import TrainingSettings
from qfraud_server.federation import GridFederation
from qfraud_server.roll_call import RollCall
from qfraud_server.settings import Attendance
from qfraud_server.store import RunStore

log = logging.getLogger(__name__)


def build_server_app(
    settings: TrainingSettings,
    on_round: Callable[[RoundReport], None],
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
        roll = RollCall(grid, attendance or _everyone(grid))
        if clear := settings.needs_in_the_clear(roll.clients):
            what, why = clear
            seen = "update" if what == "updates" else "statistics and updates"
            needed = f"; each client needs --allow-clear {what}" if store else ""
            log.warning("The server will see each bank's %s, as %s%s", seen, why, needed)
        if store is None:
            on_finish(coordinate(GridFederation(roll), settings, on_round))
            return
        if store.model() is None:
            outcome = _train(roll, store, settings, on_round)
            on_finish(outcome)
            store.finish(outcome.model.to_bytes())
        else:
            log.info("This run is finished; --overwrite would begin another")
        _hand_over(roll, store)

    return app


def _everyone(grid: Grid) -> Attendance:
    count = len(list(grid.get_node_ids()))
    return Attendance(clients=count, quorum=count, round_deadline=7 * 86_400, patience=0)


def _train(
    roll: RollCall,
    store: RunStore,
    settings: TrainingSettings,
    on_round: Callable[[RoundReport], None],
) -> Outcome:
    saved = store.load()
    if saved:
        log.info("Resuming run %s after round %d", store.run, len(saved.progress.history))
    roll.gather(saved.standing.present if saved else ())
    federation = GridFederation(roll, store.run, saved.standing if saved else None, store)
    try:
        return coordinate(
            federation,
            settings,
            on_round,
            resume=saved.progress if saved else None,
            on_progress=lambda progress: store.save(progress, federation.standing),
        )
    except InputError:
        store.forget_the_statistics()
        raise


def _hand_over(roll: RollCall, store: RunStore) -> None:
    model_file, owed = store.model(), store.owed_the_model()
    assert model_file is not None
    content = wire.pack_model(model_file)
    if absent := roll.deliver(
        wire.query_type(wire.MODEL_ACTION), content, owed, store.note_receipt
    ):
        log.warning(
            "%s did not confirm the model; the same command offers it again",
            ", ".join(sorted(absent)),
        )
    else:
        log.info("Every client has the model")
