"""The exact engine. No gate changes the number of qubits in |1⟩, and the start has at most two.

So 8 qubits need 37 amplitudes, and 20 need 211. A mixed state is held as kets · bras†: at first
with a column for each branch of the channel, and as the matrix itself once that is smaller.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from qfraud.core.arrays import Flags, Integers
from qfraud.models.qtgnn import subspace_kernels as kernels
from qfraud.models.qtgnn.basis import subspace
from qfraud.models.qtgnn.engine import Convolution, Engine, branch_chances


class SubspaceEngine(Engine):
    """Simulates a whole batch exactly, in the subspace of at most two excitations."""

    def before_last_channel(self, work: Convolution, pairs: bool) -> tuple[Tensor, Tensor]:
        space = subspace(work.live.shape[1])
        kets, bras = self.evolve(work)
        ones = partial_traces(kets, bras, space.qubit_traces, space.qubits, 2)
        if not pairs:
            return ones, ones.new_zeros(len(ones), 0, 4, 4)
        return ones, partial_traces(kets, bras, space.pair_traces, len(space.pairs), 4)

    def evolve(self, work: Convolution) -> tuple[Tensor, Tensor]:
        """The whole state before the last channel, as kets and bras."""
        space = subspace(work.live.shape[1])
        signs = torch.from_numpy(space.signs)
        phases = work.phi @ signs.T + work.psi @ torch.from_numpy(space.triple_signs).T
        branch_signs = torch.cat([torch.ones(space.size, 1), signs], 1)
        kets = bras = work.start[:, :, None]
        for layer in range(phases.shape[1]):
            if layer and work.flips is not None:
                chances = branch_chances(work.flips[:, layer - 1])[:, None]
                if kets is bras and kets.shape[2] * chances.shape[2] <= 2 * space.size:
                    factors = chances.sqrt() * branch_signs
                    kets = bras = (kets[..., None] * factors[:, :, None]).flatten(2)
                else:
                    kets = (kets @ bras.mH) * ((chances * branch_signs) @ branch_signs.T)
                    bras = torch.eye(space.size, dtype=kets.dtype).expand_as(kets)
            gates = work.theta[:, layer], phases[:, layer], work.edges, space.swaps
            evolved: Tensor = _Layer.apply(kets, *gates)  # type: ignore[no-untyped-call]
            bras = evolved if kets is bras else _Layer.apply(bras, *gates)  # type: ignore[no-untyped-call]
            kets = evolved
        return kets, bras


def partial_traces(kets: Tensor, bras: Tensor, terms: Integers, groups: int, side: int) -> Tensor:
    entries: Tensor = _Trace.apply(kets, bras, terms, groups * side * side)  # type: ignore[no-untyped-call]
    lower = entries.view(-1, groups, side, side)
    return lower + lower.tril(-1).mH


def _array(tensor: Tensor) -> Any:
    return tensor.detach().resolve_conj().contiguous().numpy()


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, states: Tensor, theta: Tensor, phases: Tensor, edges: Flags, swaps: Integers
    ) -> Tensor:
        ctx.gates = edges, _array(theta), _array(phases), swaps
        ctx.ends = _array(states).copy()
        kernels.apply_layer(ctx.ends, *ctx.gates)
        return torch.from_numpy(ctx.ends)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_ends: Tensor) -> Any:
        adjoints = _array(grad_ends).copy()
        gradients = kernels.rewind_layer(ctx.ends, adjoints, *ctx.gates)
        return *map(torch.from_numpy, (adjoints, *gradients)), None, None


class _Trace(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kets: Tensor, bras: Tensor, terms: Integers, entries: int) -> Tensor:
        ctx.given = given = _array(kets), _array(bras), terms
        return torch.from_numpy(kernels.trace(*given, entries))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_entries: Tensor) -> Any:
        kets, bras, terms = ctx.given
        gradients = kernels.trace_gradients(kets, bras, terms, _array(grad_entries))
        return *map(torch.from_numpy, gradients), None, None
