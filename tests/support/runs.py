"""Fixtures with finished runs."""

import pandas as pd
import pytest

from qfraud_cli.main import main
from qfraud_lab.sample import SAMPLE_PATH
from tests.support.tables import transactions


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A folder with data.csv, and with the runs `runs/first` and `runs/second`."""
    root = tmp_path_factory.mktemp("finished")
    transactions().to_csv(root / "data.csv", index=False)
    for name, rounds in (("first", 4), ("second", 2)):
        command = "simulate", root / "data.csv", "--out", root / "runs" / name, "--clients", 3
        assert main([*map(str, command), "--rounds", str(rounds)]) == 0
    return root


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Training rows, two small labelled files of other rows, and a FiD-QAE model."""
    folder, table = tmp_path_factory.mktemp("noise"), pd.read_csv(SAMPLE_PATH)
    legitimate, frauds = (rows.sample(frac=1, random_state=0) for _, rows in table.groupby("Class"))
    ranges = {"fit": (0, 20, 0, 20), "test": (20, 40, 20, 40), "train": (40, 3000, 40, 300)}
    for name, (a, b, c, d) in ranges.items():
        pd.concat([legitimate[a:b], frauds[c:d]]).to_csv(folder / f"{name}.csv", index=False)
    settings = ["--model", "qae", "--clients", "2", "--rounds", "8", "--layers", "1"]
    assert (
        main(["simulate", str(folder / "train.csv"), "--out", str(folder / "qae"), *settings]) == 0
    )
    return folder
