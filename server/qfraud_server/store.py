"""The run store: one SQLite file, from which a run goes on after any kind of stop."""

import json
import secrets
import sqlite3
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError, QFraudError
from qfraud.core.failures import StorageError
from qfraud.core.files import PRIVATE_MODE, narrow_mode
from qfraud.federation.events import Event, Logged
from qfraud.federation.messages import Pool
from qfraud.federation.progress import Best, Progress, Refit, RoundReport
from qfraud.model_api.model_file import MODEL_FILE_NAME
from qfraud.model_api.plan import Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.privacy.secure_aggregation.collector import Sealed
from qfraud.statistics.queries import Columns
from qfraud_server.federation import FederationState
from qfraud_server.secure_aggregation import Journal, Sum

STORE_FILE_NAME = "run.sqlite"
FORMAT_VERSION = 2

_TABLES = {
    "facts": "name TEXT PRIMARY KEY, value NOT NULL",
    "rounds": "number INTEGER PRIMARY KEY, finished_at REAL, report TEXT, clients TEXT",
    "clients": "name TEXT PRIMARY KEY, has_model INTEGER NOT NULL DEFAULT 0",
    # Those since the last checkpoint: sealed, and later with their values.
    "sums": "request TEXT PRIMARY KEY, survivors TEXT NOT NULL, sealed TEXT, total BLOB",
    "warnings": "time TEXT NOT NULL, message TEXT NOT NULL",  # since format 2
}
_PREVIOUS = "previous_"  # before the tables of a run that is being replaced


class _Found(NamedTuple):
    """A run in the store."""

    changes: str  # from its settings to those given
    has_plan: bool  # until then there is nothing to lose
    has_model: bool
    is_handing_over: bool

    def goes_on(self, overwrite: bool) -> bool:
        under_way = self.has_plan and (not self.has_model or self.is_handing_over)
        return not self.changes and (under_way or not overwrite)


