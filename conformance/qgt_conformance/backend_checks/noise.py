"""Results under the portable noise model, against whole density matrices."""

import attrs
import numpy as np
import torch

from qgt import Circuit, Expectations, Input, Noise, Probabilities, Weight, ops
from qgt.circuit import BASIS, GATES, Operation
from qgt_conformance import oracle
from qgt_conformance.backend_subject import SHOTS, BackendSubject
from qgt_conformance.circuits import scrambler
from qgt_conformance.density import noisy_measure
from qgt_conformance.verdicts import expect_close, requires, shot_bound

_TOLERANCE = 1e-8
_NOISE = Noise(depolarizing=(0.03, 0.11), damping=(0.05, 0.08), readout=(0.02, 0.07))
_SKEW = Circuit(
    4,  # Qubit 2 is idle.
    [
        ops.RY(Input(0), 3),
        ops.RX(Input(1), 0),
        ops.CX(3, 0),
        ops.Phase(Weight(0), 0),
        ops.GlobalPhase(Input(0)),
        ops.CX(0, 1),
        ops.RY(-Weight(0) / 2, 0),
    ],
)
_ROWS, _WEIGHTS = [[0.7, 2.1], [2.4, -0.9]], [1.3]
_ORDER = Probabilities([3, 0, 2, 1])


def _expected(measurement: Probabilities | Expectations, noise: Noise) -> oracle.Array:
    return np.array([noisy_measure(_SKEW, measurement, noise, [row], _WEIGHTS) for row in _ROWS])


def _compare(
    subject: BackendSubject, measurement: Probabilities | Expectations, noise: Noise
) -> None:
    requires(subject.can.noise or not noise.on_gates, "It declares no noise.")
    got = subject.run(_SKEW, measurement, [_ROWS], _WEIGHTS, noise=noise)
    expect_close(got, _expected(measurement, noise), f"{measurement} under {noise}", _TOLERANCE)


def check_channels(subject: BackendSubject) -> None:
    """Each channel alone has the stated strength, up to the largest."""
    for noise in (
        Noise(depolarizing=(0.3, 0)),
        Noise(depolarizing=(0, 0.3)),
        Noise(damping=(0.3, 0)),
        Noise(damping=(0, 0.3)),
        Noise(depolarizing=(0, 1), damping=(0, 1)),
    ):
        _compare(subject, _ORDER, noise)


def check_relaxation(subject: BackendSubject) -> None:
    """Qubits decay and dephase by t1 and t2, during gates and while they wait."""
    requires(subject.can.noise and subject.can.relaxation, "It declares no relaxation.")
    words = Expectations(["XIIZ", "YZIX"])
    _compare(subject, words, Noise(t2=3.0, durations=(0.2, 1.0)))
    _compare(subject, words, attrs.evolve(_NOISE, t1=5.0, t2=4.0, durations=(0.2, 1.0)))


def check_every_gate(subject: BackendSubject) -> None:
    """Every gate of the basis is followed by its noise once, repeated gates too."""
    requires(subject.can.noise, "It declares no noise.")
    names = sorted(BASIS - {"CX", "GlobalPhase"})
    steps = [
        Operation(n, [i % 2], [0.4 + i] * bool(GATES[n].generator)) for i, n in enumerate(names)
    ]
    circuit = scrambler(2).then(*steps, ops.CX(1, 0), ops.CX(1, 0), ops.H(1), ops.H(1))
    got, want = (
        subject.run(circuit, Probabilities([0, 1]), noise=_NOISE),
        noisy_measure(circuit, Probabilities([0, 1]), _NOISE),
    )
    expect_close(got, want, "All gates under noise", _TOLERANCE)


def check_measurements(subject: BackendSubject) -> None:
    """Noise reaches every basis and the flags, and idle qubits get read-out errors alone."""
    _compare(subject, Probabilities([2, 0], flags=[3]), _NOISE)
    _compare(subject, Expectations(["XIIZ", "YIZI", "ZIIX"], flags=[1]), _NOISE)


def check_readout(subject: BackendSubject) -> None:
    """Read-out errors need no density simulator, and calibration removes them."""
    words = Expectations(["XIIZ", "YIZI"], flags=[1])
    _compare(subject, words, Noise(readout=(0.02, 0.3)))
    noise = Noise(readout=(0.02, 0.3), mitigation="readout")
    got = subject.run(_SKEW, words, [_ROWS], _WEIGHTS, noise=noise)
    expect_close(got, oracle.measure(_SKEW, words, [_ROWS], _WEIGHTS), "Calibrated", _TOLERANCE)


def check_folding(subject: BackendSubject) -> None:
    """Folded gates are all run, so extrapolation sees three times the noise."""
    requires(subject.can.noise, "It declares no noise.")
    bell = Circuit(2, [ops.H(0), ops.CX(0, 1)])
    noise = Noise(depolarizing=(0, 0.1), mitigation="zne", scales=(1, 3))
    got = subject.run(bell, Expectations(["ZZ"]), noise=noise)
    expect_close(got, [1.5 * 0.9 - 0.5 * 0.9**3], "Extrapolated <ZZ>", _TOLERANCE)


def check_gradients(subject: BackendSubject) -> None:
    """Every method differentiates the noisy result."""
    requires(subject.can.noise, "It declares no noise.")
    word, row, step = Expectations(["XZII"]), _ROWS[:1], 1e-5
    above, below = (noisy_measure(_SKEW, word, _NOISE, row, [1.3 + s]) for s in (step, -step))
    for method in (*subject.can.noisy_gradients, "parameter-shift"):
        weights = torch.tensor([1.3], dtype=torch.float64, requires_grad=True)
        subject.run(_SKEW, word, row, weights, noise=_NOISE, gradient=method).sum().backward()
        got = torch.zeros(1) if weights.grad is None else weights.grad
        expect_close(got, (above - below) / (2 * step), f"The noisy {method} gradient", _TOLERANCE)


def check_shots(subject: BackendSubject) -> None:
    """Shots are drawn from the noisy distribution."""
    noise = _NOISE if subject.can.noise else Noise(readout=(0.1, 0.3))
    got = subject.run(_SKEW, _ORDER, [_ROWS], _WEIGHTS, noise=noise, shots=SHOTS, seed=0)
    expect_close(got, _expected(_ORDER, noise), "Noisy shots", shot_bound(SHOTS, got.numel()) / 2)
