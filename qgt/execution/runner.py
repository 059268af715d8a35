"""`run`: the only way to a backend."""

import copy
import numbers
from collections.abc import Mapping
from typing import Any, Self

import attrs
import numpy as np
import torch
from torch import Tensor

from qgt.circuit import BASIS, Bindings, Circuit
from qgt.circuit.entanglers import with_marks, without_entanglers
from qgt.errors import CircuitError, ConfigError, LimitError, suggest
from qgt.execution.arguments import Inputs, bind
from qgt.execution.backend import Backend, described, make_backend
from qgt.execution.bill import Charge, open_bills
from qgt.execution.calls import Call, Postprocessing, declared
from qgt.execution.controls import Controls, as_controls, control_of, in_force
from qgt.execution.differentiation import EXACT, SHIFTS, differentiable, linked, own_gradients
from qgt.execution.draws import draw_seed
from qgt.execution.dry_run import open_dry_run
from qgt.execution.evaluation import Evaluator, result_type
from qgt.execution.measurements import Measurement, Statevector
from qgt.execution.transforms import full_precision, opaque
from qgt.noise import Noise, as_noise
from qgt.options import Choice


class Runner:
    """Runs circuits on one backend with fixed settings, and bills them to a stage of a model.

    Args:
        backend, shots, gradient, noise: As for `qgt.run`.
        seed: Starts one random stream, from which all calls of all stages draw in turn.
        controls: A `Controls`, or a table of its keys, to apply to every call.

    Attributes:
        stage_shots: Shots that replace `shots` in some stages, by full name or "*" for all
            others. The stages share this table, until one is given `shots` of its own.
        trainable: Whether unmarked gates may be entanglers. In a model, that is the family "pqc".

    Raises:
        ConfigError: If the backend is unknown, or cannot serve these settings.
    """

    def __init__(
        self,
        backend: Choice | Backend = "native",
        shots: int | None = None,
        seed: int | None = None,
        gradient: str | None = None,
        noise: Noise | Mapping[str, Any] | None = None,
        *,
        controls: Controls | Mapping[str, Any] | None = None,
    ) -> None:
        self.name, self.backend = make_backend(backend)
        self._shots = _whole(shots, "shots", least=1)
        self.stage, self.trainable, self.controls = "", True, as_controls(controls)
        self.postprocessing = Postprocessing()
        self._used: set[str] = set()  # The stages that have run circuits. All copies share it.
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

    @property
    def used(self) -> bool:
        """Whether this stage, or a part of it, has ever been asked to run circuits."""
        part = f"{self.stage}." if self.stage else ""
        return self.stage in self._used or any(used.startswith(part) for used in tuple(self._used))

    def at(self, stage: str) -> Self:
        """Return a runner that bills its circuits to a part of this one's stage, named `stage`."""
        runner = copy.copy(self)
        runner.stage = f"{self.stage}.{stage}" if self.stage else stage
        return runner

    def with_shots(self, shots: int) -> Self:
        """Return a runner that draws `shots` shots, with a gradient method that allows shots."""
        if not self.backend.capabilities.shots:
            raise ConfigError(f"Backend {self.name!r} draws no shots. Use one that does.")
        runner = copy.copy(self)
        runner.shots = _whole(shots, "shots", least=1)
        runner.gradient = runner._method(
            None if self.gradient in self._own_gradients else self.gradient
        )
        return runner

    def scaled(
        self, scale: Tensor | float, *, signed: int = 0, values: Tensor | None = None
    ) -> Self:
        """Return a runner that records how its caller turns the results into numbers.

        No result changes. The record makes exports and the estimate of the shots needed right.

        Args:
            scale: The factor by which the caller multiplies each row's results.
            signed: If not 0, the caller subtracts the second half of the results from the first,
                and keeps this many numbers.
            values: A value for each outcome, if the caller takes their mean.
        """
        return self._declaring(scale=torch.as_tensor(scale), signed=signed, values=values)

    def per_success(self) -> Self:
        """Return a runner whose caller divides its results by the chance that the flags read 0.

        As with `scaled`, no result changes.
        """
        return self._declaring(per_success=True)

    def single_shot(self) -> Self:
        """Return a runner whose caller uses one outcome of each circuit, as a search does.

        Where the stage has shots, each circuit draws one, and only read-out calibration draws them
        all. In exact mode the caller gets each outcome's chance, and draws for itself.
        """
        return self._declaring(single_shot=True)

    def _declaring(self, **changes: Any) -> Self:
        runner = copy.copy(self)
        runner.postprocessing = attrs.evolve(self.postprocessing, **changes)
        return runner

    def _marked(self, circuit: Circuit, flags: tuple[int, ...]) -> Circuit:
        """Return `circuit` with its entanglers marked, if a control may remove them anywhere.

        Its `flags` must read 0. The marks stay right when a later stage extends and runs it.
        """
        if not any(controls.unentangled for controls in in_force(self.controls)):
            return circuit
        return with_marks(circuit, flags, trainable=self.trainable)

    def generator(self) -> np.random.Generator:
        """Return a new generator, seeded from this runner's stream or else from torch's."""
        return np.random.default_rng(draw_seed(self._stream, self.stage))

    @opaque()
    @full_precision
    def run(
        self,
        circuit: Circuit,
        measurement: Measurement,
        inputs: Inputs = None,
        weights: Tensor | None = None,
        where: Tensor | None = None,
    ) -> Tensor:
        """Run a batch with this runner's settings, and return (..., numbers a row).

        Args:
            circuit, measurement, inputs, weights, where: As for `qgt.run`.
        """
        self._used.add(self.stage)
        stage = self.stage or "run"
        control = control_of(stage, self.controls)
        runner = self._truncating(control.bond) if control and control.bond else self
        size = runner._check(circuit, measurement)
        bindings, dtype = bind(circuit, inputs, weights, where)
        postprocessing = declared(self.postprocessing, circuit)
        if control and control.unentangled:
            circuit = without_entanglers(self._marked(circuit, measurement.flags))
        call = Call(
            stage=stage,
            circuit=circuit,
            measurement=measurement,
            bindings=bindings,
            postprocessing=postprocessing,
        )
        if not bindings.rows:
            empty = bindings.weights.new_zeros(0, size, dtype=result_type(measurement, bindings))
            rows = linked(empty, bindings)
        elif control and not control.runs_circuits:
            rows = linked(control.results(call), bindings)
            call.results = rows.detach()
        elif dry_run := open_dry_run():
            rows = dry_run.answer(call, runner._evaluator(call), _rows)
        else:
            rows = _rows(runner._evaluator(call), call)
        for bill in open_bills():
            bill._answered(call, control)
        values = bindings.unflatten(rows)
        return values if values.dtype == dtype or values.is_complex() else values.to(dtype)

    def charge(self, circuit: Circuit, measurement: Measurement, circuits: int) -> None:
        """Bill `circuits` runs of an emulated `circuit` and its `measurement`, running nothing."""
        self._used.add(self.stage)
        stage = self.stage or "run"
        control = control_of(stage, self.controls)
        if control and (control.bond or not control.runs_circuits):
            raise ConfigError(
                f"Stage {stage} is emulated, so it runs no circuit that a control could change. "
                "Turn its emulation off, or name only other stages in the controls."
            )
        call = Call(
            stage=stage,
            circuit=circuit,
            measurement=measurement,
            bindings=Bindings((), torch.empty(0), (0,)),
            postprocessing=self.postprocessing,
        )
        for bill in open_bills() if circuits else ():
            bill.record(
                Charge(
                    call=call,
                    backend=self.name,
                    circuit=circuit,
                    measurement=measurement,
                    bindings=call.bindings,
                    circuits=circuits,
                    shots=self._shots_of(call),
                )
            )

    def _evaluator(self, call: Call) -> Evaluator:
        wanted = torch.is_grad_enabled() and any(g.requires_grad for g in call.bindings.groups)
        gradient = self._method(self.gradient) if wanted else None  # A stage's shots may differ.
        random = self.shots or self._trajectories or gradient == "spsa"
        return Evaluator(
            call=call,
            name=self.name,
            backend=self.backend,
            shots=self._shots_of(call),
            calibration_shots=self.shots,
            generator=self.generator() if random else None,
            gradient=gradient,
            bills=open_bills(),
            noise=self.noise,
        )

    def _shots_of(self, call: Call) -> int | None:
        return 1 if self.shots and call.postprocessing.single_shot else self.shots

    def _truncating(self, bond: int) -> Self:
        """Return this runner on matrix-product states of that bond dimension."""
        runner = copy.copy(self)
        runner.name, runner.backend = make_backend({"name": "mps", "bond": bond})
        runner.noise = runner._simulable(self.noise)
        own = self.gradient in self._own_gradients
        runner.gradient = runner._method(None if own else self.gradient)
        return runner

    @property
    def _trajectories(self) -> bool:
        return self.noise.on_gates and self.noise.trajectories is not None

    @property
    def _own_gradients(self) -> tuple[str, ...]:
        return own_gradients(self.backend.capabilities, self.noise)

    def _simulable(self, noise: Noise) -> Noise:
        can = self.backend.capabilities
        if noise.on_gates and can.bond and not can.noise:
            raise ConfigError(
                f"Backend {self.name!r} simulates no gate noise on truncated states. Leave "
                "backend.bond and the control bond unset, or keep only read-out errors."
            )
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


