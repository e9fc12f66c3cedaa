"""Requests and replies as Flower records: JSON settings and arrays of numbers, never code."""

import hashlib
import io
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from tokenize import TokenError
from typing import Any, TypeVar

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, MessageType, MetricRecord, RecordDict
from pydantic import TypeAdapter

from qfraud.core.arrays import Floats
from qfraud.core.failures import UnreadableError
from qfraud.federation.messages import ClientStatus, Pool, RunConfig, Update
from qfraud.model_api.plan import Plan
from qfraud.model_api.registry import load_model
from qfraud.model_api.settings import TrainingSettings
from qfraud.privacy.secure_aggregation.steps import Padded, Step
from qfraud.privacy.signals import SignalStep
from qfraud.statistics.queries import Columns, Query

# Flower's strategies know these keys.
ARRAYS = "arrays"
CONFIG = "config"
METRICS = "metrics"
AGGREGATION_WEIGHT = "num-examples"
ROUND = "server-round"

VALUES, STEP, MASKED, SIGNAL = "values", "step", "masked", "signal"

QUERY_ACTIONS = (
    *("columns", "status", "sum", "model", "check"),
    *("greet", "deal", "unmask", "signal", "pooled"),
)
COLUMNS_ACTION, STATUS_ACTION, SUM_ACTION, MODEL_ACTION, CHECK_ACTION = QUERY_ACTIONS[:5]
GREET_ACTION, DEAL_ACTION, UNMASK_ACTION, SIGNAL_ACTION, POOLED_ACTION = QUERY_ACTIONS[5:]

_NPY_START = 10  # the magic string, the version and the header's length

Facts = TypeVar("Facts", Columns, ClientStatus)
Record = TypeVar("Record", ArrayRecord, ConfigRecord, MetricRecord)
AnyStep = TypeVar("AnyStep", bound=Step)


@dataclass(frozen=True)
class Terms:
    """The run that a request belongs to, and the columns that its banks have agreed on."""

    run: str
    columns: Columns
    pool: Pool | None = None  # with every request, so that a bank which comes late checks too


@contextmanager
def _reading(what: str) -> Iterator[None]:
    """The error's own text is left out: it would quote the other side."""
    try:
        yield
    except (KeyError, ValueError, TypeError, SyntaxError, TokenError):
        raise UnreadableError(f"the message lacks a readable {what}") from None


def _record(content: RecordDict, key: str, kind: type[Record]) -> Record:
    """Flower's typed views copy all records at each look."""
    if not isinstance(record := content[key], kind):
        raise TypeError
    return record


def query_type(action: str) -> str:
    return f"{MessageType.QUERY}.{action}"


def pack_array(array: Floats) -> ArrayRecord:
    return ArrayRecord({VALUES: Array(np.ascontiguousarray(array, np.float64))})


def unpack_array(record: ArrayRecord) -> Floats:
    """Unlike `np.load`, this allocates nothing on the word of the array's header."""
    with _reading("array"):
        data = record[VALUES].data
        start = _NPY_START + int.from_bytes(data[_NPY_START - 2 : _NPY_START], "little")
        return np.frombuffer(data, "<f8", offset=start).reshape(_npy_shape(data[:start])).copy()


# numpy parses a header with `ast`, which two threads at once can crash in Python 3.11.
_HEADER_PARSER = threading.Lock()


@lru_cache(maxsize=16)
def _npy_shape(header: bytes) -> tuple[int, ...]:
    file = io.BytesIO(header)
    np.lib.format.read_magic(file)
    with _HEADER_PARSER:
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
    if by_column or dtype != "<f8":
        raise ValueError
    return shape


def pack_numbers(array: Floats) -> RecordDict:
    return RecordDict({ARRAYS: pack_array(array)})


def unpack_numbers(content: RecordDict, shape: tuple[int, ...] | None = None) -> Floats:
    with _reading("array"):
        array = unpack_array(_record(content, ARRAYS, ArrayRecord))
    if shape is not None and array.shape != shape:
        raise UnreadableError(f"the array has the shape {array.shape}, not {shape}")
    return array


def pack_run_config(
    run_config: RunConfig, terms: Terms, as_stored: Callable[[str], str] = str
) -> ConfigRecord:
    """`as_stored` gives a JSON text back as the run first spelled it; see `RunConfig.texts`."""
    settings, plan, columns = map(as_stored, (*run_config.texts(), terms.columns.model_dump_json()))
    config = ConfigRecord({"settings": settings, "run": terms.run, "columns": columns})
    if plan:
        config["plan"] = plan
    if terms.pool:
        config["pool"] = as_stored(terms.pool.model_dump_json())
    return config


def unpack_run_config(content: RecordDict) -> tuple[RunConfig, Terms]:
    with _reading("set of settings"):
        config = _record(content, CONFIG, ConfigRecord)
        settings, plan = texts = str(config["settings"]), str(config.get("plan", ""))
        pool = _parsed(Pool, str(config["pool"])) if "pool" in config else None
        terms = Terms(str(config["run"]), _parsed(Columns, str(config["columns"])), pool)
        model = json.loads(settings)["model"]
    load_model(str(model)[:64])  # a bank that lacks the model hears so by name
    with _reading("set of settings"):
        parsed_plan = _parsed(Plan, plan) if plan else None
        return RunConfig(_parsed(TrainingSettings, settings), parsed_plan, texts), terms


