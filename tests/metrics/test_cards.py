import numpy as np

from qfraud.metrics.cards import card_precision


def test_a_card_counts_by_its_highest_score_and_is_blocked_once_found():
    rows = [
        *((0, 0, 0.9, False), (0, 0, 0.1, True), (0, 1, 0.8, False), (0, 2, 0.7, True)),
        *((1, 0, 0.9, False), (1, 2, 0.5, True), (1, 3, 0.4, True), (1, 1, 0.3, False)),
    ]
    days, cards, scores, frauds = map(np.array, zip(*rows, strict=True))
    assert card_precision(scores, frauds, cards, days, top=2) == (1 / 2 + 2 / 2) / 2
