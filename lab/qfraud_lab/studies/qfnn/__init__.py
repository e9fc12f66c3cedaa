"""The experiments of QFNN-FFD's paper, and its contenders."""

from qfraud_lab.studies import ExtraContenders, StudyEntry

_PAPER = {"model": "qfnn", "preset": "paper"}

STUDIES = {
    "qfnn-training": StudyEntry(
        "qfnn.paper:training", "QFNN-FFD's accuracy and loss by round", _PAPER, {"seeds": 10}
    ),
    "qfnn-noise": StudyEntry(
        "qfnn.paper:noise",
        "QFNN-FFD's accuracy under six channels",
        _PAPER,
        {"seeds": 10, "points": 11},
    ),
}
CONTENDERS = ExtraContenders(twin="qfnn.contenders:twin", guests="qfnn.contenders:guests")
