"""What a study is given: its data, its settings and its seeds."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from qfraud.core.errors import InputError
from qfraud.core.seeds import stream
from qfraud.data.names import find_column
from qfraud.data.rows import Rows
from qfraud.data.splits import TEST_FRACTION, hold_out_at_random
from qfraud.statistics.queries import Split
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.sharding import Shard, partition
from qfraud_lab.simulation import Banks, load_banks
from qfraud_lab.studies.options import StudyOptions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trial:
    """One seed's runs. If its training rows are a sample, `settings` has their true fraud rate."""

    shards: list[Shard]
    settings: SimulationSettings
    test_rate: float | None  # the fraud rate to weight test rows to, which are never sampled here

    def changed(self, **changes: Any) -> "Trial":
        """With other settings, which are checked like a user's."""
        given = self.settings.model_dump(exclude_unset=True)
        return replace(self, settings=SimulationSettings.parse(given | changes))

    def fraud_rate(self, split: Split) -> float | None:
        return self.test_rate if split == "test" else self.settings.fraud_rate

    def pooled(self) -> "Trial":
        """All rows in one place. For a graph, they must be those of the whole graph."""
        splits = ([shard.rows for shard in self.shards], [shard.test for shard in self.shards])
        return replace(self, shards=[Shard("pooled", *map(Rows.stack, splits))])


@dataclass
class Study:
    paths: Sequence[Path]
    settings: SimulationSettings
    options: StudyOptions
    notes: dict[str, None] = field(default_factory=dict)  # on the data, in order and each once

    @cached_property
    def banks(self) -> Banks:
        """As `simulate` reads and partitions them, with the model's derived columns."""
        banks = load_banks(self.paths, [], self.settings).with_plain_history(self.settings)
        shards = [shard.derived(self.settings) for shard in banks.shards]
        if self.options.having is None:
            pooled = [shard.derived(self.settings) for shard in banks.pooled]
            return replace(banks, shards=shards, pooled=pooled)
        if self.settings.reads_graph:
            raise InputError("--having is for tables; a graph needs all its transfers")
        column = find_column(self.options.having, [*shards[0].rows.frame.columns], "--having")
        self.note(f"Only rows with a value in {self.options.having} are used.")

        def filled(rows: Rows) -> Rows:
            return rows.take(rows.frame[column].notna().to_numpy())

        shards = [Shard(shard.name, filled(shard.rows), filled(shard.test)) for shard in shards]
        return replace(banks, shards=shards, pooled=shards)

    def note(self, sentence: str) -> None:
        self.notes[sentence] = None

    def seeded(self) -> Iterator[SimulationSettings]:
        for number in range(self.options.seeds):
            log.info("Seed %d of %d", number + 1, self.options.seeds)
            yield self.settings.changed(seed=(self.settings.seed + number) % 2**63)

    def trials(self) -> Iterator[Trial]:
        """The banks and test rows of `simulate`, the same for every seed."""
        shards = self.banks.shards
        test = np.concatenate([shard.test.labels for shard in shards])
        _require_both_classes(test)
        self.note(
            f"The test rows are {self.banks.test_rows}: {len(test):,}, of which {test.sum():,} are "
            "fraud. Each seed has its own validation rows, start and batches. The intervals leave "
            "out the chance in which rows are tested."
        )
        for settings in self.seeded():
            yield self.sampled(Trial(shards, settings, settings.fraud_rate))

    def random_trials(self, *, pooled: bool = False) -> Iterator[Trial]:
        """The papers' protocol: each seed tests on a random fifth of each class."""
        whole = Rows.stack([r for s in self.banks.pooled for r in (s.rows, s.test)]).labelled()
        if self.settings.bank is not None and not pooled:
            raise InputError(
                "this study partitions the rows afresh for each seed; leave out --bank"
            )
        self.note(
            f"Of {len(whole):,} rows, {whole.labels.sum():,} are fraud. Each seed tests on its own "
            "random 20% of each class."
        )
        for settings in self.seeded():
            held = _held_out(whole, stream(settings.seed, "test"))
            _require_both_classes(whole.labels[held])
            splits = whole.take(~held), whole.take(held)
            rng = stream(settings.seed, "deal")
            shards = (
                [Shard("pooled", *splits)] if pooled else partition(*splits, settings, None, rng)
            )
            yield self.sampled(Trial(shards, settings, settings.fraud_rate))

    def sampled(self, trial: Trial) -> Trial:
        """Keep only --rows legitimate rows to train and validate on, and all test rows."""
        most = self.options.rows
        labels = np.concatenate([shard.rows.labels for shard in trial.shards])
        legitimate, frauds = int((labels == 0).sum()), int((labels == 1).sum())
        if most is None or legitimate <= most or not frauds:
            return trial
        self.note(
            f"Training and validation use every fraud and about {most:,} legitimate rows, "
            "weighted back to the true fraud rate. No test row is left out."
        )
        shards = []
        for shard in trial.shards:
            draws = stream(trial.settings.seed, "sample", most, shard.name).random(len(shard.rows))
            kept = (shard.rows.labels == 1) | (draws < most / legitimate)
            shards.append(replace(shard, rows=shard.rows.take(kept)))
        rate = trial.settings.fraud_rate or frauds / (frauds + legitimate)
        return replace(trial, shards=shards).changed(fraud_rate=rate)


def _held_out(rows: Rows, rng: np.random.Generator) -> Any:
    if rows.graph is not None:  # accounts with equal totals are no copies of each other
        rows = replace(rows, frame=rows.frame.index.to_frame(name="entity"))
    return hold_out_at_random(rows, TEST_FRACTION, rng)


def _require_both_classes(labels: Any) -> None:
    if not 0 < labels.sum() < len(labels):
        raise InputError(
            f"a study needs both classes among its test rows; of {len(labels):,}, "
            f"{labels.sum():,} are fraud"
        )
