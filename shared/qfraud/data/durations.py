"""Spans of time as users write them, such as 7d."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

HOUR, DAY = 3600, 86_400
_UNITS = {"s": 1, "min": 60, "h": HOUR, "d": DAY, "w": 7 * DAY}
_SPELLING = re.compile(rf"(\d{{1,12}}(?:\.\d+)?) ?({'|'.join(_UNITS)})?")


def parse_duration(text: str) -> tuple[float, int | None]:
    """The number, and the seconds in its unit if it has one."""
    if not (found := _SPELLING.fullmatch(text.strip().lower())):
        raise ValueError("it should be like 7d, 36h, 90min or 2w, or a number of the time's steps")
    return float(found[1]), _UNITS.get(found[2])


def _checked(text: str) -> str:
    parse_duration(text)
    return text.strip().lower()


Duration = Annotated[str, BeforeValidator(str), AfterValidator(_checked)]


def span_in_words(seconds: float) -> str:
    units = ("day", DAY), ("hour", HOUR), ("minute", 60)
    unit, size = next((unit for unit in units if seconds >= unit[1]), ("second", 1))
    count = round(float(seconds) / size, 1 if seconds < 10 * size else 0)
    return f"{count:,g} {unit}{'s' * (count != 1)}"
