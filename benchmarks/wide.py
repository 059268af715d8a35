"""A wide brick-wall circuit, forward and backward, on `mps` and on other MPS simulators.

RY loads a (batch, qubits) input. Each layer is RY and RZ on every qubit, then CX on the even pairs
of neighbours, then on the odd ones. The loss is a weighted sum of every <Z>, differentiated in the
inputs and the weights. Nothing is truncated, all run on one core, and their results must agree.
Compiling is not timed. Name contenders on the command line to run only those.
"""

import os
import sys
import time

os.environ["OMP_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])

import jax
import jax.numpy as jnp
import numpy as np
import torch
from circuits import layered
from timing import race, table

import qgt
from qgt.workbench.machine import hardware

QUBITS, LAYERS, BATCH = 50, 4, 64
CX = np.eye(4, dtype=np.complex64)[[0, 1, 3, 2]]
Z = np.diag([1, -1]).astype(np.complex64)


def brick(qubits):
    return [(q, q + 1) for first in (0, 1) for q in range(first, qubits - 1, 2)]


def values(qubits):
    random = np.random.default_rng(0)
    x, pull = random.normal(size=(2, BATCH, qubits)).astype(np.float32)
    return x, random.normal(size=(LAYERS, qubits, 2)).astype(np.float32), pull


def mps(x, w, pull):
    circuit, words = layered(x.shape[1], len(w), pairs=brick)
    x, w = torch.tensor(x, requires_grad=True), torch.tensor(w.ravel(), requires_grad=True)

    def step():
        z = qgt.run(circuit, words, inputs=x, weights=w, backend="mps")
        return z.detach(), *torch.autograd.grad(z, (x, w), torch.tensor(pull))

    return step


def compiled(row, x, w, pull):
    """Return jit of grad of vmap of a function from a row's states and the layers' matrices."""

    def loss(x, w):
        states = jnp.stack([jnp.cos(x / 2), jnp.sin(x / 2)], -1).astype(jnp.complex64)
        cos, sin = jnp.cos(w[..., 0] / 2), jnp.sin(w[..., 0] / 2)
        turns = jnp.stack([jnp.stack([cos, -sin], -1), jnp.stack([sin, cos], -1)], -2)
        phases = jnp.exp(w[..., 1, None, None] * jnp.array([[-0.5j], [0.5j]]))
        z = jax.vmap(row, (0, None))(states, phases * turns)
        return (z * pull).sum(), z

    gradient = jax.jit(jax.grad(loss, (0, 1), has_aux=True))

    def step():
        gradients, z = jax.block_until_ready(gradient(x, w))
        return z, *gradients

    return step


def quimb(x, w, pull):
    """Each layer's CX gates as one operator, applied without the decompositions of CircuitMPS."""
    import quimb.tensor as qtn

    qubits = x.shape[1]
    wall = qtn.MPO_identity(qubits, dtype="complex64")
    for pair in brick(qubits):
        wall.gate_upper_(CX, pair, contract="split", cutoff=1e-6)
    wall.equalize_norms_()
    wall.apply_to_arrays(jnp.asarray)

    def row(states, layers):
        state = qtn.MPS_product_state(list(states))
        for matrices in layers:
            for qubit, matrix in enumerate(matrices):
                state.gate_(matrix, qubit, contract=True)
            state = wall.apply(state, compress=False)
        terms = {(qubit,): jnp.asarray(Z) for qubit in range(qubits)}
        options = {"route": "envs", "normalized": False, "return_all": True}
        return jnp.stack(list(state.compute_local_expectation(terms, **options).values())).real

    return compiled(row, x, w, pull)


def tensorcircuit(x, w, pull):
    """Rotations are merged into the CX gates, which sweep there and back to spare the centre."""
    import tensorcircuit as tc

    tc.set_backend("jax")
    qubits = x.shape[1]
    even, odd = range(0, qubits - 1, 2), range(1, qubits - 1, 2)

    def row(states, layers):
        circuit = tc.MPSCircuit(qubits, center_position=0, tensors=list(states[:, None, :, None]))
        for layer, matrices in enumerate(layers):
            circuit.set_split_rules({"max_singular_values": 2 << layer})
            gates = [(q, CX @ jnp.kron(matrices[q], matrices[q + 1]), q + 1) for q in even]
            for q, matrix, centre in [*gates, *((q, jnp.asarray(CX), q) for q in odd[::-1])]:
                gate = tc.gates.Gate(matrix.reshape(2, 2, 2, 2))
                circuit.apply_adjacent_double_gate(gate, q, q + 1, center_position=centre)
        sites = range(qubits)
        return jnp.stack(circuit._mps.measure_local_operator([Z] * qubits, sites)).real

    return compiled(row, x, w, pull)


def aer_milliseconds(x, w, ours):
    """Aer has no gradients. Time one circuit a row, and count the two for each angle's shift."""
    from qiskit.quantum_info import Pauli
    from qiskit_aer import AerSimulator

    from qgt_backends.qiskit import QiskitBackend

    qubits = x.shape[1]
    circuit, _ = layered(qubits, len(w), pairs=brick)
    programs = [QiskitBackend().translate(circuit, row, w.ravel()) for row in x]
    for program in programs:
        for qubit in range(qubits):
            program.save_expectation_value(Pauli("Z"), [qubit], label=str(qubit))
    result = AerSimulator(method="matrix_product_state").run(programs, shots=1).result()
    z = [[result.data(row)[str(qubit)] for qubit in range(qubits)] for row in range(len(x))]
    np.testing.assert_allclose(ours, z, atol=1e-4)
    return 1e3 * result.time_taken * (1 + 2 * (qubits + w.size))


def against(name):
    x, w, pull = values(QUBITS)
    steps, results = {"mps": mps(x, w, pull)}, {}
    if name == "aer":
        times = race(steps, results=results)
        theirs = aer_milliseconds(x, w, results["mps"][0])
        return name, theirs, times["mps"], theirs / times["mps"], ""
    steps[name] = {"quimb": quimb, "tensorcircuit": tensorcircuit}[name](x, w, pull)
    start = time.perf_counter()
    steps[name]()
    first_call = time.perf_counter() - start
    times = race(steps, rounds=3, results=results)
    for got, want in zip(*results.values(), strict=True):
        want = np.asarray(want).ravel()
        np.testing.assert_allclose(got.ravel(), want, atol=1e-3 * abs(want).max(), err_msg=name)
    return name, times[name], times["mps"], times[name] / times["mps"], first_call


if __name__ == "__main__":
    print(f"{hardware()}; on one core\n")
    names = sys.argv[1:] or ["widths", "quimb", "tensorcircuit", "aer"]
    if "widths" in names:
        times = race({qubits: mps(*values(qubits)) for qubits in (25, 50, 100, 200)}, rounds=3)
        table(["Qubits", "mps, ms", "ms a qubit"], [(n, ms, ms / n) for n, ms in times.items()])
    header = ["Peer", "Peer, ms", "mps, ms", "Peer / mps", "Peer's first call, s"]
    table(header, (against(name) for name in names if name != "widths"))
