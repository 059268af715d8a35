"""Probabilities and expectations, in the order that they are asked for."""

from qgt import Expectations, Probabilities
from qgt_conformance.backend_subject import BackendSubject
from qgt_conformance.circuits import scrambler


def check_marginals(subject: BackendSubject) -> None:
    """A 3-cycle of qubits tells a permutation from its inverse."""
    for qubits in ([0, 1, 2, 3], [1, 2, 0], [3, 0, 2], [3, 1], [2], []):
        subject.compare(f"Probabilities({qubits})", scrambler(4), Probabilities(qubits))


def check_paulis(subject: BackendSubject) -> None:
    """Each letter on each qubit, products, the identity and a repeated word."""
    singles = ["I" * qubit + letter + "I" * (2 - qubit) for letter in "XYZ" for qubit in range(3)]
    words = Expectations([*singles, "XYZ", "YIY", "III", "ZII"])
    subject.compare("Pauli words", scrambler(3).then(scrambler(3, seed=2)), words)


def check_flags(subject: BackendSubject) -> None:
    """Outcomes in which a flag is not 0 count as zero, and nothing is renormalised."""
    circuit = scrambler(4)
    subject.compare("Flagged probabilities", circuit, Probabilities([3, 0], flags=[2]))
    subject.compare("The flags alone", circuit, Probabilities([], flags=[3, 1]))
    subject.compare("Flagged words", circuit, Expectations(["IXIZ", "IIIY"], flags=[2, 0]))
