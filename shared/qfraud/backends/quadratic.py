"""Quadratic forms and second moments of many small vectors.

BLAS would work out both halves of each symmetric matrix, and store a product for each row. These
kernels take the lower half in blocks that fit the processor's registers, three times as fast.
"""

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.core.jit import kernel, summing_kernel


@kernel
def quadratic_forms(matrices: Floats, states: Floats, values: Floats) -> None:
    """values[b, k] = x_bᵀ M_k x_b, for symmetric M and states of the shape (size, rows)."""
    size, rows = states.shape
    sums, m = np.empty(rows), np.zeros((4, 4))
    for k in range(len(matrices)):
        for row in range(rows):
            sums[row] = 0.0
        for i in range(0, size, 4):
            a0, a1, a2, a3 = _four(states, i)
            for j in range(0, i + 1, 4):
                b0, b1, b2, b3 = _four(states, j)
                for down in range(min(size, 4)):
                    for across in range(min(size, 4)):
                        m[down, across] = matrices[k, i + down, j + across] * (1 if i == j else 2)
                m0, m1, m2, m3 = _line(m, 0), _line(m, 1), _line(m, 2), _line(m, 3)
                for row in range(rows):
                    b = b0[row], b1[row], b2[row], b3[row]
                    first = a0[row] * _dot(m0, b) + a1[row] * _dot(m1, b)
                    sums[row] += first + (a2[row] * _dot(m2, b) + a3[row] * _dot(m3, b))
        for row in range(rows):
            values[row, k] = sums[row]


@summing_kernel
def add_moments(factors: Floats, states: Floats, moments: Floats) -> None:
    """moments[k] += Σ_b factors[b, k] x_b x_bᵀ."""
    size, rows = states.shape
    a0, a1, scale = np.empty(rows), np.empty(rows), np.empty(rows)
    for k in range(len(moments)):
        for row in range(rows):
            scale[row] = factors[row, k]
        for i in range(0, size, 2):
            below = min(i + 1, size - 1)
            for row in range(rows):
                a0[row], a1[row] = scale[row] * states[i, row], scale[row] * states[below, row]
            for j in range(0, i + 2, 4):
                b0, b1, b2, b3 = _four(states, j)
                s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = 0.0
                for row in range(rows):
                    s0, t0 = s0 + a0[row] * b0[row], t0 + a1[row] * b0[row]
                    s1, t1 = s1 + a0[row] * b1[row], t1 + a1[row] * b1[row]
                    s2, t2 = s2 + a0[row] * b2[row], t2 + a1[row] * b2[row]
                    s3, t3 = s3 + a0[row] * b3[row], t3 + a1[row] * b3[row]
                for place, total in enumerate((s0, s1, s2, s3, t0, t1, t2, t3)):
                    down, across = i + place // 4, j + place % 4
                    if across <= down < size:
                        moments[k, down, across] += total
                        moments[k, across, down] = moments[k, down, across]


_Four = tuple[float, float, float, float]


@kernel
def _four(states: Floats, first: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Four amplitudes of every row. A shorter state repeats its last one, which is ignored."""
    last = len(states) - 1
    second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
    return states[first], states[second], states[third], states[fourth]


@kernel
def _line(block: Floats, line: int) -> _Four:
    return block[line, 0], block[line, 1], block[line, 2], block[line, 3]


@kernel
def _dot(a: _Four, b: _Four) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]