@opaque()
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
        circuit: The circuit.
        measurement: What to read: `Expectations`, `Probabilities` or `Statevector`.

    Raises:
        CircuitError: If the measurement or the values do not fit the circuit.
        ConfigError: If the backend is unknown, or cannot serve these settings.
        LimitError: If the circuit is too large for the backend, or would pass its budget.

    >>> from qgt import Expectations, Input, ops
    >>> flip = Circuit(1, [ops.RY(Input(0), 0)])
    >>> run(flip, Expectations(["Z"]), inputs=torch.tensor([[0.0], [torch.pi]]))
    tensor([[ 1.],
            [-1.]])
    """
    runner = Runner(backend, shots, seed, gradient, noise)
    return runner.run(circuit, measurement, inputs, weights, where)


def _rows(evaluate: Evaluator, call: Call) -> Tensor:
    """Run a call, with a backward pass if the evaluator has a gradient method."""
    job = call.circuit, call.measurement, call.bindings
    rows = differentiable(evaluate, *job) if evaluate.gradient else evaluate.extrapolated(*job)
    call.results = rows.detach()
    return rows


def _whole(value: int | None, name: str, least: int) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ConfigError(f"{name} must be a whole number, not {value!r}.")
    if not least <= value < 2**63:
        raise ConfigError(f"{name} must be at least {least} and below 2^63, not {value}.")
    return int(value)
