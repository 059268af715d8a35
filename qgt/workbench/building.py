"""From a config to a model."""

import attrs
import torch

from qgt.config import Config
from qgt.dataset import Vocabulary
from qgt.errors import ConfigError
from qgt.execution import Runner
from qgt.model import Transformer, resolve_choice
from qgt.registry import COMPONENT_SLOTS
from qgt.workbench.data import resolve_data

__all__ = ["build_model", "resolve"]


def resolve(config: Config) -> Config:
    """Return the config with every default written out, so that later defaults cannot alter it."""
    slots = {slot: resolve_choice(slot, getattr(config.model, slot)) for slot in COMPONENT_SLOTS}
    return attrs.evolve(config, data=resolve_data(config.data)).updated({"model": slots})


def build_model(config: Config, vocabulary: Vocabulary) -> Transformer:
    """Return a fresh model on the config's device, drawn from torch's global generator."""
    device, backend = _device(config.train.device), config.backend
    runner = Runner(
        backend={"name": backend.name, **backend.options},
        shots=backend.shots,
        gradient=backend.gradient,
    )
    return Transformer(len(vocabulary), backend=runner, **attrs.asdict(config.model)).to(device)


def _device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).item()
    except (AssertionError, ImportError, RuntimeError):  # torch raises each, by kind of device
        raise ConfigError(
            f"train.device must be a device that torch can use here, not {name!r}. Try 'cpu'."
        ) from None
    return torch.device(name)
