"""Rows to training, validation and test examples."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from qgt.config import DataConfig
from qgt.dataset import Splits, Vocabulary
from qgt.errors import DataError
from qgt.workbench.reading.encoding import fit_classes, fit_vocabulary, make_examples
from qgt.workbench.reading.rows import Rows, fold

_TITLES = {"train": "Training", "valid": "Validation", "test": "Test"}
_SHORTEST_LIST = 100


def settled(config: DataConfig, rows: Rows) -> DataConfig:
    """Return the section with the defaults that depend on the kind of data written out."""
    labelled = rows.labels is not None
    share = 0.1 if labelled else 0.05
    return attrs.evolve(
        config,
        task=config.task or ("classify" if labelled else "language"),
        tokenizer=config.tokenizer or ("word" if labelled else "char"),
        lowercase=labelled if config.lowercase is None else config.lowercase,
        valid=config.valid or share,
        test=config.test or share,
    )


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


def make_splits(
    parts: Mapping[str, Rows],
    config: DataConfig,
    context: int,
    seed: int,
    vocabulary: Vocabulary | None = None,
) -> Splits:
    """Encode the rows of `train`, `valid` and `test`. A missing split is cut from `train`.

    Unless a vocabulary is given, it is fitted to the rows that are left for training.
    """
    source, config = parts["train"], settled(config, parts["train"])
    notes = [note for rows in parts.values() for note in rows.notes]
    classes, class_notes = ((), []) if source.labels is None else fit_classes(source.labels)
    wanted = {"test": config.test, "valid": config.valid}
    shares = {k: v for k, v in wanted.items() if k not in parts and isinstance(v, float)}
    if wanted.keys() - parts.keys() - shares.keys():
        raise DataError("data.valid and data.test must be shares for this data, not paths.")
    if source.labels is None and source.kind == "texts":
        parts = {name: _running(rows) for name, rows in parts.items()}
    if shares and parts["train"].kind == "running text" and _is_list(parts["train"].inputs):
        notes.append("Each line is one word, so the lines are shuffled before they are split.")
        parts = {**parts, "train": _shuffled(parts["train"], seed)}
    parts = {**parts, **_divide(parts["train"], shares, seed)}
    if empty := [name for name, rows in parts.items() if not len(rows)]:
        raise DataError(
            f"{config.source} is too small to leave anything for the {empty[0]} split. "
            f"Give more data, or set data.{empty[0]} to a file."
        )
    if vocabulary is None:
        vocabulary = attrs.evolve(fit_vocabulary(parts["train"], config, seed), classes=classes)
    examples = []
    for name, title in _TITLES.items():
        stride = config.stride if name == "train" else 0
        part, found = make_examples(parts[name], vocabulary, context, stride)
        examples.append(part)
        class_notes += [f"{title}: {' '.join(found)}"] if found else []
    notes += class_notes + _leaks(parts["train"], parts["test"])
    train, valid, test = examples
    return Splits(train, valid, test, vocabulary, notes=tuple(notes))


def _divide(rows: Rows, shares: Mapping[str, float], seed: int) -> dict[str, Rows]:
    if rows.kind != "running text" and (rows.labels is not None or rows.inputs.ndim > 1):
        places = stratified(rows.labels or [""] * len(rows), list(shares.values()), seed)
        return dict(zip([*shares, "train"], map(rows.take, places), strict=True))
    parts, end = {}, len(rows)
    for name, share in shares.items():
        start = max(0, end - round(share * len(rows)))
        parts[name], end = attrs.evolve(rows, inputs=rows.inputs[start:end]), start
    return parts | {"train": attrs.evolve(rows, inputs=rows.inputs[:end])}


def _running(rows: Rows) -> Rows:
    if rows.kind != "texts":
        return rows
    return Rows("running text", "".join(f"{text}\n" for text in rows.inputs))


def _is_list(text: str) -> bool:
    return text.count("\n") >= _SHORTEST_LIST and not re.search(r"\S[ \t]+\S|\S{40}", text)


def _shuffled(rows: Rows, seed: int) -> Rows:
    words = np.random.default_rng(seed).permutation(rows.inputs.split())
    return attrs.evolve(rows, inputs="".join(f"{word}\n" for word in words))


def _leaks(train: Rows, test: Rows) -> list[str]:
    if train.kind != "texts":
        return []
    seen = set(train.inputs)
    count = sum(text in seen for text in test.inputs)
    return [f"Test rows whose text also occurs in training: {count:,}."] if count else []
