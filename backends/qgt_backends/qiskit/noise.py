"""The noise model on Aer's density simulator, and a model from a device's calibration data."""

import functools
import math
import statistics
from collections.abc import Iterable

import numpy as np
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import amplitude_damping_error, depolarizing_error

from qgt import Circuit, Noise
from qgt.errors import ConfigError, LimitError
from qgt_backends.qiskit.devices import fake_device
from qgt_backends.qiskit.translation import symbolic
from qgt_backends.sdk import Array


def density(circuit: Circuit, qubits: tuple[int, ...], noise: Noise, angles: Array) -> Array:
    """Return the exact outcomes of `qubits` for the rows of `angles`."""
    program = _template(circuit, qubits, noise)
    bound = dict(zip(program.parameters, angles.T.tolist(), strict=True))
    simulator = AerSimulator(method="density_matrix")
    result = simulator.run(program, parameter_binds=[bound] if bound else None, shots=1).result()
    if not result.success:
        raise LimitError(f"Aer could not run this circuit: {result.status}. Use a smaller one.")
    rows = np.array([row.data.probabilities for row in result.results])
    return rows if bound else rows.repeat(len(angles), 0)


@functools.lru_cache(maxsize=128)
def _template(circuit: Circuit, qubits: tuple[int, ...], noise: Noise) -> QuantumCircuit:
    program = QuantumCircuit(circuit.qubits)
    for step in symbolic(circuit).data:
        program.append(step)
        depolarizing, damping = noise.after_gate(len(step.qubits))
        if depolarizing:
            program.append(_channel(depolarizing, len(step.qubits)), step.qubits)
        for qubit in step.qubits if damping else ():
            program.append(_channel(damping, None), [qubit])
    program.save_probabilities(qubits[::-1])
    return program


@functools.lru_cache(maxsize=64)
def _channel(rate: float, mixed: int | None) -> object:
    """Return depolarizing on `mixed` qubits, or damping. Aer's conventions are qgt's."""
    return amplitude_damping_error(rate) if mixed is None else depolarizing_error(rate, mixed)


def noise_from_device(device: BackendV2 | str) -> Noise:
    """Return the portable model nearest to a device's calibration, or to a fake device's by name.

    Each rate is the median over the device. Damping is the decay in one gate's duration, and
    depolarizing makes up the rest of the gate's reported error. One-qubit rates are those of an
    SX pulse. The device's wiring is not part of the model; to include it, run on the device.

    >>> round(noise_from_device("FakeManilaV2").after_gate(2)[0], 3)
    0.011
    """
    if not isinstance(device, BackendV2 | str):
        raise ConfigError(f"Give a Qiskit BackendV2 or a fake device's name, not {device!r}.")
    known = fake_device(device) if isinstance(device, str) else device
    pairs = (
        _gate_rates(known, ("sx", "u2", "u", "r"), 1),
        _gate_rates(known, ("cx", "ecr", "cz"), 2),
    )
    depolarizing, damping = zip(*pairs, strict=True)
    return Noise(depolarizing=depolarizing, damping=damping, readout=_flips(known))


def _gate_rates(device: BackendV2, names: tuple[str, ...], qubits: int) -> tuple[float, float]:
    target, size, rates = device.target, 2**qubits, []
    for places, gate in (item for name in names if name in target for item in target[name].items()):
        if gate is None or gate.error is None or gate.error >= 1:  # 1 marks a broken gate.
            continue
        lives = [target.qubit_properties[q].t1 for q in places] if target.qubit_properties else []
        decays = [-math.expm1(-(gate.duration or 0) / t1) for t1 in lives if t1]
        damping = statistics.mean(decays or [0.0])
        # Process fidelities: that of the damping alone, and that of the reported average error.
        damped = ((1 + math.sqrt(1 - damping)) / 2) ** (2 * qubits)
        reported = 1 - gate.error * (size + 1) / size
        rates.append((min(max((damped - reported) / (damped - size**-2), 0), 1), damping))
    return _medians(rates, device, f"{qubits}-qubit gates")


def _flips(device: BackendV2) -> tuple[float, float]:
    """IBM's devices report each direction; others only the mean of the two."""
    report = device.properties() if hasattr(device, "properties") else None
    keys, rates = ("prob_meas1_prep0", "prob_meas0_prep1"), []
    for places, readout in device.target.get("measure", {}).items():
        if readout is not None and readout.error is not None:
            facts = report.qubit_property(places[0]) if report else {}
            up, down = (facts.get(key, [readout.error])[0] for key in keys)
            rates.append((up, down))
    return _medians(rates, device, "read-out")


def _medians(
    rates: Iterable[tuple[float, float]], device: BackendV2, what: str
) -> tuple[float, float]:
    if not (pairs := list(rates)):
        raise ConfigError(
            f"Device {device.name!r} reports no errors for {what}. Use a calibrated device, or "
            "write the rates into qgt.Noise yourself."
        )
    first, second = np.median(pairs, 0).tolist()
    return first, second
