"""A whole client, and a server that wants its numbers alone. The test plays the server's part."""

import json
import threading
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from flwr.app import Message, RecordDict

from benchmarks.deployment.processes import wait_until
from qfraud.core.errors import InputError
from qfraud.core.failures import Failure
from qfraud.federation import kits, signatures, wire
from qfraud.federation.messages import RunConfig
from qfraud.model_api.settings import TrainingSettings
from qfraud.privacy.secure_aggregation.collector import Collector
from qfraud.privacy.secure_aggregation.member import Member
from qfraud.privacy.secure_aggregation.steps import Dealt, Greeting, Revealed
from qfraud.statistics.queries import ClassCounts, Columns
from qfraud_client.peer_share import PeerShare
from qfraud_client.settings import ClientSettings
from qfraud_client.take_part import take_part
from qfraud_server.agreement import agreed_columns
from tests.support.hub import Hub
from tests.support.tables import transactions


class RefusalError(Exception):
    pass


class Server(Hub):
    """Bank a is a real client. Its peers answer with zeros, so their sum is a's own counts."""

    @contextmanager
    def bank_a(self, **options):
        data, self.out = self.root.parent / "a.csv", self.root.parent / "out"
        transactions(500).to_csv(data, index=False)
        settings = ClientSettings(server=str(self.listener.address), patience=0.1, **options)

        def client():
            with suppress(InputError):  # it is ended by another process with the same kit
                take_part([data], [], self.root / "clients" / "a", self.out, settings)

        (thread := threading.Thread(target=client, daemon=True)).start()
        wait_until(self.grid.get_node_ids, 60, lambda: "the client")
        try:
            yield
        finally:
            second = self.joined("a")
            thread.join(30)
            second.leave()

    def call(self, action, content):
        request = Message(content, self.grid.mailbox("a").node, wire.query_type(action))
        (reply,) = self.grid.send_and_receive([request], timeout=60)
        if reply.has_error():
            raise RefusalError(Failure(reply.error.code).name)
        return reply.content

    def roster(self):
        return self.grid.signed_roster()

    def keys(self, *names):
        return {name: self.kit(name).key for name in names}

    def greet(self, roster):
        shown = wire.pack_step(roster) if roster else RecordDict()
        return wire.unpack_step(self.call(wire.GREET_ACTION, shown), Greeting)

    def counts_of_a(self, greeting, signers, rows=500):
        """`signers` has the key that signs for each peer."""
        peers = {name: Member(name) for name in signers}
        greetings = {
            n: signatures.sign_greeting(n, m.greet(), signers[n]) for n, m in peers.items()
        }
        collector = Collector(greetings | {"a": greeting}, 6)
        dealt = self.call(wire.DEAL_ACTION, wire.pack_step(collector.invitation("a")))
        collector.take_shares("a", wire.unpack_step(dealt, Dealt))
        for name, peer in peers.items():
            classes = PeerShare(rows, rows, 0).classes
            collector.take_shares(name, peer.deal(collector.invitation(name), classes))
        offer = wire.unpack_facts(self.call(wire.COLUMNS_ACTION, RecordDict()), Columns)
        terms = wire.Terms("run", agreed_columns({"a": offer}))
        config = wire.pack_run_config(RunConfig(TrainingSettings()), terms)
        query = wire.pack_step(
            collector.delivery("a"), wire.pack_query(config, ClassCounts(), None)
        )
        collector.take_vector("a", wire.unpack_masked(self.call(wire.SUM_ACTION, query)))
        for name, peer in peers.items():
            collector.take_vector(name, peer.mask(collector.delivery(name), np.zeros(6)))
        sealed = collector.seal()
        revealed = {name: peer.reveal(sealed.closing) for name, peer in peers.items()}
        shares = self.call(wire.UNMASK_ACTION, wire.pack_step(sealed.closing))
        return sealed.open(revealed | {"a": wire.unpack_step(shares, Revealed)}).values()

    def audit(self):
        return [json.loads(line) for line in (self.out / "audit.jsonl").read_text().splitlines()]

    def pin(self, name):
        return f"{name}={kits.fingerprint(self.roster().banks[name])}"


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "kits") as server:
        server.provision(client=("c", "d"))
        yield server.start(lost_after=1.0)


