import re
from pathlib import Path

import pandas as pd
import pytest

from qfraud_lab.sample import SAMPLE_PATH
from tests.tables import run_json

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "deploy" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.read_csv(SAMPLE_PATH)[::5].to_csv("creditcard.csv", index=False)
    Path("a.toml").write_text(*blocks("models.md", "toml"))
    run_json(
        capsys, "simulate", "creditcard.csv", "--out", "run", "--config", "a.toml", "--rounds", 2
    )
    names = {}
    exec("\n".join(blocks("python.md", "python")), names)
    assert names["figures"]["rows"] == len(names["scores"])
    assert names["inputs"].grad.abs().sum() > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
