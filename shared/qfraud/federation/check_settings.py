"""What a bank can set about the check of its own data."""

from pydantic import Field

from qfraud.core.options import Options


class CheckSettings(Options):
    allow_different: bool = Field(
        False, description="take part although the labels, units or empty columns look like a slip"
    )
