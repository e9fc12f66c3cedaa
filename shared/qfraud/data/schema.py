"""The schema: what training learned about the columns, and what scoring applies again."""

from collections.abc import Collection
from typing import Annotated, Literal, Self

from pydantic import Field

from qfraud.core.options import Options
from qfraud.data.limits import MAX_COLUMNS
from qfraud.data.names import column_key
from qfraud.data.settings import ColumnSettings

ColumnNames = Annotated[tuple[str, ...], Field(max_length=MAX_COLUMNS)]
Entity = Literal["row", "account", "transfer"]

ROLES = ("label", "time", "id", "source", "target", "amount")


class Schema(Options):
    """The columns' roles and spellings. The model file stores it.

    Attributes:
        entity: What gets a score: a table's row, or a graph's account or transfer.
        label, time, id, source, target, amount: The column in each role, if there was one.
        positive: The label value that means fraud, if it is not 1, true or yes.
        ignore: A graph's columns that get no role, although their names suggest one.
        titles: Column names as the user spelled them, for messages and explanations.
        timestamps: The columns whose dates have a time of day.
    """

    entity: Entity = "row"
    label: str | None = None
    positive: str | None = None
    time: str | None = None
    id: str | None = None
    source: str | None = None
    target: str | None = None
    amount: str | None = None
    ignore: ColumnNames = ()
    titles: ColumnNames = ()
    timestamps: ColumnNames = ()

    @property
    def is_graph(self) -> bool:
        return self.entity != "row"

    def titles_by_key(self) -> dict[str, str]:
        return {column_key(title): title for title in self.titles}

    def only(self, columns: Collection[str]) -> Self:
        """Without what it says about the spelling of any other column."""
        return self.changed(
            titles=tuple(title for title in self.titles if column_key(title) in columns),
            timestamps=tuple(column for column in self.timestamps if column in columns),
        )

    def with_roles_of(self, other: "Schema") -> Self:
        """For a bank that names its label or its id differently from the other banks."""
        roles = other.model_dump(include=set(ROLES), exclude_none=True)
        if self.is_graph and other.source:  # a bank may have gone without these
            roles |= other.model_dump(include={"time", "amount", "ignore"})
        return self.changed(**roles, positive=other.positive if other.label else self.positive)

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
        ignored = (column for column in self.ignore if column in columns)
        return given.changed(**roles, ignore=(*given.ignore, *ignored))
