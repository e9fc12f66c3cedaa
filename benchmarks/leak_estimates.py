"""What a curious server can work out from its own sums and model files. The tests use it too.

Each estimate starts from a blind guess, and adds the mix of all its clues that fits the truth best
over all cases. A real server lacks that hindsight, so it can only do worse.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from flwr.app import Context, Error, Message

from qfraud.backends import make_backend
from qfraud.core.arrays import Floats
from qfraud.core.failures import Failure
from qfraud.core.seeds import stream
from qfraud.data.column_types import typed_table
from qfraud.data.rows import Rows
from qfraud.federation import wire
from qfraud.federation.events import Events
from qfraud.federation.messages import RunConfig, Update
from qfraud.federation.participant import Participant
from qfraud.federation.progress import Outcome
from qfraud.metrics.histogram import COARSE_BINS, FINE_BINS, ScoreHistogram
from qfraud.model_api.model_file import Model
from qfraud.model_api.settings import TrainingSettings
from qfraud.statistics import queries
from qfraud_client.app import build_client_app
from qfraud_lab.grid import run_in_process
from qfraud_lab.settings import ShardingSettings
from qfraud_lab.sharding import Shard, partition
from qfraud_server import app as server_app
from qfraud_server.federation import GridFederation
from qfraud_server.settings import Attendance

COLUMNS = [f"v{number:02}" for number in range(1, 29)]
_MERCHANTS = 40
_SCORE_BINS = 32  # fewer bins have less noise, and favour the server
_SETS_OF_BANKS = 60


class Case(NamedTuple):
    truth: Floats
    guess: Floats  # the column means, or the average bank
    clues: Sequence[Floats]  # other estimates of the truth


class Errors(NamedTuple):
    """Root mean squares, as fractions of the truth's."""

    estimate: float
    guess: float


def errors(cases: Sequence[Case]) -> Errors:
    truth = np.concatenate([np.ravel(case.truth) for case in cases])
    guess = np.concatenate([np.ravel(case.guess) for case in cases])
    clues = np.hstack([np.reshape(case.clues, (len(case.clues), -1)) for case in cases])
    steps = (clues - guess).T
    estimate = guess + steps @ np.linalg.lstsq(steps, truth - guess)[0]
    size = np.linalg.norm(truth)
    return Errors(*(float(np.linalg.norm(one - truth) / size) for one in (estimate, guess)))


def made_up_banks(banks: int, rows: int, seed: int, *, skewed: bool) -> list[Shard]:
    """Skewed banks differ in size, in fraud rate, in their columns and in their merchants.

    The largest comes first. It is the one to be estimated, since the others hide it least.
    """
    rng = stream(seed, "made-up banks")
    labels = (rng.random(rows) < 0.03).astype(np.int8)
    cells = rng.standard_t(5, (rows, len(COLUMNS)))
    cells[:, :4] += 1.5 * labels[:, None]
    table = pd.DataFrame(cells, columns=COLUMNS).assign(merchant=rng.geometric(0.15, rows))
    whole, held = Rows(table, labels), np.arange(rows) % 5 == 0
    sharding = {"sharding": "label-skew", "alpha": 1.0} if skewed else {}
    settings = ShardingSettings.parse({"clients": banks, **sharding})

    def of_its_own(rows: Rows, shift: Floats, turn: int) -> Rows:
        merchants = [f"shop {(code + turn) % _MERCHANTS}" for code in rows.frame["merchant"]]
        frame = (rows.frame[COLUMNS] + shift).assign(merchant=pd.array(merchants, "str"))
        return replace(rows, frame=typed_table(frame)[0])

    shards = []
    for shard in partition(whole.take(~held), whole.take(held), settings, None, rng):
        ways = skewed * rng.normal(0, 0.3, len(COLUMNS)), skewed * int(rng.integers(5))
        shards.append(Shard(shard.name, *(of_its_own(r, *ways) for r in (shard.rows, shard.test))))
    return sorted(shards, key=lambda shard: -len(shard.rows))


