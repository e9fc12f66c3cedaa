"""A hub on loopback, with its kits."""

from contextlib import ExitStack, closing

import numpy as np
from flwr.app import Message

from benchmarks.deployment.processes import LOOPBACK
from qfraud.federation import kits, wire
from qfraud.federation.link import Address
from qfraud_client.connection import Connection
from qfraud_server.hub import listener
from qfraud_server.hub.fleet_api import FleetApi
from qfraud_server.hub.grid import HubGrid
from qfraud_server.hub.roster import Roster
from qfraud_server.provision import certificates
from qfraud_server.provision.folder import kit_folder, provision
from qfraud_server.provision.settings import ProvisionSettings

LIMIT = 20_000


class Hub(ExitStack):
    def __init__(self, root):
        super().__init__()
        self.root = root
        self.provision(host=LOOPBACK, client=("a", "b"))

    def provision(self, **wanted):
        provision(self.root, ProvisionSettings(**wanted))

    def start(self, lost_after=2.0):
        roster = Roster(self.root / "server")
        self.grid = HubGrid(roster, lost_after)
        api = FleetApi(self.grid, roster, LIMIT)
        self.listener = listener.Listener(api, self.root / "server", Address(LOOPBACK, 0))
        self.enter_context(closing(self.listener)).start()
        return self

    def kit(self, name):
        return kits.ClientKit.read(kit_folder(self.root, name))

    def dial(self, kit, max_bytes=LIMIT):
        return self.enter_context(closing(Connection(kit, self.listener.address, max_bytes)))

    def joined(self, name, **options):
        connection = self.dial(self.kit(name), **options)
        connection.join()
        return connection

    def ask(self, connection, numbers=1):
        content = wire.pack_numbers(np.zeros(numbers))
        return self.grid.push_messages([Message(content, connection.node, "query")])

    def certify(self, days=30, host=LOOPBACK):
        vault, server = self.root / "authority", self.root / "server"
        key = kits.read_private_key(server / kits.KEY).public_key()
        signer = (
            kits.read_certificate(vault / kits.AUTHORITY),
            kits.read_private_key(vault / kits.KEY),
        )
        certificate = certificates.server_certificate(key, [host], *signer, days)
        certificates.write_certificate(server / kits.CERTIFICATE, certificate)
