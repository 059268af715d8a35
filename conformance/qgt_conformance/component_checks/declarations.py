"""What a component says of itself is true."""

import json

import torch

from qgt import Bill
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


def check_twin(subject: ComponentSubject) -> None:
    """With its twin's parameters it gives its twin's values and gradients, at zero too."""
    for width in (4, 6):
        probe = subject.probe(width=width)
        requires(probe.component.equals_twin, "It does not declare `equals_twin`.")
        plain = resolve_choice(subject.slot, str(probe.component.twin))
        choice = {
            **plain,
            **{k: v for k, v in subject.choice.items() if k in plain.keys() - {"name"}},
        }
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
