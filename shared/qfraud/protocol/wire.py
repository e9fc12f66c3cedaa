"""Requests and replies as Flower records: JSON settings and arrays of numbers, never code."""

from enum import IntEnum
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, MetricRecord, RecordDict
from pydantic import TypeAdapter

from qfraud.arrays import Floats
from qfraud.models.plan import Plan
from qfraud.protocol.questions import Briefing, Columns, Question, Update
from qfraud.protocol.status import ClientStatus
from qfraud.settings import TrainingSettings

# Flower's strategies know these keys.
ARRAYS, CONFIG, METRICS, SHARE, ROUND = (
    "arrays",
    "config",
    "metrics",
    "num-examples",
    "server-round",
)

COLUMNS_ACTION, STATUS_ACTION, SUM_ACTION = "columns", "status", "sum"


Facts = TypeVar("Facts", Columns, ClientStatus)


class Failure(IntEnum):
    """All that the server learns of a bank's error, whose text may quote a cell."""

    INTERNAL = 100
    BAD_DATA = 101


def pack_array(array: Floats) -> ArrayRecord:
    return ArrayRecord({"values": Array(np.asarray(array, np.float64))})


def unpack_array(record: ArrayRecord) -> Floats:
    return np.asarray(record["values"].numpy(), np.float64)


def pack_briefing(briefing: Briefing) -> ConfigRecord:
    config = ConfigRecord({"settings": briefing.settings.model_dump_json()})
    if briefing.plan is not None:
        config["plan"] = briefing.plan.model_dump_json()
    return config


def unpack_briefing(content: RecordDict) -> Briefing:
    config = content.config_records[CONFIG]
    plan = _parsed(Plan, config["plan"]) if "plan" in config else None
    return Briefing(_parsed(TrainingSettings, config["settings"]), plan)


def pack_question(briefing: Briefing, question: Question, array: Floats | None) -> RecordDict:
    config = pack_briefing(briefing)
    config["question"] = question.model_dump_json()
    return RecordDict({CONFIG: config} | ({} if array is None else {ARRAYS: pack_array(array)}))


def unpack_question(content: RecordDict) -> tuple[Briefing, Question, Floats | None]:
    question = _parsed(Question, content.config_records[CONFIG]["question"])
    array = unpack_array(content.array_records[ARRAYS]) if ARRAYS in content else None
    return unpack_briefing(content), question, array


def pack_facts(facts: Columns | ClientStatus) -> RecordDict:
    return RecordDict({CONFIG: ConfigRecord({"facts": facts.model_dump_json()})})


def unpack_facts(content: RecordDict, kind: type[Facts]) -> Facts:
    return kind.model_validate_json(str(content.config_records[CONFIG]["facts"]))


def pack_update(update: Update) -> RecordDict:
    metrics = MetricRecord({SHARE: update.share, "loss": update.loss})
    return RecordDict({ARRAYS: pack_array(update.weights), METRICS: metrics})


@lru_cache(maxsize=16)
def _parsed(kind: Any, text: str) -> Any:
    """The same settings and plan come every round."""
    return TypeAdapter(kind).validate_json(text)
