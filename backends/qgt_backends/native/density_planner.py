"""Planning for the density kernel: turn a circuit in the basis and its noise into steps, once.

A qubit joins the state at its first CX and leaves it after its last. Fixed gates and noise are
multiplied into the neighbouring gate that has an angle, which then shares a pass with the CX.
"""

import functools
import itertools
import math
from collections import defaultdict

import attrs
import numpy as np

from qgt import Circuit, Noise
from qgt.circuit import GATES, Operation, Symbol
from qgt_backends.native import density_kernel as code

PAULIS = np.array([np.eye(2), *(GATES[letter].matrix for letter in "XYZ")])

Term = tuple[np.ndarray, int]
"""The matrices A, B and C of a step, (3, 4, 4), and the column of its angle or -1."""

_IDLE: Term = (np.stack([np.eye(4), np.zeros((4, 4)), np.zeros((4, 4))]), -1)


@attrs.frozen(eq=False)
class DensityPlan:
    """A program for the density kernel.

    Attributes:
        outcomes: Where each outcome of the measurement stands in the last state.
        peak: The size of the largest state.
        tape: The total size of the states that a gradient keeps.
    """

    steps: np.ndarray
    constants: np.ndarray
    outcomes: np.ndarray
    peak: int
    tape: int


@functools.lru_cache(maxsize=256)
def plan_density(circuit: Circuit, read: tuple[int, ...], noise: Noise) -> DensityPlan:
    """Return the plan that gives the outcomes of the qubits `read`."""
    waiting: dict[int, list[Term]] = defaultdict(list)
    pairs, columns = [], itertools.count()
    between = attrs.evolve(noise, damping=(noise.after_gate(1)[1], 0.0))  # The kernel damps a CX.
    for op, errors in zip(circuit.operations, between.errors(circuit), strict=True):
        column = next(columns) if any(isinstance(p, Symbol) for p in op.parameters) else -1
        if len(op.qubits) == 2:
            pairs.append([(qubit, waiting.pop(qubit, [])) for qubit in op.qubits])
            for qubit, *rates in zip(op.qubits, errors.damping, errors.dephasing, strict=True):
                if any(rates):
                    _extend(waiting[qubit], _channel(0.0, *rates) @ _IDLE[0], -1)
        elif op.qubits:
            channel = _channel(errors.depolarizing, *errors.damping, *errors.dephasing)
            _extend(waiting[op.qubits[0]], channel @ _gate(op), column)
    last = {qubit: at for at, pair in enumerate(pairs) for qubit, _ in pair}
    planner = _Planner()
    for at, ((control, before_control), (target, before)) in enumerate(pairs):
        planner.turn(control, before_control)
        planner.turn(target, before[:-1])
        planner.emit(code.ENTANGLE, target, before[-1] if before else _IDLE, control)
        for qubit in (control, target):
            if last[qubit] == at:
                planner.finish(qubit, waiting[qubit], qubit in read)
    for qubit in read:
        if qubit not in last:
            planner.finish(qubit, waiting[qubit], read=True)
    steps = np.array(planner.steps, code.STEP)
    outcomes: np.ndarray = np.zeros(1, np.int64)
    for qubit in read:
        outcomes = (outcomes[:, None] + [0, planner.stride(qubit)]).ravel()
    constants = np.array(planner.matrices)[:, :, 1:].ravel()
    tape = int(steps["size"][steps["column"] >= 0].sum())
    return DensityPlan(steps, constants, outcomes, int(steps["size"].max()), tape)


class _Planner:
    def __init__(self) -> None:
        self.digits: dict[int, int] = {}  # Each qubit's base, the least significant first.
        self.steps: list[tuple[int, ...]] = []
        self.matrices: list[np.ndarray] = []

    def stride(self, qubit: int) -> int:
        return math.prod(self.digits[q] for q in itertools.takewhile(qubit.__ne__, self.digits))

    def emit(self, kind: int, qubit: int, term: Term = _IDLE, control: int | None = None) -> None:
        size, other = (
            math.prod(self.digits.values()),
            0 if control is None else self.stride(control),
        )
        self.steps.append((kind, size, self.stride(qubit), other, len(self.matrices), term[1]))
        self.matrices.append(term[0])

    def turn(self, qubit: int, terms: list[Term]) -> None:
        if qubit not in self.digits:
            self.emit(code.GROW, qubit)
            self.digits[qubit] = 4
        for term in terms:
            self.emit(code.TURN, qubit, term)

    def finish(self, qubit: int, terms: list[Term], read: bool) -> None:
        self.turn(qubit, terms if read else [])
        self.emit(code.READ if read else code.TRACE, qubit)
        self.digits[qubit] = 2 if read else 1


def _extend(run: list[Term], matrices: np.ndarray, column: int) -> None:
    if run and column < 0:
        run[-1] = matrices[0] @ run[-1][0], run[-1][1]
    elif run and run[-1][1] < 0:
        run[-1] = matrices @ run[-1][0][0], column
    else:
        run.append((matrices, column))


def _gate(op: Operation) -> np.ndarray:
    matrices = _transfer(op.name)
    if not op.parameters or not isinstance(angle := op.parameters[0], float):
        return matrices
    return _IDLE[0] @ np.tensordot([1, math.cos(angle), math.sin(angle)], matrices, 1)


@functools.cache
def _transfer(name: str) -> np.ndarray:
    """Return A, B and C such that the gate maps Pauli coefficients by A + B cos + C sin."""

    def at(angle: float) -> np.ndarray:
        u = unitaries(name, np.array(angle))
        return np.asarray(np.einsum("iab,bc,jcd,ad->ij", PAULIS, u, PAULIS, u.conj()).real / 2)

    mean = (at(0) + at(math.pi)) / 2
    return np.stack([mean, at(0) - mean, at(math.pi / 2) - mean])


def unitaries(name: str, angles: np.ndarray) -> np.ndarray:
    """Return a one-qubit gate's matrix at each angle, (..., 2, 2). A fixed gate ignores them."""
    gate = GATES[name]
    if gate.generator is None:
        return np.broadcast_to(np.array(gate.matrix, complex), (*angles.shape, 2, 2))
    values, vectors = np.linalg.eigh(gate.generator)
    return np.asarray(vectors * np.exp(1j * angles[..., None, None] * values) @ vectors.conj().T)


@functools.lru_cache(maxsize=64)
def _channel(depolarizing: float, damping: float, dephasing: float) -> np.ndarray:
    coherence = math.sqrt((1 - damping) * (1 - dephasing))
    decay = np.diag([1, coherence, coherence, 1 - damping])
    decay[3, 0] = damping
    return decay @ np.diag([1, *[1 - depolarizing] * 3])
