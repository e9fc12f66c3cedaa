"""The columns that a run uses, from those that the banks offer."""

import logging
from collections import Counter

from qfraud.data.names import listed
from qfraud.statistics.queries import Columns
from qfraud_server.roll_call import listed_names

log = logging.getLogger(__name__)


def agreed_columns(offers: dict[str, Columns]) -> Columns:
    """In a tie the shorter list wins, since a bank with columns to spare can still take part.

    A leak at one bank is left out for all: the others may have too few frauds to see it.
    """
    leaks = tuple(dict.fromkeys(column for offer in offers.values() for column in offer.leaks))
    for column in leaks:
        # With no such name, it was left out and reported before the rows were partitioned.
        if banks := [name for name, c in offers.items() if column in {*c.leaks} & {*c.names}]:
            log.warning(
                "The column %r gives the label away at %s, so no bank uses it. If it is known "
                "before the label is, each of those banks must name it with --keep",
                *(column, listed_names(banks)),
            )
    offers = {
        name: offer.changed(names=tuple(column for column in offer.names if column not in leaks))
        for name, offer in offers.items()
    }
    kinds = Counter((c.names, c.time, c.data_schema.entity) for c in offers.values())
    kind = max(kinds, key=lambda kind: (kinds[kind], -len(kind[0])))
    alike = [c for c in offers.values() if (c.names, c.time, c.data_schema.entity) == kind]
    roles = Counter(c.data_schema.only(()) for c in alike if c.data_schema.label)
    agreed = max(alike, key=lambda c: roles[c.data_schema.only(())])
    for name, offer in offers.items():
        if missing := sorted(set(agreed.names) - set(offer.names)):
            log.warning("%s lacks the columns %s", name, listed(missing))
        elif spare := sorted(set(offer.names) - set(agreed.names)):
            log.warning("%s has columns that the run will not use: %s", name, listed(spare))
    return agreed.changed(leaks=leaks, test_rows_by_hash=True)
