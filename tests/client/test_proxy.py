"""A node's calls through a CONNECT proxy on loopback, which alone knows the server's name."""

import os
import re
import socket
from base64 import b64encode
from contextlib import closing, suppress
from dataclasses import replace
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread

import numpy as np
import pytest
from flwr.app import Message

from benchmarks.deployment.processes import LOOPBACK, free_port
from qfraud.core.errors import InputError, QFraudError
from qfraud.federation import link, wire
from qfraud.federation.link import Address
from qfraud_client.connection import Connection
from qfraud_client.node import Node
from qfraud_client.proxy import proxy_for
from tests.support.hub import LIMIT, Hub

HOST, PASSWORD, ESCAPED = "hub.test", "s3cret/@", "s3cret%2F%40"


class Tunnel(StreamRequestHandler):
    def handle(self):
        proxy = self.server
        head = b"".join(iter(self.rfile.readline, b"\r\n")).decode()
        proxy.calls.append(head.split(" HTTP")[0])
        if b64encode(f"bank:{PASSWORD}".encode()).decode() not in head:
            self.wfile.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
            return
        self.wfile.write(f"HTTP/1.1 {proxy.status}\r\n\r\n".encode())
        if proxy.status.startswith("200"):
            with socket.create_connection((LOOPBACK, proxy.hub_port)) as far:
                Thread(target=self.carry, args=(far, self.request), daemon=True).start()
                self.carry(self.request, far)

    def carry(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self.server.carried += data
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)


@pytest.fixture(autouse=True)
def _no_proxy_of_this_machine(monkeypatch, caplog):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    caplog.set_level("INFO", "qfraud_client")


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path / "kits") as hub:
        hub.provision(host=HOST)
        yield hub.start()


@pytest.fixture
def proxy(hub, monkeypatch):
    proxy = ThreadingTCPServer((LOOPBACK, 0), Tunnel)
    proxy.daemon_threads, proxy.hub_port = True, hub.listener.address.port
    proxy.calls, proxy.carried, proxy.status = [], bytearray(), "200 OK"
    proxy.place = f"{LOOPBACK}:{proxy.server_address[1]}"
    monkeypatch.setenv("HTTPS_PROXY", f"http://bank:{ESCAPED}@{proxy.place}")
    Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
    with proxy:
        yield proxy
        proxy.shutdown()


def dial(hub, host=HOST, kit=None):
    connection = Connection(kit or hub.kit("a"), Address(host, hub.listener.address.port), LIMIT)
    return hub.enter_context(closing(connection))


def test_a_request_and_its_reply_pass_through_unread(hub, proxy, caplog):
    (node := dial(hub)).join()
    keys = hub.ask(node)
    node.push(Message(wire.pack_numbers(np.ones(2)), reply_to=node.pull()))
    assert wire.unpack_numbers(hub.grid.pull_messages(keys)[0].content).tolist() == [1, 1]
    assert proxy.calls == [f"CONNECT {HOST}:{proxy.hub_port}"]
    assert len(proxy.carried) > 2000
    assert link.SESSION_HEADER.encode() not in proxy.carried
    assert f"through the proxy http://{proxy.place}" in caplog.text
    assert "s3cret" not in caplog.text


def test_the_servers_certificate_is_still_checked(hub, proxy, tmp_path):
    other = replace(hub.kit("a"), authority=Hub(tmp_path / "other").kit("a").authority)
    with pytest.raises(InputError, match=f"not signed by the authority.*{proxy.place}"):
        dial(hub, kit=other).join()
    with pytest.raises(InputError, match=re.escape("is not for 'other.test'")):
        dial(hub, "other.test").join()


@pytest.mark.parametrize(
    "fault, words, exit_code",
    [
        ("password", "407 .* user and password", 2),
        ("403 Forbidden", "403 .* NO_PROXY", 2),
        ("503 Service Unavailable", "gave up .* 503", 1),
        ("down", "gave up .* refused", 1),
    ],
)
def test_an_error_names_the_proxy_and_not_its_password(
    hub, proxy, monkeypatch, caplog, fault, words, exit_code
):
    place, proxy.status = f"{LOOPBACK}:{free_port()}" if fault == "down" else proxy.place, fault
    password = "s3cret-of-old" if fault == "password" else ESCAPED
    monkeypatch.setenv("https_proxy", f"bank:{password}@{place}")
    with pytest.raises(QFraudError, match=words) as caught:
        Node(dial(hub), patience=0.1).run(None, lambda: False)
    assert caught.value.exit_code == exit_code
    assert f"the proxy http://{place}" in str(caught.value)
    assert "s3cret" not in str(caught.value) + caplog.text
    assert exit_code == 1 or len(proxy.calls) == 1


def test_only_a_proxy_on_this_machine_is_used_for_a_server_on_it(hub, proxy, monkeypatch):
    dial(hub, LOOPBACK).join()
    assert len(proxy.calls) == 1
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.test:3128")
    assert proxy_for(Address(LOOPBACK, 9092)) is None


@pytest.mark.parametrize("variable", ["NO_PROXY", "no_proxy"])
@pytest.mark.parametrize(
    "value, server, direct",
    [
        ("other.test, HUB.test", HOST, True),
        (".test", HOST, True),
        ("*.test", HOST, True),
        ("other.test,*", HOST, True),
        ("hub.test:9092", HOST, True),
        ("hub.test:1,ub.test,fd00::/8", HOST, False),
        ("192.0.2.0/24", "192.0.2.7", True),
        ("192.0.2.0/24", "198.51.100.7", False),
        ("2001:db8::1", "[2001:db8::1]", True),
    ],
)
def test_no_proxy_exempts_hosts_domains_and_networks(monkeypatch, variable, value, server, direct):
    monkeypatch.setenv("HTTPS_PROXY", "https://proxy.test")
    monkeypatch.setenv(variable, value)
    assert (proxy_for(Address.parse(server)) is None) == direct


@pytest.mark.parametrize(
    "value", ["socks5://u:s3cret@p:1", "http://u:s3cret/@p", "http://u:1#s3cret@p", "p:99999", ":"]
)
def test_a_wrong_address_is_not_quoted(monkeypatch, value):
    monkeypatch.setenv("HTTPS_PROXY", value)
    with pytest.raises(InputError, match="HTTPS_PROXY is not the address") as caught:
        proxy_for(Address(HOST, 1))
    assert "s3cret" not in str(caught.value)
    assert caught.value.__context__ is None
