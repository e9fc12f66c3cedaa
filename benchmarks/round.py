"""A round of training and validation over TLS: the hub beside stock SuperLink and SuperNodes.

Both run the same ServerApp and ClientApp on the same shards, and store a checkpoint each round.
A round's time is the gap between two checkpoints in the run store, so start-up is not in it.
"""

import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.deployment.processes import Process
from benchmarks.deployment.site import Site, StoredRound
from benchmarks.deployment.stock import StockFlower
from benchmarks.measure import say
from qfraud.backends import BACKENDS, BackendChoice
from qfraud.settings import TrainingSettings
from qfraud_client.app import build_client_app
from qfraud_client.participants import make_participant
from qfraud_lab.grid import run_in_process
from qfraud_server.app import build_server_app
from qfraud_server.store import RunStore

CLIENTS, ROUNDS = 15, 500
LARGER, LARGER_ROUNDS, LARGER_PROCESSES = (50, 150), 8, 5
STOCK_ROUNDS = 2
SETTLED_ROUND = 50  # memory is compared between this round and the last
OTHER_BACKENDS = {"lightning.qubit": (), "aer": ("--noise", "depolarizing:0.01")}


def run() -> dict[str, float]:
    rounds = _on_the_hub()
    ours = _mean_round(rounds)
    say(f"hub, {CLIENTS} clients: {_describe(rounds, CLIENTS)}")
    for clients in LARGER:
        say(f"hub, {clients} clients: {_describe(_with_shared_processes(clients), clients)}")
    _memory_on_other_backends()

    stock = _on_stock_flower()
    if [r.report for r in stock] != [r.report for r in rounds[: len(stock)]]:
        raise AssertionError("stock Flower and the hub gave different losses")
    say(
        f"stock Flower, {CLIENTS} clients: {_mean_round(stock):.1f} s a round, with the same losses"
    )
    return {"round": _mean_round(stock) / ours}


@contextmanager
def _site(clients: int, rounds: int) -> Iterator[Site]:
    with tempfile.TemporaryDirectory() as root, Site(Path(root), clients, rounds) as site:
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
        if SETTLED_ROUND <= done < site.settings.rounds:
            now = done, np.array([process.megabytes() for process in processes])
            sizes.setdefault("settled", now)
            sizes["late"] = now
        # The server is at its largest as it writes the report, just before it ends.
        time.sleep(0.02 if done >= site.settings.rounds - 5 else 0.5)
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
        for who, part in (("server", slice(1)), ("largest client", slice(1, None))):
            say(
                f"memory, {who}: {sizes['peak'][part].max():.0f} MB at most; "
                f"{early[part].max():.1f} MB in round {first}, {late[part].max():.1f} in {last}"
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
        peak = _watch_memory(processes[0], processes[1:], site)["peak"][0]
        say(f"memory, server with {clients} clients: {peak:.0f} MB at most")
        return site.rounds()


def _memory_on_other_backends() -> None:
    backends = {name: options for name, options in OTHER_BACKENDS.items() if name in BACKENDS}
    with _site(CLIENTS, 2) as site:
        clients = [
            site.client(name, "--backend", backend, *options)
            for name, (backend, options) in zip(site.names, backends.items(), strict=False)
        ]
        peaks = _watch_memory(site.server("--clients", len(clients)), clients, site)["peak"]
        for backend, peak in zip(backends, peaks[1:], strict=True):
            say(f"memory, client on {backend}: {peak:.0f} MB at most")


class _PlanStoredError(Exception):
    pass


class _StoreOfThePlan(RunStore):
    def save(self, *checkpoint: Any) -> None:
        super().save(*checkpoint)
        raise _PlanStoredError


def _on_stock_flower() -> list[StoredRound]:
    """It takes up a run whose features are agreed: that alone would take it several minutes."""
    with _site(CLIENTS, ROUNDS) as site:
        settings = TrainingSettings.pick(site.settings)
        site.run.mkdir()
        banks = [
            make_participant(s.name, s.rows, s.test, BackendChoice()) for s in site.banks.shards
        ]
        with closing(_StoreOfThePlan(site.run, settings)) as store, suppress(_PlanStoredError):
            server = build_server_app(settings, print, print, store=store)
            run_in_process(server, [build_client_app(bank, print) for bank in banks])

        flwr_run = StockFlower(site).run()
        flwr_run.wait_for(f"Round {STOCK_ROUNDS}/", seconds=1800)
        rounds = site.rounds()[:STOCK_ROUNDS]
        _describe(rounds, CLIENTS)
        return rounds
