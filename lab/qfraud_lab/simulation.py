"""A whole federation on one machine."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from qfraud.core.seeds import stream
from qfraud.data.dataset import Dataset
from qfraud.data.leaks import warn_of_target_leakage
from qfraud.data.loading import read_test_rows, read_training_rows
from qfraud.data.names import column_key
from qfraud.data.roles import Roles
from qfraud.data.rows import hold_out_test
from qfraud.federation.coordinator import Outcome, RoundReport
from qfraud.federation.participant import Participant
from qfraud.metrics.histogram import FINE_BINS, ScoreHistogram
from qfraud.model_api.model_file import Model
from qfraud.model_api.settings import TrainingSettings
from qfraud.statistics.queries import RunConfig, Scores
from qfraud_client.app import build_client_app
from qfraud_client.participants import make_participant
from qfraud_client.settings import Consent
from qfraud_lab.grid import run_in_process
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.sharding import Shard, partition
from qfraud_server.app import build_server_app

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Banks:
    shards: list[Shard]
    roles: Roles
    test_rows: str  # how they were chosen, in words
    titles: Mapping[str, str] = field(default_factory=dict)  # of the columns, as in the file
    giveaways: Sequence[str] = ()  # columns that by themselves tell the label

    def pooled(self) -> list[Shard]:
        """The same rows, as one would see them who holds every bank's data."""
        return self.shards

    def other_figures(self, model: Model) -> dict[str, Any]:
        """Those that no bank could work out, for the run's summary."""
        return {"giveaway_columns": list(self.giveaways)}


def load_banks(
    paths: Sequence[Path], test_paths: Sequence[Path], settings: SimulationSettings
) -> Banks:
    """Read the files, hold out test rows unless `test_paths` has them, and deal the rows out."""
    if settings.reads_graph:
        from qfraud_lab.graph_banks import load_graph_banks

        return load_graph_banks(paths, test_paths, settings)
    data, bank, unlabelled = Dataset(paths, settings.id), settings.bank, settings.model == "qae"
    rows, roles = read_training_rows(
        data, settings, bank=bank, categories=settings.category, keep_unlabelled=unlabelled
    )
    if test_paths:
        test_data = Dataset(test_paths, settings.id)
        test = read_test_rows(
            test_data, rows, roles.label, settings.positive, bank=bank, keep_unlabelled=unlabelled
        )
        how = f"the rows of {test_data.name}"
    else:
        held = hold_out_test(rows, stream(settings.seed, "test"))
        counted = rows.labels >= min(rows.labels.max(), 0)  # the labelled, if there are any
        rows, test, share = rows.take(~held), rows.take(held), f"{held[counted].mean():.0%}"
        how = f"the latest {share} by {roles.time!r}" if roles.time else f"a random {share}"
    if len(np.unique(test.labelled().labels)) == 1:
        log.warning("The test rows (%s) are all of one class, so some figures are undefined", how)
    giveaways = warn_of_target_leakage(rows, settings.keep, data.titles)
    shards = partition(
        rows, test, settings, bank and column_key(bank), stream(settings.seed, "deal")
    )
    return Banks(shards, roles, how, data.titles, giveaways)


def simulate(
    shards: Sequence[Shard],
    settings: SimulationSettings,
    on_round: Callable[[RoundReport], None] = lambda report: None,
    titles: Mapping[str, str] | None = None,
) -> Outcome:
    """Train with a client for each shard. The apps are those of a real deployment."""
    choices = settings.choices(len(shards))
    if len({(c.noise, c.noise_after, c.readout_error) for c in choices}) > 1:
        # Each noise shifts the scores its own way, so their histograms would not add up.
        log.info("The clients' noise differs, so validation and test rows are scored without it")
        change = {"noise_in": "training"}
        choices = [c.model_copy(update=change) if c.is_noisy else c for c in choices]
    participants = [
        make_participant(shard.name, shard.rows, shard.test, choice, new_run=True)
        for shard, choice in zip(shards, choices, strict=True)
    ]
    outcome = federate(participants, TrainingSettings.pick(settings), on_round)
    record = settings.model_dump(mode="json", exclude={"accounts"}) | {"clients": len(shards)}
    return replace(outcome, model=outcome.model.with_settings(record).with_titles(titles or {}))


def federate(
    participants: Sequence[Participant],
    settings: TrainingSettings,
    on_round: Callable[[RoundReport], None] = lambda report: None,
) -> Outcome:
    """One person owns every shard here, who agrees to what the settings need and may see all.

    So the test figures are exact, even if the server's were noisy.
    """
    clear, _ = settings.needs_in_the_clear(len(participants)) or ("nothing", "")
    consent = Consent(allow_clear=clear)
    clients = [build_client_app(own, _stop_the_run, consent=consent) for own in participants]
    outcomes: list[Outcome] = []
    run_in_process(build_server_app(settings, on_round, outcomes.append), clients)
    (outcome,), query = outcomes, Scores(part="test", bins=FINE_BINS)
    if settings.epsilon is None:
        return outcome
    request = RunConfig(settings, outcome.model.card.plan), query, outcome.model.weights
    sums = np.sum([own.exact_answer(*request) for own in participants], axis=0)
    return replace(outcome, test=ScoreHistogram(sums, settings.fraud_rate))


def _stop_the_run(error: Exception) -> NoReturn:
    """Here one person owns every shard, and may see a client's error in full."""
    raise error
