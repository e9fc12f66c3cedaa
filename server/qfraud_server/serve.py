"""A whole server: the hub, with the ServerApp in the same process."""

import logging
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from qfraud.core.errors import InputError
from qfraud.core.process import heartbeat_file
from qfraud.federation import kits
from qfraud.federation.events import Events
from qfraud.federation.link import MEGABYTE, Address
from qfraud.federation.planning import start_model
from qfraud.model_api.settings import TrainingSettings
from qfraud_server.hub.fleet_api import FleetApi
from qfraud_server.hub.grid import HubGrid
from qfraud_server.hub.listener import Listener
from qfraud_server.hub.roster import Roster
from qfraud_server.settings import ServerSettings
from qfraud_server.stored_run import stored_run

log = logging.getLogger(__name__)


def serve(
    kit: Path, folder: Path, settings: ServerSettings, events: Events, overwrite: bool = False
) -> None:
    start_model(TrainingSettings.pick(settings))  # refused before any client has waited
    roster = Roster(kit)
    if not (allowed := len(roster.current().names)) and settings.clients is None:
        raise InputError(f"the kit {kit} allows no client yet; add some, or give --clients")
    attendance, training = settings.among(allowed), TrainingSettings.pick(settings)
    if (attendance.clients or 0) > allowed:
        log.warning("The kit allows only %d of the %d clients so far", allowed, attendance.clients)
    if roster.current().signed is None and training.masks_sums(attendance.clients or allowed):
        raise InputError(
            f"the kit {kit} has no signed roster, which banks need for secure aggregation. Run "
            "qfraud provision DIR once more, with the authority's folder in DIR, and use the new "
            "server/kit.json. The banks' kits stay as they are"
        )
    _mention_keys_nearby(kit)
    grid = HubGrid(roster, settings.lost_after)
    grid.max_message_mb = settings.max_message_mb
    api = FleetApi(grid, roster, settings.max_message_mb * MEGABYTE)
    with ExitStack() as stack:
        listener = stack.enter_context(closing(Listener(api, kit, Address.parse(settings.listen))))
        dashboard = None
        if settings.dashboard:
            from qfraud_server.dashboard.hosting import Dashboard

            dashboard = Dashboard([folder], settings, listener.is_healthy, depth=0)
            stack.callback(dashboard.close)
        app = stack.enter_context(
            stored_run(folder, training, attendance, overwrite, events, grid.presence)
        )
        listener.start()
        log.info(
            "Listening on %s for %s clients; %s make a quorum",
            *(listener.address, attendance.clients, attendance.quorum),
        )
        if dashboard:
            dashboard.start()
        with heartbeat_file(folder, listener.is_healthy):
            grid.serve(app)


def _mention_keys_nearby(kit: Path) -> None:
    root = kit.resolve().parent
    keys = {"authority": f"authority/{kits.KEY}", "clients": f"clients/*/{kits.KEY}"}
    with suppress(OSError):  # what this user cannot read is not in reach
        if near := [str(root / name) for name, files in keys.items() if any(root.glob(files))]:
            log.info(
                "Whoever gets into this machine could invent banks with the keys in %s. "
                "Outside a trial, keep them elsewhere",
                " and ".join(near),
            )
