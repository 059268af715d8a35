"""What to read from a circuit.

`flags` are qubits that must read 0. A shot in which one does not counts as zero and the result
is not renormalised, so it stays linear in the state and its gradient stays unbiased.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import ClassVar

import attrs
import numpy as np
from numpy.typing import NDArray

from qgt.circuit.operation import as_qubits
from qgt.errors import CircuitError


@attrs.frozen
class Statevector:
    """A measurement that gives the complex amplitudes, (..., 2^qubits), with the global phase.

    Qubit 0 is the most significant bit of an amplitude's index. Only a simulator can give it.
    """

    flags: ClassVar[tuple[int, ...]] = ()

    def size(self, qubits: int) -> int:
        """Return how many numbers one row gives on a circuit with that many `qubits`."""
        return 1 << qubits


@attrs.frozen
class Probabilities:
    """A measurement that gives the chance of each outcome of some qubits, (..., 2^qubits).

    Attributes:
        qubits: The qubits to read, most significant first.
        flags: Other qubits that must all read 0. The chances are joint with that event, so they add
            up to its chance and not to 1.
    """

    qubits: tuple[int, ...] = attrs.field(converter=as_qubits)
    flags: tuple[int, ...] = attrs.field(default=(), converter=as_qubits, kw_only=True)

    def size(self, qubits: int) -> int:
        """Return how many numbers one row gives on a circuit with that many `qubits`.

        Raises:
            CircuitError: If a measured qubit or flag is named twice, or is not in the circuit.
        """
        _check_qubits((*self.qubits, *self.flags), qubits)
        return 1 << len(self.qubits)


def _words(paulis: Iterable[str]) -> tuple[str, ...]:
    words = (paulis,) if isinstance(paulis, str) else tuple(paulis)
    if not words or not all(isinstance(w, str) and not w.strip("IXYZ") for w in words):
        raise CircuitError(f"Give one or more words of the letters I, X, Y and Z, not {paulis!r}.")
    return words


@attrs.frozen
class Expectations:
    """A measurement that gives the mean of each of some Pauli words, (..., words).

    Attributes:
        paulis: Words such as "ZIX", with one of I, X, Y and Z for each qubit, from qubit 0 on.
        flags: Qubits that must all read 0, on which every word must have I. A shot in which one
            reads 1 counts as 0 in the mean.
    """

    paulis: tuple[str, ...] = attrs.field(converter=_words)
    flags: tuple[int, ...] = attrs.field(default=(), converter=as_qubits, kw_only=True)

    def size(self, qubits: int) -> int:
        """Return how many numbers one row gives on a circuit with that many `qubits`.

        Raises:
            CircuitError: If the words or the flags do not fit the circuit.
        """
        _check_words(self.paulis, self.flags, qubits)
        return len(self.paulis)

    def eigenvalues(self, qubits: Sequence[int]) -> NDArray[np.int8]:
        """Return each word's sign for each outcome of `qubits`, (outcomes, words).

        The first qubit is the top bit, and each is taken to be read in the basis of its letter.

        >>> Expectations(["ZI", "ZZ"]).eigenvalues([0, 1]).T.tolist()
        [[1, 1, -1, -1], [1, -1, -1, 1]]
        """
        signs = np.ones((1, len(self.paulis)), np.int8)
        for qubit in reversed(qubits):
            flips = np.array([1 if word[qubit] == "I" else -1 for word in self.paulis], np.int8)
            signs = np.concatenate([signs, signs * flips])
        return signs


Measurement = Statevector | Probabilities | Expectations


def _check_qubits(named: tuple[int, ...], qubits: int) -> None:
    if len(set(named)) < len(named) or max(named, default=0) >= qubits:
        raise CircuitError(f"Measure distinct qubits from 0 to {qubits - 1}, not {named}.")


@functools.lru_cache(maxsize=1024)
def _check_words(words: tuple[str, ...], flags: tuple[int, ...], qubits: int) -> None:
    _check_qubits(flags, qubits)
    for word in words:
        if len(word) != qubits:
            raise CircuitError(f"{word!r} needs one letter for each of the {qubits} qubits.")
        if any(word[flag] != "I" for flag in flags):
            raise CircuitError(f"{word!r} must have I on the flag qubits {flags}.")
