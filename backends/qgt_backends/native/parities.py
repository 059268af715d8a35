"""Planning: linear algebra on addresses, which are vectors of bits that add by XOR.

A *parity* is a set of address bits. Its value at an address is their sum, modulo 2.
"""

import itertools
import operator
from collections.abc import Iterable, Sequence


def value(parity: int, address: int) -> int:
    """Return a parity's value at an address."""
    return (parity & address).bit_count() & 1


def echelon(vectors: Iterable[int]) -> list[int]:
    """Return the basis of the vectors' span whose walk visits addresses in rising order."""
    basis: list[int] = []
    for vector in vectors:
        for known in basis:
            vector = min(vector, vector ^ known)
        if vector:
            basis = [*(min(known, known ^ vector) for known in basis), vector]
    return sorted(basis)


def independent(vectors: Iterable[int]) -> list[int]:
    """Return, in order, the vectors that are no sum of earlier ones."""
    kept: list[int] = []
    reduced: list[int] = []
    for vector in vectors:
        rest = vector
        for known in reduced:
            rest = min(rest, rest ^ known)
        if rest:
            kept.append(vector)
            reduced.append(rest)
    return kept


def completed(vectors: Iterable[int], bits: int) -> list[int]:
    """Return a basis of all addresses: the independent vectors, then the lowest bits that serve."""
    return independent([*vectors, *(1 << bit for bit in range(bits))])


def duals(basis: Sequence[int]) -> list[int]:
    """Return, for each vector of a basis, the parity that is 1 on it and 0 on the others."""
    size = len(basis)
    inverse = echelon(vector << size | 1 << place for place, vector in enumerate(basis))
    return [
        sum((row >> place & 1) << bit for bit, row in enumerate(inverse)) for place in range(size)
    ]


def walk(columns: Iterable[int]) -> list[int]:
    """Return the steps that count in binary over `columns`, the first least significant."""
    return [*itertools.accumulate(columns, operator.xor), 0]


def columns_of(steps: Sequence[int], start: int, count: int) -> list[int]:
    """Return the columns of the walk at `start`, which visits `count` addresses."""
    own = steps[start : start + count.bit_length() - 1]
    return [before ^ step for before, step in itertools.pairwise([0, *own])]
