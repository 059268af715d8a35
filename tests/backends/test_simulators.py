import copy
import pickle
import subprocess
import sys

import cirq
import numpy as np
import pennylane as qml
import pytest
import torch
from braket.devices import LocalSimulator
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit.quantum_info import Statevector

import qgt
from qgt import Circuit, Input, Weight, ops
from qgt.errors import CircuitError, LimitError
from qgt_backends import sdk
from qgt_backends.braket import BraketBackend
from qgt_backends.cirq import CirqBackend
from qgt_backends.pennylane import PennyLaneBackend
from qgt_backends.qiskit import QiskitBackend
from qgt_conformance import oracle
from qgt_conformance.circuits import random_circuit, random_measurement, random_values

SDKS = ["pennylane", "qiskit", "braket", "cirq"]
TURN = Circuit(2, [ops.RY(Input(0), 0), ops.CRX(Weight(0), 0, 1)])
WEIGHT = torch.tensor([0.7], dtype=torch.float64)


@pytest.mark.parametrize("name", SDKS)
def test_a_run_from_native_has_the_same_test_loss(name, trained, qgt_command):
    command = ["evaluate", trained, "--limit", 1 if name == "braket" else 2]  # Braket is slow.
    (want, _), (got, _) = qgt_command(*command), qgt_command(*command, "--backend", name)
    assert got["test"]["loss"] == pytest.approx(want["test"]["loss"], abs=1e-5)
    assert got["bill"]["backends"] == [name]
    assert got["bill"]["circuits"] == want["bill"]["circuits"] > 0


@pytest.mark.parametrize(
    ("name", "method"),
    [
        *((name, "parameter-shift") for name in SDKS),
        ("pennylane", "backprop"),
        ("pennylane", "adjoint"),
    ],
)
def test_one_training_step_has_the_same_gradients(name, method):
    def step(name, gradient=None):
        torch.manual_seed(0)
        slots = {"scorer": "hadamard", "ffn": {"name": "ansatz", "qubits": 2, "layers": 1}}
        runner = qgt.execution.Runner(name, gradient=gradient)
        model = qgt.Transformer(4, d_model=4, heads=1, backend=runner, **slots).double()
        with qgt.Bill() as bill:
            logits = model(torch.tensor([[1, 2]]))
            torch.nn.functional.cross_entropy(logits[0], torch.tensor([2, 3])).backward()
        return {key: p.grad for key, p in model.named_parameters()}, bill.gradients

    (want, _), (got, methods) = step(name="native"), step(name=name, gradient=method)
    torch.testing.assert_close(got, want, atol=1e-10, rtol=0)
    assert methods == {method}


@pytest.mark.parametrize(
    ("device", "method"),
    [
        (None, "adjoint"),
        ("lightning.qubit", "adjoint"),
        ("default.qubit", "backprop"),
        (qml.device("lightning.qubit", wires=list("abcde")), "adjoint"),
        (qml.device("default.qubit", wires=[4, 2, 0, 1, 3]), "backprop"),
    ],
)
@settings(max_examples=9)
@given(seed=st.integers(0, 10**6))
def test_pennylanes_own_gradients_equal_natives(device, method, seed):
    circuit = random_circuit(seed, qubits=3, length=4)
    measurement = random_measurement(seed, circuit)
    inputs, weights = random_values(seed, circuit, [(2,), ()])

    def pulled(**options):
        *groups, shared = leaves = [torch.tensor(v, requires_grad=True) for v in (*inputs, weights)]
        values = qgt.run(circuit, measurement, inputs=tuple(groups), weights=shared, **options)
        pull = torch.randn(values.shape, dtype=values.dtype, generator=torch.manual_seed(0))
        return values, torch.autograd.grad(values, leaves, pull, materialize_grads=True)

    got = pulled(backend=PennyLaneBackend(device=device), gradient=method)
    torch.testing.assert_close(got, pulled(), atol=1e-10, rtol=0)


def _pennylane_state(tape, qubits):
    return qml.device("default.qubit", wires=qubits).execute(tape.copy(measurements=[qml.state()]))


