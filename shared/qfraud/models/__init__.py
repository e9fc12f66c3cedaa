"""The models. Each has a description, which needs numpy alone, and a network, which computes."""

from typing import TYPE_CHECKING

from qfraud.registry import look_up

if TYPE_CHECKING:
    from qfraud.models.description import Description

MODELS = {
    "qfnn": "qfraud.models.qfnn:Qfnn",
    "qae": "qfraud.models.qae:Qae",
    "qtgnn": "qfraud.models.qtgnn:Qtgnn",
}
GRAPH_MODELS = ("qtgnn",)


def describe(model: str) -> "Description":
    description: Description = look_up(MODELS, model, "model")()
    return description
