"""What a component says of itself is true."""

import json
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from qgt import Bill
from qgt.execution import Call, Controls, Trace
from qgt.model import resolve_choice
from qgt.registry import installed
from qgt_conformance.component_subject import (
    ComponentSubject,
    expect_same,
    gradients,
    output,
    tokens,
)
from qgt_conformance.verdicts import expect, requires

_NUDGE = 1e-6


def check_family(subject: ComponentSubject) -> None:
    """A quantum component names a classical twin, and runs circuits unless it emulates them."""
    probe = subject.probe()
    part = probe.component
    expect(part.family in ("classical", "pqc", "qla"), f"{part.family!r} is not a family.")
    for name in part.circuit_parameters:
        part.get_parameter(name)
    if part.family == "classical":
        return
    expect(part.twin, "A quantum component must name its classical twin.")
    twin = installed().get(subject.slot, str(part.twin))
    expect(twin.family == "classical", f"Its twin {part.twin!r} is not classical.")
    resolve_choice(subject.slot, part.twin_choice())
    with Bill() as bill:
        output(probe, tokens(1))
    billed = any(stage.split(".")[0] == subject.slot for stage in bill.stages)
    expect(billed or part.emulates, "It ran no circuit. Use site.runner, or declare `emulates`.")


def check_options(subject: ComponentSubject) -> None:
    """Its options come back unchanged from a stored config."""
    table = resolve_choice(subject.slot, subject.choice)
    stored = json.loads(json.dumps({k: v for k, v in table.items() if v is not None}))
    again = resolve_choice(subject.slot, stored)
    expect(again == table, f"The options {table} came back as {again}.")


def check_scale(subject: ComponentSubject) -> None:
    """No score or keep weight moves with a circuit's result by more than its declared scale."""
    requires(
        subject.slot in ("scorer", "selector"),
        "Only scores and keep weights can be traced to single circuits.",
    )
    subject.require_exact()
    probe, visible = subject.probe(causal=False), torch.ones(1, 2, 3, 3, dtype=torch.bool)
    q, k = (3 * tokens(2, 3, 2, seed)[None] for seed in range(2))

    def scores() -> Tensor:
        torch.default_generator.manual_seed(1)
        part = probe.component
        table: Tensor = (
            part(q, k).at(visible)
            if subject.slot == "scorer"
            else part(probe.scorer(q, k), visible)
        )
        return table.double()

    with torch.no_grad(), Trace() as trace:
        exact = scores()
    for place, call in enumerate(trace.calls):
        how, results = call.postprocessing, call.results
        own = call.stage.split(".")[0] == subject.slot and call.bindings.shape == exact.shape
        if results is None or not own or how.single_shot:
            continue
        most = call.bindings.unflatten(call.scales.abs()[:, None]).squeeze(-1)
        most = most * (1 if how.values is None else how.values.abs().max())
        for column in range(min(results.shape[1], 16)):
            answers = [other.results for other in trace.calls]
            answers[place] = results + _NUDGE * (torch.arange(results.shape[1]) == column)
            with torch.no_grad(), Controls(replace={"*": _in_turn(answers)}):
                slopes = (scores() - exact).abs() / _NUDGE
            worst = (slopes - 1.01 * most).argmax()
            slope, declared = float(slopes.flatten()[worst]), float(most.flatten()[worst])
            expect(
                slope <= 1.01 * declared + 1e-6,
                f"An output changes {slope:.3g} times as much as its circuit's result, but its "
                f"declared scale is {declared:.3g}, so too few shots would be asked for. Run the "
                "circuit with self.site.runner.scaled(factor).run(...).",
            )


def check_single_shot(subject: ComponentSubject) -> None:
    """Where it declares one shot a circuit, it draws an outcome and makes no use of the chances."""
    subject.require_exact()
    probe, x = subject.probe(), tokens(1)
    with torch.no_grad(), Trace() as trace:
        exact = output(probe, x)
    drawn = [call.postprocessing.single_shot for call in trace.calls]
    requires(any(drawn), "It declares no circuit as single-shot.")
    answers = [call.results for call in trace.calls]
    for place, rows in enumerate(answers):
        if drawn[place] and rows is not None:  # Too small a change to alter any draw.
            answers[place] = rows * (1 + _NUDGE * torch.arange(1, rows.shape[1] + 1).to(rows).sin())
    with torch.no_grad(), Controls(replace={"*": _in_turn(answers)}):
        moved = output(probe, x)
    expect(
        (moved - exact).abs().max() < _NUDGE / 1e4,
        "Its output follows the chances of a circuit that it runs with single_shot(), and one shot "
        "cannot give those. Draw one outcome, or leave single_shot() out.",
    )


def _in_turn(answers: Iterable[Any]) -> Callable[[Call], Tensor]:
    remaining = iter(answers)
    return lambda _: next(remaining)


def check_twin(subject: ComponentSubject) -> None:
    """With its twin's parameters it gives its twin's values and gradients, at zero too."""
    for width in (4, 6):
        probe = subject.probe(width=width)
        requires(probe.component.equals_twin, "It does not declare `equals_twin`.")
        choice = probe.component.twin_choice()
        twin = subject.probe(width=width, **{subject.slot: choice})  # type: ignore[arg-type]
        x = tokens(2, width - 1, width)
        x[1, 1], x[1, 2, 2:] = 0, 0
        with torch.no_grad():
            for parameter in twin.component.parameters():
                if width == 6:
                    parameter.normal_()
                if parameter.ndim == 2:
                    parameter[:, 1] = 0
        probe.component.load_state_dict(twin.component.state_dict(), strict=False)
        expect_same(output(probe, x), output(twin, x), f"Against its twin at width {width}")
        want = gradients(twin, x)
        for name, got in gradients(probe, x).items():
            expect(name in want, f"Its twin has no parameter {name}, so cannot be equal to it.")
            expect_same(got, want[name], f"The gradient of {name} against its twin's")
