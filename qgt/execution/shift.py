"""Parameter-shift gradients, for any backend.

The circuit is lowered to plain rotations and every occurrence of a symbol is shifted by itself.
Autograd then sums them through the arithmetic that made the angles, which covers controlled
rotations, shared weights and loaded amplitudes.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import attrs
import torch
from torch import Tensor

from qgt.circuit import GATES, Bindings, Circuit, Input, Lowered, Symbol, lower
from qgt.circuit.angles import wrapped
from qgt.devices import sent
from qgt.execution.amplitude_shift import sampled_trees
from qgt.execution.backend import first_order
from qgt.execution.evaluation import Evaluator
from qgt.execution.measurements import Measurement, Statevector
from qgt.execution.spsa import spsa

_MOST_VALUES = 2**23  # Shifted rows are sent in batches of about this many numbers.


@functools.cache
def shiftable(operations: frozenset[str]) -> frozenset[str]:
    """Return those of a backend's operations that have no parameter or obey the two-term rule."""
    names = {label: GATES.get(label.lstrip("C")) for label in operations}
    fixed = {k for k, gate in names.items() if gate and not (gate.generator or gate.amplitudes)}
    return frozenset(fixed) | operations & {"RX", "RY", "RZ", "GlobalPhase"}


def lower_to_shift(evaluate: Evaluator, circuit: Circuit) -> Lowered:
    """Return the circuit whose angles are shifted. Under gate noise it is the noisy one."""
    if evaluate.noise.gate_by_gate:
        return lower(circuit)
    return lower(circuit, shiftable(evaluate.backend.capabilities.operations))


def parameter_shift(
    evaluate: Evaluator, circuit: Circuit, measurement: Measurement, bindings: Bindings
) -> Tensor:
    """Return the measurement's rows, with a backward pass that runs shifted circuits.

    They are shifted one angle at a time, or all at once if the gradient is "spsa".
    """
    lowered = lower_to_shift(evaluate, circuit)
    sampled = sampled_trees(circuit, measurement, evaluate.shots, evaluate.noise)
    angles = lowered.bind(bindings, sampled)
    plain, symbols = _separate(lowered.circuit), lowered.circuit.symbols
    gates = [op.name for op in plain.operations if op.parameters and _is_symbolic(op.parameters[0])]
    rules = {
        column: rule
        for column, (symbol, gate) in enumerate(zip(symbols, gates, strict=True))
        if angles.groups[symbol.group].requires_grad and (rule := _rule(gate, measurement))
    }
    with torch.no_grad():
        values = evaluate(circuit, measurement, bindings)
    if not rules:
        return values

    def shifted(moved: Tensor) -> Tensor:
        batch = Bindings((moved,), moved.new_zeros(0), tuple(moved.shape[:-1]))
        return batch.unflatten(attrs.evolve(evaluate, shifted=True)(plain, measurement, batch))

    def pull(table: Tensor, upstream: Tensor) -> Tensor:
        table = wrapped(table)
        if evaluate.gradient != "spsa" or evaluate.generator is None:
            return _one_by_one(shifted, table, rules, upstream, dry=evaluate.dry)
        random = bool(evaluate.shots or evaluate.noise.trajectories)
        return spsa(shifted, table, list(rules), upstream, evaluate.generator, sampled=random)

    result: Tensor = _Shift.apply(angles.table(symbols), values, pull)  # type: ignore[no-untyped-call]
    return result


def _is_symbolic(parameter: object) -> bool:
    return isinstance(parameter, Symbol)


@functools.lru_cache(maxsize=256)
def _separate(circuit: Circuit) -> Circuit:
    """Give each occurrence of a symbol an input of its own."""
    columns = itertools.count()
    return circuit.substitute(lambda _: Input(next(columns)))


def _rule(gate: str, measurement: Measurement) -> tuple[float, float] | None:
    """Return s and c such that the derivative is c (f(+s) - f(-s)); None where it is zero."""
    if not isinstance(measurement, Statevector):
        return None if gate == "GlobalPhase" else (math.pi / 2, 0.5)
    return (math.pi / 2, 0.5) if gate == "GlobalPhase" else (math.pi, 0.25)


def _one_by_one(
    shifted: Callable[[Tensor], Tensor],
    angles: Tensor,
    rules: dict[int, tuple[float, float]],
    upstream: Tensor,
    *,
    dry: bool,
) -> Tensor:
    rows, width = angles.shape
    gradient, moving = torch.zeros_like(angles), list(rules)
    step = max(1, _MOST_VALUES // (2 * rows * (width + upstream.shape[-1])))
    for start in range(0, len(moving), step):
        columns = moving[start : start + step]
        shifts, factors = sent([rules[column] for column in columns], angles).T
        places = sent(columns, angles, torch.int64)
        moved = angles.expand(2, len(columns), rows, width)
        if not dry:  # A dry run only counts these rows, and so is spared their memory.
            moved, moves = moved.contiguous(), torch.stack([shifts, -shifts], 1)
            moved[:, torch.arange(len(columns), device=angles.device), :, places] += moves[
                ..., None
            ]
        above, below = shifted(moved)
        gradient[:, places] = ((above - below) * upstream.conj()).real.sum(-1).T * factors
    return gradient


class _Shift(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, angles: Tensor, values: Tensor, pull: Any) -> Tensor:
        ctx.save_for_backward(angles)
        ctx.pull = pull
        return values.clone()

    @staticmethod
    @first_order
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        return ctx.pull(*ctx.saved_tensors, upstream), None, None
