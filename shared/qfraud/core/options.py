"""The base of all settings: frozen, strict about names, and with every problem told at once."""

from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from qfraud.core.errors import InputError


class Options(BaseModel):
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
        """This class's share of a wider set of settings."""
        return cls.model_validate({name: getattr(options, name) for name in cls.model_fields})

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            close = get_close_matches(name, cls.model_fields, n=1)
            return f"unknown setting {name!r}" + (f" (did you mean {close[0]!r}?)" if close else "")
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if problem["type"] == "missing":
            return f"setting {name} is missing"
        return f"setting {name} is {problem['input']!r}, but {reason}" if name else reason


def one_of(names: Collection[str]) -> Callable[[str], str]:
    def check(name: str) -> str:
        if name not in names:
            raise ValueError(f"it should be one of {', '.join(names)}")
        return name

    return check
