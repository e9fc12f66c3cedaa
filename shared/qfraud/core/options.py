"""The base of all settings: frozen, strict about names, and with every problem told at once."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from qfraud.core.errors import InputError


class Options(BaseModel):
    """Frozen, validated fields. A field's `description` is its text in `--help`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Check what a user gave. Names may be spelled with hyphens, as on the command line."""
        try:
            return cls.model_validate({name.replace("-", "_"): v for name, v in values.items()})
        except ValidationError as error:
            raise InputError("; ".join(map(cls._explain, error.errors()))) from None

    @classmethod
    def pick(cls, options: "Options") -> Self:
        """Those of a wider set of settings that are this class's."""
        extra = options.model_extra if cls.model_config.get("extra") == "allow" else None
        fields = {name: value for name, value in options if name in cls.model_fields}
        return cls.model_validate(fields | (extra or {}))

    def changed(self, **changes: Any) -> Self:
        """A copy with other values, which are not validated."""
        if unknown := changes.keys() - {*type(self).model_fields, *(self.model_extra or ())}:
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)!r}")
        return self.model_copy(update=changes)

    def overridden_by(self, settings: "Options") -> Self:
        """A copy with the values that the user gave to settings of the same names."""
        given = settings.model_dump(include=set(type(self).model_fields), exclude_none=True)
        return self.changed(**given)

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            return unknown_setting(name, cls.model_fields)
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if problem["type"] == "missing":
            return f"setting {name} is missing"
        return f"setting {name} is {problem['input']!r}, but {reason}" if name else reason


def unknown_setting(name: str, known: Collection[str]) -> str:
    close = get_close_matches(name, known, n=1)
    return f"unknown setting {name!r}" + (f" (did you mean {close[0]!r}?)" if close else "")


def option_for(setting: str) -> str:
    """A setting as the command line spells it."""
    return f"--{setting.replace('_', '-')}"
