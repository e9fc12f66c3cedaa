"""/metrics: the runs' metrics for Prometheus, computed afresh for each scrape."""

from collections.abc import Iterator, Sequence

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from qfraud_server.dashboard import clients, status
from qfraud_server.dashboard.runs import Run

_MEANINGS = {
    "run_state": "1 for the state that the run is in",
    "rounds_done": "rounds that have ended",
    "rounds_planned": "rounds in all",
    "round_seconds": "the mean length of the latest rounds",
    "seconds_left": "seconds until the last round ends, at that rate",
    "validation_loss": "the validation loss of the latest round",
    "validation_average_precision": "the validation average precision of the latest round",
    "test_average_precision": "the test average precision of a finished run",
    "epsilon_spent": "the most that any client has spent of its privacy budget",
    "quorum": "the fewest clients that make a round",
    "client_up": "1 if the client is taking part",
    "client_silence_seconds": "seconds since the last contact",
    "client_round_seconds": "the median of the client's last five rounds",
    "client_rounds_missed": "rounds that ended without the client",
}


def exposition(runs: Sequence[Run]) -> bytes:
    registry, gauges = CollectorRegistry(), {}
    for run in runs:
        for name, labels, value in _samples(run):
            if value is not None:
                if name not in gauges:
                    keys = ["run", *labels]
                    gauges[name] = Gauge(name, _MEANINGS[name], keys, "qfraud", registry=registry)
                gauges[name].labels(run=run.name, **labels).set(value)
    return generate_latest(registry)


def _samples(run: Run) -> Iterator[tuple[str, dict[str, str], float | None]]:
    for state in status.TONES:
        yield "run_state", {"state": state}, state == run.state
    if (live := run.live) is None:
        return
    yield "rounds_done", {}, live.round
    yield "rounds_planned", {}, live.rounds
    yield "round_seconds", {}, status.round_seconds(run)
    yield "seconds_left", {}, status.seconds_left(run)
    yield "epsilon_spent", {}, live.epsilon_spent
    yield "quorum", {}, live.quorum
    for latest in run.history[-1:]:
        for name in ("validation_loss", "validation_average_precision"):
            yield name, {}, latest[name]
    if run.results:
        yield "test_average_precision", {}, run.results.summary["average_precision"]
    for row in clients.client_rows(live, run.state):
        labels = {"client": row.name}
        yield "client_up", labels, row.state not in clients.MISSING
        yield "client_silence_seconds", labels, row.silence
        yield "client_round_seconds", labels, row.seconds
        yield "client_rounds_missed", labels, row.missed
