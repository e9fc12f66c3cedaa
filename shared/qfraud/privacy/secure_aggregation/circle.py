"""Which members mask with which."""

import math
from collections.abc import Collection, Sequence
from functools import cache

from qfraud.core.failures import UnreadableError
from qfraud.privacy.secure_aggregation import MAX_MEMBERS, MAX_NEIGHBOURS

_BAD_LUCK = 1e-6  # the chance that a third of the members, leaving at random, spoil a sum


class Circle:
    """Members in a ring, with the nearest as neighbours. `threshold` shares recover a secret."""

    def __init__(self, names: Sequence[str], neighbours: int = MAX_NEIGHBOURS) -> None:
        self.names = list(names)
        self._places = {name: place for place, name in enumerate(names)}
        if not 2 <= len(self._places) == len(names) <= MAX_MEMBERS:
            raise UnreadableError(f"a group needs 2 to {MAX_MEMBERS} members, each named once")
        self._reach = neighbours // 2
        self._complete = len(names) <= neighbours + 1
        self.threshold = _threshold(len(names), min(len(names), neighbours + 1))

    def holders(self, name: str) -> list[str]:
        """The members who hold shares of `name`'s secrets: its neighbours and itself."""
        if self._complete:
            return self.names
        place, steps = self._places[name], range(-self._reach, self._reach + 1)
        return [self.names[(place + step) % len(self.names)] for step in steps]

    def neighbours(self, name: str) -> list[str]:
        return [holder for holder in self.holders(name) if holder != name]

    def point(self, holder: str, owner: str) -> int:
        """The x of `holder`'s share. All owners use the same points, which saves arithmetic."""
        if self._complete:
            return 1 + self._places[holder]
        return 1 + (self._places[holder] - self._places[owner] + self._reach) % len(self.names)

    def can_recover(self, owners: Collection[str], present: Collection[str]) -> bool:
        here = set(present)
        return all(len(here.intersection(self.holders(o))) >= self.threshold for o in owners)


@cache
def _threshold(members: int, holders: int) -> int:
    """The highest threshold that survives losing a third: two thirds, in a complete graph."""
    gone = members // 3
    chance, fewest = 0.0, -1
    while members * chance <= _BAD_LUCK:
        fewest += 1
        ways = math.comb(members - gone, fewest) * math.comb(gone, holders - fewest)
        chance += ways / math.comb(members, holders)
    return fewest
