"""The time to score a million CSV rows, over the time only to read them. Lower is better.

`command` compares whole processes, with their imports; `started` compares the work alone.
"""

import itertools
import os
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow.csv

import qfraud
from benchmarks.commands import python_cost, qfraud_cost
from benchmarks.measure import real_data, say
from benchmarks.paysim_like import write_paysim_like
from qfraud.data.dataset import Dataset
from qfraud.data.settings import ColumnSettings
from qfraud.inference.score_file import write_scores

_ROWS, _TRAINING_ROWS, _TURNS = 1_000_000, 100_000, 2


def run() -> dict[str, float]:
    with TemporaryDirectory() as folder:
        data = Path(folder) / "data.csv"
        write_paysim_like(data, _ROWS)
        results = _compare("paysim", data)
        if ulb := real_data("creditcard.csv"):
            header, *lines = ulb.read_bytes().splitlines(keepends=True)
            with data.open("wb") as file:
                file.writelines([header, *itertools.islice(itertools.cycle(lines), _ROWS)])
            results |= _compare("ulb", data)
    return results


def _compare(name: str, data: Path) -> dict[str, float]:
    head, model, out = (data.with_name(file_name) for file_name in ("head.csv", name, "scores.csv"))
    with data.open("rb") as file:
        head.write_bytes(b"".join(itertools.islice(file, _TRAINING_ROWS)))
    qfraud_cost("simulate", head, "--clients", 1, "--rounds", 2, "--out", model)
    detector, read = qfraud.load(model), "import sys, pandas; pandas.read_csv(sys.argv[1])"
    write_scores(detector, Dataset([head]), ColumnSettings(), out)
    work = {
        "qfraud score": lambda: qfraud_cost("score", model, data, "--out", out),
        "a script that calls pandas.read_csv": lambda: python_cost("-c", read, data),
        "write_scores": lambda: write_scores(detector, Dataset([data]), ColumnSettings(), out),
        "pandas.read_csv": lambda: pd.read_csv(data),
        "pyarrow.csv.read_csv": lambda: pyarrow.csv.read_csv(data),
    }
    best = dict.fromkeys(work, (float("inf"),) * 2)
    for _, (what, call) in itertools.product(range(_TURNS), work.items()):
        best[what] = tuple(map(min, best[what], _seconds(call)))
    for what, (wall, cpu) in best.items():
        say(f"{name}, {what}: {wall:.2f} s, {cpu:.2f} CPU-s")
    command, script, started, pandas, arrow = (wall for wall, _ in best.values())
    return {
        f"{name}_command": command / script,
        f"{name}_started": started / pandas,
        f"{name}_started_arrow": started / arrow,
    }


def _seconds(call: Callable[[], object]) -> tuple[float, float]:
    """By the clock, and of CPU time here and in child processes."""
    start, before = time.perf_counter(), sum(os.times()[:4])
    call()
    return time.perf_counter() - start, sum(os.times()[:4]) - before
