"""A simulation that leaves a run folder, which the dashboard can follow."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from qfraud.core.errors import InputError
from qfraud.core.process import sole_use_of
from qfraud.federation.events import Event, Events, Planned
from qfraud.federation.progress import Outcome
from qfraud.model_api.settings import TrainingSettings
from qfraud.report.run_folder import RECORD_FILE_NAMES, check_run_folder, write_run_folder
from qfraud_server.record.previous import PreviousRecord
from qfraud_server.record.recorder import Recorder


@contextmanager
def recorded(
    folder: Path | None, settings: TrainingSettings, clients: int, overwrite: bool, events: Events
) -> Iterator[Callable[[Outcome, dict[str, Any]], None]]:
    """Gives the function that writes the results. With no `folder`, nothing is kept."""
    if folder is None:
        yield lambda outcome, summary: None
        return
    recorder = Recorder(folder, secrets.token_hex(8), settings, clients, clients)
    was_there, held = folder.exists(), ExitStack()

    def take_folder(event: Event) -> None:
        """Only once the features are agreed, by when most input is checked."""
        if isinstance(event, Planned):
            held.enter_context(sole_use_of(folder))
            check_run_folder(folder, overwrite)  # another run may have taken it meanwhile
            held.push(leave_no_trace_of_bad_input)
            recorder.open()

    def leave_no_trace_of_bad_input(kind: Any, error: BaseException | None, trace: Any) -> None:
        if isinstance(error, InputError) and not recorder.rounds_done:
            with suppress(OSError):
                for name in RECORD_FILE_NAMES:
                    (folder / name).unlink(missing_ok=True)
                PreviousRecord(folder).put_back()
                if not was_there:
                    folder.rmdir()

    def finish(outcome: Outcome, summary: dict[str, Any]) -> None:
        write_run_folder(folder, outcome, summary)
        recorder.finished(outcome)

    with held, recorder.recording(events), events.heard_by(take_folder):
        yield finish
