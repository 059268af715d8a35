"""No test here can reach a cloud: both SDKs' ways to a service are replaced for every test."""

import json
import runpy
from pathlib import Path
from unittest import mock

import pytest
import qiskit_ibm_runtime

from qgt.workbench.cli import main
from qgt_backends.braket import devices as braket_devices
from qgt_backends.qiskit import devices as qiskit_devices


@pytest.fixture(autouse=True)
def services(monkeypatch):
    """Stand-ins for IBM's service and AWS's session, which record every call and refuse it."""
    closed = mock.Mock()
    closed.ibm.side_effect = closed.aws.side_effect = RuntimeError("no account")
    monkeypatch.setattr(qiskit_ibm_runtime, "QiskitRuntimeService", closed.ibm)
    monkeypatch.setattr("braket.aws.aws_device.AwsSession", closed.aws)
    yield closed
    braket_devices.connect.cache_clear()
    qiskit_devices.connect.cache_clear()


@pytest.fixture
def open_cloud(tmp_path, services, monkeypatch):
    """Set up a mock of "braket" or "ibm", and return it with a function that makes its backend."""
    clouds = runpy.run_path(Path(__file__).with_name("clouds.py"))

    def set_up(provider, **options):
        cloud = clouds["Cloud"](tmp_path / "cloud")
        return cloud, clouds[provider](cloud, services, monkeypatch, **options)

    return set_up


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A run of the tiny preset, trained briefly on the native simulator."""
    folder = tmp_path_factory.mktemp("backends") / "run"
    with pytest.raises(SystemExit, match="0"):
        main(["train", "tiny", "--out", str(folder), "--set", "train.steps=20"])
    return folder


@pytest.fixture
def qgt_command(capsys):
    """Run the command line with --json, and return its result and what it wrote to stderr."""

    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main([*map(str, arguments), "--json"])
        output = capsys.readouterr()
        assert stop.value.code == status, output.err
        return None if status else json.loads(output.out), " ".join(output.err.split())

    return call
