"""What a user can set about their own files."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from qfraud.core.errors import InputError
from qfraud.core.options import Options
from qfraud.data.durations import Duration

GRAPH_COLUMN_SETTINGS = ("accounts", "source", "target")

Names = Annotated[tuple[str, ...], BeforeValidator(lambda v: (v,) if isinstance(v, str) else v)]
# A DataFrame's label may be a number or a flag, of Python or of numpy.
Label = Annotated[str, BeforeValidator(lambda v: str(v) if hasattr(v, "__float__") else v)]
Labels = Annotated[
    tuple[Label, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else (v,))
]


def _text_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("no text encoding has that name; try cp1252 or utf-16") from None
    return name


class SamplingSettings(Options):
    fraud_rate: float | None = Field(
        None, gt=0, lt=1, description="the true fraud rate, if the data is down-sampled"
    )


class HistorySettings(Options):
    """A bank's own values hold for its rows. The server's hold where a bank gives none."""

    history: bool | None = Field(
        None, description="features from a card's and a merchant's past (default: if they exist)"
    )
    label_delay: Duration | None = Field(
        None, description="how long after a transaction its label is known (default: 7d)"
    )


class ColumnSettings(Options):
    """How to read a bank's own table."""

    label: str | None = Field(None, description="the column that marks fraud (found by name)")
    positive: Label | None = Field(
        None, description="the label that means fraud, if not 1, true or yes"
    )
    unlabelled: Labels = Field((), description="a label that means that the row has none")
    time: str | None = Field(None, description="the column that orders the rows (found by name)")
    id: str | None = Field(None, description="the column that names each row (found by name)")
    ignore: Names = Field((), description="a column to leave out")
    keep: Names = Field((), description="a column to use although it looks like an id or a leak")
    entity: Names = Field(
        (), description="a column of cards or merchants, or A+B for a key of two (found by name)"
    )
    label_time: str | None = Field(
        None, description="the column with the time when each label became known (found by name)"
    )
    accounts: str | None = Field(None, description="a graph's file of accounts, and their labels")
    source: str | None = Field(
        None, description="the column of a transfer's sender (found by name)"
    )
    target: str | None = Field(None, description="the column of its receiver (found by name)")
    amount: str | None = Field(None, description="the column of the amount (found by name)")
    encoding: Annotated[str, AfterValidator(_text_encoding)] | None = Field(
        None, description="the encoding of text files, such as cp1252 or utf-16, if not UTF-8"
    )

    def graph_options(self) -> list[str]:
        """Those that are given, and that only a graph has."""
        return [name for name in GRAPH_COLUMN_SETTINGS if getattr(self, name) is not None]

    def refuse_graph_options(self, model: str) -> None:
        if given := self.graph_options():
            raise InputError(f"{model} reads no graph, and has no use for --{given[0]}")
