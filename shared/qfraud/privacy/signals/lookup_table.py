"""Sparse counts as a table that can be summed, after "Invertible Bloom Lookup Tables" (Goodrich
and Mitzenmacher, 2011).

Each entry is added to one cell in each of four parts. A cell with a single entry gives that entry
back, and taking it out of its other cells frees more of them.
"""

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from qfraud.features.history.signals import DAY_OFFSET, DailyCounts
from qfraud.privacy.secure_aggregation.fixed_point import Words

CELLS_FOR_AN_ENTRY = 1.35  # a large table with four parts can be read down to 1.295
# A cell holds the count, and the count times: the key's two halves, the day, and a checksum.
WORDS_IN_A_CELL = 5
_PARTS = 4
_LOW = np.uint64(0xFFFF_FFFF)


def encoded(entries: DailyCounts, words: int) -> Words:
    """A table of that many words. The counts of all banks in a cell must stay below 2^32."""
    table = np.zeros(words, np.uint64)
    cells = _cells_of(table)
    places, terms = _terms(entries, len(cells))
    for part in places:
        np.add.at(cells, part, terms)
    return table


def decoded(table: Words) -> DailyCounts | None:
    """None if the table is too full."""
    cells, found = _cells_of(table.copy()), [DailyCounts.none()]
    for _ in range(len(cells)):
        counts = np.maximum(cells[:, :1], 1)
        lone = cells[(cells[:, 0] > 0) & (cells[:, 1:2] % counts == 0)[:, 0]]
        low, high, days, checks = (lone[:, 1:] // lone[:, :1]).T
        keys = (high << np.uint64(32) | low).view(np.int64)
        entries = DailyCounts(keys, days.astype(np.int64) - DAY_OFFSET, lone[:, 0].astype(np.int64))
        places, terms = _terms(entries, len(cells))
        is_sound = np.flatnonzero((terms == lone).all(axis=1))
        # An entry may be alone in several of its cells.
        names = places[0, is_sound] << 32 | checks[is_sound].astype(np.int64)
        once = is_sound[np.unique(names, return_index=True)[1]]
        if not len(once):
            break
        found.append(entries.take(once))
        for part in places[:, once]:
            np.subtract.at(cells, part, terms[once])
    return None if cells.any() else DailyCounts.total(*found)


def _cells_of(table: Words) -> Words:
    count = len(table) // (WORDS_IN_A_CELL * _PARTS) * _PARTS
    return table[: count * WORDS_IN_A_CELL].reshape(count, WORDS_IN_A_CELL)


def _terms(entries: DailyCounts, cells: int) -> tuple[np.ndarray, Words]:
    """Each entry's cell in each part, and what it adds to them.

    AES, under a key that anyone may know, stands for a hash that is the same on every machine.
    """
    blocks = np.column_stack([entries.keys, entries.days]).astype("<i8").tobytes()
    hashed = Cipher(algorithms.AES(cells.to_bytes(16)), modes.ECB()).encryptor()
    bits = np.frombuffer(once := hashed.update(blocks), "<u4").reshape(-1, _PARTS)
    checks = np.frombuffer(hashed.update(once), "<u4")[::_PARTS]
    in_a_part = cells // _PARTS
    places = bits.T.astype(np.int64) % in_a_part + in_a_part * np.arange(_PARTS)[:, None]
    keys = entries.keys.astype(np.uint64)
    days = (entries.days + DAY_OFFSET).astype(np.uint64)
    fields = np.column_stack([np.ones_like(keys), keys & _LOW, keys >> np.uint64(32), days, checks])
    return places, fields * entries.counts.astype(np.uint64)[:, None]