class Seen(NamedTuple):
    run_config: RunConfig
    query: Any
    array: Any
    total: Floats


@dataclass
class View:
    """All the sums that the server unmasks in a run, and the model."""

    sums: list[Seen] = field(default_factory=list)
    rounds: list[tuple[RunConfig, Floats, Update]] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)

    def first(self, kind: type, **fields: Any) -> Seen:
        return next(self.every(kind, **fields))

    def every(self, kind: type, **fields: Any) -> Iterator[Seen]:
        of_kind = (seen for seen in self.sums if isinstance(seen.query, kind))
        return (s for s in of_kind if fields.items() <= vars(s.query).items())

    @property
    def model(self) -> Model:
        return self.outcomes[0].model


Leaves = Callable[[View, Message], bool]


@dataclass
class Consortium:
    """Banks of the class `kind` and a server, in one process, with masked sums.

    Like clients on shards, the banks draw from the seed and their rows. That favours the server:
    a bank whose rows and peers stay the same gives the same answers in every run.
    """

    shards: Sequence[Shard]
    seed: int = 0
    kind: type[Participant] = Participant

    @property
    def settings(self) -> TrainingSettings:
        return TrainingSettings(rounds=1, seed=self.seed)

    def bank(self, place: int) -> Participant:
        shard = self.shards[place]
        return self.kind(shard.name, shard.rows, shard.test, make_backend())

    def run(self, leaves: Leaves | None = None, **settings: Any) -> View:
        """The first bank is gone for good from the first message for which it `leaves`."""
        view, gone, count = View(), False, len(self.shards)
        apps: list[Any] = [build_client_app(self.bank(place), _raise) for place in range(count)]
        first = apps[0]

        def leaving(message: Message, context: Context) -> Message:
            nonlocal gone
            if gone := gone or bool(leaves and leaves(view, message)):
                return Message(Error(Failure.INTERNAL.value), reply_to=message)
            return first(message, context)

        class Recording(GridFederation):
            def total(self, run_config: RunConfig, query: Any, array: Any = None) -> Floats:
                total = super().total(run_config, query, array)
                view.sums.append(Seen(run_config, query, array, total.copy()))
                return total

            def train(self, run_config: RunConfig, round_number: int, weights: Floats) -> Update:
                update = super().train(run_config, round_number, weights)
                view.rounds.append((run_config, weights, update))
                return update

        attendance = Attendance(clients=count, quorum=count - bool(leaves), patience=0)
        server = server_app.build_server_app(
            self.settings.changed(**settings), Events(), view.outcomes.append, attendance=attendance
        )
        with patch.object(server_app, "GridFederation", Recording):
            run_in_process(server, [leaving, *apps[1:]])
        return view

    @cached_property
    def everyone(self) -> View:
        return self.run()

    @cached_property
    def without_the_first(self) -> View:
        return replace(self, shards=self.shards[1:]).run()

    def truth(self, seen: Seen) -> Floats:
        """The first bank's part of a sum, from its rows as they are."""
        return self.bank(0).exact_answer(seen.run_config, seen.query, seen.array)


def _raise(error: Exception) -> None:
    raise error


