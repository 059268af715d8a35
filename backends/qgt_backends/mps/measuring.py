"""Read a measurement from matrix-product states, in any gauge.

An *environment* is the overlap of the sites on one side of a bond with themselves, (rows, bond,
bond). A left one is indexed [bra, ket], and a right one [ket, bra].
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from qgt import Expectations, Probabilities, Statevector
from qgt.execution import Measurement

_SHOT_NUMBERS = 2**18  # Shots are drawn in blocks of about this many numbers, which fit a cache.


def measure(sites: Sequence[Tensor], measurement: Measurement) -> Tensor:
    """Return the exact result, (rows or 1, numbers a row)."""
    if isinstance(measurement, Statevector):
        return _amplitudes(sites)
    flags = set(measurement.flags)
    sites = [site[:, :, :1] if qubit in flags else site for qubit, site in enumerate(sites)]
    if isinstance(measurement, Expectations):
        return _expectations(sites, measurement.paulis)
    bonds, read = [1, *(site.shape[-1] for site in sites)], sorted(measurement.qubits)
    dense, by_halves = _table_sizes(bonds, measurement)
    table = _from_amplitudes(sites, read) if dense <= by_halves else _from_halves(sites, read)
    return _in_order(table, measurement.qubits)


def chances(sites: Sequence[Tensor], qubits: Sequence[int]) -> Tensor:
    """Return the outcomes of `qubits` from a matrix product that holds chances, not amplitudes."""
    return _in_order(_not_negative(_amplitudes(sites)), qubits)


def _in_order(table: Tensor, qubits: Sequence[int]) -> Tensor:
    """Turn a table of the sorted `qubits` into one of them as they are given."""
    read = sorted(qubits)
    cube = table.reshape(len(table), *[2] * len(read))
    return cube.permute(0, *(1 + read.index(qubit) for qubit in qubits)).reshape(len(table), -1)


def _not_negative(table: Tensor) -> Tensor:
    return table - table.detach().clamp(max=0)  # Rounding may take a zero below zero.


def numbers_needed(bonds: Sequence[int], measurement: Measurement | None) -> tuple[int, int]:
    """Return the numbers that reading one row holds at once, and those that it writes in all.

    Without a measurement, they are those of `draw`.
    """
    qubits = len(bonds) - 1
    sizes = [2 * bonds[site] * bonds[site + 1] for site in range(qubits)]
    if isinstance(measurement, Statevector):
        return 3 << qubits, qubits << qubits
    if isinstance(measurement, Probabilities):
        table = min(_table_sizes(bonds, measurement))
        return 4 * table, (qubits + 4) * table
    words = _letters(measurement.paulis) if measurement else ()
    crossed = sum(sum(sizes[min(word) : max(word) + 1]) for word in words if word)
    return 4 * sum(sizes) + len(words), 5 * sum(sizes) + 2 * crossed + len(words)


def nearly_as_short(words: Expectations, original: Expectations) -> bool:
    """Tell whether to read `words` and not `original`, if that halves the bonds."""
    return _span(words) <= 4 * (_span(original) + len(original.paulis[0]))


def _span(words: Expectations) -> int:
    return sum(max(word) - min(word) for word in _letters(words.paulis) if word)


def draw(
    sites: Sequence[Tensor], qubits: Sequence[int], bits: Tensor, generator: np.random.Generator
) -> None:
    """Fill `bits`, (rows, shots, qubits), with independent shots, drawn one qubit after another."""
    rows, shots, _ = bits.shape
    bras = [site.conj() for site in sites]
    # With F F^H the right environment, an outcome's weight is the squared norm of (vector @ F).
    factors = [_square_root(right) for right in _right_environments(sites, bras)[1][1:]]
    steps = [
        torch.cat(torch.broadcast_tensors(site, site @ factor[:, None]), -1).flatten(2).mT
        for site, factor in zip(sites[: max(qubits) + 1], factors, strict=False)
    ]
    steps = [step.expand(rows, -1, -1) for step in steps]
    per_block = max(1, _SHOT_NUMBERS // max(step.shape[1] for step in steps))
    height, width = max(1, per_block // shots), min(shots, per_block)
    for row in range(0, rows, height):
        for shot in range(0, shots, width):
            block = bits[row : row + height, shot : shot + width]
            drawn = _draw_block([s[row : row + height] for s in steps], block.shape[1], generator)
            block.copy_(torch.stack([drawn[qubit] for qubit in qubits], -1))


def _draw_block(steps: list[Tensor], shots: int, generator: np.random.Generator) -> list[Tensor]:
    """Return each site's bits, (rows, shots). Shots lie along the last axis, where it is fast."""
    rows = len(steps[0])
    vectors, drawn = steps[0].new_ones(rows, 1, shots), []
    for step in steps:
        both, weighed = (step @ vectors).view(rows, 2, 2, -1, shots).unbind(2)
        squares = torch.view_as_real(weighed).square().sum(2)
        zero, one = (squares[..., 0] + squares[..., 1]).unbind(1)
        chance = torch.from_numpy(generator.random((rows, shots))).to(zero)
        bit = (chance * (zero + one) >= zero) & (one > 0)
        scale = torch.where(bit, one, zero).rsqrt()
        vectors = torch.where(bit[:, None], both[:, 1], both[:, 0]) * scale[:, None]
        drawn.append(bit)
    return drawn


