"""Figures measured once for each seed, and their means and intervals."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

Case = tuple[str | float, ...]
_FORMS = ((100, ",.0f"), (1.001, ".1f"), (0.01, ".3f"), (0.001, ".4f"))  # from each size up


class Estimate(NamedTuple):
    """A mean over seeds, and Student's 95% interval for it. One seed gives no interval."""

    mean: float
    low: float | None
    high: float | None
    seeds: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        count, mean = len(values), float(np.mean(values))
        if count < 2:
            return cls(mean, None, None, count)
        margin = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(count))
        return cls(mean, mean - margin, mean + margin, count)

    @property
    def margin(self) -> float:
        return 0.0 if self.high is None else self.high - self.mean

    def __str__(self) -> str:
        size = max(abs(self.mean), self.margin) or 1
        form = next((own for least, own in _FORMS if size >= least), ".1e")
        return f"{self.mean:{form}}" + (f" ± {self.margin:{form}}" if self.margin else "")


class Measurements:
    """One table. A case is a value for each of the things that are `varied`."""

    def __init__(self, title: str, *varied: str) -> None:
        self.title, self.varied = title, varied
        self._values: dict[Case, dict[str, list[float | None]]] = {}

    def add(
        self, case: Case, figures: Mapping[str, Any], only: Iterable[str] | None = None
    ) -> None:
        """One seed's figures. None stands for one that is undefined."""
        assert len(case) == len(self.varied)
        own = self._values.setdefault(case, {})
        for name in only or figures:
            value = figures[name]
            defined = value is not None and math.isfinite(value)
            own.setdefault(name, []).append(float(value) if defined else None)

    def add_gaps(self, name: str, figure: str, reference: Case) -> None:
        """Each case less the reference, seed by seed, so that what they share cancels."""
        base = self._values[reference][figure]
        for case, own in self._values.items():
            if case != reference:
                pairs = zip(own[figure], base, strict=True)
                own[name] = [None if a is None or b is None else a - b for a, b in pairs]

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(name for own in self._values.values() for name in own))

    def cases(self, **fixed: str | float) -> list[Case]:
        """In the order in which they were measured."""
        places = {self.varied.index(name): value for name, value in fixed.items()}
        return [case for case in self._values if all(case[at] == v for at, v in places.items())]

    def levels(self, varied: str, **fixed: str | float) -> list[Any]:
        place = self.varied.index(varied)
        return list(dict.fromkeys(case[place] for case in self.cases(**fixed)))

    def estimates(self, case: Case) -> dict[str, Estimate]:
        defined = {n: [v for v in own if v is not None] for n, own in self._values[case].items()}
        return {name: Estimate.of(values) for name, values in defined.items() if values}

    def series(self, along: str, figure: str, **fixed: str | float) -> dict[Any, Estimate]:
        place = self.varied.index(along)
        found = ((case[place], self.estimates(case).get(figure)) for case in self.cases(**fixed))
        return {level: estimate for level, estimate in found if estimate is not None}
