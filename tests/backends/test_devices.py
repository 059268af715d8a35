"""Each SDK's route to a device, on fake devices, emulators and mocks."""

import json
import math
from unittest import mock

import cirq
import pennylane as qml
import pytest
import qiskit_ibm_runtime
import torch
from braket.circuits import Circuit as BraketCircuit
from braket.default_simulator import StateVectorSimulator
from braket.device_schema.result_type import ResultType
from braket.device_schema.standardized_gate_model_qpu_device_properties_v1 import OneQubitProperties
from braket.emulation.device_emulator_properties import DeviceEmulatorProperties
from braket.emulation.local_emulator import LocalEmulator
from braket.schema_common import BraketSchemaBase
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from scipy import stats

import qgt
from qgt import Circuit, Input, Weight, ops
from qgt.errors import ConfigError, DeviceError, LimitError
from qgt.workbench.commands.results import show_result
from qgt_backends.braket import BraketBackend
from qgt_backends.cirq import CirqBackend
from qgt_backends.pennylane import PennyLaneBackend
from qgt_backends.qiskit import QiskitBackend, fake_device
from qgt_backends.qiskit.placement import transpiled

pytestmark = pytest.mark.filterwarnings("ignore:.*has no QubitProperties")

ARN = "arn:aws:braket:us-east-1::device/qpu/test/mock"
SHOTS = 2000
# Hoeffding: a correct route puts one of 1,000 shares further off with chance below 1e-9.
BOUND = math.sqrt(math.log(2e12) / (2 * SHOTS))
# A triangle of CX, which no line holds without routing. Qubit 3 is idle.
TRIANGLE = Circuit(
    4,
    [
        ops.RY(Input(0), 0),
        ops.X(1),
        ops.CX(0, 2),
        ops.CRY(Weight(0), 1, 2),
        ops.CX(0, 1),
        ops.Phase(Input(0), 2),
    ],
)
OUTCOMES = qgt.Probabilities([1, 3, 2, 0])
VALUES = {"inputs": torch.tensor([[0.0], [1.0], [3.0]]), "weights": torch.tensor([0.6])}


def sampled(backend, shots=SHOTS, **options):
    return qgt.run(TRIANGLE, OUTCOMES, **VALUES, backend=backend, shots=shots, **options)


def assert_right(backend, slack=0.0):
    got = sampled(backend, seed=0)
    torch.testing.assert_close(got.sum(-1), torch.ones(3))
    torch.testing.assert_close(got, sampled("native", None), atol=BOUND + slack, rtol=0)


def spy(device, monkeypatch):
    """Return a mock that sees each batch of circuits that the device is given."""
    monkeypatch.setattr(device, "run", mock.Mock(wraps=device.run))
    return device.run


def assert_in_instruction_set(circuit, device):
    for step in circuit.data:
        qubits = tuple(circuit.find_bit(qubit).index for qubit in step.qubits)
        assert device.target.instruction_supported(step.name, qubits), (step.name, qubits)


def test_a_fake_ibm_device_routes_and_is_noisy_and_repeatable(monkeypatch):
    backend = {"name": "qiskit", "device": "FakeManilaV2"}
    run = spy(fake_device("FakeManilaV2"), monkeypatch)
    assert_right(backend, slack=0.25)  # Its read-out errors on four qubits add up to 0.2 at most.
    for circuit in run.call_args.args[0]:
        assert_in_instruction_set(circuit, fake_device("FakeManilaV2"))
        assert circuit.count_ops()["cx"] > qgt.circuit.count(TRIANGLE).two_qubit_gates
    got = sampled(backend, seed=1)
    assert got[sampled("native", None) < 1e-9].sum() > 0.05
    assert got.equal(sampled(backend, seed=1))


