"""What a user can set for QFNN-FFD, and what its plan records."""

from pydantic import Field

from qfraud.core.options import Options
from qfraud.model_api.plan import Architecture


class QfnnSettings(Options):
    hidden_units: int | None = Field(
        None, ge=0, le=1024, description="hidden units in the default preset's front end"
    )


class QfnnArchitecture(Architecture):
    hidden_units: int = Field(0, ge=0, le=1024)
    hidden_slope: float = Field(0.0, ge=-1, le=1)  # of a hidden unit below 0
    dropout: float = Field(0.3, ge=0, lt=1)  # of the hidden units
    mix_rate: float = Field(0.5, gt=0)  # multiplies the learning rate from them to the angles
