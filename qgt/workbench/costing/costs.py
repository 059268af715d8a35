"""What one traced batch costs on hardware."""

import collections
import math

import torch
from torch import Tensor

from qgt.circuit import GATES, Circuit, count
from qgt.circuit.counting import count_angles
from qgt.execution import Expectations
from qgt.execution.amplitude_shift import sampled_trees, stuck_amplitudes
from qgt.workbench.costing.tracing import Batch

_MOST_INSPECTED = 2**24


def shots_needed(batch: Batch, epsilon: float, delta: float) -> int | None:
    """Return shots a circuit that put each of its numbers within `epsilon`, but for `delta`.

    A shot gives a number within its row's scale, and 0 if post-selection fails. This is
    Hoeffding's bound for the worst row, or Bernstein's where the simulated chances make that
    smaller. Extrapolation multiplies Hoeffding's by the sum of its squared weights. It is None if
    the scale was computed from stand-ins.
    """
    recipe, scales = batch.recipe, batch.scales().double().abs()
    if batch.draws:
        return batch.charge.shots or 1
    if (recipe and not batch.known) or not scales.isfinite().all():
        return None
    reach = scales * (1 if recipe is None or recipe.values is None else recipe.values.abs().max())
    shots = 2 * reach.square()
    weights = batch.charge.noise.extrapolation.values() if batch.charge.noise else [1]
    if len(weights) > 1:
        shots = shots * sum(weight**2 for weight in weights)
    elif batch.known and batch.values is not None:
        variance = scales.square() * _variance(batch, batch.values)
        shots = torch.minimum(shots, 2 * variance + 4 * reach * epsilon / 3)
    return max(1, math.ceil(float(shots.max()) * math.log(2 / delta) / epsilon**2))


def _variance(batch: Batch, results: Tensor) -> Tensor:
    """Bound the variance of one shot in each row's noisiest number, before scaling."""
    recipe = batch.recipe
    if isinstance(batch.charge.measurement, Expectations):
        return results.new_ones(()) if batch.kept is None else batch.kept.abs()
    if recipe and recipe.values is not None:
        values = recipe.values.to(results)
        return (results @ values.square() - (results @ values).square()).abs()
    signed = recipe and recipe.signed
    return (torch.add(*results.chunk(2, -1)) if signed else results).abs().amax(-1)


def gradient_circuits(batch: Batch, method: str) -> int:
    """Return the circuits that "parameter-shift" or "spsa" adds to the batch."""
    if batch.source is None or not (angles := count_angles(batch.source, batch.moving)):
        return 0
    rows = batch.charge.bindings.rows
    shifts = 2 * rows * (1 if method == "spsa" else angles)
    return (shifts + _amplitude_shifts(batch, batch.source)) * batch.charge.circuits // rows


def _amplitude_shifts(batch: Batch, circuit: Circuit) -> int:
    """Count the runs for pairs of zero amplitudes, in a batch small enough to look through."""
    bindings, shifts = batch.charge.bindings, 0
    if math.prod(bindings.shape) * len(circuit.symbols) > _MOST_INSPECTED:
        return 0
    loads = [op for op in circuit.operations if GATES[op.name].amplitudes]
    trees = collections.Counter((op.parameters, len(op.targets)) for op in loads)
    charge = batch.charge
    sampled = sampled_trees(circuit, charge.measurement, charge.shots, charge.noise)
    for (parameters, qubits), uses in trees.items():
        vectors = bindings.gather(parameters).unflatten(-1, (-1, 2**qubits))
        if vectors.requires_grad:
            stuck = stuck_amplitudes(vectors, parameters, parameters in sampled).flatten(-2)
            shifts += 4 * uses * int(bindings.flatten(stuck).sum())
    return shifts


def oracle_gates(circuit: Circuit) -> int:
    """Return the two-qubit gates under the assumptions of Theorem 6.1.

    A state preparation or a multiplexor is one call of a quantum memory, which costs as many
    gates as it has qubits. That makes a block encoding logarithmic too. The rest is as built.

    >>> from qgt import ops
    >>> oracle_gates(Circuit(10, [ops.Prepare([1.0] * 1024, range(10)), ops.CX(0, 1)]))
    11
    """
    calls = [op.index or GATES[op.name].amplitudes for op in circuit.operations]
    pairs = list(zip(circuit.operations, calls, strict=True))
    rest = Circuit(circuit.qubits, [op for op, call in pairs if not call])
    return count(rest).two_qubit_gates + sum(len(op.qubits) for op, call in pairs if call)
