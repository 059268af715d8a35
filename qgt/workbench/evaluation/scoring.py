"""The loss that training lowers, and a model's score on a split."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from qgt.dataset import IGNORED, Examples, Score
from qgt.errors import QgtError
from qgt.workbench.evaluation.metrics import confusion, macro_f1

_TOKENS_PER_BATCH = 2048


class DivergenceError(QgtError):
    """A loss that is no longer a finite number."""


def finite(loss: Tensor) -> float:
    """Return a loss as a number, or refuse it if it is infinite or NaN."""
    if not math.isfinite(value := loss.item()):
        raise DivergenceError(
            f"The loss is {value}: the model has diverged. Lower train.lr and train.quantum_lr."
        )
    return value


def batches(inputs: Tensor) -> tuple[Tensor, ...]:
    """Return the row numbers of each batch in which to run inputs without gradients."""
    return tuple(torch.arange(len(inputs)).split(max(1, _TOKENS_PER_BATCH // inputs.shape[1])))


def predict(model: nn.Module, examples: Examples, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the logits (predictions, choices) and the targets (predictions,) of some rows."""
    device = next(model.parameters()).device
    logits = model(examples.inputs[rows].to(device))
    return logits.flatten(0, -2), examples.targets[rows].to(device).flatten()


def score(
    model: nn.Module, examples: Examples, report: Callable[[int, int], None] | None = None
) -> Score:
    """Score every prediction of a split. `report` hears the examples done and their total."""
    model.eval()
    loss, right, count, answers = 0.0, 0, 0, []
    with torch.no_grad():
        for rows in batches(examples.inputs):
            logits, targets = predict(model, examples, rows)
            loss += finite(nn.functional.cross_entropy(logits, targets, reduction="sum"))
            right += int((logits.argmax(-1) == targets).sum())
            count += int((targets != IGNORED).sum())
            if examples.targets.ndim == 1:
                answers.append(logits.cpu().double().softmax(-1))
            if report:
                report(int(rows[-1]) + 1, len(examples))
    if not answers:
        return Score(loss / count, right / count)
    probabilities = torch.cat(answers)
    f1 = macro_f1(confusion(examples.targets, probabilities))
    return Score(loss / count, right / count, f1, probabilities)
