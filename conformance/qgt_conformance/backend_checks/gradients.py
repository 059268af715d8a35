"""Gradients by each method, against differences of the oracle."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike

from qgt import Circuit, Expectations, Input, Probabilities, Statevector, Weight, ops
from qgt.circuit import input_range
from qgt.execution import Measurement
from qgt_conformance import oracle
from qgt_conformance.backend_subject import SHOTS, BackendSubject
from qgt_conformance.circuits import random_circuit, random_values, scrambler
from qgt_conformance.verdicts import EXACT, expect_close, requires, shot_bound

_SHIFT = "parameter-shift"
_ROTATIONS = scrambler(2).then(
    ops.RX(Input(0), 0), ops.CRY(Weight(0), 0, 1), ops.RZ(-Weight(0) / 2, 1), ops.RY(0.9, 1)
)
_LOADED = Circuit(2, [ops.Prepare(input_range(4), [0, 1]), ops.RY(0.7, 0), ops.CX(0, 1)])
_SUMMED = Circuit(
    2,
    [
        ops.Prepare([Weight(0), Weight(1)], [0]),
        ops.RY([0.4, 2.0], 1, index=[0]),
        ops.Prepare([Weight(0), Weight(1)], [0]).inverse(),
    ],
)


def check_parameter_shift(subject: BackendSubject) -> None:
    """A controlled rotation, a shared weight, zero amplitudes and a weighted sum."""
    _compare_pitfalls(subject, _SHIFT)


def check_own_methods(subject: BackendSubject) -> None:
    """The same by each method that the backend declares, and seeded circuits too."""
    requires(subject.can.gradients, "It declares no gradient method of its own.")
    for method in subject.can.gradients:
        _compare_pitfalls(subject, method)
        for seed in range(4):
            circuit = scrambler(3).then(random_circuit(seed, 3, length=5), ops.RY(Input(0), 0))
            measurement = Probabilities([2, 0]) if seed % 2 else Expectations(["ZXI", "IYZ"])
            values = random_values(seed, circuit, [(2,), ()])
            _compare(subject, f"random circuit {seed}", method, circuit, measurement, *values)


def check_statevector(subject: BackendSubject) -> None:
    """The state's gradient by the default method includes that of its global phase."""
    circuit = scrambler(1).then(ops.RZ(Input(0), 0), ops.GlobalPhase(Weight(0)))
    _compare(subject, "a state vector", None, circuit, Statevector(), [[[0.3], [1.9]]], [0.8])


def check_sampled(subject: BackendSubject) -> None:
    """With shots the gradient is half the difference of two sampled means."""
    x = torch.tensor([[0.9], [-2.0]], dtype=torch.float64, requires_grad=True)
    circuit = Circuit(1, [ops.RY(Input(0), 0)])
    subject.run(circuit, Expectations(["Z"]), [x], shots=SHOTS, seed=0).sum().backward()
    got = torch.zeros_like(x) if x.grad is None else x.grad
    expect_close(got, -x.sin(), "The sampled gradient of cos", shot_bound(2 * SHOTS, values=2))


def _compare_pitfalls(subject: BackendSubject, method: str) -> None:
    words, rows = Expectations(["ZX", "IX"]), [[0.3], [-1.4]]
    _compare(subject, "rotations", method, _ROTATIONS, words, [rows], [0.8])
    vectors = np.array([[1, 0, 0, 0], [1, 2, 0, 0], [0.1, -0.7, 0.5, 0.5]])
    _compare(subject, "loaded amplitudes", method, _LOADED, Probabilities([1, 0]), [vectors], [])
    flagged = Expectations(["IZ"], flags=[0])
    _compare(subject, "a weighted sum", method, _SUMMED, flagged, [], np.sqrt([0.25, 0.75]))


def _compare(
    subject: BackendSubject,
    what: str,
    method: str | None,
    circuit: Circuit,
    measurement: Measurement,
    inputs: Sequence[ArrayLike],
    weights: ArrayLike,
) -> None:
    inputs = inputs[: max([-1, *circuit.widths]) + 1]
    leaves = [torch.tensor(np.array(x, float), requires_grad=True) for x in (*inputs, weights)]
    result = subject.run(circuit, measurement, leaves[:-1], leaves[-1], gradient=method)
    what = f"{what} by {method or 'the default method'}"
    expect_close(
        result, oracle.measure(circuit, measurement, inputs, weights), f"The value of {what}"
    )
    upstream = torch.randn_like(result)
    got = torch.autograd.grad(result, leaves, upstream, materialize_grads=True)
    coarse, fine = (
        oracle.gradients(circuit, measurement, inputs, weights, upstream.numpy(), step)
        for step in (2e-4, 1e-4)
    )
    for ours, far, near in zip(got, coarse, fine, strict=True):
        want = (4 * near - far) / 3  # Richardson's extrapolation
        expect_close(ours, want, f"The gradient of {what}", EXACT * np.abs(want).max(initial=1))
