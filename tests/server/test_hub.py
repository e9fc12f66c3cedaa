"""The hub's guards and mailboxes, over real TLS on loopback."""

import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from flwr.app import Message, RecordDict

from benchmarks.deployment.processes import LOOPBACK
from qfraud.core.errors import InputError, QFraudError
from qfraud.core.failures import LimitError
from qfraud.federation import kits, link, wire
from qfraud_client.connection import RefusedError, UnreachableError
from qfraud_client.node import Node
from qfraud_server.hub import listener
from qfraud_server.provision import certificates
from tests.support.hub import LIMIT, Hub


@pytest.fixture
def unstarted(tmp_path):
    with Hub(tmp_path / "kits") as hub:
        yield hub


@pytest.fixture
def hub(unstarted):
    return unstarted.start()


def answer(request, numbers=1):
    return Message(wire.pack_numbers(np.ones(numbers)), reply_to=request)


def test_a_request_waits_for_a_restarted_node_and_is_answered_once(hub):
    first = hub.joined("a")
    keys = hub.ask(first)
    first.pull()
    second = hub.joined("a")
    request = second.pull()
    second.push(answer(request))
    second.push(answer(request, 2))
    (reply,) = hub.grid.pull_messages(keys)
    assert wire.unpack_numbers(reply.content).tolist() == [1]
    with pytest.raises(RefusedError, match="another process has joined with the same kit"):
        first.pull()


def test_a_late_reply_is_dropped_and_its_sender_is_not_waited_for(hub, caplog):
    node = hub.joined("a")
    old = hub.ask(node)
    request = node.pull()
    hub.grid.withdraw(old)
    assert hub.grid.get_node_ids() == []
    new = hub.ask(node)
    node.push(answer(request))
    assert hub.grid.pull_messages(old + new) == []
    assert hub.grid.get_node_ids() == [node.node]
    assert "a replied after its step had closed" in caplog.text


def test_a_silent_node_is_lost_and_one_that_computes_is_not(unstarted):
    hub = unstarted.start(lost_after=1.0)
    hub.joined("b")
    busy, seen = hub.joined("a"), []

    def slow_app(request, context):
        time.sleep(1.5)
        seen.append(hub.grid.get_node_ids())
        return answer(request)

    hub.ask(busy)
    Node(busy, patience=5).run(slow_app, lambda: bool(seen))
    assert seen == [[busy.node]]
    assert hub.grid.get_node_ids() == []  # it has said goodbye


def test_keys_are_added_and_revoked_without_a_restart(hub, tmp_path):
    stranger = replace(hub.kit("a"), key=certificates.key_at(tmp_path / "stranger.pem"))
    with pytest.raises(RefusedError, match="not on the server's list"):
        hub.dial(stranger).join()
    hub.provision(client="c")
    node = hub.joined("c")
    assert hub.grid.get_node_ids() == [node.node]
    hub.ask(node)
    hub.provision(revoke="c")
    assert hub.grid.get_node_ids() == []
    for call in (node.pull, node.join):
        with pytest.raises(RefusedError, match="its key is revoked"):
            call()


def test_a_damaged_list_leaves_the_last_good_one_in_force(hub, caplog):
    (hub.root / "server" / kits.CARD).write_text("{")
    assert [hub.joined("a").node] == hub.grid.get_node_ids()
    assert "stays as it was" in caplog.text


def test_a_public_key_alone_is_not_enough(hub):
    connection = hub.dial(hub.kit("b"))
    connection._signer._public_key_bytes = kits.public_text(hub.kit("a").key.public_key()).encode()
    with pytest.raises(RefusedError, match="signature is not that of the key"):
        connection.join()


def test_no_node_can_speak_for_another(hub):
    a, b = hub.joined("a"), hub.joined("b")
    keys = hub.ask(a)
    reply = answer(a.pull())
    with pytest.raises(RefusedError, match="another client's name"):
        b.push(reply)
    reply.metadata.__dict__["_src_node_id"] = b.node
    b.push(reply)  # in its own name, but to a request that it never had
    assert hub.grid.pull_messages(keys) == []
    b.node = a.node
    with pytest.raises(RefusedError, match="another client's name"):
        b.pull()


def test_a_node_can_only_reply(hub):
    a, b = hub.joined("a"), hub.joined("b")
    with pytest.raises(RefusedError, match="one reply"):
        a.push(Message(RecordDict(), b.node, "train"))


def test_oversized_messages_are_refused_both_ways(hub):
    node = hub.joined("a")
    keys = hub.ask(node)
    large = answer(node.pull(), LIMIT // 8)
    with pytest.raises(LimitError, match="over the server's --max-message-mb"):
        node.push(large)
    node._server_max_bytes = 10 * LIMIT  # a client that does not hold back
    with pytest.raises(RefusedError, match="larger than the limit of 20,000 bytes"):
        node.push(large)
    assert hub.grid.pull_messages(keys) == []

    modest = hub.joined("b", max_bytes=1000)
    hub.ask(modest, 200)
    with pytest.raises(LimitError, match="this client's --max-message-mb"):
        modest.pull()


@pytest.mark.parametrize("path", ["/v1/fleet/get-fab", "/v1/control/start-run", "/docs"])
def test_there_is_no_call_for_code_or_control(hub, path):
    assert hub.joined("a")._http.post(path).status_code == 404


def test_another_protocol_version_is_told_so(hub):
    connection = hub.dial(hub.kit("a"))
    connection._http.headers[link.VERSION_HEADER] = "0"
    with pytest.raises(RefusedError, match="use the same release"):
        connection.join()


@pytest.mark.parametrize("seconds, words", [(60, None), (900, "ahead of"), (-900, "behind")])
def test_a_skewed_clock_is_told_so(hub, monkeypatch, seconds, words):
    skewed = datetime.now(UTC) + timedelta(seconds=seconds)
    monkeypatch.setattr("flwr.supernode.node_auth_http_interceptor.now", lambda: skewed)
    if words is None:
        assert [hub.joined("a").node] == hub.grid.get_node_ids()
        return
    with pytest.raises(RefusedError, match=rf"its clock is \d+ s {words} the server's"):
        Node(hub.dial(hub.kit("a")), patience=5).run(None, lambda: False)


def test_a_server_of_another_authority_is_refused(hub, tmp_path):
    other = replace(hub.kit("a"), authority=Hub(tmp_path / "other").kit("a").authority)
    with pytest.raises(InputError, match="not signed by the authority in this kit"):
        hub.dial(other).join()


def test_a_certificate_for_another_host_is_refused(unstarted):
    unstarted.certify(host="elsewhere")
    with pytest.raises(InputError, match=f"is not for '{LOOPBACK}'"):
        unstarted.start().joined("a")


def test_both_sides_name_an_expired_certificate(unstarted, monkeypatch):
    unstarted.certify(days=-0.5)
    with pytest.raises(InputError, match=r"expired on .* --renew"):
        unstarted.start()
    monkeypatch.setattr(listener, "_check_certificate", lambda kit: None)  # it expires in use
    with pytest.raises(InputError, match="has expired"):
        unstarted.start().joined("a")


def test_a_taken_port_is_named(hub):
    with pytest.raises(InputError, match="cannot listen on"):
        listener.Listener(None, hub.root / "server", hub.listener.address)


def test_a_client_gives_up_on_a_server_that_stays_away(hub):
    node = hub.joined("a")
    hub.listener.close()
    with pytest.raises(UnreachableError):
        node.pull()
    with pytest.raises(QFraudError, match=r"gave up on the server .* after 0.2 s"):
        Node(node, patience=0.2).run(None, lambda: False)