def test_a_fake_device_is_named_on_the_command_line_and_needs_no_budget(
    trained, qgt_command, capsys
):
    flags = ["--backend", "qiskit", "--set", "backend.device=FakeManilaV2", "--shots", 50]
    result, _ = qgt_command("evaluate", trained, "--limit", 1, *flags)
    assert result["bill"]["shots"] == 50 * result["bill"]["circuits"] > 0
    assert result["bill"]["devices"] == ["simulated FakeManilaV2, with its calibrated noise"]
    show_result(result)
    assert "Device: simulated FakeManilaV2, with its calibrated noise." in capsys.readouterr().out


def test_the_bill_names_each_kind_of_device():
    noisy = cirq.DensityMatrixSimulator(noise=cirq.depolarize(0.1))
    quiet = GenericBackendV2(4, noise_info=False, seed=0)
    gates = ["x", "h", "ry", "rz", "cnot"]
    for backend, names in [
        (CirqBackend(), []),
        (CirqBackend(device=noisy), ["simulated DensityMatrixSimulator, with its noise model"]),
        (PennyLaneBackend(device="lightning.qubit"), ["simulated lightning.qubit"]),
        (PennyLaneBackend(device=Plugin(wires=4), budget=30), ["remote Plugin"]),
        (QiskitBackend(device=quiet), ["simulated generic_backend_4q"]),
        (BraketBackend(device=emulator(gates)), ["simulated LocalEmulator, with its noise model"]),
    ]:
        with qgt.Bill() as bill:
            sampled(backend, 10)
        assert bill.as_dict()["devices"] == names


def test_rows_are_independent_where_aer_simulates_shot_by_shot():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.1, 1), "h")
    backend = QiskitBackend(device=AerSimulator(method="statevector", noise_model=model))
    plus, rows, shots = Circuit(6, map(ops.H, range(6))), torch.zeros(4, 0), 6001
    outcomes = qgt.Probabilities(range(6))
    counts = qgt.run(plus, outcomes, inputs=rows, backend=backend, shots=shots, seed=0) * shots
    torch.testing.assert_close(counts, counts.round())
    pearson = (counts[::2] - counts[1::2]).square().sum() / (2 * shots / 64)
    low, high = stats.chi2.interval(1 - 1e-4, 2 * 63)  # Shared shots give about a third of 126.
    assert low < pearson < high


def test_qubits_laid_out_on_positions_5_and_7_keep_their_marginal(monkeypatch):
    line = [[a, b] for a in range(8) for b in range(8) if abs(a - b) == 1]
    device = GenericBackendV2(8, coupling_map=line, noise_info=False, seed=0)
    run = spy(device, monkeypatch)
    circuit = Circuit(2, [ops.X(0), ops.CX(0, 1), ops.X(0)])
    backend = QiskitBackend(device=device, layout=(5, 7))
    got = qgt.run(circuit, qgt.Probabilities([0, 1]), backend=backend, shots=100)
    assert got.tolist() == [0, 1, 0, 0]
    (sent,) = run.call_args.args[0]
    assert sent.layout.initial_index_layout(filter_ancillas=True) == [5, 7]
    assert_in_instruction_set(sent, device)


@pytest.mark.parametrize(
    "backend", [QiskitBackend(device="FakeManilaV2"), CirqBackend(), PennyLaneBackend()]
)
def test_rows_of_a_circuit_without_inputs_draw_their_own_shots(backend):
    plus, rows = Circuit(3, map(ops.H, range(3))), torch.zeros(4, 0)
    got = qgt.run(
        plus, qgt.Probabilities([0, 1, 2]), inputs=rows, backend=backend, shots=99, seed=0
    )
    assert len(got.unique(dim=0)) == 4


def test_a_qiskit_devices_limits_are_kept(monkeypatch):
    class Small(GenericBackendV2):
        max_circuits, max_shots = 2, SHOTS

    device = Small(4, noise_info=False, seed=0)
    run = spy(device, monkeypatch)
    assert_right(QiskitBackend(device=device))
    assert [len(call.args[0]) for call in run.call_args_list] == [2, 1]
    with pytest.raises(LimitError, match="at most 2,000 shots"):
        sampled(QiskitBackend(device=device), SHOTS + 1)
    with pytest.raises(LimitError, match="does not fit"):
        sampled(QiskitBackend(device=device, layout=(0, 1, 2, 9)))
    with pytest.raises(ConfigError, match=r"generic_backend_4q\) gives samples only. Set shots"):
        sampled(QiskitBackend(device=device), None)


