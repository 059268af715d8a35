"""The metrics of the paper's section 11.5, and the trivial models that any result must beat."""

from typing import Any

import torch
from torch import Tensor

from qgt.dataset import IGNORED, Examples, Score, Splits, Vocabulary

_DISCOUNT = 0.75
_CURVE_POINTS = 100


def confusion(targets: Tensor, probabilities: Tensor) -> Tensor:
    """Count the examples by true class (rows) and likeliest class (columns)."""
    size = probabilities.shape[-1]
    cells = targets * size + probabilities.argmax(-1)
    return cells.bincount(minlength=size * size).reshape(size, size)


def macro_f1(matrix: Tensor) -> float:
    """Return the mean F1 of the classes that occur in a confusion matrix, true or predicted."""
    both = (matrix.sum(0) + matrix.sum(1)).double()
    return float((2 * matrix.diagonal() / both)[both > 0].mean())


def precision_recall(is_member: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Return precision and recall at each distinct score as a threshold, the highest first."""
    scores, order = scores.sort(descending=True)
    taken = scores.unique_consecutive(return_counts=True)[1].cumsum(0)
    found = is_member[order].cumsum(0)[taken - 1].double()
    return found / taken, found / found[-1].clamp(min=1)


def floor(examples: Examples, vocabulary: Vocabulary) -> Score | None:
    """Score the training frequencies, with one added to each: the majority class or a unigram."""
    if not vocabulary.counts:
        return None
    counts = torch.tensor(vocabulary.counts, dtype=torch.float64) + 1
    prior, targets = counts / counts.sum(), examples.targets[examples.targets != IGNORED]
    f1 = None
    if vocabulary.classes:
        f1 = macro_f1(confusion(targets, prior.expand(len(targets), -1)))
    right = targets == prior.argmax()
    return Score(float(-prior.log()[targets].mean()), float(right.double().mean()), f1)


def bigram(splits: Splits, examples: Examples) -> float:
    """Return the perplexity on `examples` of an interpolated Kneser-Ney bigram of the training set.

    The discount is 0.75. The lowest order is discounted too, towards a uniform choice.
    """
    size = len(splits.vocabulary)
    pairs, counts = _pairs(splits.train, size).unique(return_counts=True)
    totals = (pairs // size).bincount(counts.double(), size)
    kinds = (pairs // size).bincount(minlength=size).double()
    histories = (pairs % size).bincount(minlength=size).double()
    spared = _DISCOUNT * (histories > 0).sum() / size
    lower = ((histories - _DISCOUNT).clamp(min=0) + spared) / len(pairs)
    asked = _pairs(examples, size)
    places = torch.searchsorted(pairs, asked).clamp(max=len(pairs) - 1)
    seen = torch.where(pairs[places] == asked, counts[places].double() - _DISCOUNT, 0)
    first, second = asked // size, asked % size
    mixed = (seen + _DISCOUNT * kinds[first] * lower[second]) / totals[first]
    return float((-torch.where(totals[first] > 0, mixed, lower[second]).log().mean()).exp())


def details(test: Score, examples: Examples, vocabulary: Vocabulary) -> dict[str, Any]:
    """Return the floor and, for a classifier, the confusion matrix and each class's curve."""
    trivial = floor(examples, vocabulary)
    result: dict[str, Any] = {"floor": trivial.as_dict() if trivial else None}
    if test.probabilities is not None:
        result["confusion"] = confusion(examples.targets, test.probabilities).tolist()
        result["classes"] = [
            {"name": name, **_curve(examples.targets == index, test.probabilities[:, index])}
            for index, name in enumerate(vocabulary.classes)
        ]
    return result


def _curve(is_member: Tensor, scores: Tensor) -> dict[str, Any]:
    precision, recall = precision_recall(is_member, scores)
    average = (precision * recall.diff(prepend=recall.new_zeros(1))).sum()
    kept = torch.linspace(0, len(recall) - 1, min(len(recall), _CURVE_POINTS)).round().long()
    return {
        "average_precision": float(average),
        "precision": precision[kept].round(decimals=4).tolist(),
        "recall": recall[kept].round(decimals=4).tolist(),
    }


def _pairs(examples: Examples, size: int) -> Tensor:
    if examples.stream is not None:
        return examples.stream[:-1] * size + examples.stream[1:]
    return (examples.inputs * size + examples.targets)[examples.targets != IGNORED]
