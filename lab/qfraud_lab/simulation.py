"""A whole federation on one machine."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.core.memory import release_memory
from qfraud.core.seeds import stream
from qfraud.data.entities import holder_of
from qfraud.data.loader import load_for_training
from qfraud.data.names import column_key
from qfraud.data.rows import Rows
from qfraud.data.settings import HistorySettings
from qfraud.data.timeline import HistoryRequest
from qfraud.federation.events import Events
from qfraud.federation.messages import RunConfig
from qfraud.federation.participant import Participant
from qfraud.federation.planning import start_model
from qfraud.federation.progress import Outcome
from qfraud.inference.detector import Detector
from qfraud.metrics.histogram import FINE_BINS, ScoreHistogram
from qfraud.model_api.settings import TrainingSettings
from qfraud.report.run_folder import summarise
from qfraud.statistics.queries import ClassCounts, Query, Scores
from qfraud_client.app import build_client_app
from qfraud_client.participants import make_participant
from qfraud_client.settings import Consent
from qfraud_lab.grid import run_in_process
from qfraud_lab.history import describe_gap, with_plain_history, with_their_past
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.sharding import Shard, partition, partition_graph
from qfraud_server.app import build_server_app

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Banks:
    shards: list[Shard]
    pooled: list[Shard]  # the same rows, as one would see them who holds every bank's transfers
    test_rows: str  # how they were chosen, in words

    def with_plain_history(self, settings: TrainingSettings) -> "Banks":
        """For other learners, and for studies."""
        shards = with_plain_history(self.shards, settings, pooled=False)
        pooled = with_plain_history(self.pooled, settings, pooled=True)
        return Banks(shards, pooled, self.test_rows)

    def summary(self, outcome: Outcome, events: Events) -> dict[str, Any]:
        """The run's, with what no bank could work out."""
        summary = summarise(outcome, self.test_rows, list(events.warnings), exact=True)
        if (card := outcome.model.card).plan.data_schema.is_graph:
            test = Rows.stack([shard.test for shard in self.pooled])
            detector = Detector(outcome.tested)
            summary["whole_graph"] = detector.metrics([test], card.settings["fraud_rate"])
        return summary


def load_banks(
    paths: Sequence[Path], test_paths: Sequence[Path], settings: SimulationSettings
) -> Banks:
    """Read the files, hold out test rows unless `test_paths` has them, and partition the rows."""
    data = load_for_training(
        paths,
        test_paths,
        settings,
        stream(settings.seed, "test"),
        as_graph=settings.reads_graph,
        needs_labels=settings.needs_labels,
        bank=settings.bank,
        categories=settings.category,
        history=_history_request(settings),
    ).without_leaks()
    if len(np.unique(data.test.labelled().labels)) == 1:
        log.warning(
            "The test rows (%s) are all of one class, so some metrics are undefined", data.test_rows
        )
    rng = stream(settings.seed, "deal")
    if settings.reads_graph:
        shards, pooled = map(list, zip(*partition_graph(data, settings, rng), strict=True))
        return Banks(shards, pooled, f"{data.test_rows}, each as its own bank sees it")
    column = settings.bank and column_key(settings.bank)
    shards = partition(data.rows, data.test, settings, column, rng)
    if (timeline := data.rows.schema.timeline) and (holder := holder_of(timeline)) and not column:
        title = data.rows.schema.titles_by_key().get(holder, holder)
        log.info("All rows of a %r are at one bank", title)
    test_rows = data.test_rows + describe_gap(data, settings)
    del data
    if timeline:
        release_memory()  # of the whole table, to make room for the features
    shards = with_their_past(shards, settings.start_from)
    return Banks(shards, shards, test_rows)


def _history_request(settings: SimulationSettings) -> HistoryRequest | None:
    if not settings.wants_history:
        return None
    if (start := start_model(settings)) and not start.card.plan.history:
        return None
    return HistoryRequest(HistorySettings(history=settings.history), settings.shared)


def simulate(
    shards: Sequence[Shard], settings: SimulationSettings, events: Events | None = None
) -> Outcome:
    """Train with a client for each shard. The apps are those of a real deployment."""
    return simulate_with(participants_for(shards, settings), settings, events)


def participants_for(shards: Sequence[Shard], settings: SimulationSettings) -> list[Participant]:
    choices = settings.choices(len(shards))
    if len({(c.noise, c.noise_after, c.readout_error) for c in choices}) > 1:
        # Each noise shifts the scores its own way, so their histograms would not add up.
        log.info("The clients' noise differs, so validation and test rows are scored without it")
        choices = [c.changed(noise_in="training") if c.is_noisy else c for c in choices]
    participants = [
        make_participant(shard.name, shard.rows, shard.test, choice, new_run=True)
        for shard, choice in zip(shards, choices, strict=True)
    ]
    for participant, shard in zip(participants, shards, strict=True):
        participant.past = shard.past
    return participants


def simulate_with(
    participants: Sequence[Participant], settings: SimulationSettings, events: Events | None = None
) -> Outcome:
    """For a caller who has more to ask of the `participants` afterwards."""
    # Shards that were dealt from one table differ only as they were made to.
    checked = settings.bank is not None and not settings.allow_different
    outcome = federate(participants, TrainingSettings.pick(settings), events, checked)
    record = settings.model_dump(mode="json", exclude={"accounts"}) | {"clients": len(participants)}
    return replace(outcome, model=outcome.model.changed(settings=record))


def federate(
    participants: Sequence[Participant],
    settings: TrainingSettings,
    events: Events | None = None,
    checked: bool = False,
) -> Outcome:
    """One person owns every shard here, who agrees to what the settings need and may see all.

    So the test metrics and the counts of rows are exact, which the server's are not.
    """
    clear, _ = settings.needs_in_the_clear(len(participants)) or ("nothing", "")
    consent = Consent(allow_clear=clear, allow_shared=settings.shared)
    clients = [
        build_client_app(bank, _stop_the_run, consent=consent, allow_different=not checked)
        for bank in participants
    ]
    outcomes: list[Outcome] = []
    run_in_process(build_server_app(settings, events or Events(), outcomes.append), clients)
    return with_exact_figures(outcomes[0], participants, settings)


def with_exact_figures(
    outcome: Outcome, participants: Sequence[Participant], settings: TrainingSettings
) -> Outcome:
    run_config, weights = RunConfig(settings, outcome.model.card.plan), outcome.tested.weights
    test = exact_total(participants, run_config, Scores(part="test", bins=FINE_BINS), weights)
    counts = exact_total(participants, run_config, ClassCounts())
    return replace(outcome, test=ScoreHistogram(test, settings.fraud_rate), class_counts=counts)


def exact_total(
    participants: Sequence[Participant],
    run_config: RunConfig,
    query: Query,
    array: Floats | None = None,
) -> Floats:
    answers = [bank.exact_answer(run_config, query, array) for bank in participants]
    return np.asarray(np.sum(answers, axis=0))


def _stop_the_run(error: Exception) -> NoReturn:
    """Here one person owns every shard, and may see a client's error in full."""
    raise error