def test_folded_gates_reach_a_qiskit_device(monkeypatch):
    device = GenericBackendV2(2, noise_info=False, seed=0)
    run = spy(device, monkeypatch)
    bell, backend = Circuit(2, [ops.H(0), ops.CX(0, 1)]), QiskitBackend(device=device)
    qgt.run(bell, qgt.Expectations(["ZZ"]), backend=backend, shots=9, noise={"mitigation": "zne"})
    assert [call.args[0][0].count_ops()["cx"] for call in run.call_args_list] == [1, 3, 5]


def test_a_real_ibm_name_goes_through_the_runtimes_sampler(services, monkeypatch):
    fake, sampler = fake_device("FakeManilaV2"), qiskit_ibm_runtime.SamplerV2
    client = mock.Mock(**{"backend_properties.return_value": fake.properties().to_dict()})
    device = qiskit_ibm_runtime.IBMBackend(fake.configuration(), services.ibm, client)
    services.ibm.side_effect = None
    services.ibm.return_value.backend.return_value = device
    made = mock.Mock(side_effect=lambda mode: sampler(fake, {"simulator": {"seed_simulator": 0}}))
    monkeypatch.setattr(qiskit_ibm_runtime, "SamplerV2", made)
    assert_right({"name": "qiskit", "device": "ibm_mock", "budget": 3 * SHOTS}, slack=0.25)
    services.ibm.return_value.backend.assert_called_once_with("ibm_mock")
    made.assert_called_once_with(mode=device)
    backend = {"name": "qiskit", "device": "ibm_mock", "budget": 10**6}
    flipped, rows = Circuit(2, [ops.X(1)]), torch.zeros(3, 0)  # No parameter to broadcast.
    got = qgt.run(flipped, qgt.Probabilities([0, 1]), inputs=rows, backend=backend, shots=99)
    assert got.argmax(-1).tolist() == [1, 1, 1]


def test_a_circuit_is_placed_by_calibration_and_off_dead_couplers():
    device = fake_device("FakeSherbrooke")
    ghz = Circuit(8, [ops.H(0), *(ops.CX(i, i + 1) for i in range(7))])
    pairs = Circuit(9, [ops.CX(a, b) for a in range(9) for b in range(a)])
    dead = {pair for pair, gate in device.target["ecr"].items() if gate.error >= 1}
    assert (6, 5) in dead or (5, 6) in dead

    def fidelity(circuit, layout=None, verbatim=False):
        sent = transpiled(circuit, qgt.Probabilities([0, 7]), device, layout, verbatim)
        steps = [(s.name, tuple(sent.find_bit(q).index for q in s.qubits)) for s in sent.data]
        return math.prod(1 - device.target[name][qubits].error for name, qubits in steps)

    assert fidelity(ghz) > 0.9
    assert fidelity(ghz, verbatim=True) > 0.9
    assert fidelity(pairs) > 0


def test_wide_measurements_come_back_as_shots():
    wide, word = Circuit(60, [ops.H(0), *(ops.CX(0, q) for q in range(1, 60))]), ["Z" * 60]
    for backend in (
        QiskitBackend(device=AerSimulator(method="stabilizer")),
        CirqBackend(device=cirq.CliffordSimulator()),
    ):
        assert qgt.run(wide, qgt.Expectations(word), backend=backend, shots=4).item() == 1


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
def test_a_braket_arn_gets_a_program_set_or_a_task_for_each_row(aws, sets, tasks):
    assert_right(BraketBackend(device=ARN, budget=3 * SHOTS, program_sets=sets))
    assert [call.kwargs["shots"] for call in aws.create_quantum_task.call_args_list] == tasks


def test_only_the_failed_circuits_of_a_program_set_are_sent_again(aws):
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


