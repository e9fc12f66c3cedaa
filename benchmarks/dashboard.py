"""How soon the dashboard is usable with a large run stored, and what watching costs a live one.

The stored run is made up, and written by the real recorder. The live run is a real deployment, in
which spells with and without a watcher take turns, so that the machine's moods hit all alike.
"""

import re
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median, stdev

import httpx
import numpy as np
from playwright.sync_api import Browser

from benchmarks.deployment.browser import ADDRESS, chromium
from benchmarks.deployment.processes import LOOPBACK, Process, Processes
from benchmarks.deployment.site import QFRAUD, Site
from benchmarks.measure import say
from qfraud.federation.events import Events, Logged, Planned, Replied, RoundEnded
from qfraud.federation.messages import ClientStatus
from qfraud.federation.progress import Best, Progress, RoundReport
from qfraud.report.run_folder import summarise, write_run_folder
from qfraud_lab.sample import SAMPLE_PATH
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.simulation import load_banks, simulate
from qfraud_server.record.recorder import Recorder

STORED_CLIENTS, STORED_ROUNDS, LOADS = 150, 1000, 5
LIVE_CLIENTS, TURNS, SPELL_SECONDS = 15, 10, 6
PAGE_PAUSE = 2  # seconds, as in dashboard.js
SCREEN = {"width": 1440, "height": 900}
_USABLE = f"""() => document.querySelectorAll("#clients tbody tr").length === {STORED_CLIENTS}
    && document.querySelectorAll("#round-charts .js-line").length === 2
    && document.querySelector("#effects dd") && document.querySelector("#log li")"""


def run() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as root, chromium() as browser:
        return {
            "seconds_until_usable": _seconds_until_usable(Path(root) / "stored", browser),
            **_slowdowns(Path(root) / "live", browser),
        }


def store_a_large_run(folder: Path) -> None:
    settings, rng = SimulationSettings(clients=3, rounds=5), np.random.default_rng(0)
    small = simulate(load_banks([SAMPLE_PATH], [], settings).shards, settings)
    plan, weights = small.model.card.plan, small.model.weights
    plan = plan.changed(hyperparameters=plan.hyperparameters.changed(rounds=STORED_ROUNDS))
    progress = Progress(plan, small.class_counts, "validation", weights, Best(5, weights), [])
    clients = [ClientStatus(name=f"bank-{n:03}", backend="exact") for n in range(STORED_CLIENTS)]
    folder.mkdir(parents=True)
    recorder = Recorder(folder, "large", settings, STORED_CLIENTS, STORED_CLIENTS)
    recorder.open()
    with recorder.recording(events := Events()):
        events.emit(Planned(progress))
        for number in range(1, STORED_ROUNDS + 1):
            for client in clients:
                if rng.random() < 0.01:
                    events.emit(Logged("warning", f"{client.name} is lost", (client.name,)))
                else:
                    events.emit(Replied(client.name, True, rng.uniform(0.5, 1), None))
            progress.history.append(RoundReport(number, STORED_ROUNDS, *rng.random(3).tolist()))
            events.emit(RoundEnded(progress, STORED_CLIENTS, 1.0, None))
        outcome = replace(small, history=progress.history, clients=clients)
        write_run_folder(folder, outcome, summarise(outcome, "made-up rows", []))
        recorder.finished(outcome)


def _address(process: Process) -> str:
    process.wait_for(ADDRESS)
    return re.findall(ADDRESS, process.output)[0]


def _seconds_until_usable(root: Path, browser: Browser) -> float:
    """Each load is the first of a new dashboard process, with an empty browser cache."""
    store_a_large_run(root / "run")
    words, charts = [], []
    for _ in range(LOADS):
        with Processes(root / "logs") as processes:
            command = *QFRAUD, "dashboard", root / "run", "--listen", f"{LOOPBACK}:0"
            address = _address(processes.start("dashboard", *command))
            page = browser.new_page(viewport=SCREEN)
            began = time.perf_counter()
            page.goto(address, wait_until="commit")
            page.wait_for_function("() => document.querySelector('#tiles dd')")
            words.append(time.perf_counter() - began)
            page.wait_for_function(_USABLE)
            charts.append(time.perf_counter() - began)
            page.close()
    say(
        f"{STORED_CLIENTS} clients, {STORED_ROUNDS} rounds: state and metrics after "
        f"{median(words):.2f} s, charts after {median(charts):.2f} s (at worst {max(charts):.2f})"
    )
    return median(charts)


def _slowdowns(root: Path, browser: Browser) -> dict[str, float]:
    """`requests` is what the server feels of a browser elsewhere; `browser` shares its cores."""
    with Site(root, LIVE_CLIENTS, 10_000) as site:
        server = site.server("--dashboard-listen", f"{LOOPBACK}:0")
        for name in site.names:
            site.client(name)
        address, page = _address(server), browser.new_page(viewport=SCREEN)
        server.wait_for("Round 20/", 600)

        def mean_round(during: Callable[[], None]) -> float:
            began = time.time()
            during()
            ends = [stored.finished_at for stored in site.rounds() if stored.finished_at >= began]
            return (ends[-1] - ends[0]) / (len(ends) - 1)

        def wait() -> None:
            time.sleep(SPELL_SECONDS)

        ratios: dict[str, list[float]] = {"requests": [], "browser": []}
        with httpx.Client(base_url=address, trust_env=False) as client:
            for _ in range(TURNS):
                asked = mean_round(lambda: _ask_as_the_page_does(client))
                alone = mean_round(wait)
                page.goto(address)
                page.wait_for_selector("#round-charts .js-line")
                time.sleep(1)
                ratios["requests"].append(asked / alone)
                ratios["browser"].append(mean_round(wait) / alone)
                page.goto("about:blank")
        say(f"server memory with the dashboard in use: {server.megabytes('VmHWM'):.0f} MB at most")
    for case, samples in ratios.items():
        error = stdev(samples) / TURNS**0.5
        say(f"a round with the {case}: {fmean(samples) - 1:+.1%} (standard error {error:.1%})")
    return {f"round_with_{case}": fmean(samples) for case, samples in ratios.items()}


def _ask_as_the_page_does(client: httpx.Client) -> None:
    stamps: dict[str, str] = {}
    for _ in range(SPELL_SECONDS // PAGE_PAUSE):
        view = client.get("/api/view", params={"seen": list(stamps.values())}).json()
        stamps |= {name: part["stamp"] for name, part in view["run"]["parts"].items()}
        client.get("/api/log", params={"run": view["name"]}).raise_for_status()
        time.sleep(PAGE_PAUSE)
