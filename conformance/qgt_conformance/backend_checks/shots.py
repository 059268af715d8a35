"""Sampled results, each within a bound that follows from `RISK`."""

import itertools

import numpy as np
import torch
from scipy import stats

from qgt import Circuit, Expectations, Input, Probabilities, ops
from qgt.circuit import input_range, select
from qgt_conformance.backend_subject import SHOTS, BackendSubject
from qgt_conformance.circuits import scrambler
from qgt_conformance.verdicts import RISK, expect, expect_close, requires, shot_bound

_UNIFORM = Circuit(4, [ops.RY(Input(0), qubit) for qubit in range(4)])
_ALL = Probabilities(range(4))


def check_distribution(subject: BackendSubject) -> None:
    """Each row is drawn from its own distribution, with its bits in the order asked for."""
    circuit = Circuit(3, [ops.RY(Input(qubit), qubit) for qubit in range(3)]).then(ops.CX(0, 2))
    rows = [[0.4, 2.7, 1.4], [2.6, 1.5, 0.3], [1.2, 0.2, 2.9]]
    for measurement in (
        Probabilities([0, 1, 2]),
        Probabilities([1, 2, 0]),
        Probabilities([2], flags=[1]),
        Expectations(["ZII", "IXZ"]),
    ):
        subject.compare(f"Sampled {measurement}", circuit, measurement, [rows], shots=SHOTS)


def check_whole_counts(subject: BackendSubject) -> None:
    """Shares are whole numbers of shots, and no shot is dropped."""
    for shots in (1, 7, 101):
        counts = subject.run(scrambler(3), Probabilities([2, 0]), shots=shots, seed=0) * shots
        expect_close(counts, counts.round().abs(), f"The counts of {shots} shots")
        expect_close(counts.sum(), shots, "The number of shots")


def check_eigenstates(subject: BackendSubject) -> None:
    """A sampled expectation of an eigenstate is exactly 1 or -1."""
    circuit = Circuit(3, [ops.X(0), ops.H(1), ops.X(2), ops.H(2), ops.S(2)])
    got = subject.run(circuit, Expectations(["ZII", "IXI", "IIY", "ZXY"]), shots=49, seed=0)
    expect_close(got, [-1, 1, -1, 1], "Sampled eigenvalues", 0)


def check_independent_rows(subject: BackendSubject) -> None:
    """Equal rows get draws of their own, with the spread that the number of shots implies."""
    rows, outcomes = 12, 16
    shares = subject.run(_UNIFORM, _ALL, [np.full((rows, 1), np.pi / 2)], shots=SHOTS, seed=0)
    expect(len(shares.unique(dim=0)) == rows, "Equal rows got equal counts. Draw each afresh.")
    pearson = float(((shares - 1 / outcomes) ** 2).sum() * outcomes * SHOTS)
    low, high = stats.chi2.interval(1 - RISK, rows * (outcomes - 1))
    expect(
        low <= pearson <= high,
        f"The spread of the counts does not fit {SHOTS} independent shots: chi-squared is "
        f"{pearson:.0f}, expected {low:.0f} to {high:.0f}.",
    )


def check_fresh_draws(subject: BackendSubject) -> None:
    """Other seeds give other shots, and so does another call without one."""
    draws = [_draw(subject, seed) for seed in (0, 1, None, None)]
    same = any(torch.equal(*pair) for pair in itertools.combinations(draws, 2))
    expect(not same, "Two calls with different seeds gave equal counts. Use job.seed.")


def check_seeding(subject: BackendSubject) -> None:
    """One seed gives the same shots again, whether passed or set in torch."""
    requires(subject.can.seeding, "It declares no seeding.")
    expect_close(_draw(subject, 5), _draw(subject, 5), "A second draw with one seed", 0)
    with torch.random.fork_rng(devices=[]):
        first = _draw(subject, None)
    expect_close(_draw(subject, None), first, "A second draw from torch's seed", 0)


def check_far_qubits(subject: BackendSubject) -> None:
    """Two qubits on positions 5 and 7 give their own marginal."""
    circuit = Circuit(8, [ops.RY(2.4, 5), ops.RY(0.7, 7), ops.CX(7, 5)])
    subject.compare("Qubits 5 and 7", circuit, Probabilities([5, 7]), shots=SHOTS)


def check_many_qubits(subject: BackendSubject) -> None:
    """With more outcomes than shots, where samples are asked for, each bit keeps its place."""
    turns = [ops.RY(Input(qubit), qubit) for qubit in range(11)]
    circuit = Circuit(12, [*turns, ops.CX(10, 11)])
    angles = np.linspace([0.2, 2.9], [2.9, 0.2], 11).T
    words = ["I" * qubit + "Z" + "I" * (11 - qubit) for qubit in range(12)]
    got = subject.run(
        circuit, Expectations([*words, "I" * 10 + "ZZ"]), [angles], shots=SHOTS, seed=0
    )
    want = np.cos(np.column_stack([angles, angles[:, -1], [0, 0]]))
    expect_close(got, want, "Sampled <Z> of 12 qubits", shot_bound(SHOTS, want.size))


def check_float32(subject: BackendSubject) -> None:
    """Rounding may take a probability past 1, as when a vector is tested against itself."""
    query, key = (Circuit(3, [ops.Prepare(input_range(4, group), [1, 2])]) for group in (0, 1))
    test = Circuit(3, [ops.H(0)]).then(select([0], [query, key]), ops.H(0))
    vectors = torch.randn(100, 4, dtype=torch.float32)
    got = subject.run(test, Probabilities([0]), [vectors, vectors], shots=100, seed=0)
    expect_close(got, [[1, 0]] * len(vectors), "Sampled tests of equal float32 vectors", 0)


def _draw(subject: BackendSubject, seed: int | None) -> torch.Tensor:
    return subject.run(_UNIFORM, _ALL, [[[np.pi / 2]]], shots=SHOTS, seed=seed)
