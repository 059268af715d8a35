"""The cost of a model on hardware, from one traced sequence. The result is plain JSON data."""

import functools
from collections.abc import Callable
from typing import Any

import attrs

from qgt.circuit import Circuit, Cost, count
from qgt.circuit.counting import count_angles
from qgt.errors import LimitError
from qgt.execution import Backend, Charge, Trace, shots_needed
from qgt.model import emulated, quantum_parameters
from qgt.workbench.costing.bounds import encoding_error, layer_bound, sample_bound
from qgt.workbench.costing.costs import oracle_gates
from qgt.workbench.costing.subject import Subject
from qgt.workbench.costing.tracing import trace_training_step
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
    config, model, tokens = subject.config, subject.model, subject.ids.shape[1]
    forward = subject.trace()
    counter = _Counter(
        epsilon, delta, oracles, None if device is None else _router(device, forward)
    )
    method = "spsa" if config.backend.gradient == "spsa" else "parameter-shift"
    passed = counter.table(forward)
    step = counter.table(
        trace_training_step(model, subject.ids, config.train.seed, config.train.batch_size)
    )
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

    def table(self, trace: Trace) -> Figures:
        """Return the figures of each stage and their total."""
        rows: dict[str, list[Figures]] = {stage: [] for stage in trace.stages}
        needed = shots_needed(trace, self.epsilon, self.delta)
        for charge, shots in zip(trace.charges, needed, strict=True):
            rows[charge.stage].append(self._figures(charge, shots))
        stages = {
            name: _joined(rows[name]) | {"success_probability": _success(trace, name)}
            for name in rows
        }
        total = _joined([row for part in rows.values() for row in part])
        chances: list[Any] = [stage["success_probability"] for stage in stages.values()]
        lowest = None if None in chances else min(chances, default=1.0)
        return {"stages": stages, "total": total | {"success_probability": lowest}}

    def _figures(self, charge: Charge, needed: int | None) -> Figures:
        circuits, cost = charge.circuits, count(charge.circuit)
        figures = {
            "qubits": cost.qubits,
            "depth": cost.depth,
            "circuits": circuits,
            "two_qubit_gates": circuits * cost.two_qubit_gates,
            "shots": circuits * (charge.shots or 0),
            "shots_needed": None if needed is None else circuits * needed,
            "values_sent": circuits * _angles(charge.circuit),
            "values_read": circuits // charge.settings * _numbers(charge),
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


def _numbers(charge: Charge) -> int:
    """Return how many numbers the stage takes from one row."""
    how, size = charge.call.postprocessing, charge.measurement.size(charge.circuit.qubits)
    if charge.calibrating:
        return size
    return 1 if how.single_shot or how.values is not None else how.signed or size


def _success(trace: Trace, stage: str) -> float | None:
    """Return the mean chance that a stage's states pass post-selection; None if it is unknown."""
    passed, circuits = 0.0, 0
    for charge in trace.at(stage):
        own = charge.stage == stage and not (charge.mitigating or charge.shifted)
        if own and charge.measurement.flags:
            if (chance := charge.success) is None or not charge.call.known:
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
    circuits = {charge.circuit for charge in trace.charges}
    if (gates := sum(count(circuit).two_qubit_gates for circuit in circuits)) > _MOST_ROUTED:
        raise LimitError(
            f"The distinct circuits have {gates:,} two-qubit gates, and at most {_MOST_ROUTED:,} "
            "are routed. Use a smaller model, or leave --device out."
        )
    return functools.cache(device.routed_cost)
