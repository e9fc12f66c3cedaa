"""Several files, in any order, as one table."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import pandas as pd

from qfraud.core.errors import InputError
from qfraud.data.ids import refuse_respelled
from qfraud.data.names import column_key, listed
from qfraud.data.reader import TableFile, table_files
from qfraud.data.roles import ACCOUNTS, LABELS, TIMES, candidates, is_id, lists_transfers
from qfraud.data.schema import UNKNOWN, DecimalMark, Schema
from qfraud.data.settings import ColumnSettings
from qfraud.data.tidy import tidy_verbatim

_ROWS_THAT_SHOULD_MATCH = 100
_PARTS_LOOKED_AT = 20


class Dataset:
    """Files with the same columns are stacked. Those that share only an id column are joined on.

    Of a graph's files, this is the table of accounts, and `transfers` is the other.
    """

    def __init__(
        self, paths: Sequence[Path | TableFile], settings: ColumnSettings | None = None
    ) -> None:
        self._settings = settings = settings or ColumnSettings()
        opened = (table_files(p, settings.encoding) if isinstance(p, Path) else [p] for p in paths)
        files = [file for some in opened for file in some]
        if len({(file.stored.path.resolve(), file.stored.member) for file in files}) < len(files):
            raise InputError("the same data file is named twice")
        alike = defaultdict(list)
        for file in files:
            alike[frozenset(file.columns)].append(file)
        stacks = [_Stack(files) for files in alike.values()]
        self._named_id = None if settings.id is None else column_key(settings.id)

        self.transfers: Dataset | None = None
        if accounts := self._accounts_among(stacks):
            others = [file for stack in stacks if stack not in accounts for file in stack.files]
            self.transfers, stacks = Dataset(others, settings), accounts
        self.files = [file for stack in stacks for file in stack.files]
        self.name = listed((file.name for file in self.files), 4, str)
        self.is_shard = all(file.is_shard for file in self.files)
        self._main = max(stacks, key=_Stack.claim_to_the_rows)
        self.titles = dict(self._main.titles)
        self._joined: list[tuple[str, _Stack]] = []
        for side in (stack for stack in stacks if stack is not self._main):
            if (key := self._key(self.titles, side.titles)) is None:
                different = sorted(side.titles.keys() ^ self._main.titles.keys())
                raise InputError(
                    f"{side.name} and {self._main.name} differ in the columns {listed(different)}; "
                    "files need the same columns, or only an id column in common. Name another "
                    "id column with --id, and a graph's accounts with --accounts"
                )
            self._joined.append((key, side))
            self.titles |= {c: title for c, title in side.titles.items() if c != key}
        self.columns = list(self.titles)

    def extended(self, paths: Sequence[Path]) -> "Dataset":
        extended = Dataset([*self.files, *paths], self._settings)
        extended.transfers = self.transfers
        return extended

    def decimal_marks(self) -> dict[str, DecimalMark]:
        marks: dict[str, DecimalMark] = {}
        for stack in (self._main, *(side for _, side in self._joined)):
            for file in stack.files[:_PARTS_LOOKED_AT]:
                marks = file.decimal_marks.to_store() | marks
        return marks

    def categorical(self) -> list[str]:
        return [key for file in self.files for key in file.categorical()]

    def batches(
        self, wanted: Collection[str], verbatim: Collection[str] = (), schema: Schema = UNKNOWN
    ) -> Iterator[pd.DataFrame]:
        """As `Source.batches`. Joined files are held in memory; stacked ones stream."""
        if len(self.files) > 1:  # a short file may not show how its numbers are spelled
            schema = schema.with_marks(self.decimal_marks())
        keys = {key for key, _ in self._joined}
        read = {*wanted, *keys}, {*verbatim, *keys}, schema
        sides = [
            _Side(key, side, *read)
            for key, side in self._joined
            if any(column in wanted for column in side.titles.keys() - {key})
        ]
        for frame in self._main.batches(*read):
            for side in sides:
                frame = side.joined_on(frame)
            for key, column in schema.columns_named((keys & {*wanted}) - {*verbatim}).items():
                frame[key] = tidy_verbatim(frame[key], column)
            yield frame
        for side in sides:
            side.require_a_match(self._main.name)

    def read(
        self, wanted: Collection[str], verbatim: Collection[str] = (), schema: Schema = UNKNOWN
    ) -> pd.DataFrame:
        return _whole(self, wanted, verbatim, schema)

    def _key(self, columns: Collection[str], others: Collection[str]) -> str | None:
        if len(shared := [column for column in columns if column in others]) != 1:
            return None
        fits = shared[0] == self._named_id or is_id(shared[0]) or candidates(shared, ACCOUNTS, "id")
        return shared[0] if fits else None

    def _accounts_among(self, stacks: list["_Stack"]) -> list["_Stack"]:
        moves = [stack for stack in stacks if lists_transfers(list(stack.titles))]
        if len(moves) != 1:
            return []
        accounts = []
        for stack in (stack for stack in stacks if stack is not moves[0]):
            key = self._key(moves[0].titles, stack.titles)
            if key == "id" != self._named_id:
                raise InputError(
                    f"the ids of {stack.name} could be those of accounts or of the transfers in "
                    f"{moves[0].name}; name it with --accounts, or join the two with --id id"
                )
            shared = stack.titles.keys() & moves[0].titles.keys()
            if key is None and 2 * len(shared) <= len(stack.titles):
                accounts.append(stack)
        return accounts


class _Stack:
    """Files with the same columns."""

    def __init__(self, files: list[TableFile]) -> None:
        self.files, self.titles, self.name = files, files[0].titles, files[0].name

    def claim_to_the_rows(self) -> tuple[bool, bool, bool]:
        """The others are joined on to the file with the time, or else the label and features."""
        columns = list(self.titles)
        labelled = bool(candidates(columns, LABELS, "label"))
        only_labels = labelled and len(columns) == 2
        return bool(candidates(columns, TIMES, "time")), not only_labels, labelled

    def batches(
        self, wanted: Collection[str], verbatim: Collection[str], schema: Schema
    ) -> Iterator[pd.DataFrame]:
        """Indexed by row number from 1."""
        row = 1
        for file in self.files:
            for frame in file.batches(wanted, verbatim, schema):
                frame.index = pd.RangeIndex(row, row := row + len(frame))
                yield frame
        if row == 1:
            raise InputError(f"{self.name} has a header but no rows")


class _Side:
    """More columns for the rows with these ids, which are compared as text."""

    def __init__(
        self,
        key: str,
        stack: _Stack,
        wanted: Collection[str],
        verbatim: Collection[str],
        schema: Schema,
    ) -> None:
        frame = _whole(stack, wanted, verbatim, schema).dropna(subset=key)
        self._key, self._name = key, stack.name
        self._cells = frame.set_index(frame.pop(key).str.strip())
        self._rows = self._matches = 0
        if not (ids := self._cells.index).is_unique:
            twice = ids[ids.duplicated()][0][:60]
            raise InputError(f"{stack.name} cannot be joined: its id {twice!r} stands twice")

    def joined_on(self, frame: pd.DataFrame) -> pd.DataFrame:
        ids = pd.Index(frame[self._key].str.strip())
        if not self._rows:
            known = self._cells.index
            unmatched = ids[known.get_indexer(ids) < 0].dropna()
            refuse_respelled(unmatched, known.difference(ids), f"the table and {self._name}")
        self._rows += len(ids)
        self._matches = self._matches or int((self._cells.index.get_indexer(ids) >= 0).sum())
        return pd.concat([frame, self._cells.reindex(ids).set_axis(frame.index)], axis=1)

    def require_a_match(self, main: str) -> None:
        if not self._matches and self._rows >= _ROWS_THAT_SHOULD_MATCH:
            example = f", such as {self._cells.index[0][:60]!r}," if len(self._cells) else ""
            raise InputError(f"no {self._key!r} of {self._name}{example} is among those of {main}")


def _whole(
    table: Dataset | _Stack, wanted: Collection[str], verbatim: Collection[str], schema: Schema
) -> pd.DataFrame:
    """A column whose batches differ in form is read again as text, so that 007 is not lost as 7."""
    frames = list(table.batches(wanted, verbatim, schema))
    if len(frames) == 1:
        return frames[0]
    forms, mixed = pd.DataFrame([frame.dtypes for frame in frames]), []
    for key in forms.columns[forms.nunique() > 1]:
        filled = {frame[key].dtype for frame in frames if frame[key].count()}
        if len(filled) > 1 and schema.column(key).kind != "id":  # for which 7.0 is 7
            mixed.append(key)
        for frame in frames:
            frame[key] = frame[key].astype(next(iter(filled)) if len(filled) == 1 else "str")
    whole = pd.concat(frames)
    if mixed:
        as_text = (c.changed(kind="category") for c in schema.columns_named(mixed).values())
        whole[mixed] = _whole(table, mixed, (), schema.with_columns(as_text))[mixed]
    return whole
