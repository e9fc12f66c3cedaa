"""The seconds in which `simulate` refuses input past each limit, with 1 GB to allocate."""

import resource
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import qfraud_cost
from benchmarks.measure import say
from benchmarks.oversized_files import CAUSES, write_oversized
from qfraud_lab.sample import SAMPLE_PATH

_MEMORY_CAP = 10**9


def run() -> dict[str, float]:
    results = {}
    with TemporaryDirectory() as folder:
        cases = {name: ([write_oversized(Path(folder) / name)], CAUSES[name]) for name in CAUSES}
        cases["qubits"] = [SAMPLE_PATH, "--qubits", 13], "up to 12 qubits"
        cases["clients"] = [SAMPLE_PATH, "--clients", 1001], "or equal to 1000"
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_CAP, _MEMORY_CAP))  # children inherit it
        for name, (arguments, cause) in cases.items():
            cost = qfraud_cost("simulate", *arguments, "--out", Path(folder) / "run", exit_code=2)
            if cause not in cost.stderr:
                raise RuntimeError(f"{name} is refused for another reason: {cost.stderr}")
            say(f"{name}: {cost}")
            results[name] = cost.seconds
    return results
