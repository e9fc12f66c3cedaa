"""The manual's example of a model, installed as a package of its own."""

import json
import os
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from qfraud.core.errors import InputError
from qfraud.inference.detector import load
from tests.support.manual import ROOT
from tests.support.tables import transactions

PAGE = (ROOT / "docs" / "architecture.md").read_text()
FILES = dict(re.findall(r'```\w+ title="(.*?)"\n(.*?)```', PAGE, re.DOTALL))


def qfraud(folder, *arguments):
    path = os.pathsep.join([str(folder / "installed"), *sys.path])
    command = sys.executable, "-m", "qfraud_cli", *arguments
    environment = os.environ | {"PYTHONPATH": path}
    options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
    return subprocess.run(command, timeout=300, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    (source := folder / "source").mkdir()
    for name in ("ring_model.py", "pyproject.toml"):
        (source / name).write_text(FILES[name])
    options = "--quiet", "--no-deps", "--no-build-isolation", "--target", folder / "installed"
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    transactions().to_csv(folder / "creditcard.csv", index=False)
    new = transactions(600, seed=1)
    new.drop(columns="TransactionID").to_csv(folder / "new.csv", index=False)
    return folder


@pytest.mark.lengthy
def test_it_trains_scores_and_explains(folder):
    install, *commands = (line.split() for line in FILES["commands"].splitlines())
    assert (install[0], [command[1] for command in commands]) == (
        "pip",
        ["simulate", "score", "explain"],
    )
    runs = [qfraud(folder, *command[1:], "--json") for command in commands]
    assert [run.returncode for run in runs] == [0, 0, 0], [run.stderr for run in runs]
    summary, _, why = (json.loads(run.stdout) for run in runs)
    assert (summary["model"], summary["clients"]) == ("ring", 15)
    assert summary["roc_auc"] > 0.9
    plan = json.loads((folder / "ring-run" / "plan.json").read_text())
    assert plan["architecture"] == {"qubits": 3, "layers": 2, "reach": 2}

    scores, new = pd.read_csv(folder / "scores.csv"), pd.read_csv(folder / "new.csv")
    assert scores.score[new.Class == 1].median() > scores.score[new.Class == 0].quantile(0.9)
    assert scores.reason_1[scores.alert == 1].str.match("V1|V2|Channel").all()
    assert why["score"] == pytest.approx(scores.score[0])
    step = why["score"] - why["reference_score"]
    assert sum(column["effect"] for column in why["columns"]) == pytest.approx(step)

    with pytest.raises(InputError, match="the model 'ring' is not installed; install its"):
        load(folder / "ring-run")  # this process does not have the package


@pytest.mark.parametrize(
    "options, words",
    [
        ("--reach 2", "reach is a setting of the model ring only"),
        ("--model ring --reach 0", "setting reach is '0', but it should be greater"),
        ("--model ring --epsilon 1 --preset paper", "no preset paper; ring takes no epsilon"),
        ("--model broken", "the model 'broken' (nowhere:Spec) cannot be loaded"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name_beside_a_broken_package(folder, options, words):
    (broken := folder / "installed" / "broken-1.dist-info").mkdir(exist_ok=True)
    (broken / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (broken / "entry_points.txt").write_text("[qfraud.models]\nbroken = nowhere:Spec\n")
    run = qfraud(folder, "simulate", "creditcard.csv", "--out", "refused", *options.split())
    assert run.returncode == 2
    assert words in run.stderr


@pytest.mark.parametrize(
    "right, wrong, words",
    [
        ("pullback(grad_z)[0]", "pullback(grad_z)[0][:1]", "gradient has the shape (1,), not (6,)"),
        ("np.clip((1 - z[:, 0]) / 2, 0, 1)", "-z[:, 0]", "one score from 0 to 1"),
        ("np.clip((1 - z[:, 0]) / 2, 0, 1)", "np.clip(z, 0, 1)", "one score from 0 to 1"),
        ("Settings, Architecture = RingSettings, RingArchitecture", "", "lacks Architecture ="),
        ("    reach: int | None", "    out: int = 1\n    reach: int | None", "has a setting out"),
    ],
)
@pytest.mark.lengthy
def test_a_beginners_mistake_is_named(folder, tmp_path, right, wrong, words):
    shutil.copytree(folder / "installed", tmp_path / "installed")
    (tmp_path / "installed" / "ring_model.py").write_text(
        FILES["ring_model.py"].replace(right, wrong)
    )
    run = qfraud(tmp_path, "simulate", folder / "creditcard.csv", "--model", "ring", "--out", "run")
    assert run.returncode
    assert words in run.stderr
    assert "Traceback" not in run.stderr
