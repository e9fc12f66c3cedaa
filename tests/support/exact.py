"""Banks and plans as they would be with no resample and no rounding."""

from unittest.mock import patch

from qfraud.federation.participant import Participant
from qfraud.statistics import coarse


class Exact(Participant):
    def resample(self, run_config, query=None):
        return None


def unrounded():
    return patch.object(coarse, "in_steps", lambda values, steps: values)
