"""The simulator in worker processes, after an upgrade, and under DistributedDataParallel."""

import multiprocessing
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import qgt
import qgt_backends
from qgt import ops


def threaded_batch():
    """Enough work for several chunks, so that the kernel starts threads."""
    steps = [ops.RY(qgt.Input(0), qubit) for qubit in range(10)]
    circuit = qgt.Circuit(10, [*steps, *(ops.CZ(qubit, 9) for qubit in range(9))] * 8)
    x = torch.linspace(0, 1, 512)[:, None]
    return qgt.run(circuit, qgt.Probabilities(9), inputs=x).tolist()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_runs_after_its_parent_used_threads(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    expected = threaded_batch()
    reader, writer = multiprocessing.Pipe(duplex=False)
    worker = multiprocessing.get_context("fork").Process(
        target=lambda: writer.send(threaded_batch()), daemon=True
    )
    worker.start()
    assert reader.poll(120)
    assert reader.recv() == expected


def test_an_upgrade_never_loads_the_old_kernel(tmp_path):
    copy = shutil.copytree(Path(qgt_backends.__file__).parent, tmp_path / "qgt_backends")
    program = (
        "import qgt; print(qgt.run(qgt.Circuit(1, [qgt.ops.X(0)]), qgt.Expectations('Z')).item())"
    )

    def mean():
        return float(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path))

    assert mean() == -1
    helper = copy / "native" / "instructions.py"
    helper.write_text(helper.read_text().replace("state[0] = zero + 1.0", "state[0] = zero + 10.0"))
    assert mean() == -100


def test_two_processes_train_as_one_does():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    script = Path(__file__).parents[2] / "examples" / "distributed.py"
    launch = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}".split()
    shown = subprocess.check_output(
        [sys.executable, "-m", "torch.distributed.run", *launch, script],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        text=True,
        timeout=300,
    )
    differences = re.findall(r"by (\d\.\de[+-]\d\d)", shown)
    assert len(differences) == 2
    assert max(map(float, differences)) < 1e-6
