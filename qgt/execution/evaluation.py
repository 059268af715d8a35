"""Get a measurement's values from a backend, through whatever that backend can do, and bill it."""

import functools

import attrs
import numpy as np
import torch
from torch import Tensor

from qgt.circuit import Bindings, Circuit, lower
from qgt.errors import ConfigError, PluginError
from qgt.execution.backend import Backend, Job
from qgt.execution.bill import Bill, Charge
from qgt.execution.measurements import Expectations, Measurement, Probabilities, Statevector
from qgt.execution.settings import means, rotated, settings


@attrs.frozen(eq=False)
class Evaluator:
    """The settings of one call of `run`, kept for its backward pass.

    Attributes:
        generator: The source of each job's seed, if there are shots.
        gradient: The method that differentiates the call, if a gradient is wanted.
        shifted: Whether this evaluates gradient circuits.
    """

    name: str
    backend: Backend
    shots: int | None
    generator: np.random.Generator | None
    gradient: str | None
    stage: str
    bills: tuple[Bill, ...]
    shifted: bool = False

    def __call__(self, circuit: Circuit, measurement: Measurement, bindings: Bindings) -> Tensor:
        """Return (rows, numbers a row), and record the batch on the bills."""
        success = None
        if isinstance(measurement, Expectations) and measurement.flags:
            both = self._measure(circuit, _with_identity(measurement), bindings)
            values, success = both[:, :-1], both[:, -1:]
        else:
            values = self._measure(circuit, measurement, bindings)
            success = values if measurement.flags else None
        if self.bills:
            rows = len(values)
            charge = Charge(
                self.stage,
                self.name,
                self.gradient,
                self.shifted,
                circuit,
                measurement,
                bindings,
                rows * (len(settings(measurement)) if isinstance(measurement, Expectations) else 1),
                self.shots,
                None if success is None else float(success.detach().sum()) / rows,
            )
            for bill in self.bills:
                bill.record(charge)
        return values

    def _measure(self, circuit: Circuit, measurement: Measurement, bindings: Bindings) -> Tensor:
        can = self.backend.capabilities
        if self.shots is None:
            direct = type(measurement).__name__ in can.measurements
        else:
            direct = isinstance(measurement, Probabilities)
        if direct and (can.flags or not measurement.flags) and measurement != Probabilities(()):
            return self._execute(circuit, measurement, bindings)
        if isinstance(measurement, Expectations):
            return self._from_probabilities(circuit, measurement, bindings)
        if isinstance(measurement, Probabilities):
            return self._from_wider(circuit, measurement, bindings)
        raise ConfigError(
            f"Backend {self.name!r} gives no exact state vector, which this measurement needs. "
            "Set shots and measure probabilities or expectations, or use a simulator."
        )

    def _from_probabilities(
        self, circuit: Circuit, measurement: Expectations, bindings: Bindings
    ) -> Tensor:
        parts: list[Tensor] = []
        order: list[int] = []
        for setting in settings(measurement):
            outcomes = self._measure(*rotated(circuit, measurement, setting), bindings)
            if self.shots is None:
                parts.append(means(outcomes, measurement, setting))
            else:  # Whole counts add up exactly, so an eigenstate gives exactly 1.
                counts = (outcomes.double() * self.shots).round()
                parts.append((means(counts, measurement, setting) / self.shots).to(outcomes))
            order += setting.words
        return parts[0] if len(parts) == 1 else torch.cat(parts, -1)[:, np.argsort(order)]

    def _from_wider(
        self, circuit: Circuit, measurement: Probabilities, bindings: Bindings
    ) -> Tensor:
        if measurement.flags:
            joint = Probabilities((*measurement.flags, *measurement.qubits))
            return self._measure(circuit, joint, bindings)[:, : 2 ** len(measurement.qubits)]
        if not measurement.qubits:
            return self._measure(circuit, Probabilities(0), bindings).sum(-1, keepdim=True)
        state = self._measure(circuit, Statevector(), bindings)
        outcomes = torch.zeros(state.shape[-1], dtype=torch.int64, device=state.device)
        for qubit in measurement.qubits:
            bits = torch.arange(len(outcomes), device=state.device) >> circuit.qubits - 1 - qubit
            outcomes = 2 * outcomes + (bits & 1)
        chances = state.real.square() + state.imag.square()
        total = chances.new_zeros(len(chances), 2 ** len(measurement.qubits))
        return total.index_add(1, outcomes, chances)

    def _execute(self, circuit: Circuit, measurement: Measurement, bindings: Bindings) -> Tensor:
        can = self.backend.capabilities
        lowered = lower(circuit, can.operations, measurement.flags)
        job = Job(
            lowered.circuit,
            measurement,
            lowered.bind(bindings),
            self.shots,
            None if self.generator is None else int(self.generator.integers(2**31)),
            self.gradient if self.gradient in can.gradients and not self.shifted else None,
        )
        result = self.backend.execute(job)
        wanted = (bindings.rows, measurement.size(circuit.qubits))
        if not isinstance(result, Tensor) or result.shape != wanted:
            raise PluginError(
                f"Backend {self.name!r} returned {getattr(result, 'shape', type(result))} where a "
                f"tensor of shape {wanted} was due. Check it with: qgt conformance"
            )
        return result.to(bindings.weights.device, result_type(measurement, bindings))


def result_type(measurement: Measurement, bindings: Bindings) -> torch.dtype:
    """Return the dtype of a measurement's values."""
    real = bindings.weights.dtype
    return real.to_complex() if isinstance(measurement, Statevector) else real


@functools.lru_cache(maxsize=1024)
def _with_identity(measurement: Expectations) -> Expectations:
    """Add the word whose mean is the chance that all flags read 0."""
    identity = "I" * len(measurement.paulis[0])
    return attrs.evolve(measurement, paulis=(*measurement.paulis, identity))
