"""The experiments of QTGNN's paper, and its contenders."""

from qfraud_lab.studies import ExtraContenders, StudyEntry

_MODEL = {"model": "qtgnn"}
_POOLED = {"rounds": 6, "local_steps": 30, "learning_rate": 0.02, "rows": 15_000}

STUDIES = {
    "qtgnn-ablations": StudyEntry(
        "qtgnn.variants:ablations", "QTGNN without each part", _MODEL, _POOLED
    ),
    "qtgnn-gradients": StudyEntry(
        "qtgnn.gradients:run",
        "QTGNN's gradient variance against depth",
        _MODEL,
        {"seeds": 5, "layers": 20, "points": 7},
    ),
    "qtgnn-scaling": StudyEntry(
        "qtgnn.variants:scaling",
        "QTGNN's quality and time against qubits and κ",
        _MODEL,
        _POOLED | {"qubits": 12, "points": 4},
    ),
}
CONTENDERS = ExtraContenders(
    pooled="qtgnn.contenders:on_the_pooled_graph",
    demo={"pooled_classical_gnn": ("Classical GNN, pooled", "qtgnn.contenders:pooled_gnn")},
)
