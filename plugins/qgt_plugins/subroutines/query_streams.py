"""A stream of random numbers for each query that depends on nothing but that query."""

import numpy as np


class QueryStreams:
    """Counter-based streams (SplitMix64), one a row.

    A row's seed is made of `seeds` and the order of its visible keys by `known`. So it is the
    same wherever the query stands in a batch, whatever hidden keys hold, and on every backend.
    """

    def __init__(self, known: np.ndarray, visible: np.ndarray, seeds: np.ndarray) -> None:
        rounded = np.where(visible, known, np.inf).clip(-1e30, 1e30).astype(np.float32)
        order = np.argsort(rounded, axis=-1, kind="stable")
        places = np.take_along_axis(visible.cumsum(-1) * visible, order, -1).astype(np.uint64)
        weights = _mix(np.arange(1, known.shape[-1] + 1, dtype=np.uint64)) | np.uint64(1)
        self._states = _mix(_mix(seeds.astype(np.uint64)) + (places * weights).sum(-1))

    def uniform(self, rows: np.ndarray) -> np.ndarray:
        """Return the next number in [0, 1) of each of those rows."""
        self._states[rows] += np.uint64(0x9E3779B97F4A7C15)
        numbers: np.ndarray = (_mix(self._states[rows]) >> np.uint64(11)) * 2.0**-53
        return numbers

    def choose(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return a column for each of those rows, drawn in proportion to `weights`."""
        sums = weights.cumsum(-1)
        point = self.uniform(rows) * sums[:, -1]
        columns: np.ndarray = (sums > point[:, None]).argmax(-1)
        return columns


def _mix(x: np.ndarray) -> np.ndarray:
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    mixed: np.ndarray = x ^ x >> np.uint64(31)
    return mixed
