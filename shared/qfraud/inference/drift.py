"""Noticing a broken feed: rows to be scored that are unlike those that the model learned from."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from qfraud.backends import make_backend
from qfraud.core.arrays import Floats, Integers
from qfraud.core.errors import DriftError
from qfraud.core.seeds import stream
from qfraud.data.rows import Rows
from qfraud.data.sources import Source
from qfraud.features.derivations import GraphTotals
from qfraud.features.feature import Feature
from qfraud.features.pipeline import Pipeline, derive
from qfraud.inference.shifted_headers import ShiftedHeaders
from qfraud.metrics.histogram import logit
from qfraud.model_api.model_file import Model
from qfraud.model_api.network import Network
from qfraud.model_api.spec import model_spec
from qfraud.statistics.binning import bin_counts, bins_of, some_of, text_bins
from qfraud.statistics.differences import FEWEST_TO_JUDGE, Difference, differences, in_words
from qfraud.statistics.profile import AMOUNTS, BINS, NEGATIVE, POSITIVE, SIZES, ZERO, Profile

log = logging.getLogger(__name__)

_STRETCH = 1 << 17  # rows are judged so many at a time, since a feed may break half-way
_SAMPLE = 512
_ROWS_FOR_AN_EFFECT = 128
# The root mean square of the changes in log-odds; in proportion, if these spread by less than 1.
_LEAST_EFFECT = 0.3
_EDGE = 1e-12

# A number for each bin; NaN for those of missing cells and of text.
_NUMBERS = np.full(BINS, np.nan)
_NUMBERS[ZERO], _NUMBERS[NEGATIVE], _NUMBERS[POSITIVE] = 0, -SIZES, SIZES

Batches = Iterable[tuple[pd.Series, Rows]]


@dataclass
class _Stretch:
    """Rows that are judged together, by a sample."""

    before: int
    rows: int = 0
    samples: list[Rows] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)  # the rows that each sampled one stands for

    def add(self, rows: Rows, places: Integers) -> None:
        """A stretch that is far along needs few rows of each further batch."""
        self.rows += len(places)
        chosen = some_of(places, max(_SAMPLE * len(places) // self.rows, 1))
        self.samples.append(rows if len(chosen) == len(rows) else rows.take(chosen))
        self.weights.append(len(places) / len(chosen))


class DriftCheck:
    """Compares batches with a model's profile. It never uses a device, or a backend's shots."""

    def __init__(self, model: Model, profile: Profile) -> None:
        self._model, self._plan = model, model.card.plan
        self._pipeline = Pipeline(self._plan)
        # A retrained model may still take for a category what its new data had as a date or flag.
        retyped = {*self._plan.data_schema.of_kind("category")} - {*profile.codes}
        read = profile.only(self._plan.feature_titles().keys() - retyped)
        self._names, self._codes, self._classes = list(read.columns), read.codes, read.shares()
        self._known = self._classes.copy()  # with the rare categories that the model knows
        for feature in self._plan.features:
            if feature.column in self._names and not feature.decimals:
                lines = self._known[self._names.index(feature.column)]
                lines[0, text_bins(np.array([*feature.table], np.int64))] += _EDGE
        self._headers = None if self._plan.data_schema.is_graph else ShiftedHeaders(profile)

    def watched(self, data: Source, batches: Batches, allow_drift: bool) -> Batches:
        """The `batches` of `data`. It raises `DriftError` at the latest after the last one."""
        stretch, said = _Stretch(0), set[str]()
        for ids, rows in batches:
            for start in range(0, len(rows), _STRETCH):
                stretch.add(rows, np.arange(start, min(start + _STRETCH, len(rows))))
                if stretch.rows >= _STRETCH:
                    self._judge(data, stretch, allow_drift, said)
                    stretch = _Stretch(stretch.before + stretch.rows)
            yield ids, rows
        if stretch.rows >= FEWEST_TO_JUDGE:
            self._judge(data, stretch, allow_drift, said)

    def _judge(self, data: Source, stretch: _Stretch, allow_drift: bool, said: set[str]) -> None:
        sample = Rows.stack(stretch.samples)
        if any(name in AMOUNTS for name in self._names):
            sample = derive(sample, [GraphTotals()])
        weights = np.array(stretch.weights).repeat([len(rows) for rows in stretch.samples])
        counts = bin_counts(bins_of(sample.frame, self._names, self._codes), weights)
        counts *= min(_SAMPLE / stretch.rows, 1)
        found = differences(self._names, self._known, counts, stretch.rows)
        found.sort(key=lambda difference: not difference.is_far)
        far = [difference for difference in found if difference.is_far]
        causes = (
            [in_words(far, self._plan.data_schema)] if far and self._relies_on(far, sample) else []
        )
        if self._headers and not stretch.before:
            pair = self._headers.evidence(data, dict(zip(self._names, counts, strict=True)))
            if pair:
                holder, owner = (data.titles[key] for key in pair)
                causes.append(f"the headers seem shifted, as {holder!r} looks like {owner!r}")
        where = f"from row {stretch.before + 1:,} on, " if stretch.before else ""
        if causes and not allow_drift:
            name = "the graph" if sample.graph else data.name
            raise DriftError(
                f"{where}{name} is unlike both the legitimate and the fraudulent rows that "
                f"the model learned from: {'; '.join(causes)}. Check the export, or retrain. To "
                "score it as it is, add --allow-drift (in Python, allow_drift=True)"
            )
        new = [difference for difference in found if difference.column not in said]
        if new and (far or self._relies_on(new, sample)):
            causes = [in_words(new, self._plan.data_schema)]
        elif said:
            return
        if causes:
            said.update(difference.column for difference in new)
            log.warning("Drift from the model's training rows: %s%s", where, "; ".join(causes))

    def _relies_on(self, found: Collection[Difference], rows: Rows) -> bool:
        """Whether the scores would change if those columns held either class's usual values."""
        columns = {difference.column for difference in found}
        if not columns.isdisjoint(AMOUNTS):
            return True  # a graph's amounts go into much else
        batch = self._pipeline(rows.take(some_of(np.arange(len(rows)), _ROWS_FOR_AN_EFFECT)))

        def log_odds(values: Floats) -> Floats:
            inputs = self._network.prepare(batch._replace(values=values))
            return logit(self._network.scores(self._model.weights, inputs).clip(_EDGE, 1 - _EDGE))

        as_given, rng = log_odds(batch.values.copy()), stream(0, "drift")
        for label in range(2):
            values = batch.values.copy()
            for column in sorted(columns):
                classes = self._classes[self._names.index(column)]
                bins = rng.choice(BINS, len(values), p=classes[label * classes[1].any()])
                for place, feature in enumerate(self._plan.features):
                    if feature.column == column:
                        values[:, place] = _encoded_bins(feature)[bins]
            usual = log_odds(values)
            if np.sqrt(np.square(usual - as_given).mean()) > _LEAST_EFFECT * min(usual.std(), 1):
                return True
        return False

    @cached_property
    def _network(self) -> Network:
        return model_spec(self._plan.model).network(self._plan, make_backend())


def _encoded_bins(feature: Feature) -> Floats:
    """The feature's value for a cell of each bin."""
    if feature.kind == "number":
        return feature.scaled(_NUMBERS)
    values = np.zeros(BINS)
    values[text_bins(np.array([*feature.table], np.int64))] = [*feature.table.values()]
    return feature.scaled(values)
