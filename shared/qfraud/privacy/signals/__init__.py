"""Shared fraud signals: the banks learn pooled counts, and the server only relays noise.

An exchange has three sums, each of them masked and padded (see `secure_aggregation`).

1. Census: which days to sum, and how many entries to expect.
2. Frauds: a lookup table of each counterparty's frauds by day, which gives the watch list.
3. Transactions: the watch list's counts, for the days around its frauds.

Each bank opens a sum, and tells the server the next step. Only its rounded size depends on data.
"""

from typing import Literal

from pydantic import Field

from qfraud.privacy.secure_aggregation.steps import Step

CENSUS_SIZE = 4096  # for up to five facts from each bank, with room to spare


class SignalStep(Step):
    """One sum of `size` numbers for a shared column."""

    column: str = Field(max_length=1000)
    stage: Literal["census", "frauds", "transactions", "done"] = "census"
    size: int = Field(CENSUS_SIZE, ge=0, lt=2**40)
