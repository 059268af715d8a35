"""The quantum singular value transformation, and polynomials of each entry of a vector."""

import functools
import math

import numpy as np
import torch
from numpy.polynomial.chebyshev import chebval
from torch import Tensor

from qgt import Circuit, Encoded, ops
from qgt.circuit import input_range
from qgt_plugins.subroutines.phase_angles import phase_angles
from qgt_plugins.subroutines.polynomials import Approximation

_HEADROOM = 0.98  # Phases are well conditioned only for a polynomial that stays below 1.


@functools.lru_cache(maxsize=256)
def qsvt(
    block: Circuit, before: tuple[int, ...], after: tuple[int, ...], chebyshev: tuple[float, ...]
) -> tuple[Circuit, float]:
    """Return a circuit whose block has singular values p(s) / norm for each s, and that norm.

    The block of `block` is where the qubits `before` start as 0 and the qubits `after` end as 0.
    One new flag takes the real part. If p has both parities, a second one adds its two parts;
    the block must then be symmetric, with the same qubits before and after.
    """
    degree, sign = len(chebyshev) - 1, block.qubits
    series, same = np.array(chebyshev), np.arange(degree + 1) % 2 == degree % 2
    shorter, longer = (series * ~same)[:-1], series * same
    mixed = np.abs(shorter).max() > 1e-15 * np.abs(longer).max()
    parts, parity = ([shorter, longer], [sign + 1]) if mixed else ([longer], [])
    norms = [_largest(part) / _HEADROOM for part in parts]
    phases = [phase_angles(part / norm) for part, norm in zip(parts, norms, strict=True)]
    inner = np.array([np.pad(angles, (0, degree - 1 - len(angles))) for _, angles in phases])

    share = 2 * math.asin(math.sqrt(norms[-1] / sum(norms)))
    opening = Circuit(sign + 1 + mixed, [ops.H(sign), *(ops.RY(share, q) for q in parity)])
    calls, steps = (block, block.inverse()), list(opening.operations)
    for call, angles in enumerate(inner.T):
        zero = dict.fromkeys(before if call % 2 else after, 0)
        steps += [
            *calls[call % 2].operations,
            ops.RZ(-4 * angles, sign, index=parity).controlled(zero),
        ]
    steps += calls[(degree - 1) % 2].controlled(parity).operations
    steps.append(
        ops.RZ([2 * (angles.sum() - outer) for outer, angles in phases], sign, index=parity)
    )
    return Circuit(opening.qubits, steps).then(opening.inverse()), sum(norms)


def elementwise(polynomial: Approximation, x: Tensor) -> Encoded:
    """Return the polynomial of each entry of x, which is clipped to the polynomial's interval.

    QSVT transforms a block encoding of diag(x), which acts on the uniform state. Amplitudes past
    the width are not zero: read the result out, or apply a block encoding to it.
    """
    low, high, width = polynomial.low, polynomial.high, x.shape[-1]
    circuit, data, scale = _elementwise(polynomial.coefficients, width)
    edge = 1 - torch.finfo(x.dtype).eps  # arccos has no derivative at 1.
    signal = ((x - (high + low) / 2) * (2 / (high - low))).clamp(-edge, edge)
    return Encoded(
        circuit=circuit,
        inputs=(2 * signal.arccos(),),
        data=data,
        flags=tuple(range(len(data), circuit.qubits)),
        scale=x.new_tensor(scale),
        width=width,
        kind="vector",
    )


@functools.lru_cache(maxsize=256)
def _elementwise(
    chebyshev: tuple[float, ...], width: int
) -> tuple[Circuit, tuple[int, ...], float]:
    flag = max(1, (width - 1).bit_length())
    data = tuple(range(flag))
    diagonal = ops.RY([*input_range(width), *[0.0] * (2**flag - width)], flag, index=data)
    circuit, norm = qsvt(Circuit(flag + 1, [diagonal]), (flag,), (flag,), chebyshev)
    return Circuit(flag, map(ops.H, data)).then(circuit), data, norm * math.sqrt(2**flag)


def _largest(chebyshev: np.ndarray) -> float:
    grid = np.cos(np.linspace(0, math.pi, 32 * len(chebyshev)))
    return float(np.abs(chebval(grid, chebyshev)).max()) or 1.0
