"""One run of Grover's search or of quantum counting for each row: as a circuit, or emulated."""

import functools

import attrs
import numpy as np
import torch

from qgt import Circuit, Probabilities, ops
from qgt.circuit import input_range
from qgt.errors import LimitError
from qgt.execution import Runner
from qgt_plugins.subroutines.indexing import index_qubits
from qgt_plugins.subroutines.reflections import Reflection, about, phase_estimation
from qgt_plugins.subroutines.search_oracles import Oracle, TableOracle, pad_keys


@functools.lru_cache(maxsize=512)
def grover_circuit(marker: Reflection, index: int, iterations: int) -> Circuit:
    """Prepare the start state of input group 0, then mark and diffuse `iterations` times.

    The start state is uniform over the candidates, and the diffusion reflects about it. So a
    masked key, or an index that names none, never gains amplitude.
    """
    start = _start(index)
    step = [*marker.operations(), *about(start).operations()]
    return Circuit(
        marker.frame.qubits if iterations else index, [*start.operations, *step * iterations]
    )


@functools.lru_cache(maxsize=64)
def counting_circuit(marker: Reflection, index: int, bits: int) -> Circuit:
    """Its last qubits read y, with sin(pi y / 2^bits)^2 near the share that is marked."""
    return phase_estimation(_start(index), marker, bits)


@attrs.frozen(eq=False)
class Grover:
    """Gives the chance of each outcome by running circuits; with shots, one shot's outcome.

    Both methods take rows of the oracle, with each one's candidates (rows, keys) and bar.
    """

    oracle: Oracle
    runner: Runner

    def amplify(
        self, rows: np.ndarray, candidates: np.ndarray, bars: np.ndarray, iterations: np.ndarray
    ) -> np.ndarray:
        """Return (rows, index values) for the outcomes of `grover_circuit`."""
        index = index_qubits(candidates.shape[-1])
        chances = np.empty((len(rows), 2**index))
        for count in np.unique(iterations):
            at = iterations == count
            circuit = grover_circuit(self.oracle.marker, index, int(count))
            chances[at] = self._run(circuit, range(index), rows[at], candidates[at], bars[at])
        return chances

    def count(
        self, rows: np.ndarray, candidates: np.ndarray, bars: np.ndarray, bits: int
    ) -> np.ndarray:
        """Return (rows, 2^bits) for the outcomes of `counting_circuit`."""
        circuit = counting_circuit(self.oracle.marker, index_qubits(candidates.shape[-1]), bits)
        return self._run(circuit, range(circuit.qubits)[-bits:], rows, candidates, bars)

    def _run(
        self, circuit: Circuit, read: range, rows: np.ndarray, start: np.ndarray, bars: np.ndarray
    ) -> np.ndarray:
        inputs = torch.from_numpy(pad_keys(start)).double(), *self.oracle.inputs(rows, bars)
        try:
            return self.runner.run(circuit, Probabilities(read), inputs).numpy().clip(0)
        except LimitError as error:
            raise LimitError(
                f"{error} Grover's search over {start.shape[-1]} keys takes {circuit.qubits} "
                "qubits; with the table oracle, emulate = true needs no simulation."
            ) from None


@attrs.frozen(eq=False)
class EmulatedGrover:
    """`Grover` in closed form: no circuit is run, and each is billed as if it had been."""

    oracle: TableOracle
    runner: Runner

    def amplify(
        self, rows: np.ndarray, candidates: np.ndarray, bars: np.ndarray, iterations: np.ndarray
    ) -> np.ndarray:
        """With sin(a)^2 the marked share, the marked keys share sin((2 iterations + 1) a)^2."""
        index = index_qubits(candidates.shape[-1])
        for count, times in enumerate(np.bincount(iterations).tolist()):
            if times:
                circuit = grover_circuit(self.oracle.marker, index, count)
                self.runner.charge(circuit, Probabilities(range(index)), times)
        marked = self.oracle.marked(rows, bars) & candidates
        good, total = marked.sum(-1), candidates.sum(-1)
        hit = np.sin((2 * iterations + 1) * np.arcsin(np.sqrt(good / total))) ** 2
        each, other = hit / np.maximum(good, 1), (1 - hit) / np.maximum(total - good, 1)
        chances: np.ndarray = np.where(marked, each[:, None], candidates * other[:, None])
        return chances

    def count(
        self, rows: np.ndarray, candidates: np.ndarray, bars: np.ndarray, bits: int
    ) -> np.ndarray:
        """The start state is half each of two eigenvectors of the iterate, with phases +-2a."""
        circuit = counting_circuit(self.oracle.marker, index_qubits(candidates.shape[-1]), bits)
        self.runner.charge(circuit, Probabilities(range(circuit.qubits)[-bits:]), len(rows))
        share = (self.oracle.marked(rows, bars) & candidates).sum(-1) / candidates.sum(-1)
        turns = np.exp(2j * np.outer(np.arcsin(np.sqrt(share)), np.arange(2**bits)))
        chances: np.ndarray = abs(np.fft.fft(turns)) ** 2 + abs(np.fft.fft(turns.conj())) ** 2
        chances /= 2 * 4**bits
        return chances


def _start(index: int) -> Circuit:
    return Circuit(index, [ops.Prepare(input_range(2**index), range(index))])
