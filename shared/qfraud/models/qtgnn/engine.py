"""The interface of the engines, which run the circuits of a batch of subgraphs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from qfraud.core.arrays import Flags
from qfraud.models.qtgnn.basis import subspace


@dataclass(frozen=True)
class Convolution:
    """Subgraphs as the amplitudes and angles of their circuits. Pairs and triples are in order."""

    live: Flags  # (rows, qubits)
    edges: Flags  # (rows, pairs)
    start: Tensor  # (rows, states of the subspace), normalised
    theta: Tensor  # (rows, layers, pairs)
    phi: Tensor  # (rows, layers, qubits)
    psi: Tensor  # (rows, layers, triples); 0 except on triangles
    flips: Tensor | None  # (rows, layers, qubits): the channel's chance of each Z


class Engine(ABC):
    """Turns a `Convolution` into reduced density matrices that torch can differentiate.

    A subclass implements `before_last_channel`, with the same results as `reduced_states` apart
    from that channel. `make_engine` picks the engine for a backend.
    """

    def reduced_states(self, work: Convolution, *, pairs: bool = True) -> tuple[Tensor, Tensor]:
        """The states of the qubits, (rows, qubits, 2, 2), and pairs, (rows, pairs or 0, 4, 4)."""
        ones, twos = self.before_last_channel(work, pairs)
        if work.flips is None:
            return ones, twos
        # No gate follows the last channel, so it only shrinks coherences.
        loss = 2 * work.flips[:, -1]
        differs = 1 - torch.eye(2, dtype=torch.float64)
        ones = ones * (1 - loss[..., None, None] * differs)
        if pairs:
            bits = torch.arange(4)[:, None] ^ torch.arange(4)
            differing_bits = torch.stack([bits >> 1, bits & 1]).double().flatten(1)
            losses = loss[:, subspace(work.live.shape[1]).pairs] @ differing_bits
            twos = twos * (1 - losses).view(twos.shape)
        return ones, twos

    @abstractmethod
    def before_last_channel(self, work: Convolution, pairs: bool) -> tuple[Tensor, Tensor]: ...


def branch_chances(flips: Tensor) -> Tensor:
    """The probability of no error, followed by that of a Z on each qubit."""
    return torch.cat([1 - flips.sum(-1, keepdim=True), flips], -1)


def bloch_vectors(states: Tensor) -> Tensor:
    coherence = 2 * states[..., 1, 0]
    height = (states[..., 0, 0] - states[..., 1, 1]).real
    return torch.stack([coherence.real, coherence.imag, height], -1)
