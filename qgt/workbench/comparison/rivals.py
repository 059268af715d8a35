"""The models that a config must be compared with, as a study."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import torch

from qgt.config import Config
from qgt.model import Transformer, resolve_choice
from qgt.registry import COMPONENT_SLOTS, installed
from qgt.workbench.studies.definition import Part, Study

Model = dict[str, Any]

OWN, TWIN, MATCHED = "this config", "classical twin", "classical, matched in size"
CONTROL, OTHER, FLOOR = "without entanglement", "the other config", "floor"
RATE = "train.lr"


def comparison(
    config: Config, other: Config | None, seeds: Sequence[int], rates: Sequence[float]
) -> Study:
    """Return a study of the config and its rivals, or `other`, at every rate and seed."""
    base = config.as_dict()
    if other is None:
        variants = {
            label: base | {"model": model} for label, model in rivals(base["model"]).items()
        }
    else:
        variants = {OTHER: other.as_dict() | {"data": base["data"]}}
    models = Part(
        name="models",
        seeds=tuple(seeds),
        variants={OWN: base, **variants},
        grid={RATE: list(rates)},
    )
    floor = Part(name=FLOOR, measure="floor", seeds=tuple(seeds), layers=(base,))
    title = f"{config.preset} on {Path(config.data.source).name}"
    return Study(title=title, parts=(models, floor))


def rivals(model: Model) -> dict[str, Model]:
    """Return the twin, the twin of equal size and the control. Any that repeats one is left out."""
    model = _resolved(model)
    twin = _resolved(model | {slot: _twin(slot, model[slot]) for slot in COMPONENT_SLOTS})
    unentangled = {
        slot: model[slot] | {"entanglement": "none"}
        for slot in COMPONENT_SLOTS
        if "entanglement" in model[slot]
    }
    found = {OWN: model}
    for label, rival in (
        (TWIN, twin),
        (MATCHED, _matched(twin, model)),
        (CONTROL, model | unentangled),
    ):
        if rival not in found.values():
            found[label] = rival
    del found[OWN]
    return found


def _resolved(model: Model) -> Model:
    slots = {slot: resolve_choice(slot, model[slot]) for slot in COMPONENT_SLOTS}
    return model | {s: {k: v for k, v in c.items() if v is not None} for s, c in slots.items()}


def _twin(slot: str, choice: Model) -> Model:
    """Keep the options that the twin shares. It gets a hidden unit for each qubit."""
    name = installed().get(slot, choice["name"]).twin or choice["name"]
    takes = attrs.fields_dict(installed().get(slot, name).Options)
    offered = ({"hidden": choice["qubits"]} if "qubits" in choice else {}) | choice
    return {"name": name, **{key: value for key, value in offered.items() if key in takes}}


def _matched(twin: Model, model: Model) -> Model:
    """Give the twin's feed-forward step the width that brings its size nearest the model's."""
    if "hidden" not in attrs.fields_dict(installed().get("ffn", twin["ffn"]["name"]).Options):
        return twin

    def widened(hidden: int) -> Model:
        return twin | {"ffn": twin["ffn"] | {"hidden": hidden}}

    if _size(twin) == _size(model):
        return twin
    least, step = _size(widened(1)), _size(widened(2)) - _size(widened(1))
    return widened(max(1, 1 + round((_size(model) - least) / step)))


def _size(model: Model) -> int:
    """Count parameters. The vocabulary adds the same number to every rival."""
    with torch.random.fork_rng(devices=[]):
        return sum(parameter.numel() for parameter in Transformer(1, **model).parameters())
