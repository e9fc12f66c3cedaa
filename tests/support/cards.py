"""Raw card transactions, and their history features as a slow program would work them out."""

import math

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from qfraud.data.keys import NO_KEY
from qfraud.data.schema import Timeline
from qfraud.data.transactions import Transactions
from qfraud.features.history.columns import history_block
from qfraud.features.history.signals import Signals
from qfraud.features.history.spec import HistorySpec, usual_aggregates
from qfraud_lab.synthetic_cards import synthetic_cards

DAY = 86_400
ENTITIES = ("card",), ("shop",)
DATED = Timeline(entities=ENTITIES, time=("time",), amount="amount")
STEPS = DATED.changed(clock="steps")


def spec_for(timeline=DATED, delay="7d", shared=()):
    aggregates = usual_aggregates(timeline, (), shared, labels=True)
    return HistorySpec(aggregates=tuple(aggregates), label_delay=delay)


@st.composite
def ledgers(draw, least=1, most=30):
    """Out of order, with equal times, holes, late labels, and times on the windows' edges."""
    time = st.builds(lambda d, h: float(d * DAY + h * 3600), st.integers(0, 45), st.integers(0, 2))
    row = st.fixed_dictionaries(
        {
            "time": st.one_of(time, time, time, time, time, st.just(math.nan)),
            "card": st.sampled_from([1, 1, 1, 2, 2, NO_KEY]),
            "shop": st.sampled_from([1, 1, 1, -7, NO_KEY]),
            "amount": st.sampled_from([0, 2.5, 10, 10, -40, 1234.75, math.nan]),
            "label": st.sampled_from([0, 0, 1, 1, -1]),
            "known": st.one_of(st.just(math.nan), st.just(math.nan), time.map(lambda t: t + 60)),
        }
    )
    table = pd.DataFrame(draw(st.lists(row, min_size=least, max_size=most)))
    return table.drop_duplicates(["time", "card", "shop", "amount"], ignore_index=True)


def transactions_in(table):
    keys = {name: table[name].to_numpy(np.int64) for name in ("card", "shop")}
    cells = table.time.to_numpy(float), table.amount.to_numpy(np.float32)
    return Transactions(*cells, table.label.to_numpy(np.int8), keys, table.known.to_numpy(float))


def fast_features(table, spec, timeline=DATED, signals=None):
    block = history_block(spec, timeline, transactions_in(table), [table], signals or Signals())
    return block.T


def slow_features(table, spec, delay, in_steps=False):
    rows = [row for _, row in table.astype(object).iterrows()]
    return np.array(
        [[_slow(table, row, a, delay, in_steps) for a in spec.aggregates] for row in rows], float
    )


def _slow(table, row, aggregate, delay, in_steps):
    measure, now = aggregate.measure, row.time
    if math.isnan(now) or NO_KEY in [row[name] for name in aggregate.by]:
        return math.nan
    if measure in ("hour", "weekday"):
        moment = pd.Timestamp(now, unit="s")
        return moment.hour if measure == "hour" else moment.weekday()
    alike = table.time < now
    for name in aggregate.by:
        alike &= table[name] == row[name]
    past = table[alike]
    steps = [-math.inf, *sorted({*past.time}), now]

    def within(window):
        if in_steps:
            return past[past.time >= steps[max(len(steps) - 1 - int(window), 0)]]
        return past[past.time >= now - window]

    recent, size = within(aggregate.window), abs(row.amount)
    sizes = recent.amount.abs().dropna()
    match measure:
        case "count":
            return len(recent)
        case "idle":
            return now - recent.time.max()
        case "amount_ratio":
            return size / sizes.mean() if sizes.sum() else math.nan
        case "mean_ratio":
            usual = within(aggregate.baseline).amount.abs().dropna()
            return (
                (sizes.sum() + size) / (len(sizes) + 1) / usual.mean() if usual.sum() else math.nan
            )
        case "peak_ratio":
            usual = within(aggregate.baseline).amount.abs().dropna()
            return math.sqrt((sizes**2).mean()) / usual.mean() if usual.sum() else math.nan
        case "earlier_ratio":
            usual = within(aggregate.baseline).drop(recent.index).amount.abs().dropna()
            return size / usual.mean() if usual.sum() else math.nan
        case "amount_z":
            logs = np.log1p(sizes)
            return (math.log1p(size) - logs.mean()) / math.hypot(logs.std(ddof=0), 0.1)

    def visible(times):
        """A label counts from just after its transaction at the earliest."""
        times = np.maximum(times, past.time + 1e-4)
        if aggregate.shared:
            times = np.ceil(times / DAY) * DAY
        times = times[times <= now]
        return pd.Series(np.searchsorted(steps, times), times.index) if in_steps else times

    tick = len(steps) - 1 if in_steps else now
    due, known = visible(past.time + delay), visible(past.known.fillna(past.time + delay))
    frauds = known[(past.label[known.index] == 1) & (known > tick - aggregate.window)]
    match measure:
        case "frauds":
            return len(frauds)
        case "fraud_share":
            return len(frauds) / max((due > tick - aggregate.window).sum(), len(frauds), 1)
        case "fraud_age":
            return tick - np.floor(frauds).mean()
        case "since_fraud":
            return tick - frauds.max()
    return (due > frauds.max()).sum() if len(frauds) else math.nan


def small_town(rows=6000, days=90):
    """Few enough cards and merchants that each has a past, with more fraud than is usual."""
    table = synthetic_cards(cards=60, merchants=40, days=days, rows=rows)
    hit = (table.merchant_id % 8 == table.timestamp.dt.day_of_year // 30 % 8) & (
        table.index % 3 > 0
    )
    return table.assign(is_fraud=(table.is_fraud | hit).astype(int))
