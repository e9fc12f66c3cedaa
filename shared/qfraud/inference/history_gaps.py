"""Noticing that the rows to be scored lack their past, which would make every card look new."""

import logging
from collections.abc import Iterator

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.data.durations import DAY, span_in_words
from qfraud.data.keys import NO_KEY
from qfraud.data.schema import Schema
from qfraud.data.transactions import Transactions
from qfraud.features.history.spec import HistorySpec
from qfraud.inference.history_store import HistoryStore

log = logging.getLogger(__name__)

SHORT_GAP, LONG_GAP = 2 * DAY, 14 * DAY
_FEWEST_ROWS, _FEWEST_KEYS = 200, 30  # that can show a column's ids to be strangers
_USUALLY_KNOWN = 0.5  # of the stored rows, whose entity has been seen before
_MANY_FOLLOW, _NEARLY_ALL = 0.1, 0.9  # of the rows
_ROWS_LOOKED_AT = 50_000


def moment_in_words(time: float, has_dates: bool) -> str:
    return (
        str(np.datetime64(int(time // 1), "s")).replace("T", " ") if has_dates else f"{time:.15g}"
    )


def missing_past(
    store: HistoryStore, new: Transactions, spec: HistorySpec, schema: Schema
) -> Iterator[str]:
    """What is grave enough to refuse. Lesser gaps get a warning."""
    yield from _strangers(store, new, schema)
    if not (store.card.has_unit and len(times := new.times[~np.isnan(new.times)])):
        return
    card, first = store.card, times.min()
    yield from _gaps(store, np.sort(times))
    assert card.began is not None
    if (
        card.dropped_before
        and card.began + SHORT_GAP < first < card.dropped_before + spec.longest_window
    ):
        since = moment_in_words(card.dropped_before, card.has_dates)
        yield f"the history has let go of the time before {since}, which the first rows need"
    yield from _stale_signals(store, times.max(), spec)


def _gaps(store: HistoryStore, times: Floats) -> Iterator[str]:
    """Before the first of the sorted `times`, and before any other that many more follow."""
    held, usual = store.transactions.times, 2 * store.card.usual_gap
    earlier = np.append(-np.inf, times[:-1])
    for place in np.flatnonzero(times - earlier > max(SHORT_GAP, usual)):
        start, after = times[place], int(held.searchsorted(times[place]))
        is_covered = after < len(held) and held[after] - start <= SHORT_GAP
        if not after or is_covered or place > (1 - _MANY_FOLLOW) * len(times):
            continue
        since = max(held[after - 1], earlier[place])
        words = (
            f"the history has no transaction for {span_in_words(start - since)} from "
            f"{moment_in_words(since, store.card.has_dates)} on"
        )
        if start - since > max(LONG_GAP, usual):
            yield words
            return
        if start - since > max(SHORT_GAP, usual):
            log.warning("Scores may be off, as %s; qfraud history can add them", words)


def _strangers(store: HistoryStore, new: Transactions, schema: Schema) -> Iterator[str]:
    for column in store.card.columns if len(new) >= _FEWEST_ROWS else ():
        title, held = schema.titles_by_key().get(column, column), store.transactions.keys[column]
        recent, keys = held[-_ROWS_LOOKED_AT:], np.unique(new.keys[column][:_ROWS_LOOKED_AT])
        if (recent == NO_KEY).mean() > _USUALLY_KNOWN:
            continue
        if (new.keys[column] == NO_KEY).mean() > _NEARLY_ALL:
            yield f"hardly any row has a {title!r}"
        elif (
            len(keys) >= _FEWEST_KEYS
            and not _any_known(keys[keys != NO_KEY], held)
            and len(np.unique(recent)) < _USUALLY_KNOWN * len(recent)
        ):
            yield f"the history knows no {title!r} of these rows, as if they were spelled anew"


def _any_known(keys: np.ndarray, held: np.ndarray) -> bool:
    return any(np.isin(part, keys).any() for part in (held[-_ROWS_LOOKED_AT:], held))


def _stale_signals(store: HistoryStore, last: float, spec: HistorySpec) -> Iterator[str]:
    """A simulation's store needs none, since it has every bank's rows."""
    if not spec.shared or store.card.banks:
        return
    if (through := store.signals.through) is None:
        log.warning("The history has no shared signals, so only this bank's frauds are counted")
    elif (age := last - (through + 1) * DAY) > 0:
        day = moment_in_words(through * DAY, store.card.has_dates)
        words = f"the other banks' signals end on {day}, and a new run would bring later ones"
        if age > LONG_GAP:
            yield words
        else:
            log.warning("Only this bank's latest frauds are counted: %s", words)
