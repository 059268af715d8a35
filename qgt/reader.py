"""The interface of a file format, and the values that it hands to a task."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import attrs
import numpy as np
from numpy.typing import NDArray

__all__ = ["Layout", "Rows", "fold"]


@attrs.frozen
class Layout:
    """What was read from the training data. Later files are read the same way.

    Attributes:
        width: The number of columns of the table, used or not; 0 if the data was no table.
        inputs: The position of each input column, from 0.
        targets: The position of each column of labels or numeric targets.
        names: The name of each input column and then of each target, if there was a header.
        text: Whether the one input column holds texts.
        categories: The values of each categorical input, by its place in `inputs`.
        shape: The shape of one image, (height, width, channels), if they keep their own size.
    """

    width: int = 0
    inputs: tuple[int, ...] = ()
    targets: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    text: bool = False
    categories: Mapping[str, tuple[str, ...]] = attrs.Factory(dict)
    shape: tuple[int, ...] = ()


@attrs.frozen(eq=False)
class Rows:
    """Inputs as they were read, with labels, numeric targets or neither.

    Attributes:
        inputs: By `kind`: one string of running text; texts, (rows,); token ids, (ids,) or
            (rows, tokens); floats, (rows, features) or (rows, tokens, features); or the bytes of
            images, (rows, height, width, channels), which are 32x32 RGB without `data.patch`.
        labels: Each row's class as it was written, if there are classes.
        notes: What was understood and decided, a sentence each.
        names: Where each row came from, such as its file.
        lines: The line on which each row starts, if it is of a text file.
        columns: The names of the features, if they have names.
        targets: The numbers to predict, (rows, targets), if there are any.
        target_names: The name of each column of `targets`.
        layout: Which columns were read, so that another file can be read alike.
    """

    kind: Literal["running text", "texts", "token ids", "features", "images"]
    inputs: Any
    labels: Sequence[str] | None = None
    notes: tuple[str, ...] = ()
    names: Sequence[str] = ()
    lines: Sequence[int] = ()
    columns: tuple[str, ...] = ()
    targets: NDArray[np.float64] | None = None
    target_names: tuple[str, ...] = ()
    layout: Layout | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, places: NDArray[np.int64]) -> "Rows":
        """Return the rows at some positions, with their labels or targets."""
        return attrs.evolve(
            self,
            inputs=self.inputs[places],
            labels=None if self.labels is None else [self.labels[place] for place in places],
            targets=None if self.targets is None else self.targets[places],
            names=(),
            lines=(),
        )


def fold(name: str) -> str:
    """Return what the spellings of one label or column name have in common.

    >>> fold(" Very  GOOD. "), fold("1.0")
    ('very good', '1')
    """
    plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"^(-?\d+)\.0+$|(\w)\.$", r"\1\2", plain)