@pytest.mark.parametrize(
    ("backend", "state_of"),
    [
        (PennyLaneBackend(), _pennylane_state),
        (QiskitBackend(), lambda c, _: Statevector(c).reverse_qargs().data),
        (BraketBackend(), lambda c, _: LocalSimulator().run(c.state_vector()).result().values[0]),
        (CirqBackend(), lambda c, _: cirq.Simulator(dtype=complex).simulate(c).final_state_vector),
    ],
    ids=SDKS,
)
@settings(max_examples=6)
@given(seed=st.integers(0, 10**6))
def test_a_translated_circuit_has_the_same_state_in_its_own_sdk(backend, state_of, seed):
    busy = random_circuit(seed, qubits=3, length=4).then(ops.GlobalPhase(0.4))
    circuit = busy.on([3, 0, 2])  # Qubit 1 is idle.
    inputs, weights = random_values(seed, circuit)
    program = backend.translate(circuit, tuple(map(torch.tensor, inputs)), weights)
    want = oracle.state(circuit, inputs, weights)
    np.testing.assert_allclose(state_of(program, 4), want, atol=1e-12)


@pytest.mark.parametrize("inputs", [None, [[0.1], [0.2]], [0.1, 0.2], [np.nan], ["a"]])
def test_translation_needs_one_row_of_numbers(inputs):
    with pytest.raises(CircuitError, match="one row"):
        CirqBackend().translate(TURN, inputs, WEIGHT)


@pytest.mark.parametrize("name", SDKS)
def test_a_used_layer_survives_copying_and_pickling(name):
    layer = qgt.Attention(2, heads=1, scorer="hadamard", backend=name)
    x = torch.randn(1, 2, 2, generator=torch.manual_seed(0))
    want = layer(x)
    want.sum().backward()
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        torch.testing.assert_close(twin(x), want)


@pytest.mark.parametrize("name", SDKS)
def test_a_row_of_nan_spoils_no_other_row(name):
    x = torch.tensor([[torch.nan], [0.3]], dtype=torch.float64)
    got = qgt.run(TURN, qgt.Expectations(["IZ"]), inputs=x, weights=WEIGHT, backend=name)
    want = qgt.run(TURN, qgt.Expectations(["IZ"]), inputs=x[1], weights=WEIGHT)
    assert got[0].isnan().all()
    torch.testing.assert_close(got[1], want)


@pytest.mark.parametrize("name", ["pennylane", "qiskit", "cirq"])
def test_batches_keep_their_order_and_draw_their_own_shots(name, monkeypatch):
    monkeypatch.setattr(sdk, "_BATCH_NUMBERS", 1)
    x = torch.tensor([[0.0], [1.5], [1.5], [1.5], [torch.pi]], dtype=torch.float64)
    got = qgt.run(
        TURN, qgt.Probabilities([0, 1]), inputs=x, weights=WEIGHT, shots=999, seed=0, backend=name
    )
    assert (got[0, 0], got[-1, 0]) == (1, 0)
    assert len(got.unique(dim=0)) == 5


@pytest.mark.parametrize("name", SDKS)
def test_too_much_is_refused_before_it_is_allocated(name):
    with pytest.raises(LimitError, match="qubits"):
        qgt.run(Circuit(40), qgt.Probabilities([0]), backend=name)
    with pytest.raises(LimitError, match="fewer rows"):
        qgt.run(Circuit(24), qgt.Statevector(), inputs=torch.zeros(1000, 0), backend=name)


def test_a_missing_sdk_gives_the_command_that_installs_it():
    script = """
import sys
import qgt
sys.modules.update(dict.fromkeys(["pennylane", "qiskit", "braket", "cirq"]))
for name in sys.argv[1:]:
    try:
        qgt.run(qgt.Circuit(1), qgt.Statevector(), backend=name)
    except qgt.QgtError as error:
        print(str(error).split("Run: pip install ")[1])
"""
    said = subprocess.check_output([sys.executable, "-c", script, *SDKS], text=True)
    assert said.splitlines() == ["pennylane", "qiskit qiskit-aer", "amazon-braket-sdk", "cirq-core"]
