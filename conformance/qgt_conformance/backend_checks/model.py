"""A whole Transformer, with the Hadamard scorer and the ansatz feed-forward step."""

import copy
import pickle

import torch
from torch import nn

from qgt import Backend, Transformer
from qgt_conformance.backend_subject import BackendSubject
from qgt_conformance.reference import OracleBackend
from qgt_conformance.verdicts import expect_close, requires


def check_training_step(subject: BackendSubject) -> None:
    """The logits and every parameter's gradient are those on the oracle."""
    model, reference = _model(subject, subject.backend), _model(subject, OracleBackend())
    ids, targets = torch.tensor([[3, 1]]), torch.tensor([1, 4])
    got, want = model.to(subject.device)(ids.to(subject.device)).cpu(), reference(ids)
    expect_close(got, want, "The logits")
    for logits in (got, want):
        nn.functional.cross_entropy(logits[0], targets).backward()
    for (name, ours), theirs in zip(model.named_parameters(), reference.parameters(), strict=True):
        expect_close(ours.grad, theirs.grad, f"The gradient of {name}")  # type: ignore[arg-type]


def check_copies(subject: BackendSubject) -> None:
    """A model that has run can be copied and pickled."""
    model = _model(subject, subject.backend).to(subject.device)
    ids = torch.tensor([[2]], device=subject.device)
    logits = model(ids)
    logits.sum().backward()
    expect_close(copy.deepcopy(model)(ids), logits, "The logits of a deep copy")
    expect_close(pickle.loads(pickle.dumps(model))(ids), logits, "The logits of a pickled copy")


def _model(subject: BackendSubject, backend: Backend) -> Transformer:
    requires(subject.exact, "It declares no exact probabilities.")
    requires((subject.can.max_qubits or 3) >= 3, "It declares fewer than 3 qubits.")
    torch.default_generator.manual_seed(0)
    ffn = {"name": "ansatz", "qubits": 2, "layers": 1}
    return Transformer(
        5, d_model=4, heads=1, context=2, scorer="hadamard", ffn=ffn, backend=backend
    ).double()
