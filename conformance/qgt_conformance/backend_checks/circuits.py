"""Whole circuits and batches."""

import numpy as np
import torch

from qgt import Circuit, Expectations, Input, Probabilities, Statevector, Weight, ops
from qgt.circuit import input_range, select
from qgt_conformance import oracle
from qgt_conformance.backend_subject import BackendSubject
from qgt_conformance.circuits import random_circuit, random_measurement, random_values, scrambler
from qgt_conformance.verdicts import expect, expect_close

_PAIR = Circuit(
    2, [ops.RY(Input(0), 0), ops.CX(0, 1), ops.RX(Input(0, 1), 1), ops.RY(Weight(0), 0)]
)


def check_empty(subject: BackendSubject) -> None:
    """A circuit without operations leaves |0...0>."""
    subject.compare_state("An empty circuit", Circuit(2))
    subject.compare("An empty circuit", Circuit(2), Probabilities([1]))
    subject.compare("An empty circuit", Circuit(2), Expectations(["ZI", "IX"]))


def check_idle_qubits(subject: BackendSubject) -> None:
    """Qubits that no gate touches keep their places."""
    circuit = Circuit(4, [ops.RY(0.8, 2), ops.CX(2, 1), ops.RY(0.5, 1)])
    subject.compare_state("Idle first and last qubits", circuit)
    subject.compare("Idle first and last qubits", circuit, Probabilities([3, 1, 0]))


def check_trailing_swap(subject: BackendSubject) -> None:
    """No compiler may turn a last SWAP into a relabelling."""
    circuit = scrambler(3).then(ops.SWAP(0, 2))
    subject.compare_state("A trailing SWAP", circuit)
    subject.compare("A trailing SWAP", circuit, Probabilities([0, 1]))


def check_many_parameters(subject: BackendSubject) -> None:
    """Parameter 10 comes after parameter 2, though its name may sort before."""
    steps = [
        op
        for i in range(12)
        for op in (
            ops.RY(Input(i), i % 3),
            ops.RZ(Weight(11 - i), i % 3),
            ops.CX(i % 3, (i + 1) % 3),
        )
    ]
    circuit = Circuit(3, steps)
    subject.compare_state("24 parameters", circuit, *random_values(0, circuit, [(2,)]))


def check_batches(subject: BackendSubject) -> None:
    """Batches of one row, of as many rows as outcomes, and of groups that broadcast."""
    for shapes in ([(), ()], [(1, 1), (1,)], [(4,), (4,)], [(2, 1), (3,)]):
        values = random_values(0, _PAIR, shapes)
        subject.compare(f"Groups of shapes {shapes}", _PAIR, Probabilities([0, 1]), *values)
    subject.compare(
        "A batch of one", _PAIR, Expectations(["ZX"]), *random_values(1, _PAIR, [(1,)] * 2)
    )


def check_masked_rows(subject: BackendSubject) -> None:
    """Rows that `where` leaves out give zero, and the others keep their places."""
    values, words = random_values(0, _PAIR, [(2, 1), (2,)]), Expectations(["ZI", "IY"])
    where = torch.tensor([[False, True], [True, True]])
    want = oracle.measure(_PAIR, words, *values) * where.numpy()[..., None]
    expect_close(subject.run(_PAIR, words, *values, where=where), want, "Masked rows")


def check_float32(subject: BackendSubject) -> None:
    """Results follow the inputs' precision, and the inputs are left as they were."""
    inputs, weights = random_values(0, _PAIR, [(2,), ()])
    first, second, shared = (torch.tensor(x, dtype=torch.float32) for x in (*inputs, weights))
    for measurement in (Expectations(["ZI", "YX"]), Statevector()):
        if measurement == Statevector() and "Statevector" not in subject.can.measurements:
            continue
        got = subject.run(_PAIR, measurement, [first, second], shared)
        expect(got.real.dtype == torch.float32, f"float32 inputs gave {got.dtype}.")
        expect_close(got, oracle.measure(_PAIR, measurement, inputs, weights), "float32", 1e-5)
    expect_close(first, inputs[0].astype(np.float32), "The inputs after the run", 0)


def check_hadamard_test(subject: BackendSubject) -> None:
    """A vector against its negative gives -1: a sign that is a global phase of one branch."""
    query, key = (Circuit(3, [ops.Prepare(input_range(4, group), [1, 2])]) for group in (0, 1))
    test = Circuit(3, [ops.H(0)]).then(select([0], [query, key]), ops.H(0))
    vector = np.array([1, -2, 3, 4])
    keys = np.stack([-vector, vector, np.array([0, 1, 1, 0])])
    subject.compare("The Hadamard test", test, Expectations(["ZII"]), [vector, keys])


def check_random(subject: BackendSubject) -> None:
    """Seeded circuits over every operation and measurement."""
    for seed in range(30):
        circuit = random_circuit(seed, qubits=1 + seed % 5, length=8)
        values = random_values(seed, circuit, [(2,), ()])
        measurement, what = random_measurement(seed, circuit), f"Random circuit {seed}"
        if measurement == Statevector():
            subject.compare_state(what, circuit, *values)
        else:
            subject.compare(what, circuit, measurement, *values)
