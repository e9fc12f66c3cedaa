"""Small made-up transactions, and ways to run on them."""

import json

import numpy as np
import pandas as pd

from qfraud.backends import make_backend
from qfraud.data.column_types import typed_table
from qfraud.data.rows import Rows
from qfraud.federation.participant import Participant
from qfraud.federation.planning import federated_statistics
from qfraud.model_api.settings import TrainingSettings
from qfraud_cli.main import main


def transactions(rows=1500, seed=0):
    """Fraud has a low V1, a high V2, and is mostly online."""
    rng = np.random.default_rng(seed)
    fraud = rng.random(rows) < 0.06
    online = rng.random(rows) < np.where(fraud, 0.9, 0.2)
    return pd.DataFrame(
        {
            "TransactionID": [f"{number:06}" for number in range(rows)],
            "Time": np.sort(rng.integers(0, 10**6, rows)),
            "V1": (rng.normal(size=rows) - 3 * fraud).round(4),
            "V2": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows) + 2 * fraud).round(
                4
            ),
            "V3": rng.normal(size=rows).round(4),
            "Amount": rng.lognormal(4, 1.5, rows).round(2),
            "Channel": np.where(online, "online", rng.choice(["shop", "atm"], rows)),
            "Class": fraud.astype(int),
        }
    )


def as_rows(table, time=None):
    frame = typed_table(table.drop(columns=["Class", "TransactionID"], errors="ignore"))[0]
    return Rows(frame, table["Class"].to_numpy(np.int8), time)


class SummedBanks:
    """A federation without Flower, for queries that are plain sums."""

    def __init__(self, rows, banks, kind=Participant):
        none = rows.take(np.arange(0))
        self.banks = [
            kind(f"bank-{n}", rows.take(places), none, make_backend())
            for n, places in enumerate(np.array_split(np.arange(len(rows)), banks))
        ]
        self.columns = self.banks[0].columns

    def total(self, *request):
        return sum(bank.total(*request) for bank in self.banks)

    def pooled(self, settings):
        return Rows.stack([bank.splits(settings)["train"] for bank in self.banks])


def run_command(capsys, *arguments):
    """The exit code, standard output and standard error of `qfraud ARGUMENTS`."""
    code = main([str(argument) for argument in arguments])
    return code, *capsys.readouterr()


def run_json(capsys, *arguments):
    code, out, err = run_command(capsys, *arguments, "--json")
    assert code == 0, err
    return json.loads(out)


def statistics_of(table, banks=7, kind=Participant, **options):
    """The federated statistics, and the training rows that they are of."""
    federation, settings = SummedBanks(as_rows(table), banks, kind), TrainingSettings(**options)
    return federated_statistics(federation, settings), federation.pooled(settings)
