"""Which gradient methods a backend offers, and a batch's rows with a backward pass."""

import attrs
import torch
from torch import Tensor

from qgt.circuit import Bindings, Circuit, lower
from qgt.execution.amplitude_shift import with_singular_gradients
from qgt.execution.backend import Capabilities
from qgt.execution.evaluation import Evaluator
from qgt.execution.measurements import Measurement
from qgt.execution.shift import lower_to_shift, parameter_shift
from qgt.noise import Noise

SHIFTS: tuple[str, ...] = ("parameter-shift", "spsa")
"""The methods that the core supplies to every backend."""

EXACT = "exact"
"""Sampled values with exact gradients, which only a simulator can give."""


def own_gradients(can: Capabilities, noise: Noise) -> tuple[str, ...]:
    """Return the methods that a backend brings itself, under this noise."""
    return can.noisy_gradients if noise.on_gates else can.gradients


def differentiable(
    evaluate: Evaluator, circuit: Circuit, measurement: Measurement, bindings: Bindings
) -> Tensor:
    """Return the rows, with a backward pass by the evaluator's method."""
    if evaluate.gradient != EXACT:
        return _by_method(evaluate, circuit, measurement, bindings)
    with torch.no_grad():
        sampled = evaluate.extrapolated(circuit, measurement, bindings)
    method = (*own_gradients(evaluate.backend.capabilities, evaluate.noise), *SHIFTS)[0]
    unbilled = attrs.evolve(
        evaluate, shots=None, calibration_shots=None, gradient=method, bills=(), corrections={}
    )
    exact = _by_method(unbilled, circuit, measurement, bindings)
    return sampled + (exact - exact.detach())


def _by_method(
    evaluate: Evaluator, circuit: Circuit, measurement: Measurement, bindings: Bindings
) -> Tensor:
    can, shifts = evaluate.backend.capabilities, evaluate.gradient in SHIFTS
    measure = parameter_shift if shifts else None
    values = evaluate.extrapolated(circuit, measurement, bindings, measure)
    if shifts or evaluate.noise.gate_by_gate:
        lowered = lower_to_shift(evaluate, circuit)
    else:
        flags = measurement.flags if can.flags and not evaluate.noise else ()
        lowered = lower(circuit, can.operations, flags)
    values = with_singular_gradients(values, evaluate, circuit, measurement, bindings, lowered)
    unread = any(group.requires_grad and not group.numel() for group in bindings.groups)
    return linked(values, bindings) if unread or not values.requires_grad else values


def linked(values: Tensor, bindings: Bindings) -> Tensor:
    """Return values that no tensor affects, such that a backward pass gives those tensors zero."""
    return values + sum(group.flatten()[:0].sum() for group in bindings.groups)
