"""Compiled: noisy gates on a tile of density matrices, each held as its Pauli coefficients.

A qubit is a base-4 digit of the address (I, X, Y, Z), so n qubits take 4^n real numbers. A noisy
one-qubit gate is a 4x4 matrix whose first row is (1, 0, 0, 0), and CX permutes with signs.
Noise cannot be undone, so for a gradient the state is kept before each gate that has an angle.
"""

from typing import Any

import numpy as np

from qgt_backends.native import packs as p
from qgt_backends.native.compiling import helper, kernel

GROW = 0  # Add a qubit in |0>, as the top digit.
TURN = 1  # Apply a matrix to the digit at `stride`.
ENTANGLE = 2  # TURN, then a noisy CX from the digit at `control` to that one.
READ = 3  # Replace a digit by two entries: the parts that read 0 and 1.
TRACE = 4  # Drop a digit.

# `size` counts the state before the step. The matrix is A + B cos(angle) + C sin(angle), whose
# lower three rows stand at 36 `matrix` among the constants. `column` is the angle's, or -1.
STEP = np.dtype(
    [(name, np.int64) for name in ("kind", "size", "stride", "control", "matrix", "column")]
)


@helper
def _get(state: Any, at: int, stride: int) -> Any:
    return state[at], state[at + stride], state[at + 2 * stride], state[at + 3 * stride]


@helper
def _put(state: Any, at: int, stride: int, v: Any) -> None:
    state[at], state[at + stride], state[at + 2 * stride], state[at + 3 * stride] = v


@helper
def _dot(m: Any, at: int, v: Any) -> Any:
    return p.madd(m[at], v[0], p.madd(m[at + 1], v[1], p.madd(m[at + 2], v[2], m[at + 3] * v[3])))


@helper
def _turn(m: Any, v: Any) -> Any:
    return v[0], _dot(m, 0, v), _dot(m, 4, v), _dot(m, 8, v)


@helper
def _column(m: Any, k: int, u: Any) -> Any:
    return p.madd(m[k], u[1], p.madd(m[k + 4], u[2], m[k + 8] * u[3]))


@helper
def _unturn(m: Any, u: Any) -> Any:
    """Apply the transpose."""
    return u[0] + _column(m, 0, u), _column(m, 1, u), _column(m, 2, u), _column(m, 3, u)


@helper
def _slope(derivative: Any, u: Any, v: Any, total: Any) -> Any:
    w = _turn(derivative, v)
    return total + p.madd(u[1], w[1], p.madd(u[2], w[2], u[3] * w[3]))


@helper
def _flip(block: Any, kept: Any) -> Any:
    """CX and depolarizing on a block by the control's letter. It is its own transpose."""
    (i, x, y, z), minus = block, kept * -1.0
    return (
        (i[0], i[1] * kept, z[2] * kept, z[3] * kept),
        (x[1] * kept, x[0] * kept, y[3] * kept, y[2] * minus),
        (y[1] * kept, y[0] * kept, x[3] * minus, x[2] * kept),
        (z[0] * kept, z[1] * kept, i[2] * kept, i[3] * kept),
    )


@helper
def _decay(i: Any, x: Any, y: Any, z: Any, rates: Any) -> Any:
    forth, back, left, root = rates
    return p.madd(z, back, i), x * root, y * root, p.madd(i, forth, z * left)


@helper
def _damp(block: Any, rates: Any) -> Any:
    """Damp both qubits of a block. `rates` holds the damping first, or second for the transpose."""
    for _ in range(2):
        i, x, y, z = block
        block = (
            _decay(i[0], x[0], y[0], z[0], rates),
            _decay(i[1], x[1], y[1], z[1], rates),
            _decay(i[2], x[2], y[2], z[2], rates),
            _decay(i[3], x[3], y[3], z[3], rates),
        )
    return block


@helper
def _next(at: int, skipped: int) -> int:
    """Return the next address that has none of the bits of `skipped`."""
    return ((at | skipped) + 1) & ~skipped


@helper
def _fill(m: Any, c: Any, constant: float, cosine: Any, sine: Any) -> None:
    for k in range(12):
        m[k] = p.madd(cosine, c[k + 12], sine * c[k + 24]) + constant * c[k]


