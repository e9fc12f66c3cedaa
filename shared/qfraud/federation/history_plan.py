"""Which history features a run builds, from its settings and the columns that all banks have."""

import logging

from qfraud.core.errors import InputError
from qfraud.data.durations import span_in_words
from qfraud.data.entities import refuse_to_share_customers
from qfraud.data.names import column_key, listed
from qfraud.data.schema import Key, Schema, Timeline
from qfraud.features.history.spec import HistorySpec, usual_aggregates
from qfraud.model_api.plan import Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.statistics.queries import Columns

log = logging.getLogger(__name__)

_NAME_THEM = "each bank names them with --time and --entity, unless they are found by name"


def planned_history(
    settings: TrainingSettings, columns: Columns, start: Plan | None = None
) -> HistorySpec | None:
    timeline, shared = columns.data_schema.timeline, sorted({*map(column_key, settings.shared)})
    refuse_to_share_customers(shared)
    if start is not None:
        return _after(start.history, settings, timeline, shared)
    if not settings.wants_history:
        if timeline and settings.epsilon:
            log.info("With epsilon there are no history features: a row would affect many others")
        return None
    if timeline is None:
        if shared or settings.history:
            raise InputError(f"history needs a time, and cards or merchants; {_NAME_THEM}")
        return None
    if lacking := [column for column in shared if (column,) not in timeline.entities]:
        raise InputError(
            f"not every bank has {listed(lacking)} to share; each client needs that column, and "
            "--allow-shared with its name"
        )
    if shared and not timeline.has_unit:
        raise InputError(
            f"signals are shared by the day, and {timeline.time[0]!r} has no known unit"
        )
    timeline.delay(settings.label_delay)  # so that a wrong one is refused here, and not at a bank
    is_timed = (
        timeline.has_unit or settings.label_delay or timeline.label_delay or timeline.label_time
    )
    dates = {*columns.data_schema.of_kind("date")} & {*columns.names, *timeline.dates} - {
        *timeline.time
    }
    labels = bool(is_timed) and settings.learning != "unsupervised"
    aggregates = tuple(usual_aggregates(timeline, sorted(dates), shared, labels=labels))
    return HistorySpec(aggregates=aggregates, label_delay=settings.label_delay)


def _after(
    before: HistorySpec | None,
    settings: TrainingSettings,
    timeline: Timeline | None,
    shared: list[str],
) -> HistorySpec | None:
    """A model that is trained further keeps its features."""
    if shared != (was := before.shared if before else []):
        wanted = " ".join(f"--shared {column}" for column in was) or "no --shared"
        raise InputError(f"a run keeps the signals of the model it starts from; give {wanted}")
    if before is None:
        if settings.history:
            raise InputError("the start model has no history features, and a run cannot add them")
        return None
    if not settings.wants_history:
        why = "epsilon" if settings.epsilon else "--no-history"
        raise InputError(f"the start model has history features, which do not go with {why}")
    if lacking := sorted(before.key_columns - {*(timeline.key_columns if timeline else ())}):
        raise InputError(f"the start model follows the past of {listed(lacking)}; {_NAME_THEM}")
    return before.changed(label_delay=settings.label_delay or before.label_delay)


def describe_history(history: HistorySpec, schema: Schema) -> list[str]:
    """A few lines on what was built."""
    timeline, titles = schema.timeline, schema.titles_by_key()
    assert timeline is not None

    def named(key: Key) -> str:
        return repr("+".join(titles.get(column, column) for column in key))

    entities = " and ".join(
        named(key) for key in timeline.entities if {*key} <= history.key_columns
    )
    delay, longest = timeline.delay(history.label_delay), history.longest_window
    if timeline.has_unit:
        reach, late = span_in_words(longest), span_in_words(delay)
    else:
        reach, late = f"{longest:g} of their steps, as the time has no unit", f"{delay:g} steps"
    lines = []
    if entities:
        amounts = f", with {named((timeline.amount,))} as the amount" if timeline.amount else ""
        count = sum(bool(aggregate.window) for aggregate in history.aggregates)
        lines.append(
            f"{count} features from the past of each {entities}, up to {reach} back{amounts}"
        )
    if history.uses_labels:
        known = f"at its {named((timeline.label_time,))}, or else " if timeline.label_time else ""
        lines.append(f"a label is used once it is known, {known}{late} after its transaction")
    elif not timeline.has_unit:
        lines.append("no labels are used; --label-delay, in the time's own steps, would allow that")
    if history.shared:
        columns = ", ".join(named((column,)) for column in history.shared)
        lines.append(f"the frauds of each {columns} are counted across all banks, day by day")
    calendar = [str(a.measure) for a in history.aggregates if a.measure in ("hour", "weekday")]
    if calendar := calendar + [f"age of {named((date,))}" for date in history.dates]:
        lines.append(f"also used: {', '.join(calendar)}")
    return lines
