"""The two jobs of the IBM role, a check and an SPSA step: what is sent, and what comes of it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qfraud.backends import make_backend
from qfraud.backends.choice import BackendChoice
from qfraud.backends.ibm.ledger import JobEntry
from qfraud.backends.ibm.request import JobRequest
from qfraud.backends.mitigation import extrapolate, extrapolation_factors
from qfraud.backends.program import Backend, Program, Pullback
from qfraud.backends.shots import shot_variances
from qfraud.circuits import Circuit
from qfraud.circuits.rewriting import prune
from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.federation.trainer import Trainer
from qfraud.model_api.network import CircuitNetwork, Inputs
from qfraud.model_api.plan import Plan
from qfraud.model_api.spec import model_spec

SPSA_SHIFT = 0.1  # radians, on every weight at once


class _Tap(Program):
    """The noise-free circuit. It keeps what a network last gave it, whatever the model."""

    def __init__(self, circuit: Circuit) -> None:
        super().__init__(circuit)
        self._exact = make_backend().compile(circuit)

    def _run(self, weights: Floats, inputs: Floats) -> Floats:
        return self._exact._run(weights, inputs)

    def _differentiate(
        self, weights: Floats, inputs: Floats, wrt_inputs: bool
    ) -> tuple[Floats, Pullback]:
        self.inputs = inputs
        values, exact_pullback = self._exact._differentiate(weights, inputs, wrt_inputs)

        def pullback(grad_values: Floats) -> tuple[Floats, Floats | None]:
            self.grad_values = grad_values
            self.grad_weights, grad_inputs = exact_pullback(grad_values)
            return self.grad_weights.copy(), grad_inputs

        return values, pullback


class _TapBackend(Backend):
    ideal = False  # so that models give the circuit for hardware

    def compile(self, circuit: Circuit) -> Program:
        self.tap = _Tap(circuit)
        return self.tap


class _BatchDrawer(Trainer):
    """Draws a batch as training does, and keeps its gradient instead of following it."""

    def step(
        self,
        weights: Floats,
        inputs: Floats,
        labels: Floats,
        row_weights: Floats,
        rate: float,
        rng: np.random.Generator,
    ) -> float:
        loss, self.gradient = self.network.loss_and_gradient(
            weights, inputs, labels, row_weights, rng
        )
        return loss


class DeviceWork:
    """Makes requests. Their notes hold all that reading the result takes, even after a restart."""

    def __init__(self, plan: Plan, choice: BackendChoice) -> None:
        one_step = plan.hyperparameters.changed(local_steps=1, batch_size=choice.ibm_rows)
        self._choice, self._backend = choice, _TapBackend(BackendChoice())
        plan = plan.changed(hyperparameters=one_step)
        self._network = model_spec(plan.model).network(plan, self._backend)
        self.circuit = self._network.circuit
        if choice.ibm_spsa and not isinstance(self._network, CircuitNetwork):
            raise InputError(
                f"ibm_spsa shifts a circuit's own weights, and {plan.model}'s circuits have none"
            )

    def check(self, weights: Floats, rows: Inputs, rng: np.random.Generator) -> JobRequest:
        """A sample of `rows` if the client allows it, and random probes otherwise."""
        choice = self._choice
        real_rows = choice.ibm_real_rows and len(rows) > 0
        circuit, angles, inputs = self._network.device_check(
            weights, rows if real_rows else None, choice.ibm_rows, rng
        )
        expected = make_backend().compile(circuit).run(angles, inputs)
        gain = np.square(extrapolation_factors(choice.noise_scales)).sum()
        variances = gain * shot_variances(circuit, expected) / choice.ibm_shots
        notes = {
            "purpose": "check",
            "real_rows": real_rows,
            "expected": expected.tolist(),
            "shot_gap": float(np.sqrt(2 / math.pi * variances).mean()),
        }
        pruned = prune(circuit, angles, choice.prune) if choice.prune else circuit
        request = self._request(angles[None, : pruned.weight_count], inputs, notes)
        return replace(request, circuit=pruned)

    def spsa(
        self, weights: Floats, rows: Inputs, labels: NDArray[Any], rng: np.random.Generator
    ) -> JobRequest | None:
        """One batch at two opposite random shifts of the weights. None if there is no batch."""
        drawer = _BatchDrawer(self._network)
        if not drawer.round(weights, rows, labels, 1, rng).aggregation_weight:
            return None
        # A network may scale what the pullback gives it, as a rule by -1.
        given = self._backend.tap.grad_weights
        used = self._network.blocks.split(drawer.gradient)["circuit"]
        factor = used @ given / (given @ given or 1)
        angles = self._network.blocks.split(weights)["circuit"]
        direction = rng.choice([-1.0, 1.0], len(angles))
        notes = {
            "purpose": "spsa",
            "real_rows": True,
            "direction": direction.tolist(),
            "by_values": (factor * self._backend.tap.grad_values).tolist(),
            "rate": self._network.plan.hyperparameters.learning_rate,
        }
        shifted = angles + SPSA_SHIFT * np.stack([direction, -direction])
        return self._request(shifted, self._backend.tap.inputs, notes)

    def _request(self, weights: Floats, inputs: Floats, notes: dict[str, Any]) -> JobRequest:
        choice = self._choice
        scales = choice.noise_scales
        notes = notes | {"scales": scales}
        return JobRequest(
            self.circuit, weights, inputs, choice.ibm_shots, scales, choice.decoupling, notes=notes
        )


def gaps(check: JobEntry) -> dict[str, float]:
    distances = abs(_values(check)[0] - check.notes["expected"])
    return {
        "mean_gap": float(distances.mean()),
        "largest_gap": float(distances.max()),
        "shot_gap": check.notes["shot_gap"],
    }


def spsa_step(job: JobEntry) -> Floats:
    """The change of the circuit's weights. It goes no further than the device has looked."""
    ahead, behind = _values(job)
    slope = np.sum(job.notes["by_values"] * (ahead - behind)) / (2 * SPSA_SHIFT)
    length = np.clip(job.notes["rate"] * slope, -SPSA_SHIFT, SPSA_SHIFT)
    step: Floats = -length * np.array(job.notes["direction"])
    return step


def _values(job: JobEntry) -> Floats:
    return extrapolate(job.notes["scales"], np.array(job.values))
