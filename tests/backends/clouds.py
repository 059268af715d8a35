"""Mocks of Braket's and IBM's services. They keep their jobs in a folder, so as to outlive a kill.

A circuit's shots are drawn from a seed made of its text, so every attempt sees the same.
"""

import json
import os
import signal
import zlib
from types import SimpleNamespace
from unittest import mock

import numpy as np
import qiskit_ibm_runtime
from braket.default_simulator import StateVectorSimulator
from qiskit.primitives import BitArray

from qgt_backends.braket import BraketBackend
from qgt_backends.qiskit import QiskitBackend, devices, fake_device

ARN = "arn:aws:braket:us-east-1::device/qpu/iqm/Garnet"


def draw(text, shots, qubits):
    """Noise, but for a calibration's X gates, which a correction must be able to tell."""
    bits = np.random.default_rng(zlib.crc32(text.encode())).random((shots, qubits)) < 0.2
    return bits ^ ("x " in text.replace("rx ", "").replace("sx ", "").replace("cx ", ""))


class Cloud:
    """The jobs that a provider was sent. `trouble` strikes at the contact numbered `moment`."""

    def __init__(self, folder):
        self.folder, self.trouble, self.moment, self.contacts = folder, None, 0, 0
        self.interrupted = False
        folder.mkdir(exist_ok=True)

    @property
    def jobs(self):
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob("*.json"))]

    def circuits(self, *statuses):
        return sum(len(job["programs"]) for job in self.jobs if job["status"] in statuses)

    def create(self, programs, shots, tag):
        self._contact()
        job_id = f"job{len(list(self.folder.glob('*.json'))):04d}"
        self._save(
            {"id": job_id, "programs": programs, "shots": shots, "tag": tag, "status": "QUEUED"}
        )
        self._contact()  # The job has arrived, and its sender does not know.
        return job_id

    def poll(self, job_id):
        self._contact()
        job = json.loads((self.folder / f"{job_id}.json").read_text())
        if job["status"] == "QUEUED" and not self.interrupted:
            fails = self.trouble == "failure" and self.contacts >= self.moment
            self.trouble = None if fails else self.trouble
            self._save(job := job | {"status": "FAILED" if fails else "COMPLETED"})
        return job

    def cancel(self, job_id):
        self._save(self.poll(job_id) | {"status": "CANCELLED"})

    def _save(self, job):
        (self.folder / f"{job['id']}.json").write_text(json.dumps(job))

    def _contact(self):
        self.contacts += 1
        if self.contacts != self.moment:
            return
        if self.trouble == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.trouble == "ctrl-c":
            self.interrupted = True
            raise KeyboardInterrupt
        if self.trouble == "network":
            raise ConnectionError("reset")


