"""The models. Each has a description, which needs numpy alone, and a network, which computes."""

from typing import TYPE_CHECKING

from qfraud.core.registry import look_up

if TYPE_CHECKING:
    from qfraud.model_api.spec import ModelSpec

MODELS = {
    "qfnn": "qfraud.models.qfnn.spec:Qfnn",
    "qae": "qfraud.models.qae.spec:Qae",
    "qtgnn": "qfraud.models.qtgnn.spec:Qtgnn",
}
GRAPH_MODELS = ("qtgnn",)


def model_spec(model: str) -> "ModelSpec":
    description: ModelSpec = look_up(MODELS, model, "model")()
    return description
