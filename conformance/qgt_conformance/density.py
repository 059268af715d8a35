"""What a noisy circuit must give: whole density matrices and Kraus sums, in plain NumPy.

It shares no arithmetic with any backend or with the core's read-out errors. The circuit must be
in one-qubit gates and CX already, because noise is defined on those.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from qgt import Circuit, Expectations, Noise, Probabilities, ops
from qgt.circuit import Operation
from qgt_conformance.oracle import Array, unitary

_PAULIS = [np.eye(2), np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])]


def density_matrix(
    circuit: Circuit, noise: Noise, inputs: Sequence[ArrayLike] = (), weights: ArrayLike = ()
) -> Array:
    """Return the state after the noisy gates, given one row for each group of inputs."""
    size = 2**circuit.qubits
    rho = np.zeros((size, size), complex)
    rho[0, 0] = 1
    gates = [op for op in circuit.operations if op.qubits]
    for op, waits in zip(gates, _waits(gates, noise), strict=True):
        rho = _channel(rho, [unitary(Circuit(circuit.qubits, [op]), inputs, weights)])
        mixing, damping = (
            np.broadcast_to(rates, 2)[len(op.qubits) - 1]
            for rates in (noise.depolarizing, noise.damping)
        )
        words = itertools.product(_PAULIS, repeat=len(op.qubits))
        twirl = [_on(circuit.qubits, dict(zip(op.qubits, word, strict=True))) for word in words]
        rho = (1 - mixing) * rho + mixing * _channel(rho, twirl) / len(twirl)
        kraus = np.diag([1, np.sqrt(1 - damping)]), np.array([[0, np.sqrt(damping)], [0, 0]])
        for qubit in op.qubits:
            rho = _channel(rho, [_on(circuit.qubits, {qubit: k}) for k in kraus])
        for qubit, seconds in waits.items():
            rho = _relaxed(rho, qubit, seconds, noise)
    return rho


def _waits(gates: Sequence[Operation], noise: Noise) -> list[dict[int, float]]:
    """Return the seconds from each gate's start to its qubits' next gates, all scheduled late."""
    durations = np.broadcast_to(noise.durations or 0.0, 2)
    starts: dict[int, float] = {}  # The read-out is at time 0.
    waits = []
    for at in reversed(range(len(gates))):
        following = {
            qubit: next(
                (starts[j] for j in range(at + 1, len(gates)) if qubit in gates[j].qubits), 0
            )
            for qubit in gates[at].qubits
        }
        starts[at] = min(following.values()) - durations[len(following) - 1]
        waits.append({qubit: time - starts[at] for qubit, time in following.items()})
    return waits[::-1]


def _relaxed(rho: Array, qubit: int, seconds: float, noise: Noise) -> Array:
    """Solve the Bloch equations for one qubit."""
    t1 = noise.t1 or np.inf
    excited, coherent = np.exp(-seconds / t1), np.exp(-seconds / (noise.t2 or 2 * t1))
    after = len(rho) >> qubit + 1
    blocks = rho.reshape(2**qubit, 2, after, 2**qubit, 2, after).transpose(1, 4, 0, 2, 3, 5)
    top = [blocks[0, 0] + (1 - excited) * blocks[1, 1], coherent * blocks[0, 1]]
    bottom = [coherent * blocks[1, 0], excited * blocks[1, 1]]
    return np.array([top, bottom]).transpose(2, 0, 3, 4, 1, 5).reshape(rho.shape)


def noisy_measure(
    circuit: Circuit,
    measurement: Probabilities | Expectations,
    noise: Noise,
    inputs: Sequence[ArrayLike] = (),
    weights: ArrayLike = (),
) -> Array:
    """Return what `qgt.run` must for one row, without mitigation."""
    up, down = np.broadcast_to(noise.readout, 2)
    reads = np.diag([1 - up, down]), np.diag([up, 1 - down])  # The effects of reading 0 and 1.

    def mean(rho: Array, effects: dict[int, Array]) -> float:
        flags = dict.fromkeys(measurement.flags, reads[0])
        return float(np.trace(rho @ _on(circuit.qubits, flags | effects)).real)

    if isinstance(measurement, Probabilities):
        rho, read = density_matrix(circuit, noise, inputs, weights), measurement.qubits
        outcomes = itertools.product(reads, repeat=len(read))
        return np.array([mean(rho, dict(zip(read, bits, strict=True))) for bits in outcomes])
    means = []
    for word in measurement.paulis:
        turns = [ops.S(q).inverse() for q, letter in enumerate(word) if letter == "Y"]
        turns += [ops.H(q) for q, letter in enumerate(word) if letter in "XY"]
        rho = density_matrix(circuit.then(*turns), noise, inputs, weights)
        signs = {q: reads[0] - reads[1] for q, letter in enumerate(word) if letter != "I"}
        means.append(mean(rho, signs))
    return np.array(means)


def _channel(rho: Array, kraus: Sequence[Array]) -> Array:
    return np.asarray(sum(k @ rho @ k.conj().T for k in kraus))


def _on(qubits: int, factors: dict[int, Array]) -> Array:
    return functools.reduce(np.kron, (factors.get(qubit, np.eye(2)) for qubit in range(qubits)))