@contextmanager
def refused(server, caplog, words):
    with pytest.raises(RefusalError, match="BAD_GROUP"):
        yield
    assert words in caplog.text
    assert not any(line["from_rows"] for line in server.audit())


def test_a_bank_joins_its_real_peers_and_names_them_when_they_change(server, caplog):
    with server.bank_a():
        greeting = server.greet(server.roster())
        for names in ("bc", "bc", "bcd"):
            assert server.counts_of_a(greeting, server.keys(*names)).sum() > 100
    lines = [line for line in server.audit() if line["kind"] == "peers"]
    assert [[f"{n}={mark}" for n, mark in line["peers"].items()] for line in lines] == [
        [server.pin(name) for name in names] for names in ("bc", "bcd")
    ]
    assert [line["roster"] for line in lines] == [2, 2]
    assert [caplog.text.count(server.pin(name)) for name in "bcd"] == [1, 1, 1]


def test_a_swapped_key_is_refused(server, caplog):
    own = kits.read_private_key(server.root / "server" / kits.KEY)
    with server.bank_a(), refused(server, caplog, "key for 'c' that it has not signed"):
        server.counts_of_a(server.greet(server.roster()), server.keys("b") | {"c": own})


def test_an_invented_bank_is_refused(server, caplog):
    own = kits.read_private_key(server.root / "server" / kits.KEY)
    with server.bank_a(), refused(server, caplog, "which roster 2 lacks"):
        server.counts_of_a(server.greet(server.roster()), {"x": own, "y": own})


@pytest.mark.parametrize("how", ["padded", "signed by the server", "left out"])
def test_the_server_cannot_bring_a_roster_of_its_own_or_none(server, caplog, how):
    own, real = kits.read_private_key(server.root / "server" / kits.KEY), server.roster()
    banks = real.banks | dict.fromkeys("xy", kits.public_text(own.public_key()))
    roster, words = {
        "padded": (real.changed(banks=banks), "not signed by the authority"),
        "signed by the server": (signatures.sign_roster(9, banks, own), "not signed by the auth"),
        "left out": (None, "has no signed roster"),
    }[how]
    with server.bank_a():
        with refused(server, caplog, words):
            server.greet(roster)
        with refused(server, caplog, "has shown no signed roster"):
            server.counts_of_a(Member("a").greet(), {"x": own, "y": own})


def test_a_replayed_roster_is_refused_even_after_a_restart(server, caplog):
    old, stolen = server.roster(), server.keys("c", "d")
    with server.bank_a():
        server.greet(old)
        server.provision(revoke="c", replace="d")
        greeting = server.greet(server.roster())
    with server.bank_a():
        with refused(server, caplog, "offers roster 2 in place of roster 3"):
            server.counts_of_a(server.greet(old), stolen)
        with refused(server, caplog, "'c', which roster 3 lacks"):
            server.counts_of_a(greeting, stolen)
        with refused(server, caplog, "key for 'd' that it has not signed"):
            server.counts_of_a(greeting, server.keys("b") | {"d": stolen["d"]})


def test_pins_hold_against_the_authority_itself(server, caplog):
    with server.bank_a(peer=tuple(map(server.pin, "bcd"))):
        server.provision(client="e", replace="d")
        greeting = server.greet(server.roster())
        for stranger in "de":
            with refused(server, caplog, f"{server.pin(stranger)}', which no --peer names"):
                server.counts_of_a(greeting, server.keys("b", stranger))
        assert server.counts_of_a(greeting, server.keys("b", "c")).sum() > 100


def test_a_pin_needs_a_name_and_a_fingerprint():
    with pytest.raises(InputError, match="NAME=FINGERPRINT"):
        ClientSettings.parse({"peer": "north"})


def test_two_banks_of_one_row_do_not_make_a_group(server, caplog):
    with server.bank_a(), refused(server, caplog, "'b', 'c', have too few rows"):
        server.counts_of_a(server.greet(server.roster()), server.keys("b", "c"), rows=1)
    with server.bank_a(min_peer_share=0):
        assert server.counts_of_a(server.greet(server.roster()), server.keys("b", "c"), 1).any()
