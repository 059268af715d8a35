"""The same answer from lowered circuits, other backends, saved weights and copies."""

import copy
import pickle

import safetensors.torch
import torch
from torch import nn

from qgt import Transformer
from qgt.execution import Runner
from qgt.options import Choice
from qgt_conformance.component_subject import (
    CONTEXT,
    ComponentSubject,
    expect_same,
    gradients,
    output,
    tokens,
)
from qgt_conformance.reference import InBasis, OracleBackend
from qgt_conformance.verdicts import expect


def check_lowered(subject: ComponentSubject) -> None:
    """Its circuits give the same in one-qubit gates and CX."""
    _compare(subject, Runner(InBasis(Runner().backend)), "Lowered")


def check_second_backend(subject: ComponentSubject) -> None:
    """It gives the same on the oracle, and on each backend that was asked for."""
    subject.require_exact()
    for runner in (Runner(OracleBackend()), *subject.runners):
        _compare(subject, runner, f"On {runner.name}")


def check_saving(subject: ComponentSubject) -> None:
    """Its `state_dict` holds all that differs between two of its kind."""
    probe, other, x = subject.probe(), subject.probe(seed=1), tokens(1, 3)
    output(other, x)
    state = {name: value.contiguous().clone() for name, value in probe.state_dict().items()}
    other.load_state_dict(safetensors.torch.load(safetensors.torch.save(state)))
    expect_same(output(other, x), output(probe, x), "After loading saved weights")


def check_copies(subject: ComponentSubject) -> None:
    """It can be copied and pickled after a backward pass."""
    probe, x = subject.probe(), tokens(1, 3)
    want = output(probe, x)
    gradients(probe, x)
    expect_same(output(copy.deepcopy(probe), x), want, "A deep copy")
    expect_same(output(pickle.loads(pickle.dumps(probe)), x), want, "A pickled copy")


def check_model(subject: ComponentSubject) -> None:
    """A Transformer with it takes two training steps, after a pass in inference mode."""
    slots: dict[str, Choice] = {subject.slot: subject.choice}
    if subject.slot == "selector" or getattr(subject.probe().component, "gives", None):
        slots["scorer"] = "hadamard"
    classes = 5 if subject.looks_ahead else None
    model = Transformer(5, d_model=4, context=CONTEXT, classes=classes, padding_id=0, **slots)  # type: ignore[arg-type]
    optimizer, ids = torch.optim.SGD(model.parameters(), lr=0.01), torch.tensor([[0, 3, 1, 4]])
    with torch.inference_mode():
        model.eval()(ids[:, :-1])
    for _ in range(2):
        optimizer.zero_grad()
        logits = model.train()(ids[:, :-1]).view(-1, 5)
        nn.functional.cross_entropy(logits, ids[0, -len(logits) :]).backward()
        optimizer.step()
    for name, parameter in model.named_parameters():
        expect(parameter.isfinite().all(), f"{name} is not finite after two training steps.")


def _compare(subject: ComponentSubject, runner: Runner, what: str) -> None:
    """A search needs the longer rows of the second case before it calls its oracle."""
    for causal, heads, x in ((True, 2, tokens(1, 3)), (False, 1, tokens(1, 4))):
        ours, native = (subject.probe(r, causal=causal, heads=heads) for r in (runner, None))
        with torch.no_grad():
            expect_same(output(ours, x), output(native, x), what)
