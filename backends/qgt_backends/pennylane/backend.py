"""The PennyLane backend's options and capabilities, and its batches as tapes."""

from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np
import pennylane as qml
import torch
from pennylane.tape import QuantumScript
from torch import Tensor

from qgt import Circuit, Expectations, Noise, Statevector, Weight
from qgt.errors import ConfigError
from qgt.execution import Capabilities, Job
from qgt_backends.pennylane.adjoint import Adjoint
from qgt_backends.pennylane.noise import density
from qgt_backends.pennylane.translation import GATES, measurements, operations
from qgt_backends.sdk import MOST_QUBITS, Array, SdkBackend, contacting

_PURE = Capabilities(
    operations=GATES,
    measurements={"Statevector", "Probabilities", "Expectations"},
    shots=True,
    seeding=True,
    max_qubits=MOST_QUBITS,
)
_DEFAULT = attrs.evolve(_PURE, gradients=("backprop", "adjoint"), noise=True, relaxation=True)
_LIGHTNING = attrs.evolve(_PURE, gradients=("adjoint",))
# The devices that are known to run on this machine. Any other may be remote.
_SIMULATORS = {
    "default.qubit": attrs.evolve(_PURE, gradients=("backprop",)),
    "default.mixed": attrs.evolve(
        _PURE,
        measurements={"Probabilities", "Expectations"},
        gradients=("backprop",),
        max_qubits=MOST_QUBITS // 2,
    ),
    "lightning.qubit": _LIGHTNING,
    "lightning.kokkos": _LIGHTNING,
    "lightning.gpu": _LIGHTNING,
    "reference.qubit": _PURE,
}


@attrs.frozen(kw_only=True)
class PennyLaneBackend(SdkBackend[QuantumScript]):
    """Any PennyLane `device`, by name or as an object.

    Without one it is `default.qubit`, and `lightning.qubit` for adjoint gradients.

    Attributes:
        device_options: Further arguments of `qml.device`, for a device that is named.
    """

    device_options: dict[str, Any] = attrs.field(factory=dict, hash=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.device, str | qml.devices.Device | None):
            raise ConfigError(f"device must be a name or a PennyLane device, not {self.device!r}.")
        if self.device_options and not isinstance(self.device, str):
            raise ConfigError("device_options need a device that is given by name. Set device.")

    @property
    def capabilities(self) -> Capabilities:
        if self.device is None:
            return _DEFAULT
        name = getattr(self.device, "name", str(self.device))
        if name not in _SIMULATORS:
            can = Capabilities(measurements=(), shots=True, samples=True, remote=name)
        else:
            can = attrs.evolve(
                _SIMULATORS[name],
                seeding=isinstance(self.device, str),
                noise=self.device == "default.mixed" and not self.device_options,
                relaxation=True,
                simulated=name,
            )
        wires = getattr(self.device, "wires", None)
        return attrs.evolve(can, max_qubits=len(wires)) if wires else can

    def build_program(self, circuit: Circuit, values: Iterable[Any]) -> QuantumScript:
        return QuantumScript(operations(circuit, values))

    def run_noisy_rows(
        self, circuit: Circuit, qubits: tuple[int, ...], noise: Noise, angles: Array
    ) -> Array:
        return density(circuit, qubits, noise, angles)

    def run_rows(self, job: Job, angles: Tensor) -> Tensor:
        device = self._open(job)
        if not (angles.requires_grad and job.circuit.symbols):
            job = attrs.evolve(job, gradient=None)
        if job.gradient == "adjoint":
            values = _execute(device, attrs.evolve(job, gradient=None), angles.split(1))
            return Adjoint.apply(angles, values, job, device.name)  # type: ignore[no-any-return, no-untyped-call]
        together = device.name in ("default.qubit", "default.mixed")
        # A tape without inputs is not broadcast, and its rows would share their shots.
        together &= job.shots is None or any(group >= 0 for group in job.circuit.widths)
        return _execute(device, job, [angles] if together else angles.split(1))

    def _open(self, job: Job) -> Any:
        if not isinstance(self.device, str | None):
            return self.device
        name = self.device or ("lightning.qubit" if job.gradient == "adjoint" else "default.qubit")
        options: dict[str, Any] = {"wires": job.circuit.qubits}
        if name in _SIMULATORS:
            options["seed"] = job.seed
        elif name.startswith("braket.aws"):
            options["max_retries"] = 0  # Its default resubmits failed tasks.
        with contacting(name):
            return qml.device(name, **options | self.device_options)


def _execute(device: Any, job: Job, batches: Iterable[Tensor]) -> Tensor:
    """Run one tape for each batch of rows."""
    batches, wires = list(batches), device.wires or range(job.circuit.qubits)
    tapes = [_tape(job, batch) for batch in batches]
    if list(wires) != list(range(len(wires))):
        tapes, _ = qml.map_wires(tapes, dict(enumerate(wires)))
    interface = "torch" if job.gradient else None
    results = qml.execute(tapes, device, job.gradient, interface=interface, cache=False)
    if job.samples:  # Only remote devices declare them, and those get a tape for each row.
        return torch.stack([_tensor(bits).reshape(job.shots or 0, -1).bool() for bits in results])
    parts = zip(results, batches, strict=True)
    return torch.cat([_rows(part, job, len(wires)).expand(len(rows), -1) for part, rows in parts])


def _tape(job: Job, angles: Tensor) -> QuantumScript:
    """A weight is one number for all rows, and an input an array that PennyLane broadcasts."""
    table = angles.T if job.gradient else angles.T.numpy(force=True)
    values = [
        column[0] if len(angles) == 1 or isinstance(symbol, Weight) else column
        for column, symbol in zip(table, job.circuit.symbols, strict=True)
    ]
    read = measurements(job.measurement, samples=job.samples)
    return QuantumScript(operations(job.circuit, values), read, job.shots)


def _rows(result: Any, job: Job, wires: int) -> Tensor:
    size = job.measurement.size(job.circuit.qubits)
    if isinstance(job.measurement, Statevector):  # A device's spare wires are last, and in |0>.
        return _tensor(result).reshape(-1, size, 2**wires // size)[..., 0]
    if isinstance(job.measurement, Expectations) and size > 1:
        result = torch.stack(torch.broadcast_tensors(*map(_tensor, result)), -1)
    return _tensor(result).reshape(-1, size)


def _tensor(result: Any) -> Tensor:
    """`torch.as_tensor` would round a Python float to float32."""
    return result if isinstance(result, Tensor) else torch.from_numpy(np.array(result))
