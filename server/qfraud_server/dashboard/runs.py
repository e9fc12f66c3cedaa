"""Run folders as they are now. A file is read again only when it has changed."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from qfraud.backends.ibm.status import DeviceJob
from qfraud.core.errors import InputError
from qfraud.model_api.plan import Plan
from qfraud.report.results import Results
from qfraud.report.run_folder import (
    LIVE_FILE_NAME,
    LOG_FILE_NAME,
    PLAN_FILE_NAME,
    SUMMARY_FILE_NAME,
    read_results,
)
from qfraud_server.record.live import Client, Live, read_live
from qfraud_server.record.log_file import Follower

Content = TypeVar("Content")

LINES_KEPT = 10_000
MOST_RUNS = 200
DEPTH = 2
_DEAD_SECONDS = 30.0  # a run writes its state at least every few seconds
_SCAN_SECONDS = 3.0


class Line(NamedTuple):
    time: float
    level: str
    round: int | None
    client: str | None
    message: str
    is_round: bool


class _Followed(Generic[Content]):
    def __init__(self, path: Path, read: Callable[[Path], Content]) -> None:
        self._path, self._read = path, read
        self.stamp = ""
        self._content: Content | None = None

    def get(self) -> Content | None:
        try:
            status = self._path.stat()
        except (FileNotFoundError, NotADirectoryError):
            self.stamp = ""
            return None
        if (stamp := f"{status.st_ino}.{status.st_mtime_ns}") != self.stamp:
            self._content = self._read(self._path)
            self.stamp = stamp
        return self._content


class Run:
    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder
        self._live = _Followed(folder / LIVE_FILE_NAME, read_live)
        self._plan = _Followed(folder / PLAN_FILE_NAME, _read_plan)
        self._results = _Followed(folder / SUMMARY_FILE_NAME, lambda _: read_results(folder))
        self.live: Live | None = None
        self.plan: Plan | None = None
        self.results: Results | None = None
        self.problem: str | None = None  # why the folder cannot be shown
        self._forget_the_log("")

    def _forget_the_log(self, run: str) -> None:
        self._logged_run, self._log = run, Follower(self.folder / LOG_FILE_NAME)
        self.rounds: dict[int, dict[str, Any]] = {}
        self.lines: deque[Line] = deque(maxlen=LINES_KEPT)

    def refresh(self) -> "Run":
        try:
            live = self._live.get()
            # Until a run is finished, any results in its folder are those of the run before.
            self.results = self._results.get() if not live or live.stage == "finished" else None
            self.live = live
            if self.results and not live:
                self.live = _unrecorded(self.results, self.folder)
            self.plan = self.results.card.plan if self.results else self._plan.get()
            self._read_the_log(live.run if live else "")
            self.problem = None
        except (InputError, OSError) as error:
            self.live = self.results = self.plan = None
            self.problem = str(error)
        return self

    def _read_the_log(self, run: str) -> None:
        if run != self._logged_run or self._log.is_cut():
            self._forget_the_log(run)
        for entry in self._log.fresh():
            if entry.run == run:
                facts = entry.level, entry.round, entry.client, entry.message
                self.lines.append(Line(entry.time.timestamp(), *facts, bool(entry.figures)))
                if entry.figures and entry.round:
                    self.rounds[entry.round] = entry.figures

    @property
    def state(self) -> str:
        if (live := self.live) is None:
            return "unreadable" if self.problem else "empty"
        if live.stage == "finished":
            return "finished"
        is_dead = time.time() - live.updated_at > _DEAD_SECONDS
        return live.broke_off or ("silent" if is_dead else "running")

    @property
    def history(self) -> list[dict[str, Any]]:
        return self.results.history if self.results else list(self.rounds.values())

    @property
    def log_stamp(self) -> str:
        return f"{self._logged_run}.{self._log.offset}"

    def stamp(self, *facts: object) -> str:
        """It changes with the run, its results and `facts`."""
        pieces = self._logged_run, self._results.stamp if self.results else "", *facts
        return ".".join(map(str, pieces))


def _read_plan(path: Path) -> Plan:
    try:
        return Plan.model_validate_json(path.read_bytes())
    except ValueError:
        raise InputError(f"{path} is damaged, or its model is not installed") from None


def _unrecorded(results: Results, folder: Path) -> Live:
    """For a folder that has only the results."""
    summary, plan = results.summary, results.card.plan
    at, count = (folder / SUMMARY_FILE_NAME).stat().st_mtime, summary["clients"]
    live = Live("", plan.model, plan.preset, at, at, count, count, summary.get("privacy", {}))
    live.stage, live.ended_at, live.kept = "finished", at, results.card.best_round
    live.round = live.rounds = summary["rounds"]
    live.clients = {name: Client(backend=text) for name, text in summary["backends"].items()}
    for job in map(dict, summary["device_jobs"]):
        client = live.clients[job.pop("client")]
        client.jobs += (DeviceJob.model_validate(job),)
    return live


class Runs:
    """A folder is a run, or else holds runs up to `depth` levels down. New ones are noticed."""

    def __init__(self, folders: Sequence[Path], depth: int = DEPTH) -> None:
        self._folders, self._depth = folders, depth
        self._runs: dict[str, Run] = {}
        self._scan_due = 0.0

    def current(self) -> dict[str, Run]:
        if time.monotonic() >= self._scan_due:
            found = [run for top in self._folders for run in [*_runs_in(top, self._depth)] or [top]]
            folders = list(dict.fromkeys(folder.resolve() for folder in found))[:MOST_RUNS]
            common = Path(os.path.commonpath([folder.parent for folder in folders]))
            names = (os.fsencode(f.relative_to(common)).decode(errors="replace") for f in folders)
            known = {(run.name, run.folder): run for run in self._runs.values()}
            named = zip(names, folders, strict=True)
            self._runs = {pair[0]: known.get(pair) or Run(*pair) for pair in named}
            self._scan_due = time.monotonic() + _SCAN_SECONDS
        return self._runs

    def refreshed(self) -> list[Run]:
        return [run.refresh() for run in self.current().values()]


def _runs_in(folder: Path, depth: int) -> Iterator[Path]:
    with suppress(OSError):
        if any((folder / name).is_file() for name in (LIVE_FILE_NAME, SUMMARY_FILE_NAME)):
            yield folder
        elif depth:
            for inner in sorted(filter(Path.is_dir, folder.iterdir())):
                yield from _runs_in(inner, depth - 1)
