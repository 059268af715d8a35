"""`run`: the only way to a backend."""

import copy
import numbers
from typing import Self

import numpy as np
import torch
from torch import Tensor

from qgt.circuit import Bindings, Circuit, lower
from qgt.errors import CircuitError, ConfigError, LimitError, suggest
from qgt.execution.amplitude_shift import with_singular_gradients
from qgt.execution.arguments import Inputs, bind
from qgt.execution.backend import Backend, make_backend
from qgt.execution.bill import open_bills
from qgt.execution.evaluation import Evaluator, result_type
from qgt.execution.measurements import Measurement, Statevector
from qgt.execution.shift import parameter_shift, shiftable
from qgt.options import Choice

_SHIFT = "parameter-shift"


class Runner:
    """Where and how circuits run. Its arguments are those of `qgt.run`.

    With a seed, calls draw one after another from one stream, which the stages share.
    """

    def __init__(
        self,
        backend: Choice | Backend = "native",
        shots: int | None = None,
        seed: int | None = None,
        gradient: str | None = None,
    ) -> None:
        self.name, self.backend = make_backend(backend)
        self.shots = _whole(shots, "shots", least=1)
        self.gradient = self._method(gradient)
        self.stage = ""
        self._stream = None if seed is None else np.random.default_rng(_whole(seed, "seed", 0))
        if shots is not None and not self.backend.capabilities.shots:
            raise ConfigError(f"Backend {self.name!r} draws no shots. Leave shots unset.")

    def at(self, stage: str) -> Self:
        """Return a runner that bills its circuits to a part of this one's stage."""
        runner = copy.copy(self)
        runner.stage = f"{self.stage}.{stage}" if self.stage else stage
        return runner

    def generator(self) -> np.random.Generator:
        """Return a new generator, seeded from this runner's stream or else from torch's."""
        if self._stream is None:
            return np.random.default_rng(int(torch.randint(2**62, (), device="cpu")))
        return np.random.default_rng(self._stream.integers(2**62))

    def run(
        self,
        circuit: Circuit,
        measurement: Measurement,
        inputs: Inputs = None,
        weights: Tensor | None = None,
        where: Tensor | None = None,
    ) -> Tensor:
        """Run a batch, as `qgt.run` does."""
        size = self._check(circuit, measurement)
        bindings, dtype = bind(circuit, inputs, weights, where)
        values = bindings.unflatten(self._rows(circuit, measurement, bindings, size))
        return values if values.is_complex() else values.to(dtype)

    def _rows(
        self, circuit: Circuit, measurement: Measurement, bindings: Bindings, size: int
    ) -> Tensor:
        if not bindings.rows:
            empty = bindings.weights.new_zeros(0, size, dtype=result_type(measurement, bindings))
            return _linked(empty, bindings)
        wanted = torch.is_grad_enabled() and any(g.requires_grad for g in bindings.groups)
        evaluate = Evaluator(
            self.name,
            self.backend,
            self.shots,
            None if self.shots is None else self.generator(),
            self.gradient if wanted else None,
            self.stage or "run",
            open_bills(),
        )
        if not wanted:
            return evaluate(circuit, measurement, bindings)
        can = self.backend.capabilities
        if self.gradient == _SHIFT:
            values = parameter_shift(evaluate, circuit, measurement, bindings)
            lowered = lower(circuit, shiftable(can.operations))
        else:
            values = evaluate(circuit, measurement, bindings)
            lowered = lower(circuit, can.operations, measurement.flags if can.flags else ())
        values = with_singular_gradients(values, evaluate, circuit, measurement, bindings, lowered)
        return values if values.requires_grad else _linked(values, bindings)

    def _method(self, gradient: str | None) -> str:
        own = self.backend.capabilities.gradients
        methods = (*own, _SHIFT) if self.shots is None else (_SHIFT,)
        if gradient is not None and gradient not in methods:
            mode = "" if self.shots is None else " with shots"
            raise ConfigError(
                f"Backend {self.name!r} has no gradient {gradient!r}{mode}. "
                f"{suggest(str(gradient), methods)}"
            )
        return gradient or methods[0]

    def _check(self, circuit: Circuit, measurement: Measurement) -> int:
        if not isinstance(circuit, Circuit) or not isinstance(measurement, Measurement):
            raise CircuitError(
                "run takes a Circuit and one of Expectations(...), Probabilities(...) and "
                f"Statevector(), not a {type(circuit).__name__} and {measurement!r}."
            )
        if isinstance(measurement, Statevector) and self.shots is not None:
            raise ConfigError("Shots give no state vector. Leave shots unset to read one.")
        most = self.backend.capabilities.max_qubits
        if most is not None and circuit.qubits > most:
            raise LimitError(
                f"Backend {self.name!r} takes at most {most} qubits, and this circuit has "
                f"{circuit.qubits}. Use a smaller circuit or another backend."
            )
        return measurement.size(circuit.qubits)


def run(
    circuit: Circuit,
    measurement: Measurement,
    *,
    inputs: Inputs = None,
    weights: Tensor | None = None,
    where: Tensor | None = None,
    backend: Choice | Backend = "native",
    shots: int | None = None,
    seed: int | None = None,
    gradient: str | None = None,
) -> Tensor:
    """Run `circuit` on a batch and return (..., numbers a row), differentiable in torch.

    Args:
        circuit: The template.
        measurement: What to read.
        inputs: (..., inputs), or a tuple with one such tensor for each group of inputs. Their
            leading shapes broadcast. The result has their dtype, or float64 if they have none.
        weights: (weights,).
        where: Booleans that broadcast to the batch. Other rows are not run or billed, and give 0.
        backend: A name, a table of a name and options, or a `Backend`.
        shots: Shots for each circuit; None for exact results.
        seed: Makes shots repeatable on one backend and version. Without it they follow
            `torch.manual_seed`.
        gradient: "parameter-shift" or one of the backend's own methods. The default is the
            backend's first, and sampled parameter shift with shots.

    >>> from qgt import Expectations, Input, ops
    >>> flip = Circuit(1, [ops.RY(Input(0), 0)])
    >>> run(flip, Expectations(["Z"]), inputs=torch.tensor([[0.0], [torch.pi]]))
    tensor([[ 1.],
            [-1.]])
    """
    return Runner(backend, shots, seed, gradient).run(circuit, measurement, inputs, weights, where)


def _linked(values: Tensor, bindings: Bindings) -> Tensor:
    """Return values that no tensor affects, such that a backward pass gives those tensors zero."""
    return values + sum(group.flatten()[:0].sum() for group in bindings.groups)


def _whole(value: int | None, name: str, least: int) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ConfigError(f"{name} must be a whole number, not {value!r}.")
    if not least <= value < 2**63:
        raise ConfigError(f"{name} must be at least {least} and below 2^63, not {value}.")
    return int(value)