def unpack_round(content: RecordDict) -> int:
    with _reading("round number"):
        return int(str(_record(content, CONFIG, ConfigRecord)[ROUND]))


def pack_query(config: ConfigRecord, query: Query, array: Floats | None) -> RecordDict:
    config["question"] = query.model_dump_json()
    return RecordDict({CONFIG: config} | ({} if array is None else {ARRAYS: pack_array(array)}))


def unpack_query(content: RecordDict) -> tuple[Query, Floats | None]:
    with _reading("query"):
        query = _parsed(Query, str(_record(content, CONFIG, ConfigRecord)["question"]))
    return query, unpack_numbers(content) if ARRAYS in content else None


def pack_facts(facts: Columns | ClientStatus) -> RecordDict:
    return RecordDict({CONFIG: ConfigRecord({"facts": facts.model_dump_json()})})


def unpack_facts(content: RecordDict, kind: type[Facts]) -> Facts:
    with _reading("description"):
        return kind.model_validate_json(str(_record(content, CONFIG, ConfigRecord)["facts"]))


def pack_update(update: Update) -> RecordDict:
    metrics = MetricRecord(
        {AGGREGATION_WEIGHT: float(update.aggregation_weight), "loss": float(update.loss)}
    )
    return RecordDict({ARRAYS: pack_array(update.weights), METRICS: metrics})


def unpack_update(content: RecordDict, shape: tuple[int, ...]) -> Update:
    with _reading("update"):
        metrics: Any = _record(content, METRICS, MetricRecord)
        weight, loss = float(metrics[AGGREGATION_WEIGHT]), float(metrics["loss"])
    return Update(unpack_numbers(content, shape), weight, loss)


def pack_step(step: Step, beside: RecordDict | None = None) -> RecordDict:
    return RecordDict({**(beside or {}), STEP: ConfigRecord({STEP: step.model_dump_json()})})


def has_step(content: RecordDict) -> bool:
    return STEP in content


def unpack_step(content: RecordDict, kind: type[AnyStep]) -> AnyStep:
    with _reading("step of secure aggregation"):
        return kind.model_validate_json(str(_record(content, STEP, ConfigRecord)[STEP]))


def pack_masked(vector: bytes) -> RecordDict:
    return RecordDict({MASKED: ConfigRecord({MASKED: vector})})


def pack_signal_step(
    config: ConfigRecord, step: SignalStep, total: Padded | None = None
) -> RecordDict:
    """The request for a bank's part of that sum, or else the one that brings it the `total`."""
    content = RecordDict({CONFIG: config, SIGNAL: ConfigRecord({SIGNAL: step.model_dump_json()})})
    if total is None:
        return content
    return pack_step(total.changed(total=b""), RecordDict({**content, **pack_masked(total.total)}))


def unpack_signal_step(content: RecordDict) -> SignalStep:
    with _reading("step of the exchange of signals"):
        return SignalStep.model_validate_json(str(_record(content, SIGNAL, ConfigRecord)[SIGNAL]))


def unpack_padded(content: RecordDict) -> Padded:
    return unpack_step(content, Padded).changed(total=unpack_masked(content))


def is_masked(content: RecordDict) -> bool:
    return content.keys() - {"sender"} == {MASKED}


def unpack_masked(content: RecordDict) -> bytes:
    with _reading("masked vector"):
        return _bytes(_record(content, MASKED, ConfigRecord)[MASKED])


def digest(content: RecordDict) -> str:
    """Tells one query, or one round, from all others."""
    hashed = hashlib.sha256(repr(sorted(_record(content, CONFIG, ConfigRecord).items())).encode())
    if ARRAYS in content:
        hashed.update(_record(content, ARRAYS, ArrayRecord)[VALUES].data)
    return hashed.hexdigest()


def pack_model(model_file: bytes, run: str, no_better_than_chance: bool = False) -> RecordDict:
    config = ConfigRecord({"model": model_file, "run": run})
    config["no-better-than-chance"] = no_better_than_chance
    return RecordDict({CONFIG: config})


def model_is_no_better_than_chance(content: RecordDict) -> bool:
    with _reading("model"):
        return _record(content, CONFIG, ConfigRecord).get("no-better-than-chance") is True


def unpack_model(content: RecordDict) -> tuple[bytes, str]:
    """The model file, and the run that it is of."""
    with _reading("model"):
        config = _record(content, CONFIG, ConfigRecord)
        return _bytes(config["model"]), str(config["run"])


def _bytes(value: object) -> bytes:
    if not isinstance(value, bytes):
        raise TypeError
    return value


def signed(content: RecordDict, name: str) -> RecordDict:
    """Every reply names its bank: Flower's node numbers change from run to run."""
    content["sender"] = ConfigRecord({"name": name})
    return content


def sender(content: RecordDict) -> str:
    with _reading("sender"):
        name = _record(content, "sender", ConfigRecord)["name"]
        return ClientStatus.model_validate({"name": name, "backend": ""}).name


@lru_cache(maxsize=16)
def _parsed(kind: Any, text: str) -> Any:
    """The same settings and plan come every round."""
    return TypeAdapter(kind).validate_json(text)
