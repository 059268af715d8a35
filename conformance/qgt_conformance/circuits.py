"""Seeded random circuits over every operation, with values and measurements to go with them."""

import random
from collections.abc import Sequence

import numpy as np

from qgt.circuit import GATES, Circuit, Input, Operation, Parameter, Weight, ops
from qgt.execution import Expectations, Measurement, Probabilities, Statevector
from qgt_conformance.oracle import Array

REAL_GATES = ("X", "Z", "H", "RY", "SWAP", "Prepare", "Unprepare")
"""The gates whose matrices are real."""


def random_circuit(
    seed: int, qubits: int = 4, length: int = 10, gates: Sequence[str] = tuple(GATES)
) -> Circuit:
    """Return `length` operations with open and closed controls and index qubits.

    Symbols come from two groups of inputs and the weights; many are scaled or used twice.
    Circuits often begin with Prepare and end with Unprepare, where backends may take them whole.
    """
    rng = random.Random(seed)
    fitting = [name for name in gates if (GATES[name].targets or 0) <= qubits]
    names = rng.choices(fitting, k=length)
    for place, name in ((0, "Prepare"), (-1, "Unprepare")):
        if names and name in fitting and rng.random() < 0.4:
            names[place] = name
    return Circuit(qubits, [_operation(rng, name, qubits) for name in names])


def random_values(
    seed: int, circuit: Circuit, shapes: Sequence[tuple[int, ...]] = ((), ())
) -> tuple[list[Array], Array]:
    """Return a group of inputs for each batch shape, and the weights."""
    rng, widths = np.random.default_rng(seed), circuit.widths
    inputs = [rng.normal(size=(*shape, widths.get(group, 1))) for group, shape in enumerate(shapes)]
    return inputs, rng.normal(size=widths.get(-1, 0))


def random_measurement(seed: int, circuit: Circuit) -> Measurement:
    """Return each kind of measurement in turn as the seed rises, often with flags.

    The targets of a final Unprepare are always flags.
    """
    if seed % 3 == 0:
        return Statevector()
    rng, qubits = random.Random(f"measurement {seed}"), range(circuit.qubits)
    unloaded = [q for op in circuit.operations[-1:] if op.name == "Unprepare" for q in op.targets]
    flags = [q for q in qubits if q in unloaded or rng.random() < 0.25]
    free = [q for q in qubits if q not in flags]
    if seed % 3 == 1:
        return Probabilities(rng.sample(free, rng.randint(0, len(free))), flags=flags)
    words = ["".join(rng.choice("IXYZ") if q in free else "I" for q in qubits) for _ in range(3)]
    return Expectations(words, flags=flags)


def scrambler(qubits: int, seed: int = 0) -> Circuit:
    """Return a short circuit whose state is complex, entangled and without any symmetry."""
    rng = random.Random(seed)
    turns = [gate(rng.uniform(0.4, 2.7), q) for q in range(qubits) for gate in (ops.RY, ops.RZ)]
    chain = [ops.CX(q, q + 1) for q in range(qubits - 1)]
    # Without RX, negating every RZ would only conjugate the state, which no probability shows.
    return Circuit(qubits, [*turns, *chain, *(ops.RX(1.0, q) for q in range(qubits))])


def _operation(rng: random.Random, name: str, qubits: int) -> Operation:
    gate, free = GATES[name], rng.sample(range(qubits), qubits)

    def take(count: int) -> list[int]:
        return [free.pop() for _ in range(min(count, len(free)))]

    targets = take(rng.randint(1, 3) if gate.targets is None else gate.targets)
    each = 2 ** len(targets) if gate.amplitudes else int(gate.generator is not None)
    index = take(rng.choice([0, 0, 1, 2]) if each else 0)
    controls = [(qubit, rng.choice([0, 1, 1])) for qubit in take(rng.choice([0, 0, 0, 1, 1, 2, 3]))]
    parameters = [_parameter(rng) for _ in range(each << len(index))]
    return Operation(name, targets, parameters, controls, index)


def _parameter(rng: random.Random) -> Parameter:
    scale = rng.choice([1.0, 1.0, -1.0, 0.5, -1.7])
    choices: list[Parameter] = [
        rng.uniform(-4, 4),
        Input(rng.randrange(3), scale=scale),
        Input(rng.randrange(2), group=1, scale=scale),
        Weight(rng.randrange(3), scale=scale),
    ]
    return rng.choice(choices)
