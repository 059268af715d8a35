"""Rows to tensors: fit a vocabulary to training rows, and apply it to any rows."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qgt.config import DataConfig
from qgt.dataset import IGNORED, Examples
from qgt.errors import DataError, LimitError
from qgt.vocabulary import UNKNOWN, Scaling, Vocabulary, tokenize
from qgt.workbench.reading.images import PATCHES, fit_codes, patch_ids
from qgt.workbench.reading.rows import Rows, fold, listing

_CONTEXT, _LONGEST_CONTEXT = 8, 64
_TOKENS, _MOST_IDS = 10_000, 1_000_000
_ENOUGH_WINDOWS = 50_000
_MOST_VALUES = 2048


def fitting_context(rows: Rows, config: DataConfig) -> int:
    """Return a context for some rows: for texts, the multiple of 8 that holds 95% of them whole."""
    if rows.kind == "images":
        return PATCHES
    if rows.kind == "features" and rows.inputs.ndim == 2:
        width: int = rows.inputs.shape[1]
        return max(1, min(width, _CONTEXT, _MOST_VALUES // width))
    if rows.kind in ("features", "token ids") and rows.inputs.ndim > 1:
        is_language = rows.labels is None
        return max(1, min(int(rows.inputs.shape[1]) - is_language, _LONGEST_CONTEXT))
    if rows.labels is None:
        return _CONTEXT
    lengths = [len(tokenize(text, config.tokenizer or "word")) for text in rows.inputs]
    return min(_LONGEST_CONTEXT, 8 * max(1, int(np.ceil(np.quantile(lengths, 0.95) / 8))))


def fit_classes(labels: Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
    """Return the classes in order, each in its commonest spelling, and notes on them."""
    spellings: dict[str, Counter[str]] = {}
    for label, count in Counter(labels).most_common():
        spellings.setdefault(fold(label), Counter())[label] = count
    numeric = all(re.fullmatch(r"-?\d+(\.\d+)?", key) for key in spellings)
    groups = [spellings[key] for key in sorted(spellings, key=float if numeric else str)]
    classes = tuple(next(iter(group)) for group in groups)
    sizes = listing((f"{next(iter(group))!r} ({group.total():,})" for group in groups), 20)
    if len(classes) < 2 or len(classes) > max(10, len(labels) / 2):
        raise DataError(
            f"The labels of the training rows are {sizes}. Classifying needs two "
            "or more classes, with several rows each. Set data.label to another column."
        )
    notes = [f"{len(classes):,} classes: {sizes}."]
    if merged := [" = ".join(map(repr, group)) for group in groups if len(group) > 1]:
        notes.append(f"Spellings read as one class: {listing(merged)}.")
    if rare := [repr(name) for name, g in zip(classes, groups, strict=True) if g.total() < 3]:
        notes.append(f"Classes of one or two rows, which may be misspelt: {listing(rare)}.")
    return classes, notes


def fit_vocabulary(rows: Rows, config: DataConfig, seed: int) -> Vocabulary:
    """Return the tokens, the code book or the scaling that training rows give."""
    if rows.kind == "images":
        codes = fit_codes(rows.inputs, config.vocabulary, seed)
        return Vocabulary(tuple(map(str, range(len(codes)))), codes=codes)
    if rows.kind == "features":
        values = rows.inputs.reshape(-1, rows.inputs.shape[-1]).astype(np.float64)
        spread = np.where(np.ptp(values, 0) > 0, values.std(0), 1)
        scaling = Scaling(tuple(values.mean(0).tolist()), tuple(spread.tolist()), rows.columns)
        return Vocabulary((), scaling=scaling)
    if rows.kind == "token ids":
        if (size := int(rows.inputs.max()) + 1) > _MOST_IDS:
            raise LimitError(
                f"The largest token id is {size - 1:,}, and the limit is {_MOST_IDS - 1:,}. "
                "Number the tokens from 0, or save features as floats."
            )
        return Vocabulary((*map(str, range(min(size, config.vocabulary or size))), UNKNOWN))
    tokenizer, lowercase = config.tokenizer or "char", bool(config.lowercase)
    texts = rows.inputs if rows.kind == "texts" else [rows.inputs]
    tokens = itertools.chain.from_iterable(
        tokenize(text, tokenizer, lowercase=lowercase) for text in texts
    )
    size, padded = config.vocabulary or _TOKENS, rows.kind == "texts"
    return Vocabulary.fit(tokens, tokenizer, size, lowercase=lowercase, padded=padded)


def encode(rows: Rows, vocabulary: Vocabulary, context: int) -> tuple[Tensor, list[str]]:
    """Return a classifier's inputs, and notes on what was cut off or is unknown."""
    takes = "images" if vocabulary.codes else "features" if vocabulary.scaling else "texts"
    if takes != rows.kind and (takes, rows.kind) != ("texts", "token ids"):
        raise DataError(f"This model takes {takes}, not {rows.kind}. Give it {takes}.")
    if vocabulary.scaling:
        return _features(rows, vocabulary.scaling, context)
    if rows.kind == "texts":
        sequences = [vocabulary.encode(text) for text in rows.inputs]
    else:
        ids = (
            patch_ids(rows.inputs, vocabulary.codes) if vocabulary.codes else _ids(rows, vocabulary)
        )
        sequences = list(ids.reshape(-1, ids.shape[-1]))
    lengths = np.array([len(sequence) for sequence in sequences])
    kept = [sequence[:context] for sequence in sequences]
    if not lengths.all() or (vocabulary.padding_id is None and len(set(map(len, kept))) > 1):
        raise DataError("An input is empty, or shorter than the others. Give whole inputs.")
    inputs = torch.nn.utils.rnn.pad_sequence(kept, True, vocabulary.padding_id or 0)
    return inputs, _cut(lengths, context) + _unknown(torch.cat(kept), vocabulary)


