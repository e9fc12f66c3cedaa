"""A participant whose answers depend on the request alone, and not on what ran before or beside."""

import secrets
import threading
import zlib
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.federation.messages import RunConfig, Update
from qfraud.federation.participant import Participant
from qfraud.statistics.queries import Query, Scores

# While one thread records a QNode, PennyLane adds to it the operations that any other makes.
_PENNYLANE = threading.Lock()


class SeededParticipant(Participant):
    """Each client and round has shot noise of its own, and the same again after a restart."""

    def train(self, run_config: RunConfig, round_number: int, weights: Floats) -> Update:
        self.backend.reseed(_seed(run_config), self.name, round_number)
        with self._turn():
            return super().train(run_config, round_number, weights)

    def total(self, run_config: RunConfig, query: Query, array: Floats | None = None) -> Floats:
        if not isinstance(query, Scores) or array is None:
            return super().total(run_config, query, array)
        # The query names no round, but each round has other weights.
        checksum = zlib.crc32(array.astype(np.float32).tobytes())
        self.backend.reseed(_seed(run_config), self.name, query.part, checksum)
        with self._turn():
            return super().total(run_config, query, array)

    def _turn(self) -> AbstractContextManager[object]:
        return _PENNYLANE if self.backend.choice.uses_pennylane else nullcontext()


def _seed(run_config: RunConfig) -> int:
    """With shot noise that the server could repeat, one row would move the others' scores."""
    return secrets.randbits(63) if run_config.settings.epsilon else run_config.settings.seed
