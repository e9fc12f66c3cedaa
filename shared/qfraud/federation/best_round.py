"""Which round to keep, when banks may come and go between rounds.

Losses on different rows do not compare. Nor can an earlier round be evaluated again: the two sums
would differ by just the banks that have come or gone. So only the losses on record are used.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from qfraud.federation.progress import Best, RoundReport


class _Measured(NamedTuple):
    number: int
    loss: float
    rows: tuple[float, ...]


def beats(latest: Best, best: Best, history: Sequence[RoundReport]) -> bool:
    """`history` has the rounds before the `latest`.

    Across a change of rows, the loss is followed by its steps from round to round. The step at the
    change is unknown, and counts as none.
    """
    if latest.rows == best.rows:
        return latest.loss <= best.loss
    if best.scores is None or not math.isfinite(best.loss):
        return True  # it could get no threshold without being evaluated again
    earlier = [
        _Measured(report.number, loss, tuple(report.validation_rows))
        for report in history
        if report.validation_rows
        and (loss := report.validation_loss) is not None
        and loss < math.inf
    ]
    on_the_same_rows = (one.loss for one in earlier if one.rows == latest.rows)
    if not math.isfinite(latest.loss) or min(on_the_same_rows, default=math.inf) < latest.loss:
        return False
    since = [one for one in earlier if one.number >= best.number]
    pairs = list(pairwise([*since, _Measured(latest.number, latest.loss, latest.rows)]))
    steps = [after.loss - before.loss for before, after in pairs if before.rows == after.rows]
    # If most steps are unknown, the known ones prove nothing, and more training is the better bet.
    return sum(steps) <= 0 or 2 * len(steps) < len(pairs)
