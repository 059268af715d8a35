"""Sample on a Braket device: rows go in program sets where it takes them, else a task each."""

import datetime
import functools
from collections.abc import Sequence
from typing import Any

from braket import circuits
from braket.aws import AwsDevice, AwsQuantumTask
from braket.circuits.measure import Measure
from braket.devices import Device
from braket.emulation import Emulator
from braket.program_sets import ProgramSet
from braket.tasks import ProgramSetQuantumTaskResult

from qgt import Circuit, ops
from qgt.errors import LimitError
from qgt.execution import Job, Outcome, Provider
from qgt_backends.braket.translation import GATES, build
from qgt_backends.sdk import Array, contacting, from_bits

OPERATIONS = frozenset({"X", "H", "RX", "RY", "RZ", "CX", "GlobalPhase"})
"""Few enough for any gate-based device, whose own list cannot be read without contacting it."""


@functools.cache
def connect(arn: str) -> Device:
    """Return the device, through the AWS credentials of the environment."""
    with contacting(arn):
        return AwsDevice(arn)


class Tasks(Provider):
    """A batch as Braket's tasks. `run_batch` is not used, because it resubmits those that fail."""

    together = 10

    def __init__(
        self, device: Any, transformer: Any, job: Job, angles: Array, *, program_sets: bool
    ) -> None:
        self._device, self._transformer = device, transformer
        self._job, self._angles = job, angles
        self._on_aws = isinstance(device, AwsDevice)
        self._program_sets = program_sets and self._on_aws
        used = {qubit for op in job.circuit.operations for qubit in op.qubits}
        padding = [ops.RZ(0, qubit) for qubit in range(job.circuit.qubits) if qubit not in used]
        self._circuit = Circuit(job.circuit.qubits, [*padding, *job.circuit.operations])
        self._sent: dict[str, tuple[Any, list[Any]]] = {}

    def split(self, rows: Sequence[int]) -> list[Sequence[int]]:
        _check(self._device, self._circuit, self._job, as_built=self._transformer is None)
        actions = self._device.properties.action if self._program_sets else {}
        if (limits := actions.get("braket.ir.openqasm.program_set")) is None:
            return self.in_pieces(rows, 1)
        shots, least = self._job.shots or 1, limits.minimumTotalShots or 0
        size = max(1, min(limits.maximumExecutables, limits.maximumTotalShots // shots))
        return [
            piece
            for full in self.in_pieces(rows, size)
            for piece in self.in_pieces(full, size if len(full) * shots >= least else 1)
        ]

    def submit(self, rows: Sequence[int], tag: str) -> str:
        programs, shots = list(map(self._program, rows)), self._job.shots or 0
        work = ProgramSet(programs, shots_per_executable=shots) if programs[1:] else programs[0]
        marks = {"tags": {"qgt": tag}} if self._on_aws else {}
        task = self._device.run(work, shots=shots * len(programs), **marks)
        self._sent[str(task.id)] = task, programs
        return str(task.id)

    def collect(self, job_id: str, rows: Sequence[int]) -> Outcome:
        task, programs = self._task(job_id)
        if (result := task.result()) is None:
            if (state := task.state()) not in ("FAILED", "CANCELLED"):
                raise TimeoutError(f"the task is still {state}")
            return Outcome({}, f"Task {job_id} ended as {state}. Braket's console has the cause.")
        self._sent.pop(job_id, None)
        is_set = isinstance(result, ProgramSetQuantumTaskResult)
        parts = [entry[0] for entry in result.entries] if is_set else [result]
        read = zip(rows, programs or map(self._program, rows), parts, strict=True)
        results = {
            row: self._read(program, part)
            for row, program, part in read
            if hasattr(part, "measured_qubits")  # One that failed or was cancelled has none.
        }
        failed = len(rows) - len(results)
        return Outcome(results, f"In task {job_id}, {failed} circuits failed." if failed else None)

    def find(self, tag: str, since: datetime.datetime) -> str | None:
        if not self._on_aws:
            return super().find(tag, since)
        filters = [
            {"name": "deviceArn", "operator": "EQUAL", "values": [self._device.arn]},
            {"name": "createdAt", "operator": "GT", "values": [f"{since:%Y-%m-%dT%H:%M:%SZ}"]},
        ]
        client = self._device.aws_session.braket_client
        pages = client.get_paginator("search_quantum_tasks").paginate(filters=filters)
        tasks = (task for page in pages for task in page["quantumTasks"])
        ours = (task for task in tasks if task.get("tags", {}).get("qgt") == tag)
        return next((str(task["quantumTaskArn"]) for task in ours), None)

    def cancel(self, job_id: str) -> bool:
        task, _ = self._task(job_id)
        if queued := task.state() in ("CREATED", "QUEUED"):
            task.cancel()
        return queued

    def _task(self, job_id: str) -> tuple[Any, list[Any]]:
        """Return a task, with its programs if this process sent it."""
        return self._sent.get(job_id) or (AwsQuantumTask(job_id, self._device.aws_session), [])

    def _program(self, row: int) -> Any:
        program = build(self._circuit, self._angles[row].tolist())
        if self._transformer is None and isinstance(self._device, Emulator):  # It compiles nothing.
            program = circuits.Circuit().add_verbatim_box(program)
        program.measure(range(self._circuit.qubits))
        return program if self._transformer is None else self._transformer(program)

    def _read(self, program: Any, result: Any) -> Array:
        ends = [s.target[0] for s in program.instructions if isinstance(s.operator, Measure)]
        measurement: Any = self._job.measurement
        columns = [result.measured_qubits.index(ends[qubit]) for qubit in measurement.qubits]
        return from_bits(result.measurements[:, columns], self._job)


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
