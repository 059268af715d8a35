"""Three ways to block-encode real matrices (..., rows, columns) of any shape."""

import functools
from typing import Literal

import numpy as np
import torch
from scipy import linalg
from torch import Tensor

from qgt import Circuit, Input, ops
from qgt.circuit import Operation, Parameter, input_range
from qgt.errors import ConfigError, LimitError
from qgt_plugins.subroutines.block_encoding import BlockEncoding
from qgt_plugins.subroutines.indexing import index_qubits
from qgt_plugins.subroutines.orthogonal import rotation_angles, rotation_targets
from qgt_plugins.subroutines.weighted_sum import roots

__all__ = ["block_encode"]

Method = Literal["columns", "pauli", "svd"]

_MOST_ENTRIES = 2**22


def block_encode(matrix: Tensor, method: Method = "columns") -> BlockEncoding:
    """Return a circuit that multiplies a state by a matrix.

    Args:
        matrix: One matrix or several, (..., rows, columns).
        method: How the circuit is built: by loading the "columns" as states, as a sum of "pauli"
            words, or from the "svd".

    Raises:
        LimitError: If the matrix has too many entries.

    >>> encoding = block_encode(torch.tensor([[1.0, 2.0], [2.0, 4.0]]))
    >>> encoding.alpha, len(encoding.flags)
    (tensor(5.), 1)
    """
    rows, columns = matrix.shape[-2:]
    entries = rows * columns if method == "columns" else max(rows, columns) ** 2
    if entries > _MOST_ENTRIES:
        raise LimitError(
            f"A block encoding holds at most {_MOST_ENTRIES:,} entries, and this one needs "
            f"{entries:,}. Use a smaller width."
        )
    return {"columns": _by_columns, "pauli": _by_paulis, "svd": _by_svd}[method](matrix)


def _by_columns(matrix: Tensor) -> BlockEncoding:
    """Load column j where the source holds j, then unload the columns' norms from the source."""
    rows, columns = matrix.shape[-2:]
    circuit, norms = _column_circuit(rows, columns), torch.linalg.vector_norm(matrix, dim=-2)
    rest = matrix.detach()
    if matrix.requires_grad and not norms.all():
        rest = torch.where(norms.unsqueeze(-2) == 0, matrix, rest)
    return BlockEncoding(
        circuit=circuit,
        inputs=(matrix.mT.flatten(-2), norms),
        source=tuple(range(index_qubits(columns))),
        target=tuple(range(index_qubits(columns), circuit.qubits)),
        matrix=rest,
        alpha=torch.linalg.vector_norm(norms, dim=-1),
    )


@functools.lru_cache(maxsize=64)
def _column_circuit(rows: int, columns: int) -> Circuit:
    source = range(index_qubits(columns))
    target = range(len(source), len(source) + index_qubits(rows))
    entries: list[Parameter] = [
        Input(j * rows + i) if i < rows and j < columns else 0.0
        for j in range(2 ** len(source))
        for i in range(2 ** len(target))
    ]
    norms = ops.Prepare([*input_range(columns, 1), *[0.0] * (2 ** len(source) - columns)], source)
    return Circuit(target.stop, [ops.Prepare(entries, target, index=source), norms.inverse()])


def _by_paulis(matrix: Tensor) -> BlockEncoding:
    """Expand in X^a Z^b: PREPARE the coefficients' signed roots, SELECT, and undo their roots."""
    square = _square(matrix)
    size, (rows, columns) = square.shape[-1], matrix.shape[-2:]
    signs = matrix.new_tensor(linalg.hadamard(size))
    j = torch.arange(size, device=matrix.device)
    coefficients = square[..., j[:, None] ^ j, j] @ signs / size  # (..., a, b)
    rest, sizes = matrix.detach(), coefficients.detach().abs()
    small = sizes <= size * torch.finfo(matrix.dtype).eps * sizes.amax((-2, -1), keepdim=True)
    if matrix.requires_grad and small.any():  # A root has no usable derivative there.
        moving = (coefficients - coefficients.detach()) * small
        rest = rest + (moving @ signs)[..., j[:, None] ^ j, j][..., :rows, :columns]
        coefficients = torch.where(small, coefficients.detach(), coefficients)
    signed, plain, alpha = roots(coefficients.flatten(-2))
    return _in_place(_pauli_circuit(index_qubits(size)), (signed, plain), rest, alpha)


@functools.lru_cache(maxsize=64)
def _pauli_circuit(qubits: int) -> Circuit:
    index = range(qubits, 3 * qubits)
    load, unload = (ops.Prepare(input_range(4**qubits, group), index) for group in (0, 1))
    phases = [ops.CZ(index[qubits + q], q) for q in range(qubits)]
    flips = [ops.CX(index[q], q) for q in range(qubits)]
    return Circuit(3 * qubits, [load, *phases, *flips, unload.inverse()])


def _by_svd(matrix: Tensor) -> BlockEncoding:
    """Apply V^T, turn one flag by the singular values, and apply U."""
    if matrix.requires_grad and torch.is_grad_enabled():
        raise ConfigError(
            "The angles of the 'svd' method jump as the weights move, so it cannot train them. "
            "Freeze the weights, or use the method 'columns'."
        )
    square = _square(matrix.detach()).cpu().double()
    if not square.isfinite().all():
        raise ConfigError("The 'svd' method needs finite weights. Load other weights.")
    size, batch = square.shape[-1], square.shape[:-2]
    found = [_dilation(tuple(one.tolist()), size) for one in square.reshape(-1, size * size)]
    angles, alpha = (matrix.new_tensor(np.array(part)) for part in zip(*found, strict=True))
    inputs = (angles.view(*batch, -1),)
    return _in_place(_svd_circuit(index_qubits(size)), inputs, matrix.detach(), alpha.view(batch))


@functools.lru_cache(maxsize=64)
def _dilation(entries: tuple[float, ...], size: int) -> tuple[np.ndarray, float]:
    u, values, vt = np.linalg.svd(np.reshape(entries, (size, size)))
    (left, signs), (right, more) = rotation_angles(u[None]), rotation_angles(vt.T[None])
    middle = 2 * np.arccos(signs * more * values / (values[0] or 1))
    return np.concatenate([-np.ravel(right), middle, *left[::-1]]), float(values[0])


@functools.lru_cache(maxsize=64)
def _svd_circuit(qubits: int) -> Circuit:
    steps: list[Operation] = []
    used = 0
    for target in (*rotation_targets(qubits), qubits, *rotation_targets(qubits)):
        index = [qubit for qubit in range(qubits) if qubit != target]
        steps.append(ops.RY(map(Input, range(used, used + 2 ** len(index))), target, index=index))
        used += 2 ** len(index)
    return Circuit(qubits + 1, steps)


def _in_place(
    circuit: Circuit, inputs: tuple[Tensor, ...], matrix: Tensor, alpha: Tensor
) -> BlockEncoding:
    """Describe a circuit that applies the matrix, padded to a square, to its first qubits."""
    register = tuple(range(index_qubits(max(matrix.shape[-2:]))))
    target, source = (register[-index_qubits(size) :] for size in matrix.shape[-2:])
    return BlockEncoding(
        circuit=circuit, inputs=inputs, source=source, target=target, matrix=matrix, alpha=alpha
    )


def _square(matrix: Tensor) -> Tensor:
    rows, columns = matrix.shape[-2:]
    size = 2 ** index_qubits(max(rows, columns))
    return torch.nn.functional.pad(matrix, (0, size - columns, 0, size - rows))
