"""Which simulated bank a transaction is at."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from qfraud.core.arrays import Integers
from qfraud.data.entities import holder_of
from qfraud.data.keys import NO_KEY
from qfraud.data.schema import Timeline
from qfraud.data.transactions import Transactions


@dataclass(frozen=True)
class Homes:
    """The bank of each card."""

    cards: Integers = field(default_factory=lambda: np.zeros(0, np.int64))  # in order
    banks: Integers = field(default_factory=lambda: np.zeros(0, np.int64))

    def banks_of(self, transactions: Transactions, timeline: Timeline, count: int) -> Integers:
        """A new card goes by its hash, and a row with no card by its time and amount."""
        cards = transactions.key(holder_of(timeline) or "")
        rest = np.nan_to_num(transactions.times) + np.nan_to_num(transactions.amounts, posinf=0)
        hashes = np.where(cards == NO_KEY, pd.util.hash_array(rest), pd.util.hash_array(cards))
        banks = (hashes % np.uint64(count)).astype(np.int64)
        if len(self.cards):
            places = np.searchsorted(self.cards, cards).clip(max=len(self.cards) - 1)
            banks = np.where(self.cards[places] == cards, self.banks[places], banks)
        return banks