def test_a_failed_braket_task_is_not_resubmitted_and_stays_counted(aws):
    aws.status, backend = "FAILED", BraketBackend(device=ARN, budget=50)
    with pytest.raises(DeviceError, match="task/0 ended as FAILED"):
        sampled(backend, 10)
    with pytest.raises(LimitError, match="30 are spent"):
        sampled(backend, 10)
    assert aws.create_quantum_task.call_count == 1


def test_what_a_braket_device_rules_out_is_neither_sent_nor_counted(aws):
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


def test_brakets_emulator_needs_no_budget_and_adds_its_noise():
    backend = BraketBackend(device=emulator(["x", "h", "ry", "rz", "cnot"]))
    assert_right(backend, slack=0.04)
    assert sampled(backend)[sampled("native", None) < 1e-9].sum() > 0


def test_a_transformer_gives_a_braket_device_its_own_gates_and_qubits():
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


class GridSampler(cirq.Sampler):
    """Takes only CZ and one-qubit gates, on grid qubits."""

    def run_sweep(self, program, params, repetitions=1):
        for op in program.all_operations():
            assert all(isinstance(qubit, cirq.GridQubit) for qubit in op.qubits)
            assert len(op.qubits) == 1 or op.gate == cirq.CZ or cirq.is_measurement(op), op
        return cirq.Simulator(seed=0).run_sweep(program, params, repetitions)


def test_any_cirq_sampler_with_a_transformer_to_its_gates_and_qubits():
    def transformer(circuit):
        placed = circuit.transform_qubits(lambda qubit: cirq.GridQubit(5 - qubit.x, 0))
        return cirq.optimize_for_target_gateset(placed, gateset=cirq.CZTargetGateset())

    assert_right(CirqBackend(device=GridSampler(), transformer=transformer, budget=3 * SHOTS))
    assert_right(CirqBackend(device=cirq.DensityMatrixSimulator(seed=0)))


class Plugin(qml.devices.Device):
    """A stranger's device, which takes one unbroadcast tape of a few gates on its own wires."""

    def preprocess_transforms(self, execution_config=None):
        def known(op):
            return op.name in ("RX", "RY", "RZ", "CNOT", "GlobalPhase")

        program = qml.CompilePipeline()
        program.add_transform(qml.devices.preprocess.decompose, known)
        return program

    def execute(self, circuits, execution_config=None):
        assert all(t.batch_size is None and set(t.wires) <= set(self.wires) for t in circuits)
        return qml.device("default.qubit", seed=0).execute(circuits)


def test_any_pennylane_device():
    assert_right(PennyLaneBackend(device=Plugin(wires=list("dcbae")), budget=3 * SHOTS))
    for name in ("default.mixed", "lightning.qubit", "reference.qubit"):
        assert_right({"name": "pennylane", "device": name})
        got = sampled({"name": "pennylane", "device": name}, None)
        torch.testing.assert_close(got, sampled("native", None))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": "qiskit", "device": "FakeManila"}, "Did you mean 'FakeManilaV2'"),
        (cirq.Simulator(), "Give an SDK's device as in"),
        ({"name": "qiskit", "device": 3}, "backend.device must be"),
        ({"name": "qiskit", "layout": [0, 1]}, "needs a device"),
        ({"name": "qiskit", "device": "FakeManilaV2", "layout": [1, 1]}, "distinct"),
        ({"name": "qiskit", "device": "ibm_mock", "budget": 10**6}, "Cannot open.*no account"),
        ({"name": "braket", "device": "sv1"}, "must be an ARN"),
        ({"name": "braket", "device": ARN, "budget": 10**6}, "Cannot open.*no account"),
        ({"name": "braket", "budget": -1}, "backend.budget must be at least 0"),
        ({"name": "cirq", "device": "weber"}, "cirq.Sampler"),
        ({"name": "pennylane", "device": "absent.qubit", "budget": 10**6}, "does not exist"),
    ],
)
def test_a_wrong_option_is_named(options, cause):
    with pytest.raises(ConfigError, match=cause):
        sampled(options)
