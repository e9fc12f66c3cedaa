"""A made-up file with PaySim's columns and, at full size, about its counts."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qfraud.core.arrays import Integers
from qfraud.data.writer import csv_header, csv_lines

PAYSIM_ROWS = 6_362_620
_STEPS, _FRAUD_RATE, _ROWS_FOR_A_PAYEE, _CHUNK = 743, 0.00129, 11, 100_000
_TYPES = {"TRANSFER": 0.084, "CASH_OUT": 0.352, "PAYMENT": 0.338, "CASH_IN": 0.22, "DEBIT": 0.006}
_PAYMENT = list(_TYPES).index("PAYMENT")


def write_paysim_like(path: Path, rows: int) -> None:
    """Nearly every sender and merchant appears once; other payees are shared, some by hundreds.

    Frauds are large transfers and cash-outs, half of them to an account never seen before.
    """
    rng = np.random.default_rng(rows)
    with path.open("wb") as file:
        for first in range(0, rows, _CHUNK):
            columns = _chunk(np.arange(first, min(first + _CHUNK, rows)), rows, rng)
            file.write((b"" if first else csv_header(columns)) + csv_lines(columns.values()))


def _chunk(places: Integers, rows: int, rng: np.random.Generator) -> dict[str, object]:
    count = len(places)
    fraud = rng.random(count) < _FRAUD_RATE
    kinds = rng.choice(len(_TYPES), count, p=list(_TYPES.values()))
    kinds = np.where(fraud, rng.integers(2, size=count), kinds)
    to_merchant = kinds == _PAYMENT
    amounts = rng.lognormal(np.where(fraud, 13.5, np.where(to_merchant, 9, 11.6)), 1.1).round(2)
    regulars = 10**9 + (rng.random(count) ** 1.3 * rows / _ROWS_FOR_A_PAYEE).astype(np.int64)
    new = to_merchant | (fraud & (rng.random(count) < 0.5))
    balances, others = rng.lognormal([[10], [12]], 2, (2, count)).round(2) * (
        rng.random(count) < 0.6
    )
    balances, others = np.where(fraud, amounts, balances), others * ~to_merchant
    return {
        "step": 1 + places * _STEPS // rows,
        "type": pa.array(list(_TYPES)).take(kinds),
        "amount": amounts,
        "nameOrig": _names("C", rng.integers(2**31, size=count)),
        "oldbalanceOrg": balances,
        "newbalanceOrig": (balances - amounts).clip(0).round(2),
        "nameDest": _names(
            pc.if_else(to_merchant, "M", "C"),
            np.where(new, rng.integers(2**31, size=count), regulars),
        ),
        "oldbalanceDest": others,
        "newbalanceDest": (others + amounts * ~to_merchant).round(2),
        "isFraud": fraud.astype(np.int8),
        "isFlaggedFraud": (fraud & (amounts > 2e7)).astype(np.int8),
    }


def _names(letters: object, numbers: Integers) -> object:
    return pc.binary_join_element_wise(letters, pc.cast(numbers, pa.string()), "")
