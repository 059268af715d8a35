"""T gates, physical qubits and time on a surface code, by Microsoft's resource estimator."""

import functools
import math
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from qgt.circuit import Circuit, Operation, count, lower
from qgt.errors import ConfigError, LimitError, PluginError
from qgt.execution import Charge, CostModel
from qgt.options import within

_MOST_GATES = 1_000_000


@attrs.frozen(kw_only=True)
class SurfaceCode(CostModel):
    """The fault-tolerant machine with the fewest physical qubits that runs each circuit.

    Attributes:
        error_rate: The chance that a physical gate or measurement fails.
        gate_nanoseconds: The time of a physical gate.
        measurement_nanoseconds: The time of a physical measurement.
        error_budget: The chance allowed that one shot goes wrong.
    """

    largest = ("physical_qubits", "t_gates_per_shot", "seconds_per_shot")

    error_rate: float = attrs.field(default=1e-3, validator=within(0, 0.01, exclusive=True))
    gate_nanoseconds: int = attrs.field(default=50, validator=within(1, 10**9))
    measurement_nanoseconds: int = attrs.field(default=100, validator=within(1, 10**9))
    error_budget: float = attrs.field(default=0.01, validator=within(0, 1, exclusive=True))

    @property
    def remarks(self) -> Sequence[str]:
        return (
            f"By Microsoft's estimator (qdk), for physical errors of {self.error_rate:g}, gates of "
            f"{self.gate_nanoseconds} ns and a chance of {self.error_budget:g} that a shot fails. "
            "It takes the fewest qubits, and runs shots one after another. No such machine exists.",
        )

    def price(self, charge: Charge) -> Mapping[str, float | None]:
        qubits, t_gates, seconds = _estimate(self, _logical_counts(charge.circuit))
        shots = None if charge.shots is None else charge.circuits * charge.shots
        return {
            "t_gates": shots and shots * t_gates,
            "physical_qubits": qubits,
            "seconds": shots and shots * seconds,
            "t_gates_per_shot": t_gates,
            "seconds_per_shot": seconds,
        }


@functools.lru_cache(maxsize=256)
def _logical_counts(circuit: Circuit) -> tuple[tuple[str, int], ...]:
    """Count what is not a Clifford gate. A symbol's angle is arbitrary, and every qubit is read."""
    cost = count(circuit)
    if (gates := cost.one_qubit_gates + cost.two_qubit_gates) > _MOST_GATES:
        raise LimitError(
            f"A circuit has {gates:,} gates, and the surface code is estimated for at most "
            f"{_MOST_GATES:,}. Use a smaller model."
        )
    layers, rotated, rotations, t_gates = [0] * circuit.qubits, set(), 0, 0
    for op in (op for op in lower(circuit).circuit.operations if op.qubits):
        eighths = _eighths(op)
        layer = max(layers[qubit] for qubit in op.qubits) + (eighths is None or eighths % 2)
        for qubit in op.qubits:
            layers[qubit] = layer
        if eighths is None:
            rotations += 1
            rotated.add(layer)
        else:
            t_gates += eighths % 2
    return (
        ("numQubits", circuit.qubits),
        ("tCount", t_gates),
        ("rotationCount", rotations),
        ("rotationDepth", len(rotated)),
        ("measurementCount", circuit.qubits),
    )


def _eighths(op: Operation) -> int | None:
    """Return a gate's angle in eighths of a turn, if that is whole. A T gate's is odd."""
    if not op.parameters:
        return int(op.name in ("T", "Tdg"))
    if not isinstance(angle := op.parameters[0], float):
        return None
    eighths = angle / (math.pi / 4)
    return round(eighths) if math.isclose(eighths, round(eighths), abs_tol=1e-9) else None


@functools.lru_cache(maxsize=256)
def _estimate(model: SurfaceCode, counts: tuple[tuple[str, int], ...]) -> tuple[int, int, float]:
    """Return the physical qubits, and the T gates and seconds of one shot."""
    qdk = _import_qdk()
    models = qdk.qre.models
    machine = models.GateBased(
        error_rate=model.error_rate,
        gate_time=model.gate_nanoseconds,
        measurement_time=model.measurement_nanoseconds,
    )
    designs = qdk.qre.estimate(
        qdk.qre.application.QSharpApplication(qdk.estimator.LogicalCounts(dict(counts))),
        machine,
        models.SurfaceCode.q() * models.RoundBasedFactory.q(use_cache=False),
        max_error=model.error_budget,
    )
    if not designs:
        raise LimitError(
            "The estimator finds no surface code that runs this circuit within the error budget. "
            "Lower costs.surface-code.error_rate, or raise its error_budget."
        )
    best = min(designs, key=lambda design: design.qubits)
    each = best.properties.get(qdk.qre.property_keys.NUM_TS_PER_ROTATION, 0)
    t_gates = dict(counts)["tCount"] + each * dict(counts)["rotationCount"]
    return best.qubits, t_gates, best.runtime * 1e-9


def _import_qdk() -> Any:
    """Import qdk with its telemetry off. It reads that setting once, when it is imported."""
    if getattr(sys.modules.get("qdk.telemetry"), "TELEMETRY_ENABLED", False):
        raise ConfigError(
            "qdk was imported with its telemetry on, and would report this estimate. Set "
            "QDK_PYTHON_TELEMETRY=none before importing it."
        )
    os.environ["QDK_PYTHON_TELEMETRY"] = "none"
    try:
        import qdk.estimator
        import qdk.qre.application
        import qdk.qre.models
        import qdk.qre.property_keys
    except ImportError as error:
        raise PluginError(
            f"The cost 'surface-code' needs a package that does not import ({error}). "
            "Run: pip install qdk"
        ) from error
    return qdk
