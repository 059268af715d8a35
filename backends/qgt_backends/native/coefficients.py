"""Compiled: a tile's gate matrices and amplitudes from its parameters, and the way back."""

import math
from typing import Any

from qgt_backends.native import packs as p
from qgt_backends.native.compiling import helper
from qgt_backends.native.program import FIXED, MATRIX, UNIT

_PI = (3.140625, 9.67502593994140625e-4, 1.509957990978376432e-7)  # Sums to pi.
_HUGE = 1e5  # Beyond this, those parts have too few digits in float32.
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(11)))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in reversed(range(11)))


@helper
def _cos_sin(angle: Any) -> Any:
    """Reduce to [-pi/2, pi/2], where eleven Taylor terms reach double precision.

    Huge angles go to the C library, which is slower but knows enough digits of pi.
    """
    cosine = sine = p.number(angle, 0.0, 0.0)
    x, sign = p.beyond(angle, _HUGE, sine, angle), cosine + 1.0
    while p.exceeds(x, 1.6):
        turns = p.rint(x * (1 / math.pi))
        for part in _PI:
            x = p.madd(turns, -part, x)
        odd = turns - p.rint(turns * 0.5) * 2.0
        sign = sign * p.madd(odd * odd, -2.0, 1.0)
    square = x * x
    for k in range(len(_SINE)):
        cosine, sine = p.madd(cosine, square, _COSINE[k]), p.madd(sine, square, _SINE[k])
    cosine, sine = cosine * sign, sine * x * sign
    if p.exceeds(angle, _HUGE):
        cosine = p.beyond(angle, _HUGE, p.cos(angle), cosine)
        sine = p.beyond(angle, _HUGE, p.sin(angle), sine)
    return cosine, sine


@helper
def product(a: Any, b: Any) -> Any:
    """Multiply two 2x2 matrices, each four packs by columns."""
    return (
        p.madd(a[0], b[0], a[2] * b[1]),
        p.madd(a[1], b[0], a[3] * b[1]),
        p.madd(a[0], b[2], a[2] * b[3]),
        p.madd(a[1], b[2], a[3] * b[3]),
    )


@helper
def adjoint(m: Any) -> Any:
    """Return the conjugate transpose of the matrix at a pointer."""
    return p.conj(m[0]), p.conj(m[2]), p.conj(m[1]), p.conj(m[3])


@helper
def _matrix(like: Any, constants: Any, place: int) -> Any:
    c = p.at(constants, 2 * place)
    return (
        p.number(like, c[0], c[1]),
        p.number(like, c[2], c[3]),
        p.number(like, c[4], c[5]),
        p.number(like, c[6], c[7]),
    )


@helper
def _plus(a: Any, b: Any, times: Any) -> Any:
    return (
        p.madd(b[0], times, a[0]),
        p.madd(b[1], times, a[1]),
        p.madd(b[2], times, a[2]),
        p.madd(b[3], times, a[3]),
    )


@helper
def fill(
    formula: Any, terms: Any, constants: Any, table: Any, data: Any, starts: Any, lanes: int
) -> None:
    """Compute a formula's coefficients for the rows that `starts` points at."""
    out, memo, like = p.at(table, formula.slot), p.at(table, formula.memo), table[0]
    zero = p.number(p.real(like), 0.0, 0.0)
    largest = zero
    for i in range(formula.count):
        term = terms[formula.first + i]
        value = zero + term.scale
        if term.group != FIXED:
            value = value * p.gather(like, data, p.at(starts, term.group * lanes), term.column)
        if formula.kind == UNIT:
            out[i], largest = p.number(like, value, 0.0), p.larger(largest, value)
            continue
        gate = _matrix(like, constants, term.matrices)
        if term.group != FIXED:
            cosine, sine = _cos_sin(value * term.rate)
            gate = _plus(gate, _matrix(like, constants, term.matrices + 4), cosine)
            gate = _plus(gate, _matrix(like, constants, term.matrices + 8), sine)
        if i:  # `drain` passes back through every factor but the first.
            memo[4 * i], memo[4 * i + 1], memo[4 * i + 2], memo[4 * i + 3] = gate
            gate = product(gate, out)
        out[0], out[1], out[2], out[3] = gate
    if formula.kind == UNIT:
        empty, squares = p.is_zero(largest), zero
        largest, out[0] = largest + empty, out[0] + empty
        for i in range(formula.count):
            out[i] = out[i] / largest
            squares = p.madd(p.real(out[i]), p.real(out[i]), squares)
        inverse = 1.0 / p.sqrt(squares)
        for i in range(formula.count):
            out[i] = out[i] * inverse
        memo[0] = p.number(like, (1.0 - empty) * inverse / largest, 0.0)


@helper
def drain(
    formula: Any,
    terms: Any,
    constants: Any,
    table: Any,
    pulls: Any,
    gradient: Any,
    starts: Any,
    lanes: int,
) -> None:
    """Turn the summed gradients of a formula's coefficients into its parameters'. Zero them."""
    out, memo = p.at(table, formula.slot), p.at(table, formula.memo)
    pull = p.at(pulls, formula.slot)
    zero = p.number(out[0], 0.0, 0.0)
    along, turn = p.real(zero), (zero, zero, zero, zero)
    if formula.kind == UNIT:
        for i in range(formula.count):
            along = p.madd(p.real(pull[i]), p.real(out[i]), along)
    else:
        turn = pull[0], pull[1], pull[2], pull[3]
    if formula.kind == MATRIX:
        turn = product(turn, adjoint(out))
    for i in range(formula.count - 1, -1, -1):
        term = terms[formula.first + i]
        if term.group != FIXED:
            if formula.kind != UNIT:
                generator, total = _matrix(zero, constants, term.matrices + 12), zero
                for k in range(4):
                    total = p.madd(p.conj(turn[k]), generator[k], total)
                slope = p.real(total)
            else:
                slope = (p.real(pull[i]) - along * p.real(out[i])) * p.real(memo[0])
            p.scatter(slope * term.scale, gradient, p.at(starts, term.group * lanes), term.column)
        if formula.kind != UNIT and i:
            gate = p.at(memo, 4 * i)
            turn = product(product(adjoint(gate), turn), (gate[0], gate[1], gate[2], gate[3]))
    for i in range(formula.count if formula.kind == UNIT else 4):
        pull[i] = zero
