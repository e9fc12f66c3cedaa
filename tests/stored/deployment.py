"""A stored deployment, started again with the commands that began it."""

from benchmarks.deployment.processes import LOOPBACK, Processes, free_port
from qfraud_server.provision.folder import provision
from qfraud_server.provision.settings import ProvisionSettings
from tests.stored.fresh_keys import write_kits
from tests.stored.samples import BANKS, QFRAUD, STORED, read_lines, unpacked

_SMALL_QTGNN = ["--model", "qtgnn", "--qubits", 3, "--hidden-units", 1, "--local-steps", 3]
_TRAINING = {
    "table": ["--strategy", "fedadam"],
    "graph": _SMALL_QTGNN,
    "private": ["--epsilon", 50],
}
_IBM_ROLE = [
    "--ibm-device",
    "FakeGuadalupeV2",
    "--ibm-round",
    1,
    "--ibm-rows",
    2,
    "--ibm-shots",
    64,
]


class Deployment(Processes):
    def __init__(self, name, root):
        super().__init__(root / "logs")
        self.name, self.address = name, f"{LOOPBACK}:{free_port()}"
        self.folder = unpacked(f"deployments/{name}", root / name)
        self.run, self.kits = self.folder / "server", write_kits(root / "kits", BANKS)
        provision(self.kits, ProvisionSettings())  # the step of the upgrade that signs the roster
        self._shards = STORED / "shards" / ("graph" if name == "graph" else "table")
        self.audit_before = {bank: self.audit(bank) for bank in BANKS}

    def server_command(self):
        return [
            *("server", "--kit", self.kits / "server", "--out", self.run, "--no-dashboard"),
            *("--listen", self.address, "--config", self._shards / "server.toml"),
            *("--rounds", 5, *_TRAINING[self.name]),
        ]

    def server(self, *options):
        return self.start("server", *QFRAUD, *self.server_command(), *options)

    def client(self, bank, *options):
        role = _IBM_ROLE if (self.name, bank) == ("table", "bank-03") else []
        shard, kit = self._shards / bank, self.kits / "clients" / bank
        return self.start(
            bank,
            *(*QFRAUD, "client", shard / "data.parquet", "--test", shard / "test.parquet"),
            *("--kit", kit, "--server", self.address, "--out", self.folder / bank, *role, *options),
        )

    def finish(self, *client_options):
        server = self.server("--patience", 60, "--join-wait", 180)
        clients = [self.client(bank, *client_options) for bank in BANKS]
        for process in (*clients, server):
            assert process.exit_code() == 0, process.output + server.output

    def audit(self, bank):
        return read_lines(self.folder / bank / "audit.jsonl")

    def sent_since(self, bank):
        return self.audit(bank)[len(self.audit_before[bank]) :]

    def rounds_sent_since(self, bank):
        return [line["round"] for line in self.sent_since(bank) if line["kind"] == "update"]
