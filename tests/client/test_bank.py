"""How a bank reads its own files."""

import numpy as np
import pandas as pd
import pytest

from qfraud.core.errors import InputError
from qfraud_client.bank import bank_rows
from qfraud_client.settings import BankSettings


def test_without_a_test_file_the_latest_fifth_is_held_out(tmp_path):
    table = pd.DataFrame({"time": np.arange(50)[::-1], "x": 1.5, "fraud": 0})
    table.to_csv(tmp_path / "bank.csv", index=False)
    _, test = bank_rows([tmp_path / "bank.csv"], [], BankSettings())
    assert sorted(test.frame["time"]) == list(range(40, 50))
    table.drop(columns="x").to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(InputError, match="lacks the columns 'x'"):
        bank_rows([tmp_path / "bank.csv"], [tmp_path / "test.csv"], BankSettings())
