"""What a user can set for a study, beside the settings of the runs in it."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from qfraud.core.errors import InputError
from qfraud.core.options import Options, option_for
from qfraud.model_api.registry import default_model
from qfraud_lab.sample import SAMPLE_FRAUD_RATE
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.studies import all_studies

# The others have no effect without a server, or are what the studies vary.
TRAINING_SETTINGS = (
    *("model", "preset", "seed", "rounds", "qubits", "layers", "local_steps", "batch_size"),
    *("learning_rate", "fraud_rate", "category", "history", "label_delay"),
)


class StudyOptions(Options):
    """Beyond seeds, rows and having, a study takes only those that its entry gives a default."""

    seeds: int = Field(3, ge=1, le=1000, description="repeats, with --seed and those after it")
    rows: int | None = Field(
        None, ge=10, description="train on all frauds and at most this many legitimate rows"
    )
    having: str | None = Field(None, description="use only the rows with a value in this column")
    points: int | None = Field(None, ge=2, le=101, description="values in each sweep")
    device_rows: int | None = Field(
        None, ge=2, le=4000, description="rows that fit, and rows that test, on the fake device"
    )
    tries: int | None = Field(
        None, ge=1, le=6, description="settings that each model tries on validation rows"
    )
    fraud_loss: float | None = Field(None, gt=0, le=1e12, description="what a caught fraud saves")
    alert_cost: float | None = Field(
        None, ge=0, le=1e12, description="what checking an alert costs"
    )


_ALWAYS_TAKEN = ("seeds", "rows", "having")


def study_settings(
    name: str, given: Mapping[str, Any], *, embedded: bool
) -> tuple[SimulationSettings, StudyOptions]:
    """What the user has `given`, over the study's defaults and under its fixed settings."""
    if name not in (studies := all_studies()):
        raise InputError(f"unknown study {name!r}; choose from {', '.join(studies)}")
    entry = studies[name]
    for setting, value in entry.fixed.items():
        if given.get(setting, value) != value:
            raise InputError(f"{name} runs with {setting} {value}, not {given[setting]}")
    for option in given.keys() & StudyOptions.model_fields.keys():
        if option not in (*_ALWAYS_TAKEN, *entry.defaults):
            raise InputError(f"{name} has no use for {option_for(option)}")
    implied = {"model": default_model("graph")} if "accounts" in given else {}
    values = {**implied, **entry.defaults, **given, **entry.fixed}
    options = {key: values.pop(key) for key in StudyOptions.model_fields if key in values}
    settings = SimulationSettings.parse(values)
    if embedded and settings.accounts:
        raise InputError("--accounts needs DATA, the transfers between those accounts")
    if embedded and not settings.reads_graph:
        settings = SimulationSettings.parse({"fraud_rate": SAMPLE_FRAUD_RATE} | values)
    return settings, StudyOptions.parse(options)
