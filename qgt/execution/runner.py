"""`run`: the only way to a backend."""

import contextvars
import copy
import numbers
from collections.abc import Callable, Mapping
from typing import Any, Self

import attrs
import numpy as np
import torch
from torch import Tensor

from qgt.circuit import BASIS, Bindings, Circuit
from qgt.errors import CircuitError, ConfigError, LimitError, suggest
from qgt.execution.arguments import Inputs, bind
from qgt.execution.backend import Backend, described, make_backend
from qgt.execution.bill import Charge, open_bills
from qgt.execution.differentiation import EXACT, SHIFTS, differentiable, linked, own_gradients
from qgt.execution.evaluation import Evaluator, result_type
from qgt.execution.measurements import Measurement, Statevector
from qgt.noise import Noise, as_noise
from qgt.options import Choice

TRACER: contextvars.ContextVar[Callable[..., Tensor] | None] = contextvars.ContextVar(
    "tracer", default=None
)
"""Set during a dry run: it takes a runner, circuit, measurement and bindings, and gives rows."""


@attrs.frozen(eq=False)
class Recipe:
    """How a batch's results become a stage's numbers. See `Runner.scaled`."""

    scale: Tensor
    signed: int = 0
    values: Tensor | None = None
    per_success: bool = False


class Runner:
    """Where and how circuits run. Its arguments are those of `qgt.run`.

    With a seed, calls draw one after another from one stream, which the stages share.

    Attributes:
        stage_shots: Shots that replace `shots` in some stages, by full name or "*" for all
            others. The stages share this table, until one is given `shots` of its own.
    """

    def __init__(
        self,
        backend: Choice | Backend = "native",
        shots: int | None = None,
        seed: int | None = None,
        gradient: str | None = None,
        noise: Noise | Mapping[str, Any] | None = None,
    ) -> None:
        self.name, self.backend = make_backend(backend)
        self._shots = _whole(shots, "shots", least=1)
        self.stage = ""
        self.recipe: Recipe | None = None
        self.stage_shots: dict[str, int | None] = {}
        self.noise = self._simulable(as_noise(noise))
        self.gradient = self._method(gradient)
        self._stream = None if seed is None else np.random.default_rng(_whole(seed, "seed", 0))
        if shots is not None and not self.backend.capabilities.shots:
            raise ConfigError(f"Backend {self.name!r} draws no shots. Leave shots unset.")

    @property
    def shots(self) -> int | None:
        """The shots for each circuit of this runner's stage; None if it is exact."""
        return self.stage_shots.get(self.stage, self.stage_shots.get("*", self._shots))

    @shots.setter
    def shots(self, shots: int | None) -> None:
        self._shots, self.stage_shots = shots, {}

    def at(self, stage: str) -> Self:
        """Return a runner that bills its circuits to a part of this one's stage."""
        runner = copy.copy(self)
        runner.stage = f"{self.stage}.{stage}" if self.stage else stage
        return runner

    def with_shots(self, shots: int) -> Self:
        """Return a runner that draws this many shots. A gradient method that cannot is replaced."""
        if not self.backend.capabilities.shots:
            raise ConfigError(f"Backend {self.name!r} draws no shots. Use one that does.")
        runner = copy.copy(self)
        runner.shots = _whole(shots, "shots", least=1)
        runner.gradient = runner._method(
            None if self.gradient in self._own_gradients else self.gradient
        )
        return runner

    def scaled(self, scale: Tensor, *, signed: int = 0, values: Tensor | None = None) -> Self:
        """Return a runner whose caller multiplies each row's results by `scale`.

        No result changes: this only tells the bill and `qgt export` what the caller does.
        With `signed`, it subtracts the second half of the results from the first and keeps that
        many. With `values`, one for each outcome, it takes their mean.
        """
        runner = copy.copy(self)
        runner.recipe = Recipe(scale, signed, values)
        return runner

    def per_success(self) -> Self:
        """Return a runner whose caller divides expectations by the chance that the flags read 0.

        As with `scaled`, no result changes.
        """
        runner = copy.copy(self)
        runner.recipe = Recipe(torch.ones(()), per_success=True)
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
        if tracer := TRACER.get():
            values = bindings.unflatten(tracer(self, circuit, measurement, bindings))
        else:
            values = bindings.unflatten(self._rows(circuit, measurement, bindings, size))
        return values if values.is_complex() else values.to(dtype)

    def charge(self, circuit: Circuit, measurement: Measurement, circuits: int) -> None:
        """Bill that many runs of a circuit that is emulated, and so is neither bound nor run."""
        for bill in open_bills() if circuits else ():
            unbound = Bindings((), torch.empty(0), (0,))
            what = circuit, measurement, unbound, circuits, self.shots
            bill.record(Charge(self.stage or "run", self.name, None, False, *what, None))

    def _rows(
        self, circuit: Circuit, measurement: Measurement, bindings: Bindings, size: int
    ) -> Tensor:
        if not bindings.rows:
            empty = bindings.weights.new_zeros(0, size, dtype=result_type(measurement, bindings))
            return linked(empty, bindings)
        wanted = torch.is_grad_enabled() and any(g.requires_grad for g in bindings.groups)
        gradient = self._method(self.gradient) if wanted else None  # A stage's shots may differ.
        random = self.shots or self._trajectories or gradient == "spsa"
        evaluate = Evaluator(
            self.name,
            self.backend,
            self.shots,
            self.generator() if random else None,
            gradient,
            self.stage or "run",
            open_bills(),
            self.noise,
            referenced=bool(self.recipe and self.recipe.signed),
        )
        if not wanted:
            return evaluate.extrapolated(circuit, measurement, bindings)
        return differentiable(evaluate, circuit, measurement, bindings)

    @property
    def _trajectories(self) -> bool:
        return self.noise.on_gates and self.noise.trajectories is not None

    @property
    def _own_gradients(self) -> tuple[str, ...]:
        return own_gradients(self.backend.capabilities, self.noise)

    def _simulable(self, noise: Noise) -> Noise:
        can = self.backend.capabilities
        if noise.on_gates and not (can.noise and can.operations >= BASIS):
            raise ConfigError(
                f"{described(self.name, can)} simulates no gate noise of yours. Set depolarizing "
                "and damping to 0, or use a simulator that does, such as 'native'."
            )
        if noise.on_gates and noise.trajectories and not can.trajectories:
            raise ConfigError(
                f"Backend {self.name!r} runs no trajectories. Leave them unset, or use 'native'."
            )
        return noise

    def _method(self, gradient: str | None) -> str:
        if self._trajectories:
            methods, mode = SHIFTS, " with trajectories"
        elif self.shots is None:
            methods = (*self._own_gradients, *SHIFTS)
            gradient = None if gradient == EXACT else gradient
            mode = " under noise" if self.noise.on_gates else ""
        else:
            simulator = bool(self.backend.capabilities.measurements)
            methods, mode = (*SHIFTS, *[EXACT] * simulator), " with shots"
        if gradient is not None and gradient not in methods:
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
        if isinstance(measurement, Statevector) and self.noise:
            raise ConfigError("Noise leaves no state vector. Measure probabilities, or drop noise.")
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
    noise: Noise | Mapping[str, Any] | None = None,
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
        shots: Shots for each circuit; None for exact results, under noise too.
        seed: Makes shots repeatable on one backend and version. Without it they follow
            `torch.manual_seed`.
        gradient: "parameter-shift", "spsa" or one of the backend's own methods. The default is
            the backend's first, and sampled parameter shift with shots. "exact" pairs sampled
            values with exact gradients, which only a simulator can do.
        noise: A `Noise`, or a table of its keys.

    >>> from qgt import Expectations, Input, ops
    >>> flip = Circuit(1, [ops.RY(Input(0), 0)])
    >>> run(flip, Expectations(["Z"]), inputs=torch.tensor([[0.0], [torch.pi]]))
    tensor([[ 1.],
            [-1.]])
    """
    runner = Runner(backend, shots, seed, gradient, noise)
    return runner.run(circuit, measurement, inputs, weights, where)


def _whole(value: int | None, name: str, least: int) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ConfigError(f"{name} must be a whole number, not {value!r}.")
    if not least <= value < 2**63:
        raise ConfigError(f"{name} must be at least {least} and below 2^63, not {value}.")
    return int(value)
