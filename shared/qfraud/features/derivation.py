"""The base of all derivations."""

from typing import Any

from qfraud.core.options import Options
from qfraud.data.schema import Schema


class Derivation(Options):
    """Adds columns or arrays to a bank's rows. It reads nothing that is later than the row."""

    def columns(self, schema: Schema) -> tuple[str, ...]:
        """The names of the columns that it adds, which may then become features."""
        return ()

    def fixed_settings(self) -> dict[str, Any]:
        """The settings that a run cannot change when it trains a model further."""
        return {}
