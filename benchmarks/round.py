"""A round of training and validation over TLS: the hub beside upstream SuperLink and SuperNodes.

Both run the same ServerApp and ClientApp on the same shards, and store a checkpoint each round.
The hub's time is the mean gap between checkpoints. Upstream Flower gets one round, timed from the
moment its first node has the request, which leaves out a little. Start-up is in neither.
Upstream Flower's round is in the clear. `round` is the hub's in the clear, and `secure_round` the
hub's as it runs by default, with the update and the validation scores under masks.
"""

import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.deployment.processes import Process, wait_until
from benchmarks.deployment.site import Site, StoredRound
from benchmarks.deployment.upstream import UpstreamFlower
from benchmarks.measure import say
from qfraud.backends import BackendChoice
from qfraud.federation.events import Events
from qfraud.model_api.settings import TrainingSettings
from qfraud_client.app import build_client_app
from qfraud_client.participants import make_participant
from qfraud_client.settings import Consent
from qfraud_lab.grid import run_in_process
from qfraud_server.app import build_server_app
from qfraud_server.store import RunStore

CLIENTS, ROUNDS, CLEAR_ROUNDS = 15, 200, 60
LARGER, LARGER_ROUNDS, LARGER_PROCESSES = (50, 150), 5, 5
SETTLED_ROUND = 50  # memory is compared between this round and the last
OTHER_BACKENDS = {"lightning.qubit": (), "aer": ("--noise", "depolarizing:0.01")}


def run() -> dict[str, float]:
    rounds = _on_the_hub()
    say(f"hub, {CLIENTS} clients: {_describe(rounds, CLIENTS)}")
    with _site(CLIENTS, CLEAR_ROUNDS, secure=False) as site:
        _finish([site.server(), *map(site.client, site.names)])
        clear = site.rounds()
    say(f"hub, {CLIENTS} clients in the clear: {_describe(clear, CLIENTS)}")
    for clients in LARGER:
        say(f"hub, {clients} clients: {_describe(_with_shared_processes(clients), clients)}")
    _memory_on_other_backends()

    theirs, upstream = _on_upstream_flower()
    if (upstream.report, upstream.clients) != (clear[0].report, clear[0].clients):
        raise AssertionError("upstream Flower and the hub gave different losses")
    say(f"upstream Flower, {CLIENTS} clients: {theirs:.1f} s a round, with the same losses")
    return {"round": theirs / _mean_round(clear), "secure_round": theirs / _mean_round(rounds)}


@contextmanager
def _site(clients: int, rounds: int, *, secure: bool = True) -> Iterator[Site]:
    with (
        tempfile.TemporaryDirectory() as root,
        Site(Path(root), clients, rounds, secure=secure) as site,
    ):
        yield site


def _mean_round(rounds: Sequence[StoredRound]) -> float:
    return (rounds[-1].finished_at - rounds[0].finished_at) / (len(rounds) - 1)


def _describe(rounds: Sequence[StoredRound], clients: int) -> str:
    if any(len(one.clients) != clients for one in rounds):
        raise AssertionError("a round was closed without some of its clients")
    seconds = _mean_round(rounds)
    return f"{seconds:.3f} s a round, {1000 * seconds / clients:.1f} ms for each client"


def _watch_memory(server: Process, clients: Sequence[Process], site: Site) -> dict[str, Any]:
    """Each process's peak, and its size in the settled round and near the end."""
    processes = [server, *clients]
    sizes: dict[str, Any] = {"peak": np.zeros(len(processes))}
    deadline = time.monotonic() + 900
    while server.running and time.monotonic() < deadline:
        sizes["peak"] = np.maximum(sizes["peak"], [p.megabytes("VmHWM") for p in processes])
        done = server.output.count("Round ")
        if done < site.settings.rounds:
            sizes["late"] = done, np.array([process.megabytes() for process in processes])
            if done >= SETTLED_ROUND:
                sizes.setdefault("settled", sizes["late"])
        # The server is at its largest as it writes the report, just before it ends.
        time.sleep(0.02 if done >= site.settings.rounds else 0.25)
    _finish(processes)
    return sizes


def _finish(processes: Sequence[Process]) -> None:
    for process in processes:
        if process.exit_code(600):
            raise RuntimeError(f"a process failed:\n{process.output[-3000:]}")


def _on_the_hub() -> list[StoredRound]:
    with _site(CLIENTS, ROUNDS) as site:
        sizes = _watch_memory(site.server(), [site.client(name) for name in site.names], site)
        (first, early), (last, late) = sizes["settled"], sizes["late"]
        for who, places in (("server", slice(1)), ("largest client", slice(1, None))):
            say(
                f"memory, {who}: {sizes['peak'][places].max():.0f} MB at most; "
                f"{early[places].max():.1f} MB in round {first}, {late[places].max():.1f} in {last}"
            )
        return site.rounds()


def _with_shared_processes(clients: int) -> list[StoredRound]:
    with _site(clients, LARGER_ROUNDS) as site:
        processes = [site.server()]
        for start in range(LARGER_PROCESSES):
            names = site.names[start::LARGER_PROCESSES]
            paths = [path for n in names for path in (site.kit(n), *site.files(n), site.out(n))]
            module = "benchmarks.deployment.many_nodes"
            processes.append(
                site.start("nodes", sys.executable, "-m", module, site.address, *paths)
            )
        sizes = _watch_memory(processes[0], processes[1:], site)
        peak, late = sizes["peak"][0], sizes["late"][1][0]
        say(f"memory, server with {clients} clients: {peak:.0f} MB at most; {late:.0f} in rounds")
        return site.rounds()


def _memory_on_other_backends() -> None:
    with _site(CLIENTS, 2, secure=False) as site:
        clients = [
            site.client(name, "--backend", backend, *options)
            for name, (backend, options) in zip(site.names, OTHER_BACKENDS.items(), strict=False)
        ]
        peaks = _watch_memory(site.server("--clients", len(clients)), clients, site)["peak"]
        for backend, peak in zip(OTHER_BACKENDS, peaks[1:], strict=True):
            say(f"memory, client on {backend}: {peak:.0f} MB at most")


class _PlanStoredError(Exception):
    pass


class _StoreOfThePlan(RunStore):
    def save(self, *checkpoint: Any) -> None:
        super().save(*checkpoint)
        raise _PlanStoredError


def _on_upstream_flower() -> tuple[float, StoredRound]:
    """It takes up a run whose features are agreed: that alone would take it several minutes."""
    with _site(CLIENTS, CLEAR_ROUNDS, secure=False) as site:
        settings = TrainingSettings.pick(site.settings)
        site.run.mkdir()
        banks = [
            make_participant(s.name, s.rows, s.test, BackendChoice()) for s in site.banks.shards
        ]
        with closing(_StoreOfThePlan(site.run, settings)) as store, suppress(_PlanStoredError):
            server = build_server_app(settings, Events(), print, store=store)
            consent = Consent(allow_clear="all")
            run_in_process(
                server, [build_client_app(bank, print, consent=consent) for bank in banks]
            )

        flower = UpstreamFlower(site)
        flwr_run = flower.run()
        wait_until(
            lambda: any("Receiving: train" in node.output for node in flower.nodes),
            600,
            lambda: f"the first request:\n{flwr_run.output}",
        )
        began = time.time()
        flwr_run.wait_for("Round 1/", seconds=1800)
        first = site.rounds()[0]
        return first.finished_at - began, first
