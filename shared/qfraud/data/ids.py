"""Ids, which are compared as text."""

import pandas as pd

from qfraud.core.errors import InputError

_LOOKED_AT = 100_000


def refuse_respelled(unmatched: pd.Index, unused: pd.Index, files: str) -> None:
    """Refuse ids that differ only in spelling, as when a spreadsheet turns 007 into 7."""
    if len(unmatched) and len(unused):
        ones, others = unmatched[:_LOOKED_AT], unused[:_LOOKED_AT]
        plain_ones, plain_others = _plain(ones), _plain(others)
        if (alike := plain_ones.isin(plain_others)).any():
            other = others[plain_others == plain_ones[alike][0]][0]
            raise InputError(
                f"{files} spell an id as {ones[alike][0][:60]!r} and {other[:60]!r}; ids are "
                "compared as text, so save both files with the same spelling"
            )


def _plain(ids: pd.Index) -> pd.Index:
    return ids.str.lower().str.removesuffix(".0").str.lstrip("0")
