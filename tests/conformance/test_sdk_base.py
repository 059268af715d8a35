"""An outside backend gets from `SdkBackend` what the built-in ones do."""

import numpy as np
import pytest
import torch

import qgt
from qgt.errors import PluginError
from qgt.execution import Capabilities
from qgt_backends.sdk import SdkBackend, gates
from qgt_conformance import check_backend

MATRICES = {
    "RY": lambda a: [[np.cos(a / 2), -np.sin(a / 2)], [np.sin(a / 2), np.cos(a / 2)]],
    "RZ": lambda a: np.diag(np.exp([-0.5j * a, 0.5j * a])),
    "CX": lambda: np.eye(4)[[0, 1, 3, 2]],
}


class Matrices(SdkBackend):
    """Its SDK knows nothing of global phases: a program is a list of matrices with their qubits."""

    capabilities = Capabilities(operations={*MATRICES, "GlobalPhase"}, measurements={"Statevector"})

    def build_program(self, circuit, values):
        return [(MATRICES[op.label](*angles), op.qubits) for op, angles in gates(circuit, values)]

    def run_rows(self, job, angles):
        states = []
        for row in angles.tolist():
            state = np.eye(1, 2**job.circuit.qubits, dtype=complex).reshape(
                [2] * job.circuit.qubits
            )
            for matrix, qubits in self.build_program(job.circuit, row):
                front = np.moveaxis(state, qubits, range(len(qubits)))
                turned = (matrix @ front.reshape(len(matrix), -1)).reshape(front.shape)
                state = np.moveaxis(turned, range(len(qubits)), qubits)
            states.append(state.ravel())
        return np.array(states)


def test_two_methods_make_a_conforming_backend():
    qgt.register("backend", "matrices", Matrices)
    assert check_backend("matrices", only="circuits")
    assert check_backend("matrices", only="measurements")


def test_declared_noise_needs_its_method():
    class Noisy(Matrices):
        capabilities = Capabilities(measurements={"Probabilities"}, noise=True)

    turn, noise = qgt.Circuit(1, [qgt.ops.RY(qgt.Weight(0), 0)]), qgt.Noise(depolarizing=0.1)
    with pytest.raises(PluginError, match="Define run_noisy_rows"):
        qgt.run(turn, qgt.Probabilities([0]), weights=torch.ones(1), backend=Noisy(), noise=noise)
