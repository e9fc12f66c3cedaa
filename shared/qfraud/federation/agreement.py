"""A bank's side of agreeing on columns: what it offers, and how it fits in with the others."""

import logging

from qfraud.core.failures import ColumnsError
from qfraud.data.names import DERIVED, listed
from qfraud.data.rows import Rows
from qfraud.statistics.queries import Columns

log = logging.getLogger(__name__)


def offer(rows: Rows) -> Columns:
    names = sorted(name for name in rows.frame.columns if not name.startswith(DERIVED))
    return Columns(names=tuple(names), time=rows.time, data_schema=rows.schema, leaks=rows.leaks)


def as_agreed(rows: Rows, agreed: Columns) -> Rows:
    """Columns that the run does not use should not decide which rows validate, either."""
    return rows.without({*offer(rows).names} - {*agreed.names, rows.time})


def check_fit(rows: Rows, test: Rows, agreed: Columns) -> None:
    offered = offer(rows)
    if agreed.data_schema.entity not in ("row", offered.data_schema.entity):
        raise ColumnsError(
            f"the other banks score a graph's {agreed.data_schema.entity}s, and this one does not; "
            "a client reads its data as a graph with --graph or --accounts"
        )
    needed = {name for name in agreed.names if not name.startswith(DERIVED)}
    missing, spare = sorted(needed - {*offered.names}), sorted({*offered.names} - needed)
    if missing:
        instead = f", and has {listed(spare)}, which they lack" if spare else ""
        raise ColumnsError(f"the data lacks the other banks' columns {listed(missing)}{instead}")
    if lacking := [name for name in spare if name not in agreed.leaks]:
        log.warning("The other banks lack the columns %s, so they are not used", listed(lacking))
    if unseen := [name for name in spare if name in agreed.leaks and name not in offered.leaks]:
        log.warning(
            "The run leaves out %s for giving the label away at another bank", listed(unseen)
        )
    if used := [name for name in offered.leaks if name in needed]:
        log.warning(
            "The run had agreed on %s before this bank found that it gives the label away, and "
            "goes on using it. Do not trust its metrics; ask the server's operator for a new run",
            listed(used),
        )
