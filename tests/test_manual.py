"""Each page's commands and code, run in order on small files with the names that the page uses.

The walk-throughs run in a shell and at full length, as a new user would run them.
"""

import glob
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.deployment.processes import free_port
from benchmarks.paysim_like import write_paysim_like
from qfraud_lab.sample import SAMPLE_PATH
from tests.support import published_files
from tests.support.cards import small_town
from tests.support.manual import PAGES, ROOT, WALKTHROUGHS, blocks, commands, name_of
from tests.support.tables import run_command, run_json

pytestmark = pytest.mark.as_user

# What keeps a command short. The studies, and those that wait for others, have tests of their own.
SHORT = {"simulate": ["--rounds", 2, "--overwrite"], "demo": ["--rounds", 2]}
NOT_RUN = ("client", "server", "dashboard", "study", "provision")
REFERENCE = [page for page in PAGES if blocks(page) and page not in WALKTHROUGHS]
FRAUD_TEAM, OPERATOR, RESEARCHER = WALKTHROUGHS


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, sample = tmp_path_factory.mktemp("files"), pd.read_csv(SAMPLE_PATH)
    sample[::5].to_csv(folder / "creditcard.csv", index=False)
    for name in ("january", "february"):
        shutil.copy(folder / "creditcard.csv", folder / f"{name}.csv")
    sample[1::7].to_csv(folder / "new.csv", index=False)
    for name in ("few", "fit", "held-out"):
        sample.groupby("Class").sample(6, random_state=len(name)).to_csv(
            folder / f"{name}.csv", index=False
        )
    for split in ("train", "test"):
        published_files.ieee_cis(folder, split)
    published_files.elliptic(folder)
    for path, name in zip(published_files.amlsim(folder), ("transactions", "nodes"), strict=True):
        pd.read_csv(path).to_csv(folder / f"{name}.csv.gz", index=False)
    write_paysim_like(folder / "paysim.csv", 12_000)
    town = small_town()
    town[:-70].to_csv(folder / "cards.csv", index=False)
    town[-70:].to_csv(folder / "today.csv", index=False)
    return folder


@pytest.mark.parametrize("page", REFERENCE, ids=name_of)
def test_the_page_runs(page, files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    train = "simulate", "creditcard.csv", "--out", "run", *SHORT["simulate"]
    run_json(capsys, *train)
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            Path("settings.toml").write_text(code)
            run_json(capsys, *train, "--config", "settings.toml")
        for name, *given in commands(code) if language == "sh" else ():
            if name not in NOT_RUN:
                words = [one for word in given for one in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
                code, _, errors = run_command(capsys, name, *words, *SHORT.get(name, ()))
                assert code == 0, errors


def run_in(folder, *command):
    """The exit code and the output. Whatever the command started ends with it."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"PATH": path}, "start_new_session": True}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **options, **pipes) as process:
        try:
            output = process.communicate(timeout=600)[0]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return process.returncode, output


def follow(page, folder):
    """The output of each block. Ports are free ones, and a dashboard stops by itself."""
    address, outputs = f"127.0.0.1:{free_port()}", []
    added = {
        "qfraud client": f"--patience 60 --server {address}",
        "qfraud server": f"--listen {address} --dashboard-listen 127.0.0.1:0",
        "qfraud dashboard": "--linger 5 --listen 127.0.0.1:0",
    }
    shells = {"sh": ("bash", "-eo", "pipefail", "-c"), "python": (sys.executable, "-c")}
    for language, code in blocks(page):
        if language != "text":
            for command, options in added.items():
                code = code.replace(command, f"{command} {options}")
            exit_code, output = run_in(folder, *shells[language], code)
            assert exit_code == 0, output
            outputs.append(output)
    return outputs


def summary_of(run):
    return json.loads((run / "summary.json").read_text())


def payments(rows):
    """The fraud team's file, in which `refunded` leaks the label."""
    rng = np.random.default_rng(0)
    fraud = rng.random(rows) < 0.04
    return pd.DataFrame(
        {
            "transaction_id": [f"P{number:05}" for number in range(1, rows + 1)],
            "timestamp": pd.date_range("2024-03-01 00:10", periods=rows, freq="10min"),
            "amount": rng.lognormal(4 + 1.5 * fraud, 1).round(2),
            "channel": np.where(rng.random(rows) < np.where(fraud, 0.9, 0.3), "online", "shop"),
            "account_age_days": rng.exponential(np.where(fraud, 60, 900)).round(),
            "refunded": np.where(fraud, "yes", "no"),
            "outcome": np.where(fraud, "chargeback", "cleared"),
        }
    )


def test_a_fraud_team_is_spared_its_leak_and_scores_new_payments(tmp_path):
    table = payments(6000)
    table[:5000].to_csv(tmp_path / "payments.csv", index=False)
    table[5000:].to_csv(tmp_path / "new-payments.csv", index=False)
    training, *_ = follow(FRAUD_TEAM, tmp_path)
    shown = [code.splitlines()[0] for language, code in blocks(FRAUD_TEAM) if language == "text"]
    assert shown == [",".join(table), ",".join(pd.read_csv(tmp_path / "scores.csv"))]
    assert any("warning" in line and "refunded" in line for line in training.splitlines())
    assert summary_of(tmp_path / "model")["giveaway_columns"] == ["refunded"]
    assert 0.3 < summary_of(tmp_path / "model")["average_precision"] < 0.99
    assert (tmp_path / "why.html").exists()


def test_a_researcher_sees_what_the_page_says(tmp_path):
    follow(RESEARCHER, tmp_path)
    paper, tuned = (summary_of(tmp_path / "runs" / name) for name in ("paper", "default"))
    assert tuned["average_precision"] > 2 * paper["average_precision"]
    study = pd.read_csv(tmp_path / "study-qae-thresholds" / "qae-thresholds.csv")
    precision = study[(study["figure"] == "precision") & (study["τ"] == 0.45)]
    precision = precision.groupby("test_rows")["mean"].mean()
    assert precision["33% fraud"] > 0.7
    assert precision["real rate"] < 0.05


def test_an_operators_three_banks_end_with_one_model_and_sent_nothing_in_the_clear(tmp_path):
    follow(OPERATOR, tmp_path)
    models = [path.read_bytes() for path in tmp_path.glob("**/model.qfraud")]
    assert (len(models), len(set(models))) == (4, 1)
    audit = blocks(ROOT / "docs" / "privacy.md")[-1][1]
    assert run_in(tmp_path, "bash", "-c", audit) == (1, "")  # grep finds no line

    own_key = blocks(ROOT / "docs" / "deployment.md")[0][1].replace(" kit.json", " my-kit/kit.json")
    assert "--own-key" in own_key
    exit_code, output = run_in(tmp_path, "bash", "-ec", f"cp kits/server/ca.pem .\n{own_key}")
    assert exit_code == 0, output
