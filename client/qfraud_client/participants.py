"""The participant that a client's own settings call for."""

from pathlib import Path

from qfraud.backends import BackendChoice, make_backend
from qfraud.backends.choice import CANNOT_TRAIN
from qfraud.core.errors import InputError
from qfraud.data.rows import Rows
from qfraud.federation.participant import Participant
from qfraud_client.seeded import SeededParticipant


def make_participant(
    name: str,
    rows: Rows,
    test: Rows,
    choice: BackendChoice,
    state_folder: Path | None = None,
    *,
    new_run: bool = False,
) -> Participant:
    """`state_folder` is where the client may keep what has to outlive a restart.

    A spent budget for a device stops a `new_run`. Otherwise the client goes on without new jobs.
    """
    if choice.backend == "ibm":
        raise InputError(CANNOT_TRAIN)
    if not choice.has_ibm_role:
        return SeededParticipant(name, rows, test, make_backend(choice))

    from qfraud_client.ibm_role import IbmParticipant

    participant = IbmParticipant(name, rows, test, make_backend(choice), state_folder)
    if new_run:
        participant.require_budget()
    return participant
