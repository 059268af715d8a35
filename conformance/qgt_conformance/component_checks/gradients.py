"""Gradients for the input and for every parameter."""

import torch
from torch import Tensor

from qgt.execution import Runner
from qgt_conformance.component_subject import (
    ComponentSubject,
    expect_same,
    gradients,
    loss,
    output,
    tokens,
    trainable,
)
from qgt_conformance.probe import Probe
from qgt_conformance.verdicts import expect, expect_close, requires

_STEP = 1e-6


def check_finite_differences(subject: ComponentSubject) -> None:
    """Along random directions: at the first parameters, where biases are zero, and at others."""
    probe, x = subject.probe(), tokens(1, 3)
    subject.require_exact()
    requires(not probe.component.surrogate_gradient, "It declares `surrogate_gradient`.")
    generator = torch.Generator().manual_seed(0)
    leaves = {"the input": x, **trainable(probe)}
    for _ in range(2):
        slopes = gradients(probe, x)
        directions = {
            name: torch.randn(leaf.shape, generator=generator, dtype=leaf.dtype)
            for name, leaf in leaves.items()
        }
        for name, leaf in leaves.items():
            want = _difference(probe, x, leaf, directions[name])
            got = (slopes[name] * directions[name]).sum()
            expect_close(got, want, f"The slope in {name}", 1e-5 * max(1, abs(want)))
        for name, leaf in leaves.items():
            leaf.detach().add_(0.1 * directions[name])


def check_parameter_shift(subject: ComponentSubject) -> None:
    """The gradients that hardware could measure are the adjoint ones."""
    x = tokens(1, 3)
    want = gradients(subject.probe(), x)
    for name, got in gradients(subject.probe(Runner(gradient="parameter-shift")), x).items():
        expect_same(got, want[name], f"The gradient of {name} by parameter shift")


def check_shots(subject: ComponentSubject) -> None:
    """With shots, results repeat from a seed and a gradient reaches the layer before."""
    probe, x = subject.probe(Runner(shots=100)), tokens(3, 2)
    expect_same(output(probe, x), output(probe, x), "A second run from torch's seed")
    slopes = gradients(probe, x)
    for name, slope in slopes.items():
        expect(slope.isfinite().all(), f"With shots the gradient of {name} is not finite.")
    expect(slopes["the input"].any(), "With shots no gradient reaches its input.")


def _difference(probe: Probe, x: Tensor, leaf: Tensor, direction: Tensor) -> float:
    with torch.no_grad():
        centre, values = leaf.clone(), []
        for sign in (1, -1):
            leaf.copy_(centre + sign * _STEP * direction)
            values.append(float(loss(output(probe, x))))
        leaf.copy_(centre)
    return (values[0] - values[1]) / (2 * _STEP)
