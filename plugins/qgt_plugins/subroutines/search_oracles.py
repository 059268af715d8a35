"""Two ways to mark the keys whose score reaches a bar.

An oracle serves a batch of queries, one a row. Its `marker` has the key's index on its first
qubits, and reads the groups of inputs from 1 on; group 0 is the start state.
"""

import functools
import math

import numpy as np
import torch
from torch import Tensor

from qgt import Circuit, ops
from qgt.circuit import input_range
from qgt.errors import ConfigError
from qgt.model import Scores
from qgt_plugins.subroutines.amplitude_estimation import amplitude_estimation, estimates
from qgt_plugins.subroutines.comparator import comparator
from qgt_plugins.subroutines.indexing import index_qubits, indexed
from qgt_plugins.subroutines.reflections import Reflection

NEEDS_A_CIRCUIT = (
    "The coherent oracle runs the scorer's circuit, and this scorer has none. Choose a scorer "
    "such as 'hadamard', or oracle = 'table'."
)


class TableOracle:
    """Looks a key's score up into a fixed-point register and compares it with the bar.

    It needs every visible score beforehand, and gates in proportion to the keys: it shows the
    number of calls, not a speed-up. A query's codes span its lowest score to its highest. A key
    whose code ties with the bar's is marked, and its verification settles the tie.

    Attributes:
        known: What is known of each key without a search, (rows, keys).
    """

    def __init__(self, scores: Scores, visible: Tensor, bits: int | None) -> None:
        self.known = _rows(scores.at(visible))
        seen = visible.reshape(self.known.shape).numpy(force=True)
        self.bits = bits or index_qubits(seen.shape[-1]) + 1
        used = bits or np.ceil(np.log2(seen.sum(-1).clip(2))) + 1
        self._low = self.known.min(-1, where=seen, initial=_HUGE)
        span = self.known.max(-1, where=seen, initial=-_HUGE) - self._low
        self._steps = (2.0**used - 2) / np.where(span > 1 / _HUGE, span, 1)
        self._codes = self._code(self.known, slice(None))

    @property
    def marker(self) -> Reflection:
        """The reflection that is -1 on the marked keys."""
        return _lookup(index_qubits(self.known.shape[-1]), self.bits)

    def inputs(self, rows: np.ndarray, bars: np.ndarray) -> tuple[Tensor, ...]:
        """Return the marker's inputs for those rows."""
        places = np.arange(self.bits)
        table = pad_keys(self._codes[rows])[:, None, :] >> places[:, None] & 1
        bound = ~(self._code(bars[:, None], rows) - 1).clip(0) >> places & 1
        return tuple(torch.from_numpy(x.reshape(len(rows), -1)).double() for x in (table, bound))

    def marked(self, rows: np.ndarray, bars: np.ndarray) -> np.ndarray:
        """Return the keys that the marker marks, without a circuit."""
        marked: np.ndarray = self._codes[rows] >= self._code(bars[:, None], rows).clip(1)
        return marked

    def read(self, rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Return the score of one key in each of those rows."""
        values: np.ndarray = self.known[rows, keys]
        return values

    def _code(self, values: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """Codes start at 1, so that to reach the bar's is to be above the one before it."""
        steps = np.rint((values - self._low[rows, None]) * self._steps[rows, None])
        codes: np.ndarray = (steps + 1).clip(0, 2**self.bits - 1).astype(np.int64)
        return codes


class CoherentOracle:
    """Runs the scorer's circuit on all keys in superposition, inside amplitude estimation.

    It marks where the estimate, times the pair's classical scale, is above the bar. No score is
    needed beforehand. It errs on scores near the bar; only verified keys are scored by themselves.
    """

    def __init__(self, scores: Scores, bits: int) -> None:
        if scores.test is None:
            raise ConfigError(NEEDS_A_CIRCUIT)
        self._scores, self._estimates = scores, estimates(bits).numpy()
        self.known = _rows(scores.test.scale.expand(scores.shape))
        circuit, self._inputs = indexed(scores.test)
        qubits = (scores.test.data[0], *scores.test.flags)
        self.marker = _estimation(circuit, index_qubits(scores.shape[-1]), qubits, bits)

    def inputs(self, rows: np.ndarray, bars: np.ndarray) -> tuple[Tensor, ...]:
        """Return the marker's inputs for those rows."""
        batch = self._scores.shape[:-1]
        above = pad_keys(self.known[rows])[..., None] * self._estimates > bars[:, None, None]
        at = tuple(map(torch.from_numpy, np.unravel_index(rows, batch)))
        groups = [group.detach().cpu().expand(*batch, -1)[at].double() for group in self._inputs]
        return torch.from_numpy(above.reshape(len(rows), -1)).double(), *groups

    def read(self, rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Return the score of one key in each of those rows, from the scorer's own circuit."""
        pairs = np.zeros(self.known.shape, dtype=bool)
        pairs[rows, keys] = True
        asked = torch.from_numpy(pairs).reshape(self._scores.shape).to(self._inputs[0].device)
        values: np.ndarray = _rows(self._scores.at(asked))[rows, keys]
        return values


Oracle = TableOracle | CoherentOracle

_HUGE = 1e100


def pad_keys(table: np.ndarray) -> np.ndarray:
    """Return (rows, keys) with zeros for the index values that name no key."""
    keys = table.shape[-1]
    return np.pad(table, [(0, 0), (0, 2 ** index_qubits(keys) - keys)])


def _rows(table: Tensor) -> np.ndarray:
    """Return finite (rows, keys). NaN ranks highest, as in torch, so that it is not hidden."""
    finite = table.detach().cpu().double().nan_to_num(_HUGE).clamp(-_HUGE, _HUGE)
    return finite.flatten(0, -2).numpy()


@functools.lru_cache(maxsize=64)
def _lookup(index: int, bits: int) -> Reflection:
    register, keys = range(index, index + bits), 2**index
    table = [bit * math.pi for bit in input_range(bits * keys, 1)]
    load = [
        ops.RY(table[place * keys : (place + 1) * keys], qubit, index=range(index))
        for place, qubit in enumerate(register)
    ]
    compare = comparator(register, range(index + bits, index + 2 * bits - 1), input_range(bits, 2))
    return Reflection(Circuit(index + bits, load).then(compare.frame), compare.core)


@functools.lru_cache(maxsize=16)
def _estimation(test: Circuit, index: int, qubits: tuple[int, ...], bits: int) -> Reflection:
    test = test.on(range(test.qubits), first_group=2)
    data, *flags = (index + qubit for qubit in qubits)
    frame = amplitude_estimation(test, data, tuple(flags), bits, index)
    read = (*range(index), *range(frame.qubits - bits, frame.qubits))
    signs = [bit * math.pi for bit in input_range(2 ** len(read), 1)]
    return Reflection(frame, (ops.GlobalPhase(signs, index=read),))
