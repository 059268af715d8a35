"""Braket's route to a device, on its emulator and on a mock of AWS."""

import json
from unittest import mock

import pytest
from braket.circuits import Circuit as BraketCircuit
from braket.default_simulator import StateVectorSimulator
from braket.device_schema.result_type import ResultType
from braket.device_schema.standardized_gate_model_qpu_device_properties_v1 import OneQubitProperties
from braket.emulation.device_emulator_properties import DeviceEmulatorProperties
from braket.emulation.local_emulator import LocalEmulator
from braket.schema_common import BraketSchemaBase

import qgt
from qgt import Circuit
from qgt.errors import DeviceError, LimitError
from qgt_backends.braket import BraketBackend

ARN = "arn:aws:braket:us-east-1::device/qpu/test/mock"
SHOTS = 2000  # As `sampled` takes by default.


@pytest.fixture
def aws(services):
    """A session for the SDK's own `AwsDevice`, whose tasks a local simulator answers."""
    simulator, results, session = StateVectorSimulator(), [], mock.Mock(region="us-east-1")
    properties = json.loads(simulator.properties.json())
    properties["service"]["shotsRange"] = [10, SHOTS]
    properties["action"]["braket.ir.openqasm.program"]["supportedOperations"] = session.gates = [
        "x",
        "h",
        "rx",
        "ry",
        "rz",
        "cnot",
    ]
    session.get_device.side_effect = lambda arn: {
        "deviceName": "mock",
        "deviceStatus": "ONLINE",
        "deviceType": "QPU",
        "providerName": "test",
        "deviceCapabilities": json.dumps(properties),
    }

    def create(action, shots, **_):
        program = BraketSchemaBase.parse_raw_schema(action)
        results.append(simulator.run(program, shots=shots).json())
        return f"task/{len(results) - 1}"

    session.create_quantum_task.side_effect, session.status = create, "COMPLETED"
    session.get_quantum_task.side_effect = lambda arn: {
        "status": session.status,
        "quantumTaskArn": arn,
        "actionMetadata": {"actionType": "braket.ir.openqasm.program"},
        "outputS3Bucket": "bucket",
        "outputS3Directory": arn,
    }
    session.retrieve_s3_object_body.side_effect = lambda _, key: results[int(key.split("/")[1])]
    services.aws.side_effect, services.aws.return_value = None, session
    return session


@pytest.mark.parametrize(("sets", "tasks"), [(True, [3 * SHOTS]), (False, [SHOTS] * 3)])
def test_a_braket_arn_gets_a_program_set_or_a_task_for_each_row(aws, sets, tasks, assert_right):
    assert_right(BraketBackend(device=ARN, budget=3 * SHOTS, program_sets=sets))
    assert [call.kwargs["shots"] for call in aws.create_quantum_task.call_args_list] == tasks


def test_only_the_failed_circuits_of_a_program_set_are_sent_again(aws, sampled, assert_right):
    stored = aws.retrieve_s3_object_body.side_effect

    def partly(bucket, key):
        result = json.loads(stored(bucket, key))
        header = {"name": "braket.task_result.program_set_executable_failure", "version": "1"}
        cause = {"failureReason": "drift", "retryable": True, "category": "DEVICE"}
        failure = {"braketSchemaHeader": header, "inputsIndex": 0, "failureMetadata": cause}
        if "programResults" in result:
            result["programResults"][1]["executableResults"] = [failure]
        return json.dumps(result)

    aws.retrieve_s3_object_body.side_effect = partly
    backend = BraketBackend(device=ARN, budget=4 * SHOTS)
    with pytest.raises(DeviceError, match="In task task/0, 1 circuits failed"):
        sampled(backend)
    assert_right(backend)
    assert aws.create_quantum_task.call_args.kwargs["shots"] == SHOTS


def test_a_failed_braket_task_is_not_resubmitted_and_stays_counted(aws, sampled):
    aws.status, backend = "FAILED", BraketBackend(device=ARN, budget=50)
    with pytest.raises(DeviceError, match="task/0 ended as FAILED"):
        sampled(backend, 10)
    with pytest.raises(LimitError, match="30 are spent"):
        sampled(backend, 10)
    assert aws.create_quantum_task.call_count == 1


def test_what_a_braket_device_rules_out_is_neither_sent_nor_counted(aws, sampled):
    aws.gates.remove("h")
    backend = BraketBackend(device=ARN, budget=30)
    with pytest.raises(LimitError, match="takes 10 to 2,000 shots"):
        sampled(backend, 5)
    with pytest.raises(LimitError, match="lacks the gates h"):
        qgt.run(Circuit(1), qgt.Expectations(["X"]), backend=backend, shots=10)
    with pytest.raises(LimitError, match="folded"):
        sampled(backend, 10, noise={"mitigation": "zne"})
    aws.create_quantum_task.assert_not_called()
    assert sampled(backend, 10).shape == (3, 16)


def emulator(native_gates):
    def fidelity(name, value):
        return {"fidelityType": {"name": name}, "fidelity": value}

    qubit = OneQubitProperties(
        T1={"value": 1, "unit": "S"},
        T2={"value": 1, "unit": "S"},
        oneQubitFidelity=[fidelity("RANDOMIZED_BENCHMARKING", 1), fidelity("READOUT", 0.99)],
    )
    properties = DeviceEmulatorProperties(
        qubitCount=4,
        nativeGateSet=native_gates,
        connectivityGraph={},
        oneQubitProperties=dict.fromkeys("0123", qubit),
        twoQubitProperties={},
        supportedResultTypes=[ResultType(name="Probability")],
        supportedActions=StateVectorSimulator().properties.action,
    )
    return LocalEmulator.from_device_properties(properties)


def test_brakets_emulator_needs_no_budget_and_adds_its_noise(sampled, assert_right):
    backend = BraketBackend(device=emulator(["x", "h", "ry", "rz", "cnot"]))
    with qgt.Bill() as bill:
        assert_right(backend, slack=0.04)
    assert bill.as_dict()["devices"] == ["simulated LocalEmulator, with its noise model"]
    assert sampled(backend)[sampled("native", None) < 1e-9].sum() > 0


def test_a_transformer_gives_a_braket_device_its_own_gates_and_qubits(sampled, assert_right):
    def transformer(circuit):
        box, places = BraketCircuit(), [2, 0, 3, 1]
        for step in circuit.instructions:
            qubits = [places[qubit] for qubit in step.target]
            if step.operator.name == "CNot":
                box.h(qubits[1]).cz(*qubits).h(qubits[1])
            elif step.operator.name != "Measure":
                box.add_instruction(step, qubits)
        return BraketCircuit().add_verbatim_box(box).measure(places)

    device = emulator(["x", "h", "ry", "rz", "cz"])
    with pytest.raises(DeviceError, match="not a native gate"):
        sampled(BraketBackend(device=device))
    assert_right(BraketBackend(device=device, transformer=transformer), slack=0.04)
