"""The same model on the native simulator, for work that must never reach a device."""

from typing import Any

import attrs

from qgt.config import Config


def on_native(config: Config, **backend: Any) -> Config:
    """Return the config on `native` and the CPU, with these changes to its `backend` section.

    Its shots, noise and controls stay, so that it runs the same circuits.
    """
    section = attrs.evolve(config.backend, name="native", options={}, **backend)
    return attrs.evolve(config, backend=section, train=attrs.evolve(config.train, device="cpu"))


def exact_on_native(config: Config) -> Config:
    """Return the config on `native` and the CPU, with no shots and the simulator's own gradient."""
    none = dict.fromkeys(("shots", "stage_shots", "total_shots", "split", "gradient"))
    return on_native(config, **none)
