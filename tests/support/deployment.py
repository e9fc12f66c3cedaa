"""What the network tests share."""

import socket
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.deployment.processes import LOOPBACK, wait_until
from benchmarks.deployment.site import Site
from qfraud.model_api.model_file import Model, model_path, read_model
from qfraud_lab.simulation import simulate


def assert_same_model(model: Model, expected: Model) -> None:
    assert np.array_equal(model.weights, expected.weights)
    assert np.array_equal(model.without_refit().weights, expected.without_refit().weights)
    for field in ("plan", "threshold", "best_round"):
        assert getattr(model.card, field) == getattr(expected.card, field)


def model_in(folder: Path) -> Model:
    return read_model(model_path(folder))


def assert_as_simulated(site: Site) -> None:
    """The server and every bank hold the model that `simulate` gives, to the last bit."""
    expected = simulate(site.banks.shards, site.settings).model
    for folder in (site.run, *map(site.out, site.names)):
        assert_same_model(model_in(folder), expected)


def await_round(site: Site, clients: list[str], seconds: float = 180) -> None:
    """Until a new round is stored that has exactly these clients."""
    before = len(site.rounds())
    wait_until(
        lambda: any(stored.clients == clients for stored in site.rounds()[before:]),
        seconds,
        lambda: f"a round of {clients}; the last were {site.rounds()[-2:]}",
    )


class Cable:
    """A relay on loopback. While it is cut, what is sent is lost and nobody is told."""

    def __init__(self, port: int) -> None:
        self.cut, self._port = False, port
        self._door = socket.create_server((LOOPBACK, 0))
        self._sockets = [self._door]
        self.address = f"{LOOPBACK}:{self._door.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with suppress(OSError):
            for _ in range(10_000):
                near, _ = self._door.accept()
                try:
                    far = socket.create_connection((LOOPBACK, self._port))
                except OSError:
                    near.close()
                    continue
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source: socket.socket, target: socket.socket) -> None:
        broken = False
        with suppress(OSError):
            while data := source.recv(1 << 16):
                broken = broken or self.cut
                if not broken:
                    target.sendall(data)
        if not (broken or self.cut):
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        for one in self._sockets:
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
            one.close()
