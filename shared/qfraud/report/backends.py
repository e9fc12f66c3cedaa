"""What ran the circuits, in words and tables for the console and the page."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from qfraud.report.labels import counted, rounded

JOB_COLUMNS = (
    "Client",
    "Round",
    "Job",
    "Device",
    "Rows",
    "State",
    "Depth",
    "2-qubit gates",
    "Executions",
    "Mean gap",
    "From shots",
)
GAP_NOTE = (
    "A gap is the distance of the device's readout from its noise-free value. "
    "The last column is the gap that shot noise alone would leave."
)
SIMULATED_NOTE = "A simulated device is a Qiskit fake backend: no quantum hardware ran those jobs."


def device_name(name: str, simulated: bool) -> str:
    return f"{name} (simulated)" if simulated else name


def backend_rows(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    counts = Counter(summary.get("backends", {}).values())
    return [(name, counted(count, "client")) for name, count in counts.items()]


def job_rows(jobs: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """In the order of JOB_COLUMNS."""
    return [
        [
            job["client"],
            str(job["round"]),
            _purpose(job),
            device_name(job["device"], job["simulated"]),
            "real" if job["real_rows"] else "probes",
            job["state"],
            *(cost_cells(job["cost"]) if job["cost"] else "---"),
            *("-" if job[key] is None else rounded(job[key]) for key in ("mean_gap", "shot_gap")),
        ]
        for job in jobs
    ]


def job_notes(jobs: Sequence[Mapping[str, Any]]) -> list[str]:
    measured = any(job["mean_gap"] is not None for job in jobs)
    return [GAP_NOTE] * measured + [SIMULATED_NOTE] * any(job["simulated"] for job in jobs)


def cost_cells(cost: Mapping[str, int]) -> list[str]:
    return [f"{cost[key]:,}" for key in ("depth", "two_qubit_gates", "executions")]


def _purpose(job: Mapping[str, Any]) -> str:
    if job["purpose"] == "check":
        return "check"
    applied = job["applied_in_round"]
    return "SPSA, not applied" if applied is None else f"SPSA, applied in {applied}"
