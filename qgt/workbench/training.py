"""The hybrid training loop: the paper's Algorithm 5, with Adam and early stopping."""

import copy
import math
import statistics

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from qgt.config import TrainConfig
from qgt.dataset import Splits
from qgt.model import quantum_parameters
from qgt.workbench.monitor import SILENT, Monitor
from qgt.workbench.scoring import finite, predict, score

__all__ = ["History", "fit", "make_optimizer"]


@attrs.define
class History:
    """What happened in training.

    Attributes:
        train: (step, mean loss of the batches since the last entry).
        valid: (step, validation loss), after each epoch and after the last step.
        best_step: The step whose weights were kept.
        stopped_by: The key of `train` that ended the run.
    """

    steps: int = 0
    train: list[tuple[int, float]] = attrs.Factory(list)
    valid: list[tuple[int, float]] = attrs.Factory(list)
    best_step: int = 0
    stopped_by: str = "epochs"


def make_optimizer(model: nn.Module, config: TrainConfig) -> torch.optim.Adam:
    """Return Adam with two groups: classical parameters with L2, circuit parameters without."""
    quantum = quantum_parameters(model)
    in_circuits = set(map(id, quantum))
    classical = [p for p in model.parameters() if id(p) not in in_circuits]
    quantum_lr = config.lr if config.quantum_lr is None else config.quantum_lr
    groups = [
        {"params": classical, "lr": config.lr, "weight_decay": config.weight_decay},
        {"params": quantum, "lr": quantum_lr, "weight_decay": 0.0},
    ]
    return torch.optim.Adam(groups, fused=True)


def fit(
    model: nn.Module, splits: Splits, config: TrainConfig, monitor: Monitor = SILENT
) -> History:
    """Train a model, and leave in it the weights that had the lowest validation loss."""
    optimizer, history = make_optimizer(model, config), History()
    per_epoch = math.ceil(len(splits.train) / config.batch_size)
    total = min(config.epochs * per_epoch, config.steps or config.epochs * per_epoch)
    interval = min(50, math.ceil(total / 100))
    best_loss, best_epoch, best_weights = math.inf, 0, model.state_dict()

    for epoch in range(1, config.epochs + 1):
        model.train()
        order = _order(len(splits.train), config.seed, epoch)
        steps = min(per_epoch, total - history.steps)
        losses: list[float] = []
        for step in range(1, steps + 1):
            rows = order[(step - 1) * config.batch_size : step * config.batch_size]
            loss = nn.functional.cross_entropy(*predict(model, splits.train, rows))
            losses.append(finite(loss))
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            history.steps += 1
            monitor.progress(f"Epoch {epoch}, loss {losses[-1]:.3f}", step, steps)
            if len(losses) == interval or step == steps:
                history.train.append((history.steps, statistics.fmean(losses)))
                losses.clear()

        valid = score(model, splits.valid, lambda *at: monitor.progress("Validating", *at))
        history.valid.append((history.steps, valid.loss))
        monitor.note(
            f"Epoch {epoch}, step {history.steps:,}: validation loss {valid.loss:.4f}, "
            f"accuracy {valid.accuracy:.2%}"
        )
        if valid.loss < best_loss:
            best_loss, best_epoch, history.best_step = valid.loss, epoch, history.steps
            best_weights = copy.deepcopy(model.state_dict())
        floor = splits.valid.bayes_loss
        ends = {
            "steps": history.steps == config.steps,
            "epochs": epoch == config.epochs,
            "bayes_gap": floor is not None and max(0, valid.loss - floor) < config.bayes_gap,
            "patience": epoch - best_epoch >= config.patience,
        }
        if any(ends.values()):
            history.stopped_by = next(key for key, reached in ends.items() if reached)
            break

    model.load_state_dict(best_weights)
    return history


def _order(count: int, seed: int, epoch: int) -> Tensor:
    """Shuffle by seed and epoch alone, so that every model sees the same batches."""
    return torch.from_numpy(np.random.default_rng([seed, epoch]).permutation(count))
