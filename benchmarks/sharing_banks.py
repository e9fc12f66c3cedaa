"""Banks that exchange signals over the in-process grid, with nothing else of a run."""

import numpy as np
from flwr.serverapp import ServerApp

from qfraud.backends import make_backend
from qfraud.data.keys import NO_KEY
from qfraud.data.rows import Rows
from qfraud.data.schema import Schema, Timeline
from qfraud.features.history.spec import HistorySpec, usual_aggregates
from qfraud.federation.events import Events
from qfraud.federation.participant import Participant
from qfraud.model_api.settings import TrainingSettings
from qfraud_client.app import build_client_app
from qfraud_client.settings import Consent
from qfraud_client.state import ClientState
from qfraud_lab.grid import run_in_process
from qfraud_server.federation import GridFederation
from qfraud_server.roll_call import RollCall
from qfraud_server.settings import Attendance

TIMELINE = Timeline(
    entities=(("card",), ("shop",)),
    time=("time",),
    clock="seconds",
    amount="amount",
    label_time="known",
    no_features=("card", "known", "shop"),
)
SPEC = HistorySpec(aggregates=tuple(usual_aggregates(TIMELINE, (), ["shop"], labels=True)))


def sharing_bank(name, table, folder=None, allowed=("shop",), on_error=None):
    """A participant and its app. The table has a `label`, and the timeline's columns."""
    frame = table.drop(columns="label").astype({"time": float, "amount": float, "known": float})
    frame[["card", "shop"]] = frame[["card", "shop"]].astype(float).replace(NO_KEY, np.nan)
    rows = Rows(frame, table.label.to_numpy(np.int8), "time", schema=Schema(timeline=TIMELINE))
    bank = Participant(name, rows, rows.take(slice(0)), make_backend())
    if folder:
        (folder := folder / name).mkdir(exist_ok=True)
    state, consent = folder and ClientState(folder), Consent(allow_shared=allowed)
    return bank, build_client_app(bank, on_error or _raise, consent=consent, state=state)


def _raise(error):
    raise error


def exchange(apps, quorum=None):
    server = ServerApp()

    @server.main()
    def main(grid, context):
        attendance = Attendance(clients=len(apps), quorum=quorum or len(apps), patience=0)
        federation = GridFederation(RollCall(grid, attendance, Events()), "run")
        federation.use_history(SPEC)
        federation.share_signals(TrainingSettings(shared="shop"))

    run_in_process(server, apps)