def _square_root(environment: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(environment)
    root: Tensor = vectors * values.clamp(min=0).sqrt()[:, None]
    return root


def _right_environments(
    sites: Sequence[Tensor], bras: Sequence[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    """Return each site times the environment after it, and the environment at each bond."""
    closed, rights = [], [sites[0].new_ones(1, 1, 1)]
    for site, bra in zip(reversed(sites), reversed(bras), strict=True):
        closed.append((site.flatten(1, 2) @ rights[-1]).unflatten(1, site.shape[1:3]))
        rights.append(closed[-1].flatten(2) @ bra.flatten(2).mT)
    return closed[::-1], rights[::-1]


def _expectations(sites: Sequence[Tensor], paulis: tuple[str, ...]) -> Tensor:
    """Share the environments between all words, so that each costs only the sites that it spans."""
    words, bras = _letters(paulis), [site.conj_physical() for site in sites]
    closed, rights = _right_environments(sites, bras)
    opened, left = [], rights[-1]
    for at in range(max(min(word, default=0) for word in words) + 1):
        opened.append(_open(left, sites[at]))
        left = _close(bras[at], opened[-1])

    # Words that start alike come one after another, and go on from the ket of the one before.
    means, done, ket = {}, "", opened[0]
    for text, word in sorted(zip(paulis, words, strict=True), key=_support):
        first, last = min(word, default=0), max(word, default=0)
        if not (done.strip("I") and text.startswith(done)):
            done, ket = text[: first + 1], _pauli(word.get(first), opened[first])
        for at in range(len(done), last + 1):
            ket = _pauli(word.get(at), _open(_close(bras[at - 1], ket), sites[at]))
        done = text[: last + 1]
        products = torch.view_as_real(ket.resolve_conj()) * torch.view_as_real(closed[last])
        means[text] = products.sum((1, 2, 3, 4))
    return torch.stack(torch.broadcast_tensors(*(means[word] for word in paulis)), -1)


def _support(pair: tuple[str, dict[int, str]]) -> list[tuple[int, str]]:
    return list(pair[1].items())


def _open(left: Tensor, site: Tensor) -> Tensor:
    opened: Tensor = (left @ site.flatten(2)).unflatten(2, site.shape[2:])
    return opened


def _close(bra: Tensor, ket: Tensor) -> Tensor:
    return bra.flatten(1, 2).mT @ ket.flatten(1, 2)


def _pauli(letter: str | None, ket: Tensor) -> Tensor:
    if letter in ("X", "Y"):
        ket = ket.flip(2)
    if letter in ("Y", "Z"):
        ket = ket * ket.new_tensor([[1], [-1]] if letter == "Z" else [[-1j], [1j]])
    return ket


@functools.lru_cache(maxsize=256)
def _letters(paulis: tuple[str, ...]) -> tuple[dict[int, str], ...]:
    return tuple({at: letter for at, letter in enumerate(w) if letter != "I"} for w in paulis)


def _amplitudes(sites: Sequence[Tensor]) -> Tensor:
    table = sites[0].new_ones(1, 1, 1)
    for site in sites:
        table = (table @ site.flatten(2)).unflatten(2, site.shape[2:]).flatten(1, 2)
    return table[..., 0]


def _table_sizes(bonds: Sequence[int], measurement: Probabilities) -> tuple[int, int]:
    """Return the largest tensor's size in `_from_amplitudes` and in `_from_halves`."""
    flags, read = set(measurement.flags), set(measurement.qubits)
    middle = _middle(sorted(read))
    free = before = 0
    dense, by_halves = 1, 1 << len(read)
    for site in range(len(bonds) - 1):
        outcomes = before if site < middle else len(read) - before - (site in read)
        by_halves = max(by_halves, 2 * max(bonds[site : site + 2]) ** 2 << outcomes)
        free, before = free + (site not in flags), before + (site in read)
        dense = max(dense, bonds[site + 1] << free)
    return dense, by_halves


def _middle(read: Sequence[int]) -> int:
    return read[len(read) // 2] if read else 0


def _from_amplitudes(sites: Sequence[Tensor], read: Sequence[int]) -> Tensor:
    """Return the outcomes of the sorted qubits `read`, by summing over all amplitudes."""
    amplitudes = _amplitudes(sites)
    table = amplitudes.real.square() + amplitudes.imag.square()
    sizes = [site.shape[2] for site in sites]
    for qubit in reversed(range(len(sites))):
        if qubit not in read:
            table = table.reshape(len(table), math.prod(sizes[:qubit]), sizes[qubit], -1).sum(2)
    return table


def _from_halves(sites: Sequence[Tensor], read: Sequence[int]) -> Tensor:
    """Return the same from an environment for each outcome of each half of `read`."""
    middle = _middle(read)
    left = right = sites[0].new_ones(1, 1, 1, 1)  # (rows, outcomes, ket, bra)
    for qubit, site in enumerate(sites[:middle]):
        kets = torch.einsum("bokl,bksr->bolsr", left, site)
        left = torch.einsum("bolsr,blst->bosrt", kets, site.conj())
        left = left.flatten(1, 2) if qubit in read else left.sum(2)
    for qubit, site in reversed(list(enumerate(sites))[middle:]):
        kets = torch.einsum("bort,bksr->bokst", right, site)
        right = torch.einsum("bokst,blst->bsokl", kets, site.conj())
        right = right.flatten(1, 2) if qubit in read else right.sum(1)
    return _not_negative((left.flatten(2) @ right.flatten(2).mT).real)
