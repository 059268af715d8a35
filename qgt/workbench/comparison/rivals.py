"""The models that a config must be compared with, as a study."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import torch

from qgt.config import Config, read_config
from qgt.config.files import read_toml
from qgt.model import Transformer, resolve_choice
from qgt.registry import COMPONENT_SLOTS, installed
from qgt.workbench.costing.twin import twin_slots
from qgt.workbench.data import settle
from qgt.workbench.studies.definition import Part, Study

Model = dict[str, Any]

OWN, TWIN, MATCHED = "this config", "classical twin", "classical, matched in size"
CONTROL, OTHER, FLOOR = "without entanglement", "the other config", "floor"
NEAREST = "classical, nearest in size"
RATE = "train.lr"


def comparison(
    name: str,
    config: Config,
    other: Config | None,
    seeds: Sequence[int],
    rates: Sequence[float],
    classes: int | None,
) -> Study:
    """Return a study of the config and its rivals, or `other`, at every rate and seed."""
    base = config.as_dict()
    if other is None:
        found = rivals(base["model"], classes=classes, context=settle(config).model.context)
        variants = {label: base | {"model": model} for label, model in found.items()}
    else:
        variants = {OTHER: other.as_dict() | {"data": base["data"]}}
    models = Part(
        name="models",
        seeds=tuple(seeds),
        variants={OWN: base, **variants},
        grid={RATE: list(rates)},
    )
    floor = Part(name=FLOOR, measure="floor", seeds=tuple(seeds), layers=(base,))
    title = f"{name} on {Path(config.data.source).name}"
    remark = "" if other is None else _unlike(config, other)
    return Study(title=title, description=remark, parts=(models, floor))


def opponent(source: str, config: Config, overrides: Mapping[str, Any]) -> Config:
    """Return a preset or file with the config's data, and its training and context where unset."""
    other = read_config(source)
    named = source in installed().names("preset")
    written = installed().get("preset", source) if named else read_toml(Path(source))
    model = attrs.evolve(other.model, context=other.model.context or config.model.context)
    other = attrs.evolve(other, model=model, data=config.data, train=config.train)
    return other.updated(*({"train": table.get("train", {})} for table in (written, overrides)))


def rivals(model: Model, **task: Any) -> dict[str, Model]:
    """Return the twin, the twin of equal size and the control. Any that repeats one is left out.

    `task` holds the arguments of `Transformer` that the data decides, since sizes depend on them.
    """
    model = _resolved(model)
    twin = _resolved(model | twin_slots(_built(model | task)))
    unentangled = {
        slot: model[slot] | {"entanglement": "none"}
        for slot in COMPONENT_SLOTS
        if "entanglement" in model[slot]
    }
    found = {OWN: model}
    for label, rival in (
        (TWIN, twin),
        _matched(twin, model, task),
        (CONTROL, model | unentangled),
    ):
        if rival not in found.values():
            found[label] = rival
    del found[OWN]
    return found


def _unlike(config: Config, other: Config) -> str:
    """Name the settings that give two configs other examples or other training."""
    first, second = (
        {f"train.{k}": v for k, v in attrs.asdict(one.train).items() if k not in ("lr", "seed")}
        | {"model.context": settle(one).model.context}
        for one in (config, other)
    )
    found = [f"{k} ({v} and {second[k]})" for k, v in first.items() if v != second[k]]
    return f"The two configs also differ in {', '.join(found)}." if found else ""


def _resolved(model: Model) -> Model:
    slots = {slot: resolve_choice(slot, model[slot]) for slot in COMPONENT_SLOTS}
    return model | {s: {k: v for k, v in c.items() if v is not None} for s, c in slots.items()}


def _matched(twin: Model, model: Model, task: Model) -> tuple[str, Model]:
    """Give the twin's feed-forward step the width that brings its size nearest the model's.

    It is labelled as matched unless even one hidden unit leaves it too large.
    """
    if "hidden" not in attrs.fields_dict(installed().get("ffn", twin["ffn"]["name"]).Options):
        return TWIN, twin

    def widened(hidden: int) -> Model:
        return twin | {"ffn": twin["ffn"] | {"hidden": hidden}}

    def size(candidate: Model) -> int:
        return sum(parameter.numel() for parameter in _built(candidate | task).parameters())

    if size(twin) == size(model):
        return TWIN, twin
    least, step = size(widened(1)), size(widened(2)) - size(widened(1))
    hidden = 1 + round((size(model) - least) / step)
    return (MATCHED, widened(hidden)) if hidden > 0 else (NEAREST, widened(1))


def _built(model: Model) -> Transformer:
    """Build it for one token. The vocabulary adds as many parameters to every rival."""
    with torch.random.fork_rng(devices=[]):
        return Transformer(1, **model)
