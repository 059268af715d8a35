"""Workload W(qubits, layers, batch), forward and backward, on `native` and on its fastest peers.

RY loads a (batch, qubits) input. Each layer is RY and RZ on every qubit and then a ring of CX.
The loss is a weighted sum of every <Z>, differentiated in the inputs and the weights. All
contenders run in single precision on one core, and their results must agree.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import tensorcircuit as tc
import torch
from timing import processor, race, table

import qgt
from qgt import ops

POINTS = [(4, 4, 64), (4, 4, 2048), (8, 4, 512), (12, 4, 64), (16, 4, 8)]


def ring(qubits):
    return [(qubit, (qubit + 1) % qubits) for qubit in range(qubits)]


def with_torch(forward, x, w, pull):
    x, w = torch.tensor(x, requires_grad=True), torch.tensor(w, requires_grad=True)
    pull = torch.tensor(pull)

    def step():
        z = forward(x, w)
        return z.detach(), *torch.autograd.grad((z * pull).sum(), (x, w))

    return step


def native(x, w, pull):
    layers, qubits, _ = w.shape
    weights = map(qgt.Weight, range(w.size))
    steps = [ops.RY(qgt.Input(q), q) for q in range(qubits)]
    for _ in range(layers):
        steps += [gate(next(weights), q) for q in range(qubits) for gate in (ops.RY, ops.RZ)]
        steps += [ops.CX(*pair) for pair in ring(qubits)]
    circuit = qgt.Circuit(qubits, steps)
    words = qgt.Expectations(["I" * q + "Z" + "I" * (qubits - 1 - q) for q in range(qubits)])
    return with_torch(lambda x, w: qgt.run(circuit, words, inputs=x, weights=w), x, w.ravel(), pull)


def tensorcircuit(x, w, pull):
    """jit of grad of vmap, a scan over the layers, and all <Z> as one matrix product."""
    tc.set_backend("jax")
    qubits = x.shape[1]
    bits = np.arange(2**qubits)[:, None] >> np.arange(qubits)[::-1] & 1
    signs = jnp.asarray(1 - 2 * bits, jnp.float32)

    def layer(state, angles):
        circuit = tc.Circuit(qubits, inputs=state)
        for q in range(qubits):
            circuit.ry(q, theta=angles[q, 0])
            circuit.rz(q, theta=angles[q, 1])
        for pair in ring(qubits):
            circuit.cx(*pair)
        return circuit.state(), None

    def row(x, w):
        circuit = tc.Circuit(qubits)
        for q in range(qubits):
            circuit.ry(q, theta=x[q])
        state, _ = jax.lax.scan(layer, circuit.state(), w)
        return tc.Circuit(qubits, inputs=state).probability() @ signs

    def loss(x, w):
        z = jax.vmap(row, (0, None))(x, w)
        return (z * pull).sum(), z

    compiled, x, w = jax.jit(jax.grad(loss, (0, 1), has_aux=True)), jnp.asarray(x), jnp.asarray(w)

    def step():
        gradients, z = jax.block_until_ready(compiled(x, w))
        return z, *gradients

    return step


def lightning(x, w, pull):
    """The adjoint method, with the device's own vector-Jacobian product where that is faster."""
    qubits = x.shape[1]
    device = qml.device("lightning.qubit", wires=qubits, c_dtype=np.complex64)

    @qml.qnode(device, interface="torch", diff_method="adjoint", device_vjp=qubits >= 16)
    def node(x, w):
        for q in range(qubits):
            qml.RY(x[q], q)
        for angles in w:
            for q in range(qubits):
                qml.RY(angles[q, 0], q)
                qml.RZ(angles[q, 1], q)
            for pair in ring(qubits):
                qml.CNOT(pair)
        return [qml.expval(qml.Z(q)) for q in range(qubits)]

    return with_torch(lambda x, w: torch.stack([torch.stack(node(r, w)) for r in x]), x, w, pull)


def measure(qubits, layers, batch):
    random = np.random.default_rng(0)
    x, pull = random.normal(size=(2, batch, qubits)).astype(np.float32)
    w = random.normal(size=(layers, qubits, 2)).astype(np.float32)
    steps = {make.__name__: make(x, w, pull) for make in (native, tensorcircuit, lightning)}
    ours = steps["native"]()
    for name in ("tensorcircuit", "lightning"):
        for got, want in zip(ours, steps[name](), strict=True):
            want = np.asarray(want).ravel()
            np.testing.assert_allclose(got.ravel(), want, atol=1e-3 * abs(want).max(), err_msg=name)
    times = race(steps, rounds=5)
    fastest = min(times["tensorcircuit"], times["lightning"])
    return f"W({qubits}, {layers}, {batch})", *times.values(), fastest / times["native"]


if __name__ == "__main__":
    print(f"{processor()}, one core, milliseconds\n")
    header = ["Workload", "native", "TensorCircuit-NG", "lightning.qubit", "Fastest peer / native"]
    table(header, (measure(*point) for point in POINTS))
