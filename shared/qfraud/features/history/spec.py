"""Which features a history gives. A server plans them, and the model file stores them."""

from collections.abc import Collection, Iterator
from typing import Literal, Self, get_args

from pydantic import Field

from qfraud.core.options import Options
from qfraud.data.durations import DAY, HOUR, Duration
from qfraud.data.names import HISTORY
from qfraud.data.schema import Schema, Timeline
from qfraud.features.derivation import Derivation

_OfActivity = Literal["count", "idle", "amount_ratio", "amount_z"]
_OfChange = Literal["mean_ratio", "peak_ratio", "earlier_ratio"]
_OfLabels = Literal["frauds", "fraud_share", "fraud_age", "since_fraud", "clean_since_fraud"]
Measure = Literal[_OfActivity, _OfChange, _OfLabels, "hour", "weekday", "age"]
OF_LABELS = get_args(_OfLabels)

LONGEST_WINDOW = 30 * DAY
# In seconds; and where the time has no unit, in the entity's own latest steps.
_WINDOWS: dict[bool, tuple[float, ...]] = {
    True: (HOUR, DAY, 7 * DAY, LONGEST_WINDOW),
    False: (1, 3, 10, 50),
}


class Aggregate(Options):
    """One feature: a `measure` of the rows that share this row's cells in the columns `by`.

    The `window` ends just before the row. For labels, it holds those that became known in it.

    - count, idle: The transactions, and the time since the last one.
    - amount_ratio, amount_z: This amount over their mean, and its z-score on a log scale.
    - mean_ratio: The mean amount, with this row's, over that of the `baseline` window.
    - peak_ratio: The amounts' root mean square, over the mean of the `baseline` window.
    - earlier_ratio: This amount over the mean of the `baseline` window without the `window`.
    - frauds, fraud_share: The frauds, and their share of the transactions whose labels fell due.
    - fraud_age: The mean time since they became known, which tells a new outbreak from an old one.
    - since_fraud, clean_since_fraud: The time since the last fraud, and the labels due since.
    - hour, weekday, age: Of the row's own time, in UTC. An age is in days since the date in `by`.

    A `shared` one counts at all banks, and learns of each day when that day has ended.
    """

    measure: Measure
    by: tuple[str, ...] = Field((), max_length=8)
    window: float = Field(0, ge=0)
    baseline: float = Field(0, ge=0)
    shared: bool = False

    @property
    def name(self) -> str:
        parts = "shared" * self.shared, self.measure, f"{self.window:.0f}" * bool(self.window)
        return HISTORY + ":".join(filter(None, [*parts, "+".join(self.by)]))


class HistorySpec(Derivation):
    """The derivation. `label_delay` holds for a bank that has none of its own."""

    kind: Literal["history"] = "history"
    aggregates: tuple[Aggregate, ...] = Field(max_length=256)
    label_delay: Duration | None = None

    def columns(self, schema: Schema) -> tuple[str, ...]:
        return tuple(aggregate.name for aggregate in self.aggregates)

    @property
    def uses_labels(self) -> bool:
        return any(aggregate.measure in OF_LABELS for aggregate in self.aggregates)

    @property
    def shared(self) -> list[str]:
        return sorted({aggregate.by[0] for aggregate in self.aggregates if aggregate.shared})

    @property
    def dates(self) -> list[str]:
        """The columns whose ages take their place as features."""
        return [aggregate.by[0] for aggregate in self.aggregates if aggregate.measure == "age"]

    @property
    def key_columns(self) -> set[str]:
        return {c for aggregate in self.aggregates if aggregate.window for c in aggregate.by}

    @property
    def longest_window(self) -> float:
        return max((max(a.window, a.baseline) for a in self.aggregates), default=0)

    def only(self, names: Collection[str]) -> Self:
        return self.changed(aggregates=tuple(a for a in self.aggregates if a.name in names))

    def unshared(self) -> Self:
        """For a bank on its own."""
        return self.changed(aggregates=tuple(a.changed(shared=False) for a in self.aggregates))


def usual_aggregates(
    timeline: Timeline, dates: Collection[str], shared: Collection[str], *, labels: bool
) -> Iterator[Aggregate]:
    """The card gets most, since its habits say most. `dates` are the table's other ones."""
    hour, day, week, month = _WINDOWS[timeline.has_unit]
    card = timeline.entities[0]
    for key in timeline.entities:
        windows: dict[Measure, tuple[float, ...]] = {"count": (day, month)}
        if key == card:
            windows = {"count": (hour, day, week, month), "idle": (month,)}
        if timeline.amount:
            windows["amount_ratio"] = (month,)
        if timeline.amount and key == card:
            windows["amount_z"] = (month,)
            yield Aggregate(measure="mean_ratio", by=key, window=day, baseline=month)
            for change in get_args(_OfChange):
                yield Aggregate(measure=change, by=key, window=week, baseline=month)
        for measure, lengths in windows.items():
            yield from (Aggregate(measure=measure, by=key, window=length) for length in lengths)
        if key != card:  # whether the card has met this merchant
            yield Aggregate(measure="count", by=tuple(dict.fromkeys(card + key)), window=month)
        if labels:
            windows = {"frauds": (week, month), "since_fraud": (month,), "fraud_age": (month,)}
            windows |= {"fraud_share": (day, week, month), "clean_since_fraud": (month,)}
            is_shared = len(key) == 1 and key[0] in shared
            for measure, lengths in windows.items():
                for length in lengths:
                    yield Aggregate(measure=measure, by=key, window=length, shared=is_shared)
    if timeline.has_dates:
        yield from (Aggregate(measure="hour"), Aggregate(measure="weekday"))
        yield from (Aggregate(measure="age", by=(date,)) for date in dates)
