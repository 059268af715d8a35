"""The Cirq backend."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import attrs
import numpy as np
from torch import Tensor

from qgt import Circuit, Expectations, Noise, Probabilities
from qgt.circuit import BASIS
from qgt.errors import ConfigError
from qgt.execution import Capabilities, Job
from qgt_backends.sdk import (
    MOST_QUBITS,
    Array,
    SdkBackend,
    check_transformer,
    from_bits,
    gates,
    marginal,
    needing,
    pauli_error,
)

with needing("cirq-core", "Backend 'cirq'"):
    import cirq
    import sympy

__all__ = ["CirqBackend"]

_GATES: dict[str, Callable[..., Any]] = {
    "X": lambda: cirq.X,
    "Y": lambda: cirq.Y,
    "Z": lambda: cirq.Z,
    "H": lambda: cirq.H,
    "S": lambda: cirq.S,
    "Sdg": lambda: cirq.S**-1,
    "T": lambda: cirq.T,
    "Tdg": lambda: cirq.T**-1,
    "RX": cirq.rx,
    "RY": cirq.ry,
    "RZ": cirq.rz,
    "Phase": lambda angle: cirq.Z ** (angle / math.pi),
    "GlobalPhase": lambda angle: cirq.GlobalPhaseGate(np.exp(1j * angle)),
    "CX": lambda: cirq.CNOT,
    "CZ": lambda: cirq.CZ,
    "CPhase": lambda angle: cirq.CZ ** (angle / math.pi),
    "SWAP": lambda: cirq.SWAP,
    "CCX": lambda: cirq.CCX,
    "CSWAP": lambda: cirq.CSWAP,
}
_SIMULATOR = Capabilities(
    operations=_GATES,
    measurements={"Statevector", "Probabilities", "Expectations"},
    shots=True,
    seeding=True,
    noise=True,
    relaxation=True,
    max_qubits=MOST_QUBITS,
)
_KEY = "outcome"


@attrs.frozen(kw_only=True)
class CirqBackend(SdkBackend[cirq.Circuit]):
    """Cirq's state-vector simulator in double precision, or any `cirq.Sampler` as `device`.

    Attributes:
        transformer: Turns a measured circuit on line qubits into one in the device's own gates and
            qubits. A sampler does not say what those are.
    """

    transformer: object = None

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.device, cirq.Sampler | None):
            raise ConfigError(f"device must be a cirq.Sampler object, not {self.device!r}.")
        check_transformer(self.transformer, self.device)

    @property
    def capabilities(self) -> Capabilities:
        if self.device is None:
            return _SIMULATOR
        name = type(self.device).__name__
        can = Capabilities(operations=BASIS, measurements=(), shots=True, samples=True)
        if not isinstance(self.device, cirq.SimulatesSamples):
            return attrs.evolve(can, remote=name)
        noisy = getattr(self.device, "noise", cirq.NO_NOISE) != cirq.NO_NOISE
        return attrs.evolve(can, simulated=f"{name}, with its noise model" if noisy else name)

    def build_program(self, circuit: Circuit, values: Iterable[Any]) -> cirq.Circuit:
        return _build(circuit, values)

    def run_noisy_rows(
        self, circuit: Circuit, qubits: tuple[int, ...], noise: Noise, angles: Array
    ) -> Array:
        program, sweep = _swept(circuit, angles, noise)
        simulator, among = cirq.DensityMatrixSimulator(dtype=np.complex128), range(circuit.qubits)
        finals = simulator.simulate_sweep_iter(program, sweep, cirq.LineQubit.range(circuit.qubits))
        diagonals = (final.final_density_matrix.diagonal().real for final in finals)
        return np.array([marginal(diagonal, among, qubits) for diagonal in diagonals])

    def run_rows(self, job: Job, angles: Tensor) -> Array:
        program, sweep = _swept(job.circuit, angles.numpy(force=True))
        measurement, qubits = job.measurement, cirq.LineQubit.range(job.circuit.qubits)
        simulator = cirq.Simulator(dtype=np.complex128, seed=job.seed, split_untangled_states=False)
        if job.shots is not None and isinstance(measurement, Probabilities):
            readout = cirq.measure([qubits[q] for q in measurement.qubits], key=_KEY)
            program = program + cirq.Moment(readout)
            if callable(self.transformer):
                program = self.transformer(program)
            sampler: Any = simulator if self.device is None else self.device
            results = sampler.run_sweep(program, sweep, job.shots)
            return np.array([from_bits(result.measurements[_KEY], job) for result in results])
        finals = simulator.simulate_sweep_iter(program, sweep, qubit_order=qubits)
        states = (final.final_state_vector for final in finals)
        if isinstance(measurement, Probabilities):
            among = range(len(qubits))
            return np.array([marginal(abs(psi) ** 2, among, measurement.qubits) for psi in states])
        if isinstance(measurement, Expectations):
            words = [cirq.DensePauliString(word).on(*qubits) for word in measurement.paulis]
            return np.array([[_mean(word, psi, qubits) for word in words] for psi in states])
        return np.array(list(states))


def _build(circuit: Circuit, values: Iterable[Any], noise: Noise | None = None) -> cirq.Circuit:
    qubits = cirq.LineQubit.range(circuit.qubits)
    steps = []
    after = noise.errors(circuit) if noise else [None] * len(circuit.operations)
    for (op, angles), errors in zip(gates(circuit, values), after, strict=True):
        wires = [qubits[q] for q in op.qubits]
        steps.append(_GATES[op.label](*angles).on(*wires))
        if errors is None:
            continue
        if chance := pauli_error(errors.depolarizing, len(wires)):
            steps.append(cirq.depolarize(chance, len(wires))(*wires))
        for wire, damping, dephasing in zip(wires, errors.damping, errors.dephasing, strict=True):
            steps += [cirq.amplitude_damp(damping)(wire)] if damping else []
            steps += [cirq.phase_damp(dephasing)(wire)] if dephasing else []
    idle = set(qubits).difference(*(step.qubits for step in steps))  # Cirq would drop them.
    return cirq.Circuit(cirq.I.on_each(sorted(idle)), steps)


def _swept(
    circuit: Circuit, angles: Array, noise: Noise | None = None
) -> tuple[cirq.Circuit, list[dict[str, float]]]:
    """Return the circuit and its sweep. Symbols resolve slowly, so only varying angles get one."""
    names = {column: f"p_{column}" for column in np.flatnonzero(np.ptp(angles, axis=0))}
    values = angles[0].tolist()
    for column, name in names.items():
        values[column] = sympy.Symbol(name)
    sweep = [{name: row[column] for column, name in names.items()} for row in angles.tolist()]
    return _build(circuit, values, noise), sweep


def _mean(word: Any, state: Array, qubits: list[cirq.LineQubit]) -> float:
    places = {qubit: qubit.x for qubit in qubits}
    return float(word.expectation_from_state_vector(state, places, check_preconditions=False).real)
