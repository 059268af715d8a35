"""The cost of a model on hardware, from one traced sequence. The result is plain JSON data."""

import functools
from collections.abc import Callable
from typing import Any

import attrs

from qgt.circuit import Circuit, Cost, count
from qgt.circuit.counting import count_angles
from qgt.errors import ConfigError, LimitError
from qgt.execution import Backend
from qgt.model import emulated, quantum_parameters
from qgt.workbench.costing.bounds import encoding_error, layer_bound, sample_bound
from qgt.workbench.costing.costs import gradient_circuits, oracle_gates, shots_needed
from qgt.workbench.costing.subject import Subject
from qgt.workbench.costing.tracing import Batch, Trace
from qgt.workbench.costing.twin import twin_cost

Figures = dict[str, Any]

_MOST_ROUTED = 100_000
_LARGEST = ("qubits", "depth", "routed_depth")
_SUMMED = ("circuits", "two_qubit_gates", "shots", "shots_needed", "values_sent", "values_read")


def resources(
    subject: Subject,
    *,
    epsilon: float = 0.05,
    delta: float = 0.01,
    oracles: bool = False,
    device: Backend | None = None,
) -> dict[str, Any]:
    """Count a forward pass of one sequence and a training step. docs/resources.md has the keys.

    Args:
        subject: The model and its sequence.
        epsilon, delta: The error allowed in each number, and the chance of a larger one.
        oracles: Whether to count under the assumptions of Theorem 6.1 as well.
        device: A backend whose device to route the circuits to.
    """
    for name, value in {"epsilon": epsilon, "delta": delta}.items():
        if not 1e-12 <= value < 1:
            raise ConfigError(f"{name} must be at least 1e-12 and below 1, not {value}.")
    config, model, tokens = subject.config, subject.model, subject.ids.shape[1]
    forward = subject.trace()
    counter = _Counter(
        epsilon, delta, oracles, None if device is None else _router(device, forward)
    )
    method = "spsa" if config.backend.gradient == "spsa" else "parameter-shift"
    passed = counter.table(forward)
    step = counter.table(subject.trace(training=True), method, config.train.batch_size)
    quantum = sum(p.numel() for p in quantum_parameters(model))
    parameters = sum(p.numel() for p in model.parameters())
    kept = min(tokens, config.model.selector.get("k", tokens))
    return {
        "tokens": tokens,
        "epsilon": epsilon,
        "delta": delta,
        "simulated": forward.complete,
        "bill": forward.as_dict(),
        "emulated": emulated(model),
        "forward": passed,
        "training_step": {"batch_size": config.train.batch_size, "gradient": method, **step},
        "parameters": {"classical": parameters - quantum, "quantum": quantum},
        "twin": twin_cost(subject),
        "block_encodings": encoding_error(model),
        "sample_bound": sample_bound(parameters, passed["total"]["depth"], epsilon, delta),
        "layer_bound": layer_bound(tokens, config.model.d_model, kept) if oracles else None,
    }


@attrs.frozen
class _Counter:
    epsilon: float
    delta: float
    oracles: bool
    route: Callable[[Circuit], Cost] | None

    def table(self, trace: Trace, gradient: str | None = None, sequences: int = 1) -> Figures:
        """Return the figures of each stage and their total."""
        rows: dict[str, list[Figures]] = {stage: [] for stage in trace.stages}
        for batch in trace.batches:
            extra = gradient_circuits(batch, gradient) if gradient else 0
            circuits = (batch.charge.circuits + extra) * sequences
            rows[batch.charge.stage].append(self._figures(batch, circuits))
        stages = {
            name: _joined(rows[name]) | {"success_probability": _success(trace, name)}
            for name in rows
        }
        total = _joined([row for part in rows.values() for row in part])
        chances: list[Any] = [stage["success_probability"] for stage in stages.values()]
        lowest = None if None in chances else min(chances, default=1.0)
        return {"stages": stages, "total": total | {"success_probability": lowest}}

    def _figures(self, batch: Batch, circuits: int) -> Figures:
        charge, cost = batch.charge, count(batch.charge.circuit)
        needed = shots_needed(batch, self.epsilon, self.delta)
        runs = circuits * charge.bindings.rows // charge.circuits if batch.source else circuits
        figures = {
            "qubits": cost.qubits,
            "depth": cost.depth,
            "circuits": circuits,
            "two_qubit_gates": circuits * cost.two_qubit_gates,
            "shots": circuits * (charge.shots or 0),
            "shots_needed": None if needed is None else circuits * needed,
            "values_sent": circuits * _angles(charge.circuit),
            "values_read": runs * _numbers(batch),
        }
        if self.oracles:
            figures["oracle_gates"] = circuits * _oracle_gates(charge.circuit)
        if self.route:
            routed = self.route(charge.circuit)
            figures["routed_two_qubit_gates"] = circuits * routed.two_qubit_gates
            figures["routed_depth"] = routed.depth
        return figures


_oracle_gates = functools.lru_cache(maxsize=256)(oracle_gates)


@functools.lru_cache(maxsize=256)
def _angles(circuit: Circuit) -> int:
    return count_angles(circuit, circuit.widths)


def _numbers(batch: Batch) -> int:
    """Return how many numbers the stage takes from one row."""
    charge, recipe = batch.charge, batch.recipe
    if batch.draws or (recipe and recipe.values is not None):
        return 1
    return (recipe and recipe.signed) or charge.measurement.size(charge.circuit.qubits)


def _success(trace: Trace, stage: str) -> float | None:
    """Return the mean chance that a stage's states pass post-selection; None if it is unknown."""
    passed, circuits = 0.0, 0
    for batch in trace.batches:
        charge, chance = batch.charge, batch.charge.success
        if charge.stage == stage and charge.measurement.flags and not charge.mitigating:
            if chance is None or not batch.known:
                return None
            passed, circuits = passed + chance * charge.circuits, circuits + charge.circuits
    return max(0.0, passed / circuits) if circuits else 1.0


def _joined(rows: list[Figures]) -> Figures:
    """Add figures up. One that is unknown anywhere is unknown."""
    names = rows[0] if rows else [*_LARGEST[:2], *_SUMMED]
    columns = {name: [row[name] for row in rows] for name in names}
    return {name: _total(name, column) for name, column in columns.items()}


def _total(name: str, column: list[Any]) -> int | None:
    return None if None in column else max(column, default=0) if name in _LARGEST else sum(column)


def _router(device: Backend, trace: Trace) -> Callable[[Circuit], Cost]:
    circuits = {batch.charge.circuit for batch in trace.batches}
    if (gates := sum(count(circuit).two_qubit_gates for circuit in circuits)) > _MOST_ROUTED:
        raise LimitError(
            f"The distinct circuits have {gates:,} two-qubit gates, and at most {_MOST_ROUTED:,} "
            "are routed. Use a smaller model, or leave --device out."
        )
    return functools.cache(device.routed_cost)
