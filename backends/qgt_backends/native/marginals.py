"""Read several words of Z alone from one pass over the state, as signed sums of a marginal."""

import attrs
import numpy as np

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
        bits = np.indices([2] * len(self.qubits)).reshape(len(self.qubits), -1)
        signs = np.zeros((width, bits.shape[1]), np.float32)
        for column, word in self.words.items():
            signs[column] = (-1) ** bits[[self.qubits.index(qubit) for qubit in word]].sum(0)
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
