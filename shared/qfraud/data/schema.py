"""The schema: what training learned about the columns, and what scoring applies again."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Annotated, Literal, Self

from pydantic import Field

from qfraud.core.errors import InputError
from qfraud.core.options import Options
from qfraud.data.durations import Duration, parse_duration
from qfraud.data.limits import MAX_COLUMNS
from qfraud.data.names import column_key
from qfraud.data.settings import ColumnSettings

ColumnNames = Annotated[tuple[str, ...], Field(max_length=MAX_COLUMNS)]
Entity = Literal["row", "account", "transfer"]

ROLES = ("label", "time", "id", "source", "target", "amount")

Kind = Literal["number", "flag", "category", "date", "time_of_day", "empty", "id"]
DecimalMark = Literal[".", ","]
Clock = Literal["steps", "seconds", "ms", "us", "ns", "spreadsheet", "yyyymmdd"]

# Missing values in most columns. But NA is also Namibia, and "none" can be an answer.
WORDS_OR_MISSING = ("na", "none")
MORE_MISSING = ("\\n", "(null)", "<null>", "[null]", "(blank)")


class Column(Options):
    """How one column's cells are read. Training decides this once, and scoring applies it.

    Attributes:
        kind: A flag becomes 0 or 1, a date the days since 1970, and a time of day the hours.
            An id becomes its key, and is no feature.
        decimal_mark: Known only if training's numbers had commas.
        date_order: Known only if training's dates had the year last.
        clock: The unit of a graph's times. "steps" are any numbers that are no dates.
        words_are_missing: In training, a word such as "pending" stood for a missing value.
        literal: The words that are categories here, though they usually mean a missing value.
        codes: How a category that looks like a number is compared: by its exact "value", by its
            "digits" so that 007 is not 7, or as a "float", as in a model of format 1.
        follows_time: It rises with the time, so later rows would lie outside its range.
        has_text: Stray text stands among its numbers, so it is of use only as a category.
    """

    name: str
    kind: Kind = "number"
    decimal_mark: DecimalMark | None = None
    date_order: Literal["day", "month"] | None = None
    clock: Clock | None = None
    words_are_missing: bool = False
    literal: tuple[str, ...] = ()
    codes: Literal["value", "digits", "float"] = "value"
    follows_time: bool = False
    has_text: bool = False

    @classmethod
    def of_format_1(cls, name: str) -> Self:
        """A category as the model files and shards of format 1 knew it."""
        return cls(name=name, kind="category", literal=MORE_MISSING, codes="float")


MAX_ENTITIES = 8
DEFAULT_LABEL_DELAY = "7d"
Key = Annotated[tuple[str, ...], Field(min_length=1, max_length=4)]  # columns that name one thing


class Timeline(Options):
    """How a table's rows follow each other, and whose they are.

    Attributes:
        entities: The keys whose past is followed. The first is the card, or what is most like one.
        time: The time's column, a date and a time of day, or the parts of a date.
        clock: The unit of a time that is a number.
        step_seconds: The length of a step, if the clock is "steps" and that is known.
        label_time: The column that says when each label became known.
        label_delay: The bank's own, if it gave one.
        dates: Those that follow the time, and so are features only as ages.
        no_features: The columns that are read for the history alone.
    """

    entities: tuple[Key, ...] = Field(min_length=1, max_length=MAX_ENTITIES)
    time: Key
    clock: Clock | None = None
    step_seconds: float | None = Field(None, gt=0)
    amount: str | None = None
    label_time: str | None = None
    label_delay: Duration | None = None
    dates: ColumnNames = ()
    no_features: ColumnNames = ()

    @property
    def has_dates(self) -> bool:
        return self.clock != "steps"

    @property
    def has_unit(self) -> bool:
        return self.has_dates or self.step_seconds is not None

    @property
    def key_columns(self) -> list[str]:
        return list(dict.fromkeys(column for key in self.entities for column in key))

    @property
    def needed_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.time, *self.key_columns, *filter(None, [self.amount])]))

    def as_agreed(self, agreed: "Timeline") -> Self:
        """A bank's own, with the entities and the amount that all banks have."""
        amount = agreed.amount and self.amount
        return self.changed(entities=agreed.entities, amount=amount, dates=agreed.dates)

    def delay(self, of_the_run: str | None) -> float:
        """The label delay in seconds, or else in steps."""
        text = self.label_delay or of_the_run or (DEFAULT_LABEL_DELAY if self.has_unit else "0")
        number, unit = parse_duration(text)
        if number and unit and not self.has_unit:
            raise InputError(
                f"the time {self.time[0]!r} has no known unit, so give --label-delay in its own "
                f"steps, and not as {text}"
            )
        if number and not unit and self.has_dates:
            raise InputError(f"--label-delay needs a unit, such as {text}d or {text}h")
        return number * (unit or self.step_seconds or 1)


