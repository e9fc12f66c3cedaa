"""The state of each client, for the dashboard's table and for Prometheus."""

import time
from dataclasses import dataclass
from statistics import median

from qfraud.report.labels import duration
from qfraud_server.record.live import Client, Live

# Each state's tone, with the states that most need an operator first.
TONES = {
    "lost": "bad",
    "left": "bad",
    "left out": "bad",
    "silent": "warn",
    "not joined": "warn",
    "slow": "warn",
    "back": "good",
    "working": "good",
    "ready": "good",
    "done": "good",
    "idle": "plain",
}
MISSING = ("lost", "left", "left out", "not joined")

_SLOW_FACTOR, _SLOW_SECONDS = 2.0, 0.1  # over the median client's round
_STALLED_SECONDS = 2.0
_BACK_SECONDS = 60.0
_NOISE_WORDS = ("noise ", "readout error", " shots")


@dataclass(frozen=True)
class ClientRow:
    """One row of the table of clients. Times are in seconds."""

    name: str
    state: str
    tone: str
    detail: str
    backend: str
    noise: str
    description: str  # the client's full description of its backend
    silence: float | None
    seconds: float | None  # that a round takes
    recent: list[float | None]
    missed: int


def client_rows(live: Live, state: str) -> list[ClientRow]:
    """A row for each client, with those in trouble first."""
    now = time.time() if state == "running" else live.ended_at or live.updated_at
    times = {name: _round_seconds(client) for name, client in live.clients.items()}
    usual = median([seconds for seconds in times.values() if seconds is not None] or [0])
    rows = []
    for name, client in sorted(live.clients.items()):
        client_state, detail = _state(client, state, times[name], usual, now)
        backend, *options = client.backend.split(", ")
        noise = [p.removeprefix("noise ") for p in options if any(w in p for w in _NOISE_WORDS)]
        backend += "".join(f" + {p[7:]}" for p in options if p.startswith("device "))
        silence = None if client.heard_at is None else max(now - client.heard_at, 0)
        row = ClientRow(
            name=name,
            state=client_state,
            tone=TONES[client_state],
            detail=detail,
            backend=backend,
            noise=", ".join(noise),
            description=client.backend,
            silence=silence,
            seconds=times[name],
            recent=client.recent,
            missed=client.missed,
        )
        rows.append(row)
    troubles = [name for name, tone in TONES.items() if tone in ("bad", "warn")]
    return sorted(rows, key=lambda row: [*troubles, row.state].index(row.state))


def _round_seconds(client: Client) -> float | None:
    """The median of the client's last five rounds, so that one hiccup makes no straggler."""
    taken = [seconds for seconds in client.recent if seconds is not None]
    return median(taken[-5:]) if taken else None


def _state(
    client: Client, run_state: str, seconds: float | None, usual: float, now: float
) -> tuple[str, str]:
    slow_after = max(usual * _SLOW_FACTOR, usual + _SLOW_SECONDS)
    if run_state == "finished":
        took_part = not client.recent or client.recent[-1] is not None
        return ("done", "") if took_part else ("left out", "it missed the last round")
    if client.presence == "absent":
        return ("not joined" if client.heard_at is None else "lost"), ""  # before a restart
    if client.presence != "here":
        return client.presence, ""
    if client.problem:
        return "left out", client.problem
    if run_state != "running":
        return "idle", ""
    if client.back_at is not None and now - client.back_at < _BACK_SECONDS:
        return "back", ""
    waited = 0 if client.asked_at is None else now - client.asked_at
    if usual and waited > max(slow_after, _STALLED_SECONDS):
        return "slow", f"at work for {duration(waited)}"
    if seconds is not None and seconds > slow_after:
        return "slow", ""
    return ("ready" if client.asked_at is None else "working"), ""
