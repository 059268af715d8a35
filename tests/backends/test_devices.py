"""Cirq's and PennyLane's routes to a device, and what holds for every SDK's."""

import cirq
import pennylane as qml
import pytest
import torch
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator

import qgt
from qgt import Circuit, ops
from qgt.errors import ConfigError
from qgt_backends.cirq import CirqBackend
from qgt_backends.pennylane import PennyLaneBackend
from qgt_backends.qiskit import QiskitBackend

pytestmark = pytest.mark.filterwarnings("ignore:.*has no QubitProperties")

ARN = "arn:aws:braket:us-east-1::device/qpu/test/mock"
SHOTS = 2000  # As `sampled` takes by default.


class GridSampler(cirq.Sampler):
    """Takes only CZ and one-qubit gates, on grid qubits."""

    def run_sweep(self, program, params, repetitions=1):
        for op in program.all_operations():
            assert all(isinstance(qubit, cirq.GridQubit) for qubit in op.qubits)
            assert len(op.qubits) == 1 or op.gate == cirq.CZ or cirq.is_measurement(op), op
        return cirq.Simulator(seed=0).run_sweep(program, params, repetitions)


def test_any_cirq_sampler_with_a_transformer_to_its_gates_and_qubits(assert_right):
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


def test_any_pennylane_device(sampled, assert_right):
    assert_right(PennyLaneBackend(device=Plugin(wires=list("dcbae")), budget=3 * SHOTS))
    for name in ("default.mixed", "lightning.qubit", "reference.qubit"):
        assert_right({"name": "pennylane", "device": name})
        got = sampled({"name": "pennylane", "device": name}, None)
        torch.testing.assert_close(got, sampled("native", None))


def test_the_bill_names_each_kind_of_device(sampled):
    noisy = cirq.DensityMatrixSimulator(noise=cirq.depolarize(0.1))
    quiet = GenericBackendV2(4, noise_info=False, seed=0)
    for backend, names in [
        (CirqBackend(), []),
        (CirqBackend(device=noisy), ["simulated DensityMatrixSimulator, with its noise model"]),
        (PennyLaneBackend(device="lightning.qubit"), ["simulated lightning.qubit"]),
        (PennyLaneBackend(device=Plugin(wires=4), budget=30), ["remote Plugin"]),
        (QiskitBackend(device=quiet), ["simulated generic_backend_4q"]),
    ]:
        with qgt.Bill() as bill:
            sampled(backend, 10)
        assert bill.as_dict()["devices"] == names


@pytest.mark.parametrize(
    "backend", [QiskitBackend(device="FakeManilaV2"), CirqBackend(), PennyLaneBackend()]
)
def test_rows_of_a_circuit_without_inputs_draw_their_own_shots(backend):
    plus, rows = Circuit(3, map(ops.H, range(3))), torch.zeros(4, 0)
    got = qgt.run(
        plus, qgt.Probabilities([0, 1, 2]), inputs=rows, backend=backend, shots=99, seed=0
    )
    assert len(got.unique(dim=0)) == 4


def test_wide_measurements_come_back_as_shots():
    wide, word = Circuit(60, [ops.H(0), *(ops.CX(0, q) for q in range(1, 60))]), ["Z" * 60]
    for backend in (
        QiskitBackend(device=AerSimulator(method="stabilizer")),
        CirqBackend(device=cirq.CliffordSimulator()),
    ):
        assert qgt.run(wide, qgt.Expectations(word), backend=backend, shots=4).item() == 1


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
def test_a_wrong_option_is_named(options, cause, sampled):
    with pytest.raises(ConfigError, match=cause):
        sampled(options)