class Schema(Options):
    """The columns' roles and spellings. The model file stores it.

    Attributes:
        entity: What gets a score: a table's row, or a graph's account or transfer.
        label, time, id, source, target, amount: The column in each role, if there was one.
        positive: The label value that means fraud, if it is not 1, true or yes.
        unlabelled: The label values that mean that a row has no label.
        ignore: A graph's columns that get no role, although their names suggest one.
        titles: Column names as the user spelled them, for messages and explanations.
        columns: How the cells are read, for each column that is not of plain numbers.
        timeline: For a table that has a time, and cards or the like.
    """

    entity: Entity = "row"
    label: str | None = None
    positive: str | None = None
    unlabelled: ColumnNames = ()
    time: str | None = None
    id: str | None = None
    source: str | None = None
    target: str | None = None
    amount: str | None = None
    ignore: ColumnNames = ()
    titles: ColumnNames = ()
    columns: tuple[Column, ...] = Field((), max_length=2 * MAX_COLUMNS)
    timeline: Timeline | None = None

    @property
    def history_columns(self) -> list[str]:
        """All that a history reads, if a file has them."""
        if (timeline := self.timeline) is None:
            return []
        return [
            *timeline.needed_columns,
            *timeline.dates,
            *filter(None, [timeline.label_time, self.id]),
        ]

    @property
    def history_only(self) -> tuple[str, ...]:
        return self.timeline.no_features if self.timeline else ()

    @property
    def is_graph(self) -> bool:
        return self.entity != "row"

    @property
    def raw_times(self) -> list[str]:
        return [column.name for column in self.columns if column.follows_time]

    def titles_by_key(self) -> dict[str, str]:
        return {column_key(title): title for title in self.titles}

    def columns_named(self, names: Iterable[str]) -> dict[str, Column]:
        listed = {column.name: column for column in self.columns}
        return {name: listed.get(name) or _plain(name) for name in names}

    def column(self, name: str) -> Column:
        return self.columns_named([name])[name]

    def of_kind(self, *kinds: Kind) -> list[str]:
        return [column.name for column in self.columns if column.kind in kinds]

    def with_columns(self, columns: Iterable[Column]) -> Self:
        """They take the place of those with the same names."""
        by_name = {column.name: column for column in (*self.columns, *columns)}
        notable = (column for name, column in sorted(by_name.items()) if column != _plain(name))
        return self.changed(columns=tuple(notable))

    def with_marks(self, marks: Mapping[str, DecimalMark]) -> Self:
        columns = self.columns_named(marks).values()
        return self.with_columns(c.changed(decimal_mark=marks[c.name]) for c in columns)

    def only(self, names: Collection[str]) -> Self:
        """Without what it says about any other column, but for those of a graph or a history."""
        names = {*names, *self.history_columns}
        kept = {*names, *((self.time, self.amount) if self.is_graph else ())}
        return self.changed(
            titles=tuple(title for title in self.titles if column_key(title) in names),
            columns=tuple(column for column in self.columns if column.name in kept),
        )

    def after(self, start: "Schema") -> Self:
        """For a run that trains a model further, whose categories are spelled as they were."""
        categories = start.columns_named(start.of_kind("category"))
        return self.with_columns(
            column.changed(decimal_mark=self.column(name).decimal_mark)
            for name, column in categories.items()
        )

    def with_roles_of(self, other: "Schema") -> Self:
        """For a bank that names its label or its id differently from the other banks."""
        roles = other.model_dump(include=set(ROLES), exclude_none=True)
        if self.is_graph and other.source:  # a bank may have gone without these
            roles |= other.model_dump(include={"time", "amount", "ignore"})
        if other.label:
            roles |= other.model_dump(include={"positive", "unlabelled"})
        return self.changed(**roles)

    def completed(
        self, given: ColumnSettings, columns: Collection[str], id_columns: Collection[str]
    ) -> ColumnSettings:
        """`given`, and for each role that it leaves open, training's column if the data has it."""
        roles = {
            role: column
            for role, column in self.model_dump(include=set(ROLES)).items()
            if getattr(given, role) is None and column in (id_columns if role == "id" else columns)
        }
        label = column_key(given.label or roles.get("label", ""))
        if given.positive is None and label == self.label:
            roles["positive"] = self.positive
        if not given.unlabelled and label == self.label:
            roles["unlabelled"] = self.unlabelled
        ignored = (column for column in self.ignore if column in columns)
        return given.changed(**roles, ignore=(*given.ignore, *ignored))


@lru_cache(maxsize=2 * MAX_COLUMNS)
def _plain(name: str) -> Column:
    return Column(name=name)


UNKNOWN = Schema()