def make_examples(
    rows: Rows, vocabulary: Vocabulary, context: int, stride: int | None = 0
) -> tuple[Examples, list[str]]:
    """Return rows as examples, and notes on them.

    Running text is cut into windows, `stride` apart: 0 for no overlap, None for training's choice.
    """
    if vocabulary.classes:
        inputs, notes = encode(rows, vocabulary, context)
        return Examples(inputs, _targets(rows, vocabulary)), notes
    if rows.kind in ("images", "features"):
        raise DataError(f"These {rows.kind} need labels, and data.task=classify.")
    text = "".join(f"{text}\n" for text in rows.inputs) if rows.kind == "texts" else rows.inputs
    ids = _ids(rows, vocabulary) if rows.kind == "token ids" else vocabulary.encode(text)
    if ids.shape[-1] < 2:
        raise DataError(
            f"A split has {ids.shape[-1]} tokens, and one example needs 2. Give more text, or "
            "change the shares data.valid and data.test."
        )
    length, notes = min(context, ids.shape[-1] - 1), _unknown(ids, vocabulary)
    if ids.ndim == 2:
        notes += _cut(np.full(len(ids), ids.shape[1] - 1), context)
        return Examples(ids[:, :length], ids[:, 1 : length + 1]), notes
    if stride is None:
        stride = max(1, min(length, len(ids) // _ENOUGH_WINDOWS))
    windows = ids.unfold(0, length + 1, stride or length)  # a view, (examples, length + 1)
    return Examples(windows[:, :-1], windows[:, 1:], stream=ids), notes


def _targets(rows: Rows, vocabulary: Vocabulary) -> Tensor:
    if rows.labels is None:
        raise DataError(f"These {rows.kind} have no labels. Give labelled data.")
    classes = {fold(name): index for index, name in enumerate(vocabulary.classes)}
    places = {label: classes.get(fold(label), IGNORED) for label in dict.fromkeys(rows.labels)}
    if strange := [repr(label) for label, place in places.items() if place == IGNORED]:
        raise DataError(
            f"No training row has the label {listing(strange)}. Use one of the classes: "
            f"{listing(map(repr, vocabulary.classes), 20)}."
        )
    return torch.tensor([places[label] for label in rows.labels])


def _ids(rows: Rows, vocabulary: Vocabulary) -> Tensor:
    ids = torch.from_numpy(rows.inputs)
    if vocabulary.unknown_id is not None:
        return ids.where(ids < len(vocabulary), vocabulary.unknown_id)
    if ids.max() >= len(vocabulary):
        raise DataError(f"Token ids must be below {len(vocabulary)}, and one is {int(ids.max())}.")
    return ids


def _features(rows: Rows, scaling: Scaling, context: int) -> tuple[Tensor, list[str]]:
    values, width = rows.inputs, len(scaling.mean)
    if scaling.names and rows.columns and scaling.names != rows.columns:
        if missing := [repr(name) for name in scaling.names if name not in rows.columns]:
            raise DataError(f"The model needs the column {listing(missing)}. Add it.")
        values = values[:, [rows.columns.index(name) for name in scaling.names]]
    if values.shape[-1] != width:
        raise DataError(f"The model takes {width} features, not {values.shape[-1]}.")
    scaled = torch.from_numpy((values - np.array(scaling.mean)) / np.array(scaling.spread)).float()
    if scaled.ndim == 3:
        return scaled[:, :context], _cut(np.full(len(scaled), scaled.shape[1]), context)
    # Each token holds its own share of the row's features, and zeros for the others.
    tokens = min(context, width)
    owner = torch.arange(width) * tokens // width
    return scaled[:, None] * (owner == torch.arange(tokens)[:, None]), []


def _cut(lengths: NDArray[np.int64], context: int) -> list[str]:
    lost = np.maximum(lengths - context, 0)
    note = (
        f"model.context = {context} cuts off {lost.sum() / lengths.sum():.1%} of the tokens, "
        f"at the end of {np.count_nonzero(lost):,} of {len(lost):,} rows."
    )
    return [note] if lost.any() else []


def _unknown(ids: Tensor, vocabulary: Vocabulary) -> list[str]:
    count = 0 if vocabulary.unknown_id is None else int((ids == vocabulary.unknown_id).sum())
    return [f"{count:,} tokens ({count / ids.numel():.1%}) are read as <unk>."] if count else []
