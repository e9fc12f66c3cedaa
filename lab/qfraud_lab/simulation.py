"""A whole federation on one machine."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn

from qfraud.data.dataset import Dataset
from qfraud.data.names import find_column, listed, log_left_out
from qfraud.data.roles import Roles, find_roles
from qfraud.data.rows import Rows, hold_out_test, read_rows
from qfraud.errors import InputError
from qfraud.model_file import Model
from qfraud.seeds import stream
from qfraud.settings import TrainingSettings
from qfraud.training.coordinator import Outcome, RoundReport
from qfraud_client.app import build_client_app
from qfraud_client.participants import make_participant
from qfraud_client.settings import Consent
from qfraud_lab.grid import run_in_process
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.sharding import Shard, deal
from qfraud_server.app import build_server_app

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Banks:
    shards: list[Shard]
    roles: Roles
    test_rows: str  # how they were chosen, in words
    titles: Mapping[str, str] = field(default_factory=dict)  # of the columns, as in the file

    def pooled(self) -> list[Shard]:
        """The same rows, as one would see them who holds every bank's data."""
        return self.shards

    def other_figures(self, model: Model) -> dict[str, Any]:
        """Those that no bank could work out, for the run's summary."""
        return {}


def load_banks(
    paths: Sequence[Path], test_paths: Sequence[Path], settings: SimulationSettings
) -> Banks:
    """Read the files, hold out test rows unless `test_paths` has them, and deal the rows out."""
    if settings.reads_graph:
        from qfraud_lab.graph_banks import load_graph_banks

        return load_graph_banks(paths, test_paths, settings)
    data = Dataset(paths, settings.id)
    roles = find_roles(data.columns, settings)
    bank = None if settings.bank is None else find_column(settings.bank, data.columns, "bank")
    if bank is not None and bank in (roles.label, roles.time):
        raise InputError(f"the bank column {bank!r} cannot also be the label or the time")
    also = [] if bank is None else [bank]
    rows = read_rows(data, roles, settings.positive, also=also)
    log_left_out(roles.left_out)

    if test_paths:
        test_data = Dataset(test_paths, settings.id)
        test, how = _read_test(test_data, rows, roles, settings), f"the rows of {test_data.name}"
    else:
        held = hold_out_test(rows, stream(settings.seed, "test"))
        rows, test = rows.take(~held), rows.take(held)
        share = f"{held.mean():.0%}"
        how = f"the latest {share} by {roles.time!r}" if roles.time else f"a random {share}"
    if not 0 < test.labels.sum() < len(test):
        log.warning("The test rows (%s) are all of one class, so some figures are undefined", how)
    return Banks(
        deal(rows, test, settings, bank, stream(settings.seed, "deal")), roles, how, data.titles
    )


def _read_test(data: Dataset, rows: Rows, roles: Roles, settings: SimulationSettings) -> Rows:
    needed = [*rows.frame.columns, roles.label]
    if missing := [c for c in needed if c not in data.columns and c != roles.time]:
        raise InputError(f"the test file {data.name} lacks the columns {listed(missing)}")
    unneeded = {column: "not in training" for column in data.columns if column not in needed}
    return read_rows(data, replace(roles, left_out=unneeded), settings.positive)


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
    # One person owns every shard here, and so agrees to whatever the settings need.
    clear, _ = settings.needs_in_the_clear(len(shards)) or ("nothing", "")
    consent = Consent(allow_clear=clear)
    clients = [build_client_app(own, _stop_the_run, consent=consent) for own in participants]
    outcomes: list[Outcome] = []
    server = build_server_app(TrainingSettings.pick(settings), on_round, outcomes.append)
    run_in_process(server, clients)
    record = settings.model_dump(mode="json", exclude={"accounts"}) | {"clients": len(shards)}
    model = outcomes[0].model.with_settings(record).with_titles(titles or {})
    return replace(outcomes[0], model=model)


def _stop_the_run(error: Exception) -> NoReturn:
    """Here one person owns every shard, and may see a client's error in full."""
    raise error
