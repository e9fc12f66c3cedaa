"""What QTGNN's studies share."""

import time
from typing import Any

from qfraud.federation.progress import Progress
from qfraud_lab.studies.study import Study
from qfraud_lab.studies.training import PlainFederation


def protocol(study: Study) -> str:
    own = study.settings
    return (
        f"The {own.preset} preset, trained in one place on the whole graph, as in the paper, for "
        f"{own.rounds} rounds of {own.local_steps} steps. Validation rows pick the round and the "
        "threshold. CPU seconds are those of sampling, training and scoring."
    )


def timed_figures(banks: PlainFederation, start: Progress) -> dict[str, Any]:
    """The test figures of a run, and its time. Kernels are loaded or compiled before it."""
    banks.warm_up(start)
    began = time.process_time()
    outcome = banks.run(start)
    seconds = time.process_time() - began
    return outcome.test.metrics(outcome.model.card.threshold) | {"cpu_seconds": seconds}
