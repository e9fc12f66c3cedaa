"""The participant that a client's own settings call for."""

from pathlib import Path

from qfraud.backends import BackendChoice, make_backend
from qfraud.data.rows import Rows
from qfraud.training.participant import Participant


def make_participant(
    name: str, rows: Rows, test: Rows, choice: BackendChoice, state_folder: Path | None = None
) -> Participant:
    """`state_folder` is where the client may keep what has to outlive a restart."""
    return Participant(name, rows, test, make_backend(choice))
