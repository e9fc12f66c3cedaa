"""Card precision: how well a team does that can look into so many cards a day.

It is defined in "Reproducible Machine Learning for Credit Card Fraud Detection - Practical
Handbook" (Le Borgne, Siblini, Lebichot and Bontempi).
"""

import numpy as np

from qfraud.core.arrays import Flags, Floats, Integers

CARDS_A_DAY = 100


def card_precision(
    scores: Floats, frauds: Flags, cards: Integers, days: Integers, top: int = CARDS_A_DAY
) -> float | None:
    """The mean over the days of the share of defrauded cards among the `top` most suspicious.

    `cards` are numbered from 0. A card that is found is blocked, and counts on no later day.
    """
    order = np.lexsort([-scores, days])
    is_blocked, shares = np.zeros(cards.max(initial=-1) + 1, bool), []
    for rows in np.split(order, np.flatnonzero(np.diff(days[order])) + 1):
        if len(rows := rows[~is_blocked[cards[rows]]]):
            firsts = np.sort(np.unique(cards[rows], return_index=True)[1])[:top]
            checked = cards[rows[firsts]]
            found = checked[np.isin(checked, cards[rows[frauds[rows]]])]
            is_blocked[found] = True
            shares.append(len(found) / len(checked))
    return float(np.mean(shares)) if shares else None
