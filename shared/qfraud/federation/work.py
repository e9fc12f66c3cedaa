"""A bank's rows under one plan: their inputs, the network and its trainer."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qfraud.backends import make_backend
from qfraud.backends.program import Backend
from qfraud.core.arrays import Floats, Integers
from qfraud.core.errors import InputError, QFraudError
from qfraud.data.rows import Rows
from qfraud.data.times import times
from qfraud.federation.inputs import JoinedInputs, inputs_of, scores_of
from qfraud.federation.trainer import Trainer
from qfraud.model_api.network import Inputs, Network
from qfraud.model_api.plan import Plan
from qfraud.model_api.spec import model_spec
from qfraud.statistics.queries import Split

log = logging.getLogger(__name__)


class TrainingRows(NamedTuple):
    inputs: Inputs
    labels: NDArray[np.int8]
    by_time: Integers | None  # from the earliest, if later ones are to be drawn more often


class Work:
    """What a participant keeps for as long as the plan stays the same."""

    def __init__(
        self, plan: Plan, splits: dict[Split, Rows], spare: Sequence[Rows], backend: Backend
    ) -> None:
        """The `spare` rows are in no split that trains or validates, and join the refit."""
        self.plan, self._spare = plan, spare
        self.network = model_spec(plan.model).network(plan, backend)
        self._splits, self._noiseless = splits, backend.choice.noise_in == "training"
        self._inputs: dict[Split, Inputs] = {}
        self._tested: tuple[Floats, Floats] | None = None  # weights, and the test rows' scores

    @cached_property
    def trainer(self) -> Trainer:
        return Trainer(self.network)

    @cached_property
    def evaluator(self) -> Network:
        """The network that scores validation and test rows."""
        if self._noiseless:
            return model_spec(self.plan.model).network(self.plan, make_backend())
        return self.network.for_evaluation()

    def training_rows(self, number: int) -> TrainingRows:
        """For round `number`."""
        return self._refit if number > self.plan.hyperparameters.rounds else self._training

    @cached_property
    def _training(self) -> TrainingRows:
        rows = self._splits["train"]
        return TrainingRows(self.inputs("train"), rows.labels, self._by_time([rows]))

    @cached_property
    def _refit(self) -> TrainingRows:
        """The training rows come first, so that they keep their numbers."""
        parts = [self._splits["train"], self._splits["validation"], *self._spare]
        inputs = [self.inputs("train"), self.inputs("validation")]
        inputs += [inputs_of(rows, self.network) for rows in self._spare]
        labels = np.concatenate([rows.labels for rows in parts])
        return TrainingRows(JoinedInputs(inputs), labels, self._by_time(parts))

    def _by_time(self, parts: Sequence[Rows]) -> Integers | None:
        if not self.plan.hyperparameters.recency or (time := parts[0].time) not in parts[0].frame:
            return None
        try:
            moments = times(pd.concat([rows.frame[time] for rows in parts]))
        except InputError as error:  # such as a small bank's few, ambiguous dates
            log.warning("Later rows are not drawn more often: %s", error)
            return None
        return np.argsort(np.nan_to_num(moments, nan=-np.inf), kind="stable")

    def inputs(self, split: Split) -> Inputs:
        if split not in self._inputs:
            self._inputs[split] = inputs_of(self._splits[split], self.network)
        return self._inputs[split]

    def scores(self, split: Split, weights: Floats, *, rough: bool) -> Floats:
        """Test scores are never `rough`. They are kept, since a simulation counts them twice."""
        if split != "test":
            return scores_of(self.inputs(split), self.evaluator, weights, rough=rough)
        if self._tested is None or not np.array_equal(self._tested[0], weights):
            scores = scores_of(self.inputs(split), self.evaluator, weights, rough=False)
            self._tested = weights.copy(), scores
        return self._tested[1]

    def checked(self, weights: Floats | None) -> Floats:
        if weights is None or weights.shape != (self.network.blocks.size,):
            raise QFraudError("the request's weights do not fit its plan")
        return weights
