"""Each page's commands and code, run in order on small files with the names that the page uses."""

import glob
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.deployment.processes import free_port
from benchmarks.paysim_like import write_paysim_like
from qfraud_lab.sample import SAMPLE_PATH
from tests.manual import PAGES, ROOT, blocks, commands, name_of
from tests.support import published_files
from tests.support.tables import run_command, run_json

pytestmark = pytest.mark.as_user

# What keeps a command short. The studies, and those that wait for others, have tests of their own.
SHORT = {"simulate": ["--rounds", 2, "--overwrite"], "demo": ["--rounds", 2]}
NOT_RUN = ("client", "server", "dashboard", "study", "provision")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, sample = tmp_path_factory.mktemp("files"), pd.read_csv(SAMPLE_PATH)
    sample[::5].to_csv(folder / "creditcard.csv", index=False)
    for name in ("january", "february"):
        shutil.copy(folder / "creditcard.csv", folder / f"{name}.csv")
    sample[1::7].to_csv(folder / "new.csv", index=False)
    for name in ("few", "fit", "judge"):
        sample.groupby("Class").sample(6, random_state=len(name)).to_csv(
            folder / f"{name}.csv", index=False
        )
    for part in ("train", "test"):
        published_files.ieee_cis(folder, part)
    published_files.elliptic(folder)
    for path, name in zip(published_files.amlsim(folder), ("transactions", "nodes"), strict=True):
        pd.read_csv(path).to_csv(folder / f"{name}.csv.gz", index=False)
    write_paysim_like(folder / "paysim.csv", 12_000)
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name_of)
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


def test_the_three_banks_of_the_deployment_page_end_with_a_model(tmp_path):
    (_, script), (_, own_key), *_ = blocks(ROOT / "docs" / "deployment.md")
    address = f"127.0.0.1:{free_port()}"
    script = script.replace("qfraud client", f"qfraud client --patience 60 --server {address}")
    script = script.replace("qfraud server", f"qfraud server --rounds 3 --listen {address}")
    script += "wait\ncp kits/server/ca.pem .\n" + own_key.replace(" kit.json", " my-kit/kit.json")
    audit = blocks(ROOT / "docs" / "privacy.md")[-1][1]
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    options = {"cwd": tmp_path, "env": os.environ | path, "timeout": 600}
    subprocess.run(["bash", "-ec", script], check=True, **options)
    assert len({own.read_bytes() for own in tmp_path.glob("**/model.qfraud")}) == 1
    assert len(list(tmp_path.glob("**/model.qfraud"))) == 4
    assert subprocess.run(["bash", "-c", audit], check=False, **options).returncode == 1  # no line
