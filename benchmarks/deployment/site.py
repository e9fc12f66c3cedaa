"""Kits and shards of the embedded sample, and the commands that run a deployment on them."""

import json
import sqlite3
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.deployment.processes import LOOPBACK, Process, Processes, free_port
from qfraud.data.shard_file import ROWS_FILE_NAME, TEST_FILE_NAME
from qfraud_lab.sample import SAMPLE_FRAUD_RATE, SAMPLE_PATH
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.shard_folder import SERVER_CONFIG, write_shards
from qfraud_lab.simulation import load_banks
from qfraud_server.provision.folder import kit_folder, provision
from qfraud_server.provision.settings import ProvisionSettings
from qfraud_server.store import STORE_FILE_NAME

QFRAUD = (sys.executable, "-m", "qfraud_cli")


class StoredRound(NamedTuple):
    number: int
    finished_at: float
    report: dict[str, Any]
    clients: list[str]


class Site(Processes):
    def __init__(self, root: Path, clients: int, rounds: int, *, secure: bool = True) -> None:
        super().__init__(root / "logs")
        self.root, self.kits, self.run = root, root / "kits", root / "run"
        self.settings = SimulationSettings(
            clients=clients,
            rounds=rounds,
            fraud_rate=SAMPLE_FRAUD_RATE,
            secure_sums=None if secure else False,
        )
        self.banks = load_banks([SAMPLE_PATH], [], self.settings)
        self.names = [shard.name for shard in self.banks.shards]
        self.allow_clear, _ = self.settings.needs_in_the_clear(clients) or ("nothing", "")
        self.port = free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        self.server_config = root / "shards" / SERVER_CONFIG
        write_shards(root / "shards", self.banks, self.settings)
        if not secure:
            with self.server_config.open("a") as config:
                config.write("secure-sums = false\n")
        provision(self.kits, ProvisionSettings(host=(LOOPBACK,), client=tuple(self.names)))

    def kit(self, name: str) -> Path:
        return kit_folder(self.kits, name)

    def files(self, name: str) -> tuple[Path, Path]:
        folder = self.root / "shards" / name
        return folder / ROWS_FILE_NAME, folder / TEST_FILE_NAME

    def out(self, name: str) -> Path:
        return self.root / "banks" / name

    def server(self, *options: object, launcher: Sequence[object] = QFRAUD) -> Process:
        """A later option takes the place of an earlier one."""
        return self.start(
            "server",
            *(*launcher, "server", "--kit", self.kits / "server", "--out", self.run),
            *("--listen", self.address, "--config", self.server_config),
            *("--rounds", self.settings.rounds, *options),
        )

    def client(self, name: str, *options: object, launcher: Sequence[object] = QFRAUD) -> Process:
        data, test = self.files(name)
        options = ("--allow-clear", self.allow_clear, *options)
        return self.start(
            name,
            *(*launcher, "client", data, "--test", test, "--kit", self.kit(name)),
            *("--server", self.address, "--out", self.out(name), *options),
        )

    def rounds(self) -> list[StoredRound]:
        """Read as any other program would, while the server runs."""
        address = f"{(self.run / STORE_FILE_NAME).as_uri()}?mode=ro"
        try:
            with closing(sqlite3.connect(address, uri=True)) as store:
                rows = store.execute("SELECT * FROM rounds ORDER BY number").fetchall()
        except sqlite3.OperationalError:  # not made yet
            return []
        return [
            StoredRound(n, at, json.loads(report), json.loads(who)) for n, at, report, who in rows
        ]
