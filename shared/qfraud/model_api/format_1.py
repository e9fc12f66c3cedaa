"""The migration of a plan from format 1, which had one flat set of fields for all models."""

from collections.abc import Mapping
from typing import Any

from qfraud.core.options import Options
from qfraud.data.names import column_key
from qfraud.data.schema import ROLES, Column
from qfraud.features.derivations import Subgraphs
from qfraud.features.feature import Feature
from qfraud.model_api.registry import load_model

_RENAMED = {"fraud_share": "fraud_fraction", "own_offset": "local_offset"}
_SHAPE = ("qubits", "layers", "trash_qubits", "hidden_units", "hidden_slope")


def upgraded_plan(plan: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """`settings` are those of a model file, the only place where format 1 named the columns."""
    recipe, graph = plan["recipe"], plan.get("graph") or {}
    features = [{**feature} for feature in plan["features"]]
    titles = [title for feature in features if (title := feature.pop("title", None))]
    roles = {role: column_key(settings[role]) for role in ROLES if settings.get(role)}
    schema = roles | {"titles": list(dict.fromkeys(titles)), "positive": settings.get("positive")}
    read = [Feature.model_validate(feature) for feature in features]
    categories = {f.column for f in read if f.kind != "number" and not f.decimals}
    categories -= {f.column for f in read if f.kind == "number"}
    schema["columns"] = [Column.of_format_1(name) for name in sorted(categories)]
    derivations = []
    if graph:
        ignored = [*map(column_key, settings.get("ignore", ()))]
        schema |= {"entity": graph["scored"], "ignore": ignored}
        subgraphs = {
            "kind": "subgraphs",
            "size": recipe["qubits"],
            "min_max": plan["preset"] == "paper",
        }
        derivations = [{"kind": "graph_totals"}, subgraphs | _fields_of(Subgraphs, graph)]
    return {
        "model": plan["model"],
        "preset": plan["preset"],
        "data_schema": schema,
        "derivations": derivations,
        "features": features,
        "architecture": _fields_of(load_model(plan["model"]).Architecture, recipe | graph),
        "hyperparameters": {_RENAMED.get(n, n): v for n, v in recipe.items() if n not in _SHAPE},
    }


def _fields_of(kind: type[Options], values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in kind.model_fields}
