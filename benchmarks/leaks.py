"""How well the server can estimate one row or one bank, beside a blind guess. Made-up data.

A result is the estimate's error over the guess's: 1 means that the server learns nothing.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks import leak_estimates as leaks
from benchmarks.measure import say

_ROWS, _TRIALS = 20_000, 10
CASES = {
    f"{banks}_{'skewed' if skewed else 'iid'}": (banks, skewed)
    for banks in (4, 15)
    for skewed in (False, True)
}


def _cases(banks: leaks.Consortium) -> Iterator[tuple[str, leaks.Case]]:
    for label in (0, 1):
        for source, case in leaks.erased_row(banks, label).items():
            yield f"erased {'fraud' if label else 'row'}, {source}", case
    for name, case in leaks.absent_bank(banks).items():
        yield f"absent, {name}", case
    yield "absent, first update", leaks.first_update(banks)
    for name, case in leaks.dropped_bank(banks).items():
        yield f"dropped, {name}", case
    yield "flapping, fraud count", leaks.flapping_banks(banks)


def measure(name: str) -> Iterator[tuple[str, float]]:
    (count, skewed), cases, exact = CASES[name], defaultdict(list), []
    for seed in range(_TRIALS):
        banks = leaks.Consortium(leaks.made_up_banks(count, _ROWS, seed, skewed=skewed), seed)
        for what, case in _cases(banks):
            cases[what].append(case)
        exact.append(leaks.exact_fraction(banks))
    say(f"{name}: a difference of sums hits {np.mean(exact):.1%} of an absent bank's counts")
    for what, found in cases.items():
        estimate, guess = leaks.errors(found)
        say(f"  {what:28} error of the estimate {estimate:.3f}, of the guess {guess:.3f}")
        yield f"{name}: {what}", estimate / guess


def run(cases: Sequence[str] = ()) -> dict[str, float]:
    if unknown := set(cases) - set(CASES):
        raise SystemExit(f"no case {', '.join(sorted(unknown))}; there are {', '.join(CASES)}")
    logging.disable(logging.WARNING)  # the server reports each bank that leaves
    return dict(result for name in cases or CASES for result in measure(name))
