"""Shapes, dtypes, and the forms in which vectors may arrive."""

import math

import attrs
import torch
from torch import Tensor

from qgt import Encoded, ops
from qgt_conformance.component_subject import (
    ComponentSubject,
    expect_same,
    gradients,
    output,
    tokens,
)
from qgt_conformance.verdicts import expect, expect_close, requires


def check_shapes(subject: ComponentSubject) -> None:
    """One token, one head, no bias, and sizes that are no power of two."""
    output(subject.probe(heads=1, bias=False), tokens(1, 1))
    output(subject.probe(causal=False), tokens(2, 3))
    output(subject.probe(width=6), tokens(1, 5, 6))


def check_batch(subject: ComponentSubject) -> None:
    """A batch equals a loop over its sequences, and is left as it was."""
    probe, x = subject.probe(causal=False), tokens(4)
    requires(not probe.component.stochastic, "It declares `stochastic`.")
    together = output(probe, x)
    expect(torch.equal(x, tokens(4)), "It changed its input in place.")
    apart = torch.cat([output(probe, sequence) for sequence in x.split(1)])
    expect_same(together, apart, "A batch against a loop (declare `stochastic` if it is random)")


def check_dtypes(subject: ComponentSubject) -> None:
    """It works in float32, and after that in float64 as if it had never run."""
    probe, x = subject.probe(dtype=torch.float32), tokens(1)
    single = output(probe, x.float())
    double = output(probe.double(), x)
    expect_same(double, output(subject.probe(), x), "After float32 and .double()")
    if not probe.component.stochastic:
        expect_close(single, double, "float32", 1e-3 * max(1, float(double.detach().abs().max())))


def check_zeros(subject: ComponentSubject) -> None:
    """Zero vectors give finite values and gradients, and do not affect other sequences."""
    probe, x = subject.probe(), tokens()
    before = output(probe, x)
    x[1, 0], x[1, 2, 1:] = 0, 0
    expect_same(output(probe, x)[0], before[0], "A sequence beside one with a zero token")
    for name, slope in gradients(probe, x).items():
        expect(slope.isfinite().all(), f"A zero token makes the gradient of {name} not finite.")


def check_encoded(subject: ComponentSubject) -> None:
    """A vector means the same as a tensor and as a state, with flags too; features are taken."""
    requires(subject.slot in ("projection", "scorer", "combiner"), "Its slot loads no states.")
    x = tokens(1, 3)
    output(subject.probe(loader="angle"), x)
    if subject.slot == "projection":
        return
    probe = subject.probe()
    part, plain = probe.component, output(probe, x)
    probe.present = Encoded.from_vectors
    expect_same(output(probe, x), plain, "Given states in place of tensors")
    probe.present = _flagged
    flagged = output(probe, x)
    if part.equals_twin or part.family == "classical":
        expect_same(flagged, plain, "Given states with a flag qubit")


def _flagged(x: Tensor) -> Encoded:
    """Return the same vectors behind a flag, with other amplitudes where it reads 1."""
    state = Encoded.from_vectors(x)
    flag = state.circuit.qubits
    circuit = state.circuit.then(ops.RY(1.0, flag), ops.CX(flag, 0))
    return attrs.evolve(state, circuit=circuit, flags=(flag,), scale=state.scale / math.cos(0.5))