@helper
def _forward(step: Any, m: Any, old: Any, new: Any, kept: Any, rates: Any, damped: bool) -> None:
    size, s, c, at = step.size, step.stride, step.control, 0
    if step.kind == GROW:
        zero = p.number(kept, 0.0, 0.0)
        for at in range(size):
            _put(new, at, size, (old[at], zero, zero, old[at]))
    elif step.kind == TURN:
        for _ in range(size // 4):
            _put(new, at, s, _turn(m, _get(old, at, s)))
            at = _next(at, 3 * s)
    elif step.kind == ENTANGLE:
        for _ in range(size // 16):
            i, x = _turn(m, _get(old, at, s)), _turn(m, _get(old, at + c, s))
            y, z = _turn(m, _get(old, at + 2 * c, s)), _turn(m, _get(old, at + 3 * c, s))
            block = _flip((i, x, y, z), kept)
            if damped:
                block = _damp(block, rates)
            _put(new, at, s, block[0])
            _put(new, at + c, s, block[1])
            _put(new, at + 2 * c, s, block[2])
            _put(new, at + 3 * c, s, block[3])
            at = _next(at, 3 * (s | c))
    else:
        for top in range(0, size // 4, s):
            for low in range(s):
                one, z = old[4 * top + low], old[4 * top + low + 3 * s]
                if step.kind == TRACE:
                    new[top + low] = one
                else:
                    new[2 * top + low], new[2 * top + low + s] = (one + z) * 0.5, (one - z) * 0.5


@helper
def _backward(step: Any, m: Any, old: Any, lam: Any, kept: Any, rates: Any, damped: bool) -> Any:
    """Take the gradient `lam` back through a step, and return its angle's gradient."""
    size, s, c, at = step.size, step.stride, step.control, 0
    total = zero = p.number(kept, 0.0, 0.0)
    if step.kind == GROW:
        for at in range(size):
            lam[at] = lam[at] + lam[at + 3 * size]
    elif step.kind >= READ:
        for top in range(size // 4 - s, -1, -s):
            for low in range(s):
                u = lam[top + low], zero, zero, zero
                if step.kind == READ:
                    first, second = lam[2 * top + low] * 0.5, lam[2 * top + low + s] * 0.5
                    u = first + second, zero, zero, first - second
                _put(lam, 4 * top + low, s, u)
    else:
        for _ in range(size // (16 if c else 4)):
            if c:
                i, x = _get(lam, at, s), _get(lam, at + c, s)
                block = i, x, _get(lam, at + 2 * c, s), _get(lam, at + 3 * c, s)
                block = _flip(_damp(block, rates) if damped else block, kept)
                _put(lam, at, s, block[0])
                _put(lam, at + c, s, block[1])
                _put(lam, at + 2 * c, s, block[2])
                _put(lam, at + 3 * c, s, block[3])
            for letter in range(4 if c else 1):
                here = at + letter * c
                u = _get(lam, here, s)
                if step.column >= 0:
                    total = _slope(p.at(m, 12), u, _get(old, here, s), total)
                _put(lam, here, s, _unturn(m, u))
            at = _next(at, 3 * (s | c))
    return total


@kernel()
def evolve(
    steps: Any,
    constants: Any,
    depolarizing: float,
    damping: float,
    peak: int,
    cosines: Any,
    sines: Any,
    results: Any,
    gradient: Any,
    memory: Any,
    starts: Any,
    like: Any,
) -> None:
    """Add each row's outcomes to `results`, or given a `gradient`, read them as upstream.

    Args:
        steps, constants: The program.
        depolarizing, damping: The noise after each CX.
        peak: The size of the largest state.
        cosines, sines: Those of the angles, (rows, angles). The rows fill whole tiles.
        results: (rows, outcomes).
        gradient: Zeros like the cosines, or no rows.
        memory: Room for 24 packs, the states and 64 bytes. A gradient needs one state more.
        starts: For each lane, where its row starts: in the angles, and in the results.
        like: An array whose record type gives the packs' lanes and dtype.
    """
    taped, lanes = len(gradient) > 0, starts.shape[1]
    m = p.as_packs(memory, like)
    lam, rows, outputs = p.at(m, 24), p.at(starts, 0), p.at(starts, lanes)
    zero = p.number(m[0], 0.0, 0.0)
    kept, left, lost = zero + (1 - depolarizing), zero + (1 - damping), zero + damping
    forth, back = (lost, zero, left, p.sqrt(left)), (zero, lost, left, p.sqrt(left))
    for tile in range(0, len(results), lanes):
        first, out = tile * cosines.shape[1], p.at(results, tile * results.shape[1])
        state = p.at(lam, peak * taped)
        state[0] = zero + 1.0
        for n in range(len(steps) * (1 + taped)):
            step = steps[min(n, 2 * len(steps) - 1 - n)]
            cosine = sine = zero
            if step.column >= 0:
                cosine = p.gather(zero, p.at(cosines, first), rows, step.column)
                sine = p.gather(zero, p.at(sines, first), rows, step.column)
            c, moved = p.at(constants, 36 * step.matrix), step.size * (taped and step.column >= 0)
            _fill(m, c, 1.0, cosine, sine)
            if n < len(steps):
                _forward(step, m, state, p.at(state, moved), kept, forth, damping > 0)
                state = p.at(state, moved)
                continue
            for k in range(results.shape[1] if n == len(steps) else 0):
                lam[k] = p.gather(zero, out, outputs, k)
            _fill(p.at(m, 12), c, 0.0, zero - sine, cosine)
            state = p.at(state, -moved)
            slope = _backward(step, m, state, lam, kept, back, damping > 0)
            if step.column >= 0:
                p.scatter(slope, p.at(gradient, first), rows, step.column)
        for k in range(0 if taped else results.shape[1]):
            p.scatter(state[k], out, outputs, k)
