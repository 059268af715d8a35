"""Jobs on IBM's devices, through qiskit-ibm-runtime's sampler."""

import contextlib
import datetime
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from qiskit import QuantumCircuit

from qgt.errors import ConfigError, LimitError
from qgt.execution import Job, Outcome, Provider
from qgt_backends.qiskit import devices
from qgt_backends.sdk import Array, from_bits

_MOST_TWO_QUBIT_GATES = 5_000_000  # In one circuit.


class IbmJobs(Provider):
    """A batch as jobs within IBM's limits. Several are queued together, in batch mode."""

    together = 1000

    def __init__(
        self,
        device: Any,
        layout: tuple[int, ...] | None,
        options: Mapping[str, Any],
        job: Job,
        angles: Array,
    ) -> None:
        self._device, self._layout, self._options = device, layout, options
        self._job, self._angles = job, angles
        self._several, self._batch = False, None
        self._sent: dict[str, Any] = {}

    def split(self, rows: Sequence[int]) -> list[Sequence[int]]:
        devices.check_shots(self._device, self._job.shots or 0)
        if (gates := self._program.num_nonlocal_gates()) > _MOST_TWO_QUBIT_GATES:
            raise LimitError(
                f"Routed, this circuit has {gates:,} two-qubit gates, and IBM takes "
                f"{_MOST_TWO_QUBIT_GATES:,}. Use a smaller one."
            )
        pieces = self.in_pieces(rows, devices.MOST_SHOTS // (self._job.shots or 1))
        self._several = len(pieces) > 1
        return pieces

    def submit(self, rows: Sequence[int], tag: str) -> str:
        pubs = devices.pubs(self._program, self._angles[list(rows)])
        running = self._sampler(tag).run(pubs, shots=self._job.shots)
        self._sent[job_id := str(running.job_id())] = running
        return job_id

    def collect(self, job_id: str, rows: Sequence[int]) -> Outcome:
        running = self._running(job_id)
        try:
            results = running.result()
        except Exception as error:
            if (status := running.status()) not in ("ERROR", "CANCELLED"):
                raise
            return Outcome({}, f"Job {job_id} ended as {status} ({error}).")
        bits = devices.read_bits(results)[:, : self._job.shots]  # Twirling rounds shots up.
        return Outcome({row: from_bits(b, self._job) for row, b in zip(rows, bits, strict=True)})

    def find(self, tag: str, since: datetime.datetime) -> str | None:
        found = self._device.service.jobs(job_tags=[tag], created_after=since)
        return next((str(running.job_id()) for running in found), None)

    def cancel(self, job_id: str) -> bool:
        running = self._running(job_id)
        if queued := running.status() in ("INITIALIZING", "QUEUED"):
            running.cancel()
        return queued

    def close(self) -> None:
        if self._batch is not None:
            with contextlib.suppress(Exception):  # An open batch ends by itself, and costs nothing.
                self._batch.close()

    @functools.cached_property
    def _program(self) -> QuantumCircuit:
        return devices.compiled(self._device, self._layout, self._job)

    def _running(self, job_id: str) -> Any:
        return self._sent.get(job_id) or self._device.service.job(job_id)

    def _sampler(self, tag: str) -> Any:
        runtime = devices.runtime()
        try:
            if self._several and self._batch is None:
                self._batch = runtime.Batch(backend=self._device)
            options = {"options": dict(self._options)} if self._options else {}
            sampler = runtime.SamplerV2(mode=self._batch or self._device, **options)
            environment = sampler.options.environment
            environment.job_tags = [*(environment.job_tags or ()), tag]
        except Exception as error:  # No job has been sent, whichever library complains.
            raise ConfigError(
                f"Cannot open IBM's sampler: {error}. Check sampler_options and your account."
            ) from error
        return sampler
