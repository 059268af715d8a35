"""What a circuit must give, in plain NumPy and double precision.

It shares no arithmetic with what it judges: no backend, no lowering and not the gate table.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qgt.circuit import Circuit, Expression, Input, Operation, Parameter, Weight
from qgt.execution import Expectations, Measurement, Statevector

Array = NDArray[Any]

_PAULIS: dict[str, Array] = {
    "I": np.eye(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
}
_FUNCTIONS: dict[str, Any] = {  # Those of an Expression that NumPy has under no such name.
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
}
_FIXED: dict[str, Array] = _PAULIS | {
    "H": (_PAULIS["X"] + _PAULIS["Z"]) / np.sqrt(2),
    "S": np.diag([1, 1j]),
    "Sdg": np.diag([1, -1j]),
    "T": np.diag([1, 1j**0.5]),
    "Tdg": np.diag([1, 1j**-0.5]),
    "SWAP": np.eye(4)[[0, 2, 1, 3]],
}


def unitary(circuit: Circuit, inputs: Sequence[ArrayLike] = (), weights: ArrayLike = ()) -> Array:
    """Return the circuit's matrix, given one row for each group of inputs."""
    return _evolve(circuit, inputs, weights, columns=2**circuit.qubits)


def state(circuit: Circuit, inputs: Sequence[ArrayLike] = (), weights: ArrayLike = ()) -> Array:
    """Return the first column of `unitary`, without computing the others."""
    return _evolve(circuit, inputs, weights, columns=1)[:, 0]


def measure(
    circuit: Circuit,
    measurement: Measurement,
    inputs: Sequence[ArrayLike] = (),
    weights: ArrayLike = (),
) -> Array:
    """Return what `qgt.run` must, for groups of inputs (..., columns) that broadcast."""
    groups = [np.asarray(group, dtype=float) for group in inputs]
    shape = np.broadcast_shapes(*(group.shape[:-1] for group in groups))
    groups = [np.broadcast_to(group, (*shape, group.shape[-1])) for group in groups]
    states = (
        state(circuit, [group[row] for group in groups], weights) for row in np.ndindex(shape)
    )
    rows = [_read(psi.reshape((2,) * circuit.qubits), measurement) for psi in states]
    return np.reshape(rows, (*shape, measurement.size(circuit.qubits)))


def gradients(
    circuit: Circuit,
    measurement: Measurement,
    inputs: Sequence[ArrayLike],
    weights: ArrayLike,
    upstream: ArrayLike,
    step: float = 1e-6,
) -> list[Array]:
    """Return the gradients of Re <upstream, result> in each group of inputs, then the weights.

    They are central differences, good to about 1e-8 for values of order 1.
    """
    groups = [np.array(group, dtype=float) for group in (*inputs, weights)]
    slopes = [np.zeros_like(group) for group in groups]
    for group, slope in zip(groups, slopes, strict=True):
        for place in np.ndindex(group.shape):
            centre = group[place]
            for sign in (1, -1):
                group[place] = centre + sign * step
                result = measure(circuit, measurement, groups[:-1], groups[-1])
                slope[place] += sign * np.vdot(upstream, result).real / (2 * step)
            group[place] = centre
    return slopes


def _evolve(
    circuit: Circuit, inputs: Sequence[ArrayLike], weights: ArrayLike, columns: int
) -> Array:
    def value(parameter: Parameter) -> float:
        if isinstance(parameter, Expression):
            function = _FUNCTIONS.get(parameter.function) or getattr(np, parameter.function)
            return parameter.scale * float(function(*map(value, parameter.arguments)))
        if not isinstance(parameter, Input | Weight):
            return parameter
        row = inputs[parameter.group] if isinstance(parameter, Input) else weights
        return parameter.scale * float(np.asarray(row)[parameter.index])

    psi = np.eye(2**circuit.qubits, columns, dtype=complex).reshape(*[2] * circuit.qubits, columns)
    for op in circuit.operations:
        branches = np.array([value(p) for p in op.parameters]).reshape(2 ** len(op.index), -1)
        order = [*(qubit for qubit, _ in op.controls), *op.index, *op.targets]
        view = np.moveaxis(psi, order, range(len(order)))[tuple(bit for _, bit in op.controls)]
        for branch, bits in enumerate(np.ndindex((2,) * len(op.index))):
            part, matrix = view[bits], _matrix(op, branches[branch], branch)
            part[...] = (matrix @ part.reshape(len(matrix), -1)).reshape(part.shape)
    return psi.reshape(-1, columns)


def _matrix(op: Operation, values: Array, branch: int) -> Array:
    """Return the matrix on the targets, where the controls hold and the index is `branch`."""
    size = 2 ** len(op.targets)
    match op.name:
        case "RX" | "RY" | "RZ":
            half = values[0] / 2
            return np.asarray(np.cos(half) * np.eye(2) - 1j * np.sin(half) * _PAULIS[op.name[1]])
        case "RXX" | "RYY" | "RZZ":
            half, pauli = values[0] / 2, _PAULIS[op.name[1]]
            return np.asarray(np.cos(half) * np.eye(4) - 1j * np.sin(half) * np.kron(pauli, pauli))
        case "RBS":
            cos, sin = np.cos(values[0]), np.sin(values[0])
            return np.array([[1, 0, 0, 0], [0, cos, sin, 0], [0, -sin, cos, 0], [0, 0, 0, 1]])
        case "Phase":
            return np.diag([1, np.exp(1j * values[0])])
        case "GlobalPhase":
            return np.array([[np.exp(1j * values[0])]])
        case "QFT":
            return np.fft.ifft(np.eye(size), norm="ortho")
        case "InverseQFT":
            return np.fft.fft(np.eye(size), norm="ortho")
        case "Prepare":
            return _tree(values, odd=branch % 2 == 1)
        case "Unprepare":
            return _tree(values, odd=branch % 2 == 1).T
    return _FIXED[op.name]


def _tree(amplitudes: Array, odd: bool) -> Array:
    """Return the orthogonal matrix of a node of the rotation tree and of all nodes below it.

    A node sends |0> to its halves' norms, or at the leaves to the signed entries; an empty node
    keeps |0>. It is a rotation, or a reflection if the qubit before it holds 1 (`odd`). The
    qubit before the root is the last index qubit, if there is one.
    """
    left, right = np.split(amplitudes, 2)
    leaf = len(amplitudes) == 2
    pair = amplitudes if leaf else np.hypot.reduce([left, right], axis=1)
    cosine, sine = pair / np.hypot(*pair) if pair.any() else (1.0, 0.0)
    node = np.array([[cosine, -sine], [sine, cosine]]) * [1, -1 if odd else 1]
    if leaf:
        return np.asarray(node)
    return np.vstack([np.kron(node[:1], _tree(left, False)), np.kron(node[1:], _tree(right, True))])


def _read(psi: Array, measurement: Measurement) -> Array:
    if isinstance(measurement, Statevector):
        return psi.ravel()
    for flag in measurement.flags:
        np.moveaxis(psi, flag, 0)[1] = 0
    if isinstance(measurement, Expectations):
        return np.array([np.vdot(psi, _apply(word, psi)).real for word in measurement.paulis])
    read = measurement.qubits
    chances = np.moveaxis(np.abs(psi) ** 2, read, range(len(read)))
    return np.asarray(chances.reshape(2 ** len(read), -1).sum(1))


def _apply(word: str, psi: Array) -> Array:
    for qubit, letter in enumerate(word):
        psi = np.moveaxis(np.tensordot(_PAULIS[letter], psi, (1, qubit)), 0, qubit)
    return psi
