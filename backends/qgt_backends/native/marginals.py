"""Read several words of Z alone from one pass over the state, as signed sums of a marginal."""

import attrs
import numpy as np

from qgt import Expectations

Word = dict[int, str]
"""The letter on each qubit that has no I."""

_MOST_QUBITS = 8
_SUMMED_QUBITS = 6  # Each chance must sum enough amplitudes to repay writing it out.


@attrs.define
class Marginal:
    """The chances of some qubits, and the words that they serve, by output column."""

    qubits: list[int]
    words: dict[int, Word]

    def signs(self, width: int) -> np.ndarray:
        """Return the (width, outcomes) matrix that turns its chances into its words' means."""
        words = ["".join(word.get(q, "I") for q in self.qubits) for word in self.words.values()]
        signs = np.zeros((width, 2 ** len(self.qubits)), np.float32)
        signs[list(self.words)] = Expectations(words).eigenvalues(range(len(self.qubits))).T
        return signs


def shared_marginals(words: list[Word], live: int) -> list[Marginal]:
    """Return the marginals that each save several passes over a state of `live` qubits."""
    room, found = min(_MOST_QUBITS, live - _SUMMED_QUBITS), list[Marginal]()
    for column, word in enumerate(words):
        if set(word.values()) != {"Z"} or len(word) > room:
            continue
        home = next((one for one in found if len({*one.qubits, *word}) <= room), None)
        if home is None:
            found.append(home := Marginal([], {}))
        home.qubits, home.words[column] = sorted({*home.qubits, *word}), word
    return [marginal for marginal in found if len(marginal.words) > 2]
