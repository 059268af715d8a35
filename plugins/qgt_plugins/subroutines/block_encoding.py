"""`BlockEncoding`: a matrix held in a circuit, and its action on encoded vectors."""

import functools
from collections.abc import Sequence
from typing import Self

import attrs
import torch
from numpy.polynomial.chebyshev import poly2cheb
from torch import Tensor

from qgt import Circuit, Encoded
from qgt.execution import Runner
from qgt.model import read
from qgt_plugins.subroutines.qsvt import qsvt

__all__ = ["BlockEncoding"]


@attrs.frozen(eq=False, kw_only=True)
class BlockEncoding:
    """A circuit that multiplies a quantum state by a matrix.

    It takes x on `source` to (matrix / alpha) x on `target`, in the part of the state where all
    other qubits start as 0 and end as 0.

    Attributes:
        circuit: The circuit.
        inputs: The values of its inputs, whose leading shapes are those of the matrices.
        source, target: The qubits that hold the vector before, and after.
        matrix: (..., rows, columns). It is used only for gradients that the circuit cannot
            carry, and requires a gradient only if some part of it has such a one.
        alpha: The factor by which each matrix is shrunk to fit into a unitary.
    """

    circuit: Circuit
    inputs: tuple[Tensor, ...]
    source: tuple[int, ...]
    target: tuple[int, ...]
    matrix: Tensor
    alpha: Tensor

    @property
    def flags(self) -> tuple[int, ...]:
        """The qubits that must read 0 afterwards."""
        return _others(self.circuit, self.target)

    @property
    def error(self) -> float:
        """A bound on |block - matrix / alpha|. It is for rounding, as nothing is approximated."""
        numbers = sum(len(op.parameters) for op in self.circuit.operations)
        return torch.finfo(self.matrix.dtype).eps * (numbers + 16)

    def apply(self, x: Encoded, runner: Runner) -> Encoded:
        """Return the matrix times some vectors, unmeasured.

        Args:
            x: The vectors. Their batch broadcasts with that of the matrices.
            runner: Reads `x` out, if the gradient of a zero part of the matrix needs it.
        """
        circuit, data, flags = _applied(
            x.circuit, x.data, len(x.inputs), self.circuit, self.source, self.target
        )
        fixed, terms = self.matrix.detach(), []
        if x.tangent is not None:
            terms.append(fixed @ x.tangent.unsqueeze(-1))
        if self.matrix.requires_grad:
            with torch.no_grad():
                values = read(x, runner)
            terms.append((self.matrix - fixed) @ values.unsqueeze(-1))
        return Encoded(
            circuit=circuit,
            inputs=(*x.inputs, *self.inputs),
            data=data,
            flags=flags,
            scale=x.scale * self.alpha,
            width=fixed.shape[-2],
            kind="vector",
            tangent=sum(terms[1:], terms[0]).squeeze(-1) if terms else None,
        )

    def transformed(self, polynomial: Sequence[float]) -> Self:
        """Return the encoding whose singular values are alpha p(s / alpha), by QSVT.

        `polynomial` holds the coefficients of an odd p, from the constant up.
        """
        before = _others(self.circuit, self.source)
        circuit, norm = qsvt(self.circuit, before, self.flags, _chebyshev(tuple(polynomial)))
        alpha = self.alpha.detach()[..., None, None]
        block = self.matrix / alpha.masked_fill(alpha == 0, 1)
        square, matrix = block.mT @ block, torch.zeros_like(block)
        for coefficient in reversed(polynomial[1::2]):
            matrix = matrix @ square + coefficient * self.matrix
        return attrs.evolve(self, circuit=circuit, matrix=matrix, alpha=self.alpha * norm)


@functools.lru_cache(maxsize=256)
def _chebyshev(polynomial: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(poly2cheb(polynomial).tolist())


@functools.lru_cache(maxsize=256)
def _applied(
    first: Circuit,
    data: tuple[int, ...],
    groups: int,
    block: Circuit,
    source: tuple[int, ...],
    target: tuple[int, ...],
) -> tuple[Circuit, tuple[int, ...], tuple[int, ...]]:
    """Put the block's source on the data qubits, and its other qubits on new ones."""
    places = dict(zip(source, data[-len(source) :], strict=True))
    places |= {q: first.qubits + new for new, q in enumerate(_others(block, source))}
    circuit = first.then(block.on([places[q] for q in range(block.qubits)], first_group=groups))
    moved = tuple(places[q] for q in target)
    return circuit, moved, _others(circuit, moved)


def _others(circuit: Circuit, qubits: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(qubit for qubit in range(circuit.qubits) if qubit not in qubits)
