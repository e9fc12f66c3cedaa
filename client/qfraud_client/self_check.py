"""A client's check of its own data: alone, and then against each profile that the server sends."""

import logging
from dataclasses import replace

from qfraud.core.failures import CheckError
from qfraud.data.rows import Rows
from qfraud.federation.data_check import Findings, check_rows
from qfraud.federation.messages import Pool, RunConfig
from qfraud.federation.participant import Participant
from qfraud.model_api.settings import TrainingSettings
from qfraud.statistics.queries import ProfileCounts

log = logging.getLogger(__name__)


def findings_beside(participant: Participant, pool: Pool, run_config: RunConfig) -> Findings:
    """What the bank takes out of the profile is the resample that it put in."""
    settings = run_config.settings
    peers = tuple(sorted(pool.banks)) if settings.masks_sums(len(pool.banks)) else ()
    draw = participant.resample(replace(run_config, peers=peers), ProfileCounts(columns=()))
    return check_rows(
        participant.splits(settings)["train"],
        pool.profile,
        in_profile=participant.name in pool.banks,
        capped=not settings.epsilon,
        blur=draw.blur("train") if draw else None,
    )


class SelfCheck:
    def __init__(self, participant: Participant, allow_different: bool) -> None:
        self._participant, self._allow_different = participant, allow_different
        self._checked: tuple[TrainingSettings, Pool] | None = None
        self._found, self._said = Findings(), set[str]()

    def alone(self, rows: Rows) -> None:
        self._act_on(check_rows(rows, pool_to_come=True))

    def against(self, pool: Pool, run_config: RunConfig) -> None:
        """It raises for every request, in case the node outlives the first."""
        if self._checked != (run_config.settings, pool):
            self._found = findings_beside(self._participant, pool, run_config)
            self._checked = run_config.settings, pool
        self._act_on(self._found)

    def _act_on(self, found: Findings) -> None:
        name = self._participant.name
        if found.problems and not self._allow_different:
            raise CheckError.of(f"the data of {name}", found.problems)
        for finding in (*found.problems, *found.warnings):
            if finding not in self._said:
                self._said.add(finding)
                log.warning("At %s, %s", name, finding)
