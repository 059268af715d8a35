"""The simple classical model that a Transformer must beat to be worth its cost."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from qgt.config import Config
from qgt.dataset import Examples, Splits
from qgt.workbench import Measure, Results, bigram, confusion, load_splits, macro_f1

_PENALTIES = (1.0, 0.25)


class Floor(Measure):
    """A Kneser-Ney bigram for language; else logistic regression on word counts or features.

    The regression's L2 penalty is the better of two on the validation split.
    """

    def __call__(self, config: Config) -> Results:
        splits = load_splits(config)
        if not splits.vocabulary.classes:
            perplexity = bigram(splits, splits.test)
            test = {"loss": math.log(perplexity), "perplexity": perplexity}
            return {"model": "bigram", "test": test}
        models = [_regression(splits, penalty) for penalty in _PENALTIES]
        best = min(models, key=lambda model: _score(model, splits.valid)["loss"])
        name = "linear" if splits.train.inputs.is_floating_point() else "bag-of-words"
        return {"model": name, "test": _score(best, splits.test)}


def _regression(splits: Splits, penalty: float) -> Callable[[Tensor], Tensor]:
    """Minimise the summed cross-entropy plus penalty x |W|^2 / 2."""
    train, words = splits.train, splits.vocabulary
    width = train.inputs[0].numel() if train.inputs.is_floating_point() else len(words)
    weight = torch.zeros(width, len(words.classes), dtype=torch.float64, requires_grad=True)
    bias = torch.zeros(len(words.classes), dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=200, line_search_fn="strong_wolfe")

    def logits(inputs: Tensor) -> Tensor:
        if inputs.is_floating_point():
            return inputs.flatten(1).double() @ weight + bias
        bags = nn.functional.embedding_bag(inputs, weight, mode="sum", padding_idx=words.padding_id)
        return bags + bias

    def objective() -> Tensor:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(logits(train.inputs), train.targets)
        loss = loss + penalty * weight.square().sum() / (2 * len(train))
        loss.backward()
        return loss

    optimizer.step(objective)
    return logits


@torch.no_grad()
def _score(model: Callable[[Tensor], Tensor], examples: Examples) -> dict[str, float]:
    logits = model(examples.inputs)
    matrix = confusion(examples.targets, logits)
    return {
        "loss": float(nn.functional.cross_entropy(logits, examples.targets)),
        "accuracy": float(matrix.trace()) / len(examples),
        "macro_f1": macro_f1(matrix),
    }
