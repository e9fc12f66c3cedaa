"""A user's DataFrame, read as if it were a file."""

from collections.abc import Collection, Iterator
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from qfraud.core.errors import InputError
from qfraud.data.names import column_keys
from qfraud.data.schema import UNKNOWN, DecimalMark, Schema
from qfraud.data.spelling import SAMPLE_ROWS, DecimalMarks
from qfraud.data.tidy import LARGEST_EXACT, as_text, tidy


class Frame:
    """A `Source`."""

    is_shard = False

    def __init__(
        self,
        frame: pd.DataFrame,
        name: str,
        transfers: "Frame | None" = None,
        numbered: bool = False,
    ) -> None:
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"columns are matched by name: pass a DataFrame, not {type(frame)}")
        if numbered:
            frame = frame.set_axis(range(1, len(frame) + 1))
        self._frame, titles = frame, frame.columns.tolist()
        self.name, self.columns, self.transfers = name, column_keys(titles, name), transfers
        self.titles = dict(zip(self.columns, map(str, titles), strict=True))
        self._places = {key: place for place, key in enumerate(self.columns)}
        self._dtypes = dict(zip(self.columns, frame.dtypes.tolist(), strict=True))

    def decimal_marks(self) -> dict[str, DecimalMark]:
        return self._marks().to_store()

    def categorical(self) -> list[str]:
        return [key for key, dtype in self._dtypes.items() if dtype == "category"]

    def batches(
        self, wanted: Collection[str], verbatim: Collection[str] = (), schema: Schema = UNKNOWN
    ) -> Iterator[pd.DataFrame]:
        yield self.read(wanted, verbatim, schema)

    def read(
        self, wanted: Collection[str], verbatim: Collection[str] = (), schema: Schema = UNKNOWN
    ) -> pd.DataFrame:
        keys = [key for key in self.columns if key in wanted or key in verbatim]
        as_written = {*verbatim, *schema.of_kind("category")}
        plain = [key for key in keys if key not in as_written and self._dtypes[key].kind in "fiub"]
        numbers = self._numbers(plain)
        if numbers.shape[1] == len(keys):
            return numbers
        others = schema.columns_named(key for key in keys if key not in numbers)
        columns, marks = dict[str, Any](), self._marks().of(others, schema)
        for key, column in others.items():
            if key in verbatim:
                columns[key] = as_text(_in_arrow(self._series(key), "."), key)
            else:
                columns[key] = tidy(_in_arrow(self._series(key), marks[key]), column, marks[key])
        rest = pa.table(columns).to_pandas(use_threads=False).set_axis(numbers.index)
        return pd.concat([numbers, rest], axis=1)[keys]

    def _numbers(self, keys: list[str]) -> pd.DataFrame:
        """Those that floats can hold, in one step, since pandas is slow to hand out columns."""
        frame = self._frame
        if len(keys) < len(self.columns):
            frame = frame.take([self._places[key] for key in keys], axis=1)
        values = frame.to_numpy(np.float64, na_value=np.nan)
        whole = (at for at, key in enumerate(keys) if self._dtypes[key].kind in "iu")
        if long := {keys[at] for at in whole if (abs(values[:, at]) >= LARGEST_EXACT).any()}:
            return self._numbers([key for key in keys if key not in long])
        return pd.DataFrame(values, frame.index, pd.Index(keys, dtype="object"), copy=False)

    def _series(self, key: str) -> pd.Series:
        series: pd.Series = self._frame.iloc[:, self._places[key]]
        return series

    def _marks(self) -> DecimalMarks:
        texts = (key for key, dtype in self._dtypes.items() if dtype.kind in "OU")
        first = {key: self._series(key).iloc[:SAMPLE_ROWS].tolist() for key in texts}
        sample = {key: [c for c in cells if isinstance(c, str)] for key, cells in first.items()}
        return DecimalMarks(sample, self.name)


def _in_arrow(series: pd.Series, decimal_mark: DecimalMark) -> Any:
    """Python's objects become text, in which a number is spelled as the column's text spells it."""
    if series.dtype == "category":
        return _in_arrow(pd.Series(series.cat.categories), decimal_mark).take(
            pa.array(series.cat.codes, mask=series.isna().to_numpy())
        )
    if series.dtype.kind in "fiubM" and not isinstance(series.dtype, pd.SparseDtype):
        return pa.array(series)
    if series.dtype == object:
        if pd.api.types.infer_dtype(series) == "floating":
            return pa.array(series, pa.float64(), from_pandas=True)
        if decimal_mark == ",":
            spelled = [str(c).replace(".", ",") if isinstance(c, Number) else c for c in series]
            series = pd.Series(spelled, dtype=object)
    return pa.array(series.astype("str"), pa.string())
