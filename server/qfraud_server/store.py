"""The run store: one SQLite file, from which a run goes on after any kind of stop."""

import json
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.core.failures import StorageError
from qfraud.federation.coordinator import Best, Progress, RoundReport
from qfraud.model_api.model_file import MODEL_FILE_NAME
from qfraud.model_api.plan import Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.privacy.secure_aggregation.collector import Sealed
from qfraud.statistics.queries import Columns
from qfraud_server.federation import FederationState
from qfraud_server.secure_aggregation import Journal, Sum

STORE_FILE_NAME = "run.sqlite"
FORMAT_VERSION = 1

_TABLES = {
    "facts": "name TEXT PRIMARY KEY, value NOT NULL",
    "rounds": "number INTEGER PRIMARY KEY, finished_at REAL, report TEXT, clients TEXT",
    "clients": "name TEXT PRIMARY KEY, has_model INTEGER NOT NULL DEFAULT 0",
    # Those since the last checkpoint: sealed, and later with their values.
    "sums": "request TEXT PRIMARY KEY, survivors TEXT NOT NULL, sealed TEXT, total BLOB",
}


@dataclass(frozen=True)
class Checkpoint:
    progress: Progress
    standing: FederationState


class RunStore(Journal):
    def __init__(self, folder: Path, settings: TrainingSettings, overwrite: bool = False) -> None:
        """Take up the run in `folder`, or begin one.

        `overwrite` replaces a run that is finished or has other settings. One that could go on
        always does, so that a server which is restarted with the same command loses nothing.
        """
        self._path = folder / STORE_FILE_NAME
        if (folder / MODEL_FILE_NAME).exists() and not (overwrite or self._path.exists()):
            raise InputError(
                f"{folder} holds a model already; choose another --out, or add --overwrite"
            )
        with self._errors_named():
            self._database = sqlite3.connect(self._path, timeout=30, isolation_level=None)
        try:
            self._take_up(settings, overwrite)
        except BaseException:
            self.close()
            raise
        self.run = str(self._fact("run"))

    def _take_up(self, settings: TrainingSettings, overwrite: bool) -> None:
        ((version,),) = self._rows("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise InputError(f"{self._path} has a newer format than this qfraud reads; upgrade it")
        # With a write-ahead log, a reader never holds up a round.
        self._rows("PRAGMA journal_mode = WAL")
        self._rows("PRAGMA synchronous = FULL")
        if version:
            changes = _changes(json.loads(self._fact("settings")), settings)
            # Until features are agreed there is nothing to lose, and a setting may be the cause.
            if changes and not overwrite and self._fact("plan") is not None:
                raise InputError(
                    f"the run in {self._path.parent} has other settings ({changes}); "
                    "give the same ones, choose another --out, or add --overwrite"
                )
            under_way = self._fact("plan") is not None and self.model() is None
            if not changes and (under_way or not overwrite):
                return
        with self._transaction() as database:
            for table, columns in _TABLES.items():
                database.execute(f"DROP TABLE IF EXISTS {table}")
                database.execute(f"CREATE TABLE {table} ({columns})")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            self._set(run=secrets.token_hex(8), settings=settings.model_dump_json())

    def save(self, progress: Progress, standing: FederationState) -> None:
        """One transaction: a round is in the store whole, or not at all."""
        best, columns, clients = progress.best, standing.columns, standing.present
        assert columns
        with self._transaction() as database:
            database.execute("DELETE FROM sums")
            if progress.history:
                report = progress.history[-1]
                row = report.number, time.time(), json.dumps(vars(report)), json.dumps(clients)
                database.execute("INSERT INTO rounds VALUES (?, ?, ?, ?)", row)
            else:
                self._set(
                    plan=progress.plan.model_dump_json(),
                    columns=columns.model_dump_json(),
                    class_counts=json.dumps(progress.class_counts.tolist()),
                    judged_on=progress.evaluated_on,
                )
            self._set(
                weights=_to_bytes(progress.weights),
                best_weights=_to_bytes(best.weights),
                best=json.dumps([best.number, best.loss, best.rows]),
                present=json.dumps(clients),
                momenta=_to_bytes(standing.momenta),
            )
            names = [(name,) for name in clients]
            database.executemany("INSERT OR IGNORE INTO clients (name) VALUES (?)", names)

    def load(self) -> Checkpoint | None:
        facts = dict(self._rows("SELECT name, value FROM facts"))
        if "plan" not in facts:
            return None
        reports = self._rows("SELECT report FROM rounds ORDER BY number")
        with self._errors_named():
            number, loss, rows = json.loads(facts["best"])
            progress = Progress(
                Plan.model_validate_json(facts["plan"]),
                np.array(json.loads(facts["class_counts"])),
                facts["judged_on"],
                _from_bytes(facts["weights"]),
                Best(number, _from_bytes(facts["best_weights"]), loss, tuple(rows)),
                [RoundReport(**json.loads(report)) for (report,) in reports],
            )
            columns = Columns.model_validate_json(facts["columns"])
            momenta = _from_bytes(facts["momenta"])
            return Checkpoint(
                progress, FederationState(columns, json.loads(facts["present"]), momenta)
            )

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
            self._rows("PRAGMA user_version = 0")

    def finish(self, model_file: bytes) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM sums")
            self._set(model=model_file)

    def model(self) -> bytes | None:
        """The model file, once the run is finished."""
        model_file: bytes | None = self._fact("model")
        return model_file

    def owed_the_model(self) -> set[str]:
        return {name for (name,) in self._rows("SELECT name FROM clients WHERE NOT has_model")}

    def note_receipt(self, name: str) -> None:
        self._rows("REPLACE INTO clients VALUES (?, 1)", name)

    def close(self) -> None:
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

    @contextmanager
    def _errors_named(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise StorageError(
                f"cannot use the run store {self._path}: {error}. Its finished rounds are kept; "
                "if the disk is full, make room and give the same command again"
            ) from None
        except (sqlite3.DatabaseError, KeyError, ValueError, TypeError):
            raise InputError(
                f"{self._path} is damaged, or is not a run store; move it away to begin afresh"
            ) from None


def _changes(stored: dict[str, Any], settings: TrainingSettings) -> str:
    """A setting that the stored run did not know counts as having had its default."""
    before = TrainingSettings().model_dump(mode="json") | stored
    return "; ".join(
        f"{name} was {before[name]!r} and is now {value!r}"
        for name, value in settings.model_dump(mode="json").items()
        if value != before[name]
    )


def _to_bytes(weights: Floats) -> bytes:
    return weights.astype("<f8").tobytes()


def _from_bytes(data: bytes) -> Floats:
    return np.frombuffer(data, "<f8").copy()
