"""Peak memory at PaySim's size, and the time that ten times the rows take, for whole commands.

All settings are the defaults. QFRAUD_SCALE_MODELS=qfnn,qae leaves out QTGNN, which takes longest.
"""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import Cost, qfraud_cost
from benchmarks.measure import say
from benchmarks.paysim_like import PAYSIM_ROWS, write_paysim_like

_WARM_UP_ROWS = 20_000  # so that no timed run compiles a kernel


def run() -> dict[str, float]:
    results = {}
    with TemporaryDirectory() as name:
        sizes = _WARM_UP_ROWS, PAYSIM_ROWS // 10, PAYSIM_ROWS
        files = [Path(name) / f"{rows}.csv" for rows in sizes]
        for path, rows in zip(files, sizes, strict=True):
            write_paysim_like(path, rows)
        for model in os.environ.get("QFRAUD_SCALE_MODELS", "qfnn,qae,qtgnn").split(","):
            _train_and_score(model, files[0], "--rounds", 1)
            tenth, whole = (_train_and_score(model, path) for path in files[1:])
            for step in whole:
                results[f"{model}_{step}_gb"] = whole[step].gigabytes
                results[f"{model}_{step}_10x"] = whole[step].cpu_seconds / tenth[step].cpu_seconds
    return results


def _train_and_score(model: str, data: Path, *options: object) -> dict[str, Cost]:
    folder = data.with_name(f"{model}-{data.stem}")
    train = qfraud_cost("simulate", data, "--model", model, "--out", folder, *options)
    precision = json.loads((folder / "summary.json").read_text())["average_precision"]
    say(f"{model} trains on {int(data.stem):,} rows: {train}; average precision {precision:.3f}")
    score = qfraud_cost("score", folder, data, "--out", data.with_name("scores.csv"))
    say(f"{model} scores them: {score}")
    return {"train": train, "score": score}
