"""A pass through a model that keeps every batch of circuits, and simulates only what it can."""

import math
from typing import Self

import attrs
import torch
from torch import Tensor, nn

from qgt.circuit import Bindings, Circuit
from qgt.errors import ConfigError, LimitError, suggest
from qgt.execution import Bill, Expectations, Measurement, Probabilities, Runner
from qgt.execution.bill import Charge
from qgt.execution.runner import TRACER, Recipe
from qgt.execution.settings import settings
from qgt.model import Encoded, Scorer, Scores

_MOST_WORK = 2**31  # Rows x amplitudes x operations that one pass simulates: a few seconds.
_MOST_QUBITS = 22
_MOST_PARAMETERS = 2**15
_MOST_RESULTS = 2**26


@attrs.define(eq=False)
class Batch:
    """One charge, with what the model made of it.

    Attributes:
        known: Whether its inputs are the model's own, with no stand-in before them.
        source: The circuit that the stage ran, before any folding. None if it was emulated,
            or is a calibration.
        moving: The input groups that need a gradient; the weights are group -1.
        recipe: How its results become the stage's numbers, if the stage says so.
        values: Its results (rows, numbers), if it was simulated.
        kept: Each row's chance that all flags read 0, for simulated expectations.
    """

    charge: Charge
    known: bool
    source: Circuit | None = None
    moving: tuple[int, ...] = ()
    recipe: Recipe | None = None
    values: Tensor | None = None
    kept: Tensor | None = None

    @property
    def draws(self) -> bool:
        """Whether the stage uses single outcomes, as a search does, and not their chances."""
        raw = self.recipe is None and isinstance(self.charge.measurement, Probabilities)
        return raw and self.charge.stage.endswith("selector") and not self.charge.mitigating

    def scales(self) -> Tensor:
        """Return the factor of each row that was run, (rows,); a single 1 if there is none."""
        if self.recipe is None:
            return torch.ones(1)
        return self.charge.bindings.flatten(self.recipe.scale.detach()[..., None]).squeeze(-1)


class Trace(Bill):
    """A bill that keeps its batches. One too large to simulate gets random stand-in results.

    Args:
        ideal: Whether to simulate without the model's shots and noise.

    Attributes:
        complete: Whether every circuit so far was simulated.
        tests: The circuits behind the scores so far, which hold their scales.
    """

    def __init__(self, *, ideal: bool = False) -> None:
        super().__init__()
        self.batches: list[Batch] = []
        self.tests: list[Encoded] = []
        self.complete, self._ideal, self._work = True, ideal, float(_MOST_WORK)

    def __enter__(self) -> Self:
        self._token = TRACER.set(self._run)
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        TRACER.reset(self._token)
        super().__exit__()

    def record(self, charge: Charge) -> None:
        """Add a batch. After a stand-in, no chance of success is the model's own."""
        super().record(charge)
        self.batches.append(Batch(charge, known=self.complete))
        if not self.complete:
            self.stages[charge.stage].success_probability = None

    def at(self, stage: str | None) -> list[Batch]:
        """Return the batches of the stages whose names hold these dotted parts; all for None."""
        if not self.batches:
            raise ConfigError("This model runs no circuits. Choose a quantum one, such as tiny.")
        parts = set(stage.split(".") if stage else [])
        found = [batch for batch in self.batches if parts <= set(batch.charge.stage.split("."))]
        if not found:
            hint = suggest(str(stage), self.stages, "Stages")
            raise ConfigError(f"No circuit runs in a stage {stage!r}. {hint}")
        return found

    def _run(
        self, runner: Runner, circuit: Circuit, measurement: Measurement, bindings: Bindings
    ) -> Tensor:
        size, start, known = measurement.size(circuit.qubits), len(self.batches), self.complete
        if (results := math.prod(bindings.shape) * size) > _MOST_RESULTS:
            raise LimitError(
                f"Stage {runner.stage} reads {results:,} numbers at once, and at most "
                f"{_MOST_RESULTS:,} can be counted. Use a smaller model."
            )
        simulator = Runner().at(runner.stage) if self._ideal else runner
        values = kept = None
        if (work := _work(simulator, circuit, bindings)) <= self._work:
            self._work -= work
            values, kept = _simulate(simulator, circuit, measurement, bindings)
        else:
            self.complete = False
            self.record(_unrun(simulator, circuit, measurement, bindings))
        tests = (Recipe(test.scale) for test in self.tests[::-1] if test.circuit == circuit)
        recipe = runner.recipe or next(tests, None)
        if recipe and recipe.per_success:
            chances = torch.full((bindings.rows,), math.nan) if kept is None else kept
            recipe = Recipe(bindings.unflatten(1 / chances.unsqueeze(-1)).squeeze(-1))
        groups = {number: bindings.groups[number] for number in circuit.widths}
        moving = {n: g for n, g in groups.items() if g.requires_grad and torch.is_grad_enabled()}
        for batch in self.batches[start:]:
            if batch.charge.bindings.shape == bindings.shape:
                batch.charge = attrs.evolve(batch.charge, measurement=measurement)
                batch.known, batch.source, batch.moving = known, circuit, tuple(moving)
                batch.recipe, batch.values, batch.kept = recipe, values, kept
        if values is None:
            values = torch.rand(bindings.rows, size, dtype=bindings.weights.dtype) / size
        return values + sum(group.flatten()[:0].sum() for group in moving.values())


