"""A mask hides a bank only among peers that have rows of their own.

So each bank tells its neighbours its size class, inside the envelopes. The decision rests on
classes alone, its own too, or its refusals would tell the server more than that.
"""

from collections.abc import Collection

from qfraud.core.failures import GroupError
from qfraud.data.names import listed

_BASE = 4


def size_class(rows: int) -> int:
    """The exponent of `rows`, rounded down to a power of four. Class 0 counts as no rows."""
    return max(rows.bit_length() - 1, 0) // 2


def _fewest_rows(size: int) -> int:
    return int(_BASE**size) if size else 0


class PeerShare:
    """A bank with `rows` rows, some `labelled`, whose peers must hold `least` of a sum's rows."""

    def __init__(self, rows: int, labelled: int, least: float) -> None:
        self._counts, self._least = (rows, labelled), least
        self.classes = bytes(map(size_class, self._counts))

    def check(
        self, neighbours: Collection[bytes], peers: Collection[str], *, needs_labels: bool
    ) -> None:
        """`neighbours` has their `classes`. In a large circle, they stand for all the `peers`."""
        which = int(needs_labels)
        if not (self._least and self._counts[which]):
            return
        here = _fewest_rows(self.classes[which])
        theirs = sum(_fewest_rows(one[which]) for one in neighbours) * len(peers) // len(neighbours)
        if not theirs or theirs < self._least * (here + theirs):
            raise GroupError(
                f"the sum's other banks, {listed(peers)}, have too few rows to hide this one's: "
                f"{theirs:,} beside {here:,}, with each bank's rounded down to a power of {_BASE}. "
                f"If the bank agrees to that, lower --min-peer-share from {self._least:g}, or to 0"
            )
