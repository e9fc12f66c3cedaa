"""A participant whose answers depend on the request alone, and not on what ran before or beside."""

import secrets
import threading
import zlib
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from qfraud.arrays import Floats
from qfraud.protocol.questions import Briefing, Question, Scores, Update
from qfraud.training.participant import Participant

# While one thread records a QNode, PennyLane adds to it the operations that any other makes.
_PENNYLANE = threading.Lock()


class SeededParticipant(Participant):
    """Each client and round has shot noise of its own, and the same again after a restart."""

    def train(self, briefing: Briefing, round_number: int, weights: Floats) -> Update:
        self.backend.reseed(_seed(briefing), self.name, round_number)
        with self._turn():
            return super().train(briefing, round_number, weights)

    def total(self, briefing: Briefing, question: Question, array: Floats | None = None) -> Floats:
        if not isinstance(question, Scores) or array is None:
            return super().total(briefing, question, array)
        # The question names no round, but each round has other weights.
        checksum = zlib.crc32(array.astype(np.float32).tobytes())
        self.backend.reseed(_seed(briefing), self.name, question.part, checksum)
        with self._turn():
            return super().total(briefing, question, array)

    def _turn(self) -> AbstractContextManager[object]:
        return _PENNYLANE if self.backend.choice.uses_pennylane else nullcontext()


def _seed(briefing: Briefing) -> int:
    """With shot noise that the server could repeat, one row would move the others' scores."""
    return secrets.randbits(63) if briefing.settings.epsilon else briefing.settings.seed
