"""Any circuit on any backend as a torch module."""

from typing import Any

import torch

from qfraud.backends import BackendChoice, make_backend
from qfraud.backends.program import Program, Pullback
from qfraud.circuits import Circuit


class QuantumLayer(torch.nn.Module):
    """A torch module that runs `circuit` on `backend`, which is as for `make_backend`.

    It maps (rows, inputs) to (rows, readouts). Its one parameter, `weights`, starts in U[0, 1].
    Shot noise comes from torch's generator, as dropout does. A second derivative raises an error.

    >>> from qfraud.circuits import Gate, Readout, feature, weight
    >>> gates = Gate("RY", (0,), feature(0)), Gate("RX", (0,), weight(0))
    >>> layer = QuantumLayer(Circuit(1, gates, (Readout("z", (0,)),)))
    >>> layer(torch.zeros(5, 1)).shape
    torch.Size([5, 1])
    """

    def __init__(self, circuit: Circuit, backend: BackendChoice | str = "exact") -> None:
        super().__init__()
        self.backend = make_backend(backend)
        self.program = self.backend.compile(circuit)
        self.weights = torch.nn.Parameter(torch.rand(circuit.weight_count, dtype=torch.float64))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if self.backend.choice.shots:  # at each call, so that copies of a layer differ too
            self.backend.reseed(int(torch.randint(2**62, (), device="cpu")))
        return run_circuit(self.program, self.weights, inputs)


def run_circuit(program: Program, weights: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    """The program's values, in the inputs' precision. Gradients flow to both tensors."""
    like = inputs if inputs.is_floating_point() else weights
    if torch.is_grad_enabled() and (weights.requires_grad or inputs.requires_grad):
        values: torch.Tensor = _Run.apply(  # type: ignore[no-untyped-call]
            program, weights.to("cpu", torch.float64), inputs.to("cpu", torch.float64)
        )
    else:
        values = torch.from_numpy(program.run(weights.numpy(force=True), inputs.numpy(force=True)))
    return values.to(like)


class _Run(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, program: Program, weights: torch.Tensor, inputs: torch.Tensor) -> Any:
        # Copies, because the pullback reads them later and torch may have changed them in place.
        values, ctx.pullback = program.differentiate(
            weights.numpy(force=True).copy(),
            inputs.numpy(force=True).copy(),
            wrt_inputs=ctx.needs_input_grad[2],
        )
        ctx.arguments = weights, inputs
        return torch.from_numpy(values)

    @staticmethod
    def backward(ctx: Any, grad_values: torch.Tensor) -> Any:
        return None, *_Gradients.apply(  # type: ignore[no-untyped-call]
            ctx.pullback, grad_values, *ctx.arguments
        )


class _Gradients(torch.autograd.Function):
    """Ties the gradients to the weights and inputs, or torch would take them for constants."""

    @staticmethod
    def forward(ctx: Any, pullback: Pullback, grad_values: torch.Tensor, *_: torch.Tensor) -> Any:
        gradients = pullback(grad_values.numpy(force=True))
        return tuple(None if grad is None else torch.from_numpy(grad) for grad in gradients)

    @staticmethod
    def backward(ctx: Any, *_: torch.Tensor) -> Any:
        raise NotImplementedError(
            "a qfraud circuit has no second derivatives; qfraud.to_qnode gives a PennyLane QNode, "
            "which has them"
        )