class RunStore(Journal):
    def __init__(self, folder: Path, settings: TrainingSettings, overwrite: bool = False) -> None:
        """Take up the run in `folder`, or begin one.

        `overwrite` replaces a run that is finished or has other settings. One that could go on
        always does, so that a server which is restarted with the same command loses nothing.
        The replaced run is kept until its successor is finished, and can be taken up till then.
        """
        self._path, self._unsaved = folder / STORE_FILE_NAME, deque[tuple[str, str]]()
        if (folder / MODEL_FILE_NAME).exists() and not (overwrite or self._path.exists()):
            raise InputError(
                f"{folder} holds a model already; choose another --out, or add --overwrite"
            )
        _make_private(self._path)
        with self._errors_named():
            self._database = sqlite3.connect(self._path, timeout=30, isolation_level=None)
        try:
            self._take_up(settings, overwrite)
        except BaseException:
            self.close()
            raise
        self.run = str(self._fact("run"))
        self._spellings = {settings.model_dump_json(): self._fact("settings")}

    def _take_up(self, settings: TrainingSettings, overwrite: bool) -> None:
        ((version,),) = self._rows("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise InputError(f"{self._path} has a newer format than this qfraud reads; upgrade it")
        # With a write-ahead log, a reader never holds up a round.
        self._rows("PRAGMA journal_mode = WAL")
        self._rows("PRAGMA synchronous = FULL")
        with self._transaction():
            # Version 0 is an empty file, or a run that format 1 has given up.
            self._make_tables(afresh=version == 0)
            self._rows(f"PRAGMA user_version = {FORMAT_VERSION}")
            self._choose_run(settings, overwrite)

    def _choose_run(self, settings: TrainingSettings, overwrite: bool) -> None:
        latest, previous = self._found("", settings), self._found(_PREVIOUS, settings)
        if latest and latest.has_plan and latest.goes_on(overwrite):
            return
        if previous and previous.has_plan and previous.goes_on(overwrite):
            self._swap_runs()
            return
        if latest and latest.goes_on(overwrite):
            return
        if latest and latest.has_plan:  # before that, a setting may be why there is no plan
            if not overwrite:
                raise InputError(
                    f"the run in {self._path.parent} has other settings ({latest.changes}); "
                    "give the same ones, choose another --out, or add --overwrite"
                )
            if latest.has_model or not (previous and previous.has_model):
                self._swap_runs()
        self._make_tables(afresh=True)
        self._set(run=secrets.token_hex(8), settings=settings.model_dump_json())

    def _found(self, prefix: str, settings: TrainingSettings) -> _Found | None:
        if not self._rows("SELECT 1 FROM sqlite_master WHERE name = ?", f"{prefix}facts"):
            return None
        if not (facts := dict(self._rows(f"SELECT name, value FROM {prefix}facts"))):
            return None
        changes = _changes(json.loads(facts["settings"]), settings)
        return _Found(changes, "plan" in facts, "model" in facts, "handing_over" in facts)

    def _make_tables(self, prefix: str = "", *, afresh: bool = False) -> None:
        for table, columns in _TABLES.items():
            if afresh:
                self._rows(f"DROP TABLE IF EXISTS {prefix}{table}")
            self._rows(f"CREATE TABLE IF NOT EXISTS {prefix}{table} ({columns})")

    def _swap_runs(self) -> None:
        self._make_tables(_PREVIOUS)
        for table in _TABLES:
            for old, new in (("", "moving_"), (_PREVIOUS, ""), ("moving_", _PREVIOUS)):
                self._rows(f"ALTER TABLE {old}{table} RENAME TO {new}{table}")

    def save(self, progress: Progress, state: FederationState) -> None:
        """One transaction: a round is in the store whole, or not at all."""
        best, columns, clients = progress.best, state.columns, state.present
        assert columns
        with self._transaction() as database:
            database.execute("DELETE FROM sums")
            if refit := progress.refit:
                self._set(
                    refit_plan=refit.plan.model_dump_json(),
                    refit_rounds=str(refit.rounds_done),
                    validation_scores=_to_bytes(refit.validation),
                    test_scores=b"" if refit.test is None else _to_bytes(refit.test),
                )
            elif progress.history:
                report = progress.history[-1]
                row = report.number, time.time(), json.dumps(vars(report)), json.dumps(clients)
                database.execute("INSERT INTO rounds VALUES (?, ?, ?, ?)", row)
            else:
                self._set(
                    plan=progress.plan.model_dump_json(),
                    columns=columns.model_dump_json(),
                    class_counts=json.dumps(progress.class_counts.tolist()),
                    judged_on=progress.evaluated_on,
                    pool=state.pool.model_dump_json() if state.pool else "",
                )
            self._set(
                weights=_to_bytes(progress.weights),
                best_weights=_to_bytes(best.weights),
                best=json.dumps([best.number, best.loss, best.rows]),
                best_scores=b"" if best.scores is None else _to_bytes(best.scores),
                present=json.dumps(clients),
                momenta=_to_bytes(state.momenta),
            )
            names = [(name,) for name in clients]
            database.executemany("INSERT OR IGNORE INTO clients (name) VALUES (?)", names)

    def load(self) -> tuple[Progress, FederationState] | None:
        facts = dict(self._rows("SELECT name, value FROM facts"))
        if "plan" not in facts:
            return None
        reports = self._rows("SELECT report FROM rounds ORDER BY number")
        with self._errors_named():
            number, loss, rows = json.loads(facts["best"])
            scores = _histogram_sums(facts.get("best_scores"))
            if pool := Pool.model_validate_json(text) if (text := facts.get("pool")) else None:
                self._spellings[pool.model_dump_json()] = text
            progress = Progress(
                Plan.model_validate_json(facts["plan"]),
                np.array(json.loads(facts["class_counts"])),
                facts["judged_on"],
                _from_bytes(facts["weights"]),
                Best(number, _from_bytes(facts["best_weights"]), loss, tuple(rows), scores),
                [RoundReport(**json.loads(report)) for (report,) in reports],
                pool.profile if pool else None,
                _refit(facts) if "refit_plan" in facts else None,
            )
            columns = Columns.model_validate_json(facts["columns"])
            momenta = _from_bytes(facts["momenta"])
            self._spellings[progress.plan.model_dump_json()] = facts["plan"]
            self._spellings[columns.model_dump_json()] = facts["columns"]
            return progress, FederationState(columns, json.loads(facts["present"]), momenta, pool)

    def as_stored(self, text: str) -> str:
        """The settings, plan or columns as this run first spelled them, perhaps in format 1."""
        return str(self._spellings.get(text, text))

    def hear(self, event: Event) -> None:
        """Any thread may log, so a warning waits for the run's next transaction."""
        if isinstance(event, Logged) and event.is_warning:
            self._unsaved.append((event.time.isoformat(), event.message))

    def warnings(self) -> list[str]:
        """The run's first ones, each once, also from before a restart."""
        with self._transaction():
            pass
        first = "SELECT message FROM warnings GROUP BY message ORDER BY min(rowid) LIMIT 200"
        return [message for (message,) in self._rows(first)]

    def sum_for(self, request: str) -> Sealed | Sum | None:
        for _, survivors, sealed, total in self._rows(
            "SELECT * FROM sums WHERE request = ?", request
        ):
            with self._errors_named():
                if sealed:
                    return Sealed.model_validate_json(sealed)
                return Sum(_from_bytes(total), json.loads(survivors))
        return None

    def keep_sum(self, request: str, state: Sealed | Sum) -> None:
        row: tuple[str, str | None, bytes | None]
        if isinstance(state, Sealed):
            row = json.dumps(state.closing.survivors), state.model_dump_json(), None
        else:
            row = json.dumps(state.survivors), None, _to_bytes(state.values)
        with self._transaction() as database:
            database.execute("REPLACE INTO sums VALUES (?, ?, ?, ?)", (request, *row))

    def forget_the_statistics(self) -> None:
        """Its sums led to no plan, so the next start has to ask the banks again."""
        if self._fact("plan") is None:
            self._rows("DELETE FROM facts")

    def finish(self, model_file: bytes) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM sums")
            self._set(model=model_file, handing_over="yes")
            for table in _TABLES:
                database.execute(f"DROP TABLE IF EXISTS {_PREVIOUS}{table}")

    def end_handover(self) -> None:
        """From now on, `overwrite` replaces the run."""
        self._rows("DELETE FROM facts WHERE name = 'handing_over'")

    def model(self) -> bytes | None:
        """The model file, once the run is finished."""
        model_file: bytes | None = self._fact("model")
        return model_file

    def note_verdict(self, better_than_chance: bool | None) -> None:
        with self._transaction():
            self._set(better_than_chance=json.dumps(better_than_chance))

    def model_is_no_better_than_chance(self) -> bool:
        return json.loads(self._fact("better_than_chance") or "null") is False

    def owed_the_model(self) -> set[str]:
        return {name for (name,) in self._rows("SELECT name FROM clients WHERE NOT has_model")}

    def note_receipt(self, name: str) -> None:
        self._rows("REPLACE INTO clients VALUES (?, 1)", name)

    def close(self) -> None:
        if self._unsaved:
            with suppress(QFraudError):  # the log has them, and this error would hide the run's
                self.warnings()
        self._database.close()

    def _fact(self, name: str) -> Any:
        rows = self._rows("SELECT value FROM facts WHERE name = ?", name)
        return rows[0][0] if rows else None

    def _set(self, **facts: str | bytes) -> None:
        self._database.executemany("REPLACE INTO facts VALUES (?, ?)", facts.items())

    def _rows(self, statement: str, *values: str) -> list[Any]:
        with self._errors_named():
            return self._database.execute(statement, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._errors_named(), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield self._database
            while self._unsaved:
                self._database.execute(
                    "INSERT INTO warnings VALUES (?, ?)", self._unsaved.popleft()
                )

    @contextmanager
    def _errors_named(self) -> Iterator[None]:
        try:
            yield
        except InputError:  # which is also a ValueError
            raise
        except sqlite3.OperationalError as error:
            raise StorageError(
                f"cannot use the run store {self._path}: {error}. Its finished rounds are kept; "
                "if the disk is full, make room and give the same command again"
            ) from None
        except (sqlite3.DatabaseError, KeyError, ValueError, TypeError):
            raise InputError(
                f"{self._path} is damaged, or is not a run store; move it away to begin afresh"
            ) from None


def _make_private(path: Path) -> None:
    """SQLite gives a new write-ahead log and its index the mode of the database."""
    if not path.exists():
        with suppress(OSError):  # opening the store will name the cause
            path.touch(PRIVATE_MODE)
    for ending in ("", "-wal", "-shm"):
        narrow_mode(path.with_name(path.name + ending), PRIVATE_MODE)


def _changes(stored: dict[str, Any], settings: TrainingSettings) -> str:
    """A setting that the stored run did not know counts as having had its default."""
    before = TrainingSettings().model_dump(mode="json") | stored
    now = settings.model_dump(mode="json")
    pairs = ((name, before.get(name), now.get(name)) for name in now | before)
    return "; ".join(
        f"{name} was {old!r} and is now {new!r}"
        for name, old, new in pairs
        if old != new and (old, new) != ([], None)
    )


def _refit(facts: dict[str, Any]) -> Refit:
    return Refit(
        Plan.model_validate_json(facts["refit_plan"]),
        _from_bytes(facts["validation_scores"]).reshape(2, -1),
        _histogram_sums(facts["test_scores"]),
        int(facts["refit_rounds"]),
    )


def _histogram_sums(data: bytes | None) -> Floats | None:
    return _from_bytes(data).reshape(2, -1) if data else None


def _to_bytes(weights: Floats) -> bytes:
    return weights.astype("<f8").tobytes()


def _from_bytes(data: bytes) -> Floats:
    return np.frombuffer(data, "<f8").copy()