def erased_row(banks: Consortium, label: int, place: int = 0) -> dict[str, Case]:
    """A second run lacks one training row. The server knows the true counts."""
    trains = [banks.bank(n).splits(banks.settings)["train"] for n in range(len(banks.shards))]
    for n, (shard, train) in enumerate(zip(banks.shards, trains, strict=True)):
        if len(candidates := train.frame[COLUMNS][train.labels == label]) > place:
            row, shards = candidates.iloc[place], list(banks.shards)
            shards[n] = replace(shard, rows=shard.rows.take(shard.rows.frame.index != row.name))
            smaller = replace(banks, shards=shards)
            if len(smaller.bank(n).splits(banks.settings)["train"]) < len(train):
                break  # else a validation row has taken its place, which would help to hide it
    before, after, pooled = banks.everyone, smaller.run(), Rows.stack(trains)
    of_class = pooled.frame[COLUMNS][pooled.labels == label]
    means = of_class.mean().to_numpy()

    def missing(measure: Callable[[View], Floats], rows: int) -> Floats:
        return rows * measure(before) - (rows - 1) * measure(after)

    def centres(view: View) -> Floats:
        by_column = {feature.column: feature.centre for feature in view.model.card.plan.features}
        return np.array([by_column[column] for column in COLUMNS])

    def moments(view: View) -> Floats:
        """The mean, and the mean square, of the cells less their true means."""
        seen = view.first(queries.Moments)
        count, total, squares = seen.total[:, label]
        shift, scale = np.array([(f.centre, f.scale) for f in seen.query.features]).T
        shift, mean = shift - means, scale * total / count
        return np.array([mean + shift, scale**2 * squares / count + 2 * shift * mean + shift**2])

    # A feature is centred on its median, which moves away from a row that is taken out.
    from_models = np.sign(centres(before) - centres(after))
    from_sums, squared = missing(moments, len(of_class))
    from_squares = np.sign(from_sums) * np.sqrt(squared.clip(0))
    from_all = [from_models, from_sums, from_squares, _lost_extremes(before, after)]
    truth, guess = row.to_numpy() - means, np.zeros(len(COLUMNS))
    return {"models": Case(truth, guess, [from_models]), "sums": Case(truth, guess, from_all)}


def _lost_extremes(before: View, after: View) -> Floats:
    """For each column, the middle of an outer bin that only the first run has cells in, or 0."""
    first, second = (view.first(queries.CountsBelow) for view in (before, after))
    middles = (first.array[:, 1:] + first.array[:, :-1]) / 2
    lost = (np.diff(first.total) > 0) & (np.diff(second.total) == 0) & (abs(middles) > 1)
    return np.asarray((middles * lost).sum(axis=1) / np.maximum(lost.sum(axis=1), 1))


def absent_bank(banks: Consortium) -> dict[str, Case]:
    """A second run lacks the first bank."""
    everyone, rest, count = banks.everyone, banks.without_the_first, len(banks.shards)

    def counts(kind: type) -> tuple[Floats, Floats, Floats]:
        return banks.truth(seen := everyone.first(kind)), seen.total, rest.first(kind).total

    classes = [sums.sum(axis=0) for sums in counts(queries.ClassCounts)]
    bins = [np.diff(sums) for sums in counts(queries.CountsBelow)]
    categories = [sums.sum(axis=1) for sums in counts(queries.CategoryCounts)]
    profiles = [sums[:, 0, :-1] for sums in counts(queries.ProfileCounts)]
    return {
        "fraud count": _fraud_count(*classes, count),
        "column histograms": _shape(*bins, count),
        "category counts": _shape(*categories, count),
        "profile": _shape(*profiles, count),
    }


def exact_fraction(banks: Consortium) -> float:
    """Of the absent bank's counts of 10 or more, those that a difference of two sums hits."""
    everyone, rest, hits = banks.everyone, banks.without_the_first, []
    for kind in (queries.ClassCounts, queries.CountsBelow, queries.CategoryCounts):
        truth = banks.truth(seen := everyone.first(kind))
        difference = seen.total - rest.first(kind).total
        if kind is queries.CountsBelow:
            truth, difference = np.diff(truth), np.diff(difference)
        hits.append((difference == truth)[truth >= 10])
    return float(np.concatenate(hits).mean())


def dropped_bank(banks: Consortium) -> dict[str, Case]:
    """The first bank leaves at the worst moment: between two sums of the same scores."""

    def leaves(view: View, message: Message) -> bool:
        return any(view.every(queries.Scores))

    view, count = banks.run(leaves), len(banks.shards)
    before = view.first(queries.Scores, bins=COARSE_BINS)
    after = view.first(queries.Scores, bins=FINE_BINS, part=before.query.part)
    sums = banks.truth(before), before.total, after.total
    bins = [ScoreHistogram(s).counts.reshape(2, _SCORE_BINS, -1).sum(axis=2) for s in sums]
    return {
        "fraud count": _fraud_count(*(counts.sum(axis=1) for counts in bins), count),
        "score histogram": _shape(*(counts.reshape(1, -1) for counts in bins), count),
    }


