"""Sample on a Braket device: one task for each row, each submitted once."""

import functools
from typing import Any

import numpy as np
from braket import circuits
from braket.aws import AwsDevice
from braket.circuits.measure import Measure
from braket.devices import Device
from braket.emulation import Emulator

from qgt import Circuit, ops
from qgt.errors import DeviceError, LimitError
from qgt.execution import Job
from qgt_backends.braket.translation import GATES, build
from qgt_backends.sdk import Array, contacting, shares

OPERATIONS = frozenset({"X", "H", "RX", "RY", "RZ", "CX", "GlobalPhase"})
"""Few enough for any gate-based device, whose own list cannot be read without contacting it."""

_PARALLEL_TASKS = 10


@functools.cache
def connect(arn: str) -> Device:
    """Return the device, through the AWS credentials of the environment."""
    with contacting(arn):
        return AwsDevice(arn)


def sample(device: Device, transformer: Any, job: Job, angles: Array) -> Array:
    """Return each outcome's share of the shots, for the rows of `angles`.

    `run_batch` is not used, because its `results` resubmits the tasks that fail.
    """
    used = {qubit for op in job.circuit.operations for qubit in op.qubits}
    padding = [ops.RZ(0, qubit) for qubit in range(job.circuit.qubits) if qubit not in used]
    circuit = Circuit(job.circuit.qubits, [*padding, *job.circuit.operations])
    _check(device, circuit, job, as_built=transformer is None)
    rows = []
    for start in range(0, len(angles), _PARALLEL_TASKS):
        batch = angles[start : start + _PARALLEL_TASKS].tolist()
        programs = [_program(device, transformer, circuit, row) for row in batch]
        tasks = [device.run(program, shots=job.shots) for program in programs]
        rows += [_read(task, program, job) for task, program in zip(tasks, programs, strict=True)]
    return np.array(rows)


def _program(device: Device, transformer: Any, circuit: Circuit, row: list[float]) -> Any:
    program = build(circuit, row)
    if transformer is None and isinstance(device, Emulator):  # It compiles nothing.
        program = circuits.Circuit().add_verbatim_box(program)
    program.measure(range(circuit.qubits))
    return program if transformer is None else transformer(program)


def _read(task: Any, program: Any, job: Job) -> Array:
    if (result := task.result()) is None:
        raise DeviceError(
            f"Task {task.id} ended as {task.state()}, without a result. It was not resubmitted. "
            "See Braket's console for the cause."
        )
    ends = [step.target[0] for step in program.instructions if isinstance(step.operator, Measure)]
    measurement: Any = job.measurement
    columns = [result.measured_qubits.index(ends[qubit]) for qubit in measurement.qubits]
    return shares(result.measurements[:, columns])


def _check(device: Device, circuit: Circuit, job: Job, *, as_built: bool) -> None:
    """Refuse what the device's properties rule out. The SDK would send it and be refused."""
    try:
        properties: Any = device.properties
    except NotImplementedError:  # An emulator that has none checks each circuit itself.
        return
    action = properties.action.get("braket.ir.openqasm.program")
    supported = {name.lower() for name in action.supportedOperations} if action else set()
    (least, most), qubits = properties.service.shotsRange, properties.paradigm.qubitCount
    if as_built and (missing := {GATES[op.label] for op in circuit.operations} - supported):
        lack = f"lacks the gates {', '.join(sorted(missing))}. Use another device"
    elif not least <= (job.shots or 0) <= most:
        lack = f"takes {least:,} to {most:,} shots a circuit, not {job.shots:,}. Change shots"
    elif circuit.qubits > qubits:
        lack = f"has {qubits} qubits, and this circuit {circuit.qubits}. Use a smaller circuit"
    elif as_built and job.verbatim and isinstance(device, AwsDevice):
        lack = "may cancel folded gates when it compiles. Leave zne out of noise.mitigation"
    else:
        return
    raise LimitError(f"Device {device.name!r} {lack}.")