def trace(
    model: nn.Module, ids: Tensor, seed: int, *, training: bool = False, ideal: bool = False
) -> Trace:
    """Pass (batch, tokens) through a model.

    With `training`, the batches say which of their inputs need a gradient. None is computed.
    """
    bill = Trace(ideal=ideal)

    def keep_test(_: nn.Module, __: object, scores: Scores) -> None:
        bill.tests += [] if scores.test is None else [scores.test]

    hooks = [m.register_forward_hook(keep_test) for m in model.modules() if isinstance(m, Scorer)]
    no_tape = torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda _: torch.empty(0))
    with bill, torch.random.fork_rng(devices=[]), torch.set_grad_enabled(training), no_tape:
        torch.manual_seed(seed)
        model.train(training)(ids)
    for hook in hooks:
        hook.remove()
    return bill


def _work(runner: Runner, circuit: Circuit, bindings: Bindings) -> float:
    noise, steps = runner.noise, len(circuit.operations)
    qubits = circuit.qubits * (2 if noise.on_gates and not noise.trajectories else 1)
    parameters = sum(len(op.parameters) for op in circuit.operations)
    if bindings.rows and (qubits > _MOST_QUBITS or parameters > _MOST_PARAMETERS):
        return math.inf
    if noise.on_gates or len(noise.extrapolation) > 1:  # It is then run gate by gate.
        steps = (steps + 2 * parameters) * sum(noise.extrapolation) * (noise.trajectories or 1)
    return float(bindings.rows * steps << qubits)


@torch.no_grad()
def _simulate(
    runner: Runner, circuit: Circuit, measurement: Measurement, bindings: Bindings
) -> tuple[Tensor, Tensor | None]:
    size = measurement.size(circuit.qubits)
    if not (isinstance(measurement, Expectations) and measurement.flags):
        return runner._rows(circuit, measurement, bindings, size), None
    both = attrs.evolve(measurement, paulis=(*measurement.paulis, "I" * circuit.qubits))
    rows = runner._rows(circuit, both, bindings, size + 1)
    return rows[:, :-1], rows[:, -1]


def _unrun(
    runner: Runner, circuit: Circuit, measurement: Measurement, bindings: Bindings
) -> Charge:
    if runner.noise.mitigation != "none":
        raise LimitError(
            f"Stage {runner.stage} is too large to simulate, and mitigation is counted only by "
            "running it. Set noise.mitigation=none, or use a smaller model."
        )
    each = len(settings(measurement)) if isinstance(measurement, Expectations) else 1
    what = circuit, measurement, bindings, bindings.rows * each, runner.shots
    return Charge(runner.stage, runner.name, None, False, *what, None, runner.noise or None)
