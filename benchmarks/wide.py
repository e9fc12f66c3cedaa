"""Every command and Python call, with each model and backend, on a small and a large input.

The data is made up here, and nothing was tuned to it. Each time stands beside a yardstick: for a
command, a script that reads the same file with pandas; for a call, scikit-learn's gradient boosting
at the same job. The result is our time over the yardstick's, and the largest are the worst gaps.
Name cases, such as `qae small`, to run only those that have all the words.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import qfraud
from benchmarks.commands import python_cost, qfraud_cost
from benchmarks.measure import best_seconds, say
from qfraud.backends import BackendChoice
from qfraud_lab.synthetic_graph import write_synthetic_graph

_ROWS = {"small": 3000, "large": 300_000}
_ACCOUNTS = {"small": 600, "large": 30_000}
_MODELS = ("qfnn", "qae", "qtgnn")
_ROUNDS = 5  # for the other backends, whose cost is by the round
_BACKENDS = {
    "exact": {},
    "lightning": {"backend": "lightning.qubit"},
    "aer": {"backend": "aer", "noise": "depolarizing:0.01"},
}
_ESTIMATORS = {"qfnn": qfraud.QFNNClassifier, "qae": qfraud.QAEClassifier}

Timed = Callable[[], float]
Case = tuple[str, Timed, Timed]  # its name, our time, and the yardstick's


def run(words: Sequence[str] = ()) -> dict[str, float]:
    gaps, yardsticks = {}, {}
    with TemporaryDirectory() as folder:
        for name, ours, yardstick in _cases(Path(folder), set(words)):
            if set(words) <= set(name.split()):
                if yardstick not in yardsticks:
                    yardsticks[yardstick] = yardstick()
                gaps[name] = (seconds := ours()) / yardsticks[yardstick]
                say(f"{name:44}{seconds:10.4g} s{gaps[name]:10.3g} times the yardstick")
    return dict(sorted(gaps.items(), key=lambda gap: -gap[1]))


def _cases(root: Path, words: set[str]) -> Iterator[Case]:
    idle = _script("pass")
    yield "help", _command("--help"), idle
    yield "provision", _command("provision", root / "kits", "--client", "a"), idle
    yield "demo", _command("demo"), _script("import pandas")
    for size in [word for word in _ROWS if word in words] or _ROWS:
        (folder := root / size).mkdir()
        _table(_ROWS[size]).to_csv(table := folder / "table.csv", index=False)
        graph = write_synthetic_graph(folder, _ACCOUNTS[size])
        for model in [word for word in _MODELS if word in words] or _MODELS:
            data, run_folder = (graph if model == "qtgnn" else (table,)), folder / model
            for name, *timers in (
                *_commands(model, data, run_folder),
                *_calls(model, data, run_folder),
            ):
                if words and not name.startswith("simulate") and not run_folder.exists():
                    qfraud_cost("simulate", *_inputs(data), "--model", model, "--out", run_folder)
                yield f"{name} {model} {size}", *timers


def _table(rows: int) -> pd.DataFrame:
    """Forty numbers, some with gaps; three categories, one with thousands of values; and dates."""
    rng = np.random.default_rng(rows)
    fraud = rng.random(rows) < 0.02
    numbers = rng.standard_t(4, (rows, 40)) + np.outer(fraud, rng.normal(0, 1, 40))
    numbers[:, 30:][rng.random((rows, 10)) < 0.4] = np.nan
    table = pd.DataFrame(numbers.round(3), columns=[f"x{place}" for place in range(40)])
    for name, values in (("channel", 4), ("country", 120), ("merchant", 5000)):
        table[name] = [
            f"{name} {n}" for n in (values * rng.random(rows) ** (3 - fraud)).astype(int)
        ]
    seconds = pd.to_timedelta(np.sort(rng.integers(0, 3e7, rows)), "s")
    return table.assign(timestamp=pd.Timestamp("2024") + seconds, is_fraud=fraud.astype(int))


def _command(*arguments: object) -> Timed:
    return lambda: qfraud_cost(*arguments).seconds


def _script(code: str, *arguments: object) -> Timed:
    return lambda: min(python_cost("-c", code, *arguments).seconds for _ in range(2))


def _call(function: Callable[..., object], *arguments: object, **options: object) -> Timed:
    call = partial(function, *arguments, **options)
    return lambda: best_seconds({"": call}, turns=1)[""]


def _inputs(data: Sequence[Path]) -> tuple[object, ...]:
    return (data[0], "--accounts", data[1]) if len(data) > 1 else tuple(data)


def _commands(model: str, data: Sequence[Path], folder: Path) -> Iterator[Case]:
    read = _script("import sys, pandas; [*map(pandas.read_csv, sys.argv[1:])]", *data)
    inputs, out = _inputs(data), ("--out", folder.with_name("out.csv"))
    train = "simulate", *inputs, "--model", model, "--overwrite", "--out"
    yield "simulate exact", _command(*train, folder), read
    for name, choice in _BACKENDS.items():
        options = [f"--{option}={value}" for option, value in choice.items()]
        if choice:
            short = [f"--rounds={_ROUNDS}", *["--qubits=4"] * (model == "qtgnn")]
            yield (
                f"simulate {name}",
                _command(*train, folder.with_name(name), *short, *options),
                read,
            )
        if choice and model == "qtgnn":
            if data[0].parent.name == "small":  # each subgraph is a circuit run of its own
                yield (
                    f"score {name}",
                    _command("score", folder.with_name(name), *inputs, *out, *options),
                    read,
                )
            continue
        yield f"score {name}", _command("score", folder, *inputs, *out, *options), read
        yield f"evaluate {name}", _command("evaluate", folder, *inputs, *options), read
    row = "A000007" if model == "qtgnn" else 7
    yield "score reasons", _command("score", folder, *inputs, *out, "--reasons", 3), read
    yield "explain", _command("explain", folder, *inputs, "--row", row), read
    yield "report", _command("report", folder), read
    shards = folder.with_name(f"{model}-shards")
    yield "shard", _command("shard", *inputs, "--model", model, "--out", shards), read


def _calls(model: str, data: Sequence[Path], folder: Path) -> Iterator[Case]:
    tables = [pd.read_csv(path) for path in data]
    if model == "qtgnn":
        features, labels = tables[0][["amount", "time"]], tables[0]["amount"] > 300
    else:
        features, labels = tables[0].drop(columns=["timestamp", "is_fraud"]), tables[0]["is_fraud"]
    numbers, rival = features.select_dtypes("number"), HistGradientBoostingClassifier()
    fit = _call(rival.fit, numbers, labels)

    def predicting(rows: pd.DataFrame) -> Timed:
        return lambda: _call(rival.fit(numbers, labels).predict_proba, rows)()

    def detecting(method: str, choice: dict[str, str], *given: object, **options: object) -> Timed:
        load = partial(qfraud.load, folder, BackendChoice(**choice))
        return lambda: _call(getattr(load(), method), *given, **options)()

    many, one = predicting(numbers), predicting(numbers[:1])
    yield "python load", _call(qfraud.load, folder), one
    yield "python evaluate", detecting("evaluate", {}, *tables), many
    yield (
        "python explain",
        detecting("explain", {}, *tables, row="A000007" if model == "qtgnn" else 7),
        many,
    )
    if model == "qtgnn":
        yield "python score exact", detecting("score", {}, *tables), many
        return
    yield "python fit", _call(_ESTIMATORS[model]().fit, features, labels), fit
    for name, choice in _BACKENDS.items():
        yield f"python score {name}", detecting("score", choice, *tables), many
        yield (
            f"python score_one {name}",
            detecting("score_one", choice, features.iloc[7].to_dict()),
            one,
        )
    yield "python score one_row", detecting("score", {}, features[7:8]), one
