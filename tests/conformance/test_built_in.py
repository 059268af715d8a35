"""Everything that qgt registers passes its own suite. tox checks each backend by itself."""

import pickle
import subprocess
import sys

import pytest
import torch

import qgt
from qgt.registry import COMPONENT_SLOTS, installed
from qgt_conformance import check_backend, check_component

BUILT_IN = [entry for entry in installed() if entry.package == "qgt"]
COMPONENTS = [(entry.slot, entry.name) for entry in BUILT_IN if entry.slot in COMPONENT_SLOTS]
BACKENDS = [entry.name for entry in BUILT_IN if entry.slot == "backend"]


@pytest.mark.parametrize(("slot", "name"), COMPONENTS)
def test_component_on_every_backend(slot, name):
    assert check_component(slot, name, backends=BACKENDS)


def test_native_is_excused_from_nothing():
    report = check_backend("native")
    assert report
    assert not report.count("unsupported")


def test_a_model_that_has_run_loads_in_a_new_process(tmp_path):
    ids, saved = torch.tensor([[2, 1]]), []
    for backend in BACKENDS:
        model = qgt.Transformer(5, d_model=4, scorer="hadamard", backend=backend).double()
        logits = model(ids)
        logits.sum().backward()
        saved.append((model, ids, logits.detach()))
    (tmp_path / "models").write_bytes(pickle.dumps(saved))
    script = """
import pickle, torch
for model, ids, logits in pickle.load(open("models", "rb")):
    torch.testing.assert_close(model(ids), logits, rtol=0, atol=1e-12)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
