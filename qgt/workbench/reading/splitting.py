"""Dividing rows among training, validation and test."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from qgt.config import DataConfig
from qgt.errors import DataError
from qgt.reader import Rows, fold


def shares_to_cut(parts: Mapping[str, Rows], config: DataConfig) -> dict[str, float]:
    """Return the share of "test" and then of "valid", unless its rows are among `parts`."""
    wanted = {"test": config.test, "valid": config.valid}
    shares = {k: v for k, v in wanted.items() if k not in parts and isinstance(v, float)}
    if wanted.keys() - parts.keys() - shares.keys():
        raise DataError("data.valid and data.test must be shares for this data, not paths.")
    return shares


def stratified(
    labels: Sequence[str], shares: Sequence[float], seed: int
) -> list[NDArray[np.int64]]:
    """Return disjoint row numbers for each share and then for the rest, each class in proportion.

    A share has a row of each class, as long as that leaves one for the rest.
    """
    rng, keys = np.random.default_rng(seed), {label: fold(label) for label in set(labels)}
    groups = defaultdict(list)
    for place, label in enumerate(labels):
        groups[keys[label]].append(place)
    parts: list[list[int]] = [[] for _ in range(len(shares) + 1)]
    for _, places in sorted(groups.items()):
        left = rng.permutation(places).tolist()
        for part, share in zip(parts, shares, strict=False):
            count = min(max(1, round(share * len(places))), len(left) - 1)
            part += left[:count]
            del left[:count]
        parts[-1] += left
    return [rng.permutation(np.array(part, np.int64)) for part in parts]
