"""A model's classical twin, and what it costs."""

from collections.abc import Callable
from typing import Any

import attrs
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from qgt.config import BackendConfig
from qgt.model import Component
from qgt.registry import installed
from qgt.workbench.building import build_model
from qgt.workbench.costing.subject import Subject

_PRODUCTS = ("linear", "matmul", "__matmul__", "mm", "bmm")


def twin_slots(model: nn.Module) -> dict[str, dict[str, Any]]:
    """Return the classical choice for each slot in use, with the options that size it alike."""
    slots: dict[str, dict[str, Any]] = {}
    for part in model.modules():
        if isinstance(part, Component) and part.slot not in slots:
            name = part.twin or part.name
            known = attrs.fields_dict(installed().get(part.slot, name).Options)
            shared = {k: v for k, v in attrs.asdict(part.options).items() if k in known}
            slots[part.slot] = {"name": name, **shared, **part.twin_options}
    return slots


def twin_cost(subject: Subject) -> dict[str, Any]:
    """Run the twin on the sequence, and count the multiply-adds of its matrix products."""
    slots = twin_slots(subject.model)
    config = attrs.evolve(subject.config, backend=BackendConfig()).updated({"model": slots})
    with torch.random.fork_rng(devices=[]):
        twin = build_model(config, subject.vocabulary)
    with torch.no_grad(), _Products() as products:
        twin.eval()(subject.ids)
    parameters = sum(p.numel() for p in twin.parameters())
    return {"slots": slots, "parameters": parameters, "multiply_adds": products.total}


class _Products(TorchFunctionMode):
    """torch's FlopCounterMode counts the same, and takes two seconds to load."""

    total = 0

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.__name__ in _PRODUCTS:
            self.total += result.numel() * args[0].shape[-1]
        return result