def braket(cloud, services, monkeypatch, size=4):
    """Answer the SDK's own `AwsDevice`, with program sets of `size`, and return the backend."""
    session, properties = mock.Mock(region="us-east-1"), StateVectorSimulator().properties.json()
    properties = json.loads(properties)
    properties["action"]["braket.ir.openqasm.program_set"]["maximumExecutables"] = size
    facts = {"deviceName": "mock", "deviceStatus": "ONLINE", "deviceType": "QPU"}
    facts |= {"providerName": "test", "deviceCapabilities": json.dumps(properties)}
    session.get_device.return_value = facts

    def create(action, shots, tags, **_):
        action = json.loads(action)
        programs = [program["source"] for program in action.get("programs", [action])]
        return cloud.create(programs, shots // len(programs), tags["qgt"])

    def task(arn):
        facts = {"quantumTaskArn": arn, "outputS3Bucket": "bucket", "outputS3Directory": arn}
        kind = {"actionType": "braket.ir.openqasm.program"}
        return facts | {"status": cloud.poll(arn)["status"], "actionMetadata": kind}

    def search(filters):
        tasks = [{"quantumTaskArn": job["id"], "tags": {"qgt": job["tag"]}} for job in cloud.jobs]
        return [{"quantumTasks": tasks[:3]}, {"quantumTasks": tasks[3:]}]

    session.create_quantum_task, session.get_quantum_task = create, task
    session.cancel_quantum_task = cloud.cancel
    session.retrieve_s3_object_body = lambda _, key: _braket_result(cloud.poll(key.split("/")[0]))
    session.braket_client.get_paginator.return_value.paginate = search
    services.aws.side_effect, services.aws.return_value = None, session
    return lambda **options: BraketBackend(device=ARN, **options)


def _braket_result(job):
    def schema(name, **fields):
        header = {"name": f"braket.task_result.{name}", "version": "1"}
        return {"braketSchemaHeader": header, **fields}

    def read(source):
        qubits = source.count("measure")
        bits = draw(source, job["shots"], qubits).astype(int).tolist()
        return {"measurements": bits, "measuredQubits": list(range(qubits))}

    programs, facts = job["programs"], {"id": job["id"], "deviceId": ARN}
    if len(programs) == 1:
        facts = schema("task_metadata", shots=job["shots"], **facts)
        parts = {"taskMetadata": facts, "additionalMetadata": {"action": {"source": programs[0]}}}
        return json.dumps(schema("gate_model_task_result", **parts, **read(programs[0])))
    results = [
        schema(
            "program_result",
            executableResults=[
                schema("program_set_executable_result", inputsIndex=0, **read(text))
            ],
            source={"source": text},
            additionalMetadata={},
        )
        for text in programs
    ]
    shots = job["shots"] * len(programs)
    facts |= {"requestedShots": shots, "successfulShots": shots, "totalFailedExecutables": 0}
    facts = schema(
        "program_set_task_metadata",
        programMetadata=[{"executables": [{}]}] * len(programs),
        **facts,
    )
    return json.dumps(schema("program_set_task_result", programResults=results, taskMetadata=facts))


def ibm(cloud, services, monkeypatch, size=40):
    """Answer for an `IBMBackend` that takes `size` shots a job, and return the backend."""
    fake = fake_device("FakeManilaV2")
    client = mock.Mock(**{"backend_properties.return_value": fake.properties().to_dict()})
    service = services.ibm.return_value
    services.ibm.side_effect = None
    service.backend.return_value = qiskit_ibm_runtime.IBMBackend(
        fake.configuration(), service, client
    )
    service.job = lambda job_id: _IbmJob(cloud, job_id)
    service.jobs = lambda job_tags, created_after: [
        _IbmJob(cloud, job["id"]) for job in cloud.jobs if [job["tag"]] == job_tags
    ]

    def sampler(mode, options=None):
        environment = SimpleNamespace(job_tags=None)

        def run(pubs, shots):
            programs = [
                f"{circuit.num_clbits} {' '.join(circuit.count_ops())} {row}"
                for circuit, *rows in pubs
                for row in (rows[0].tolist() if rows else [[]])
            ]
            return _IbmJob(cloud, cloud.create(programs, shots, environment.job_tags[0]))

        return SimpleNamespace(run=run, options=SimpleNamespace(environment=environment))

    monkeypatch.setattr(qiskit_ibm_runtime, "SamplerV2", mock.Mock(side_effect=sampler))
    monkeypatch.setattr(qiskit_ibm_runtime, "Batch", mock.Mock())
    monkeypatch.setattr(devices, "MOST_SHOTS", size)
    return lambda **options: QiskitBackend(device="ibm_mock", **options)


class _IbmJob:
    def __init__(self, cloud, job_id):
        self._cloud, self._id = cloud, job_id

    def job_id(self):
        return self._id

    def status(self):
        status = self._cloud.poll(self._id)["status"]
        return {"COMPLETED": "DONE", "FAILED": "ERROR"}.get(status, status)

    def cancel(self):
        self._cloud.cancel(self._id)

    def result(self):
        if (job := self._cloud.poll(self._id))["status"] != "COMPLETED":
            raise RuntimeError("no result")
        bits = [draw(text, job["shots"], int(text.split()[0])) for text in job["programs"]]
        return [SimpleNamespace(data={"outcome": BitArray.from_bool_array(np.array(bits))})]