def leaving_at(sum_number: int, action: str) -> Leaves:
    """At one step of secure aggregation, within the run's n-th sum of statistics."""

    def leaves(view: View, message: Message) -> bool:
        at_step = message.metadata.message_type == wire.query_type(action)
        return at_step and len(view.sums) >= sum_number

    return leaves


def flapping_banks(banks: Consortium) -> Case:
    """Banks come and go at will. A regression of the sums on who was in them gives each one's part.

    The sums are made here without masks, which would not change them.
    """
    count, rng = len(banks.shards), stream(banks.seed, "who is there")
    members = [banks.bank(place) for place in range(count)]
    sets = np.unique(rng.random((_SETS_OF_BANKS, count)) < 0.8, axis=0)
    sets = sets[sets.sum(axis=1) >= max(3, 2 * count / 3)]
    alone, query = RunConfig(banks.settings), queries.ClassCounts()

    def frauds(there: Floats) -> float:
        present = [members[place] for place in np.flatnonzero(there)]
        run_config = replace(alone, peers=tuple(sorted(bank.name for bank in present)))
        return float(sum(bank.total(run_config, query)[:, 1].sum() for bank in present))

    each = np.linalg.lstsq(sets.astype(float), np.array([frauds(there) for there in sets]))[0]
    truth = np.array([bank.exact_answer(alone, query, None)[:, 1].sum() for bank in members])
    return Case(truth, np.full(count, each.mean()), [each])


def first_update(banks: Consortium) -> Case:
    """Two runs go on from one model, and the second lacks the first bank."""
    with TemporaryDirectory() as folder:
        banks.everyone.model.save(path := Path(folder) / "start.qfraud")
        both = banks, replace(banks, shards=banks.shards[1:])
        views = [some.run(start_from=str(path)) for some in both]
    first, second = (view.rounds[0] for view in views)
    run_config, weights, everyone = first
    peers = tuple(sorted(shard.name for shard in banks.shards))
    truth = banks.bank(0).train(replace(run_config, peers=peers), 1, weights).weights - weights
    step, others = everyone.weights - weights, second[2].weights - weights
    share = 1 - second[2].aggregation_weight / everyone.aggregation_weight
    of_all, of_rest = (view.first(queries.ClassCounts).total[0] for view in views)
    by_counts = float(np.sqrt((1 - of_rest / of_all).clip(0).prod()))
    clues = [_extrapolations(step, others, one, len(peers)) for one in (share, by_counts)]
    return Case(truth, step, [*clues[0], *clues[1]])


def _fraud_count(bank: Floats, everyone: Floats, rest: Floats, banks: int) -> Case:
    """Each argument has the legitimate rows and the frauds."""
    difference = everyone - rest
    at_the_usual_rate = difference[0] * everyone[1] / everyone[0]
    return Case(bank[1], everyone[1] / banks, [difference[1], at_the_usual_rate])


def _shape(bank: Floats, everyone: Floats, rest: Floats, banks: int) -> Case:
    """Histograms, each on a line of its own, as fractions of their rows."""
    truth, pooled, others = (
        counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        for counts in (bank, everyone, rest)
    )
    share = 1 - rest.sum() / everyone.sum()
    clues = _extrapolations(pooled, others, share, banks)
    return Case(truth, pooled, [*clues, clues[0].clip(0), clues[1].clip(0)])


def _extrapolations(mean: Floats, others: Floats, share: float, banks: int) -> list[Floats]:
    """A bank's part in a mean: if it has the `share` that the sums show, or else a usual one."""
    shares = max(share, 0.1 / banks), max(share, 0.5 / banks), 1 / banks
    return [others + (mean - others) / one for one in shares]
