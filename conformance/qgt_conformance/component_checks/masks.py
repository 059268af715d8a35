"""Nothing leaks from later tokens or from padding."""

import torch

from qgt import QgtError
from qgt.model import Site
from qgt_conformance.component_subject import (
    CONTEXT,
    ComponentSubject,
    expect_same,
    gradients,
    output,
    tokens,
)
from qgt_conformance.verdicts import Failure, Unsupported, expect, requires


def check_causality(subject: ComponentSubject) -> None:
    """Changing later tokens changes no earlier output. One that looks ahead must refuse."""
    if subject.looks_ahead:
        site = Site(width=4, causal=True, context=CONTEXT, choices={subject.slot: subject.choice})
        try:
            site.build(subject.slot)
        except QgtError:
            raise Unsupported("It declares `looks_ahead`.") from None
        raise Failure("It declares `looks_ahead`, but does not refuse a causal site.")
    subject.require_exact()
    probe, x = subject.probe(), tokens()
    before = output(probe, x)
    for start in (3, 2, 1):
        changed = torch.cat([x[:, :start], 3 * tokens(seed=start)[:, start:]], 1)
        what = f"Earlier outputs after a change from token {start} on"
        expect_same(output(probe, changed)[:, :start], before[:, :start], what)


def check_padding(subject: ComponentSubject) -> None:
    """What stands under the padding mask changes no other token's output."""
    subject.require_exact()
    x, mask = tokens(), torch.tensor([[True, True, False, False], [False, True, False, True]])
    changed = torch.where(mask.unsqueeze(-1), 3 * tokens(seed=1), x)
    for causal in (True, False):
        probe = subject.probe(causal=causal)
        what = f"Outputs after a change under the padding mask, with causal={causal}"
        expect_same(output(probe, changed, mask)[~mask], output(probe, x, mask)[~mask], what)


def check_more_padding(subject: ComponentSubject) -> None:
    """Padding before or after a sequence changes nothing."""
    x = tokens(1, 5)
    mask = torch.tensor([[True, False, False, False, True]])
    for causal in (True, False):
        probe = subject.probe(causal=causal)
        requires(not probe.component.stochastic, "It declares `stochastic`.")
        what = f"A padded sequence against the bare one, with causal={causal}"
        expect_same(output(probe, x, mask)[:, 1:4], output(probe, x[:, 1:4]), what)


def check_no_visible_key(subject: ComponentSubject) -> None:
    """A query that sees only padding has finite gradients, and a combiner gives it zeros."""
    probe, x = subject.probe(), tokens()
    mask = torch.tensor([[True, True, False, False], [True, True, True, True]])
    for name, slope in gradients(probe, x, mask).items():
        expect(slope.isfinite().all(), f"Padding makes the gradient of {name} not finite.")
    if subject.slot == "combiner":
        blind = output(probe, x, mask)[mask]
        expect_same(blind, torch.zeros_like(blind), "The output of a query that keeps no key")
