"""The models that a config must be compared with, as a study."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import torch

from qgt.config import Config, read_config
from qgt.config.files import read_toml
from qgt.config.tables import Table, without_none
from qgt.dataset import Vocabulary
from qgt.execution import Controls
from qgt.execution.dry_run import DryRun
from qgt.model import Transformer
from qgt.registry import installed
from qgt.workbench.building import resolve
from qgt.workbench.costing.twin import classical_twin, count_parameters, nearest_width, sized_model
from qgt.workbench.data import settle
from qgt.workbench.studies.definition import Part, Study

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
    vocabulary: Vocabulary,
) -> Study:
    """Return a study of the config and its rivals, or `other`, at every rate and seed."""
    base = config.as_dict()
    if other is None:
        found = rivals(config, vocabulary)
        variants = {label: _variant(base, rival) for label, rival in found.items()}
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


def rivals(config: Config, vocabulary: Vocabulary) -> dict[str, Config]:
    """Return the twin, the twin of equal size and the control, but none that repeats another."""
    config = resolve(config)
    model = sized_model(config, vocabulary)
    twin = classical_twin(config, vocabulary, model)
    found = {OWN: config}
    for label, rival in (TWIN, twin), _matched(twin, vocabulary, count_parameters(model)):
        if all(resolve(rival).model != resolve(other).model for other in found.values()):
            found[label] = rival
    if _has_entanglers(model):
        controls = attrs.evolve(config.controls, unentangled="*")
        found[CONTROL] = attrs.evolve(config, controls=controls)
    del found[OWN]
    return found


def _variant(base: Table, rival: Config) -> Table:
    """Return the config's table with a rival's model and controls. The data decides the context."""
    table = rival.as_dict()
    model = table["model"] | {"context": base["model"].get("context")}
    return without_none(base | {"model": model, "controls": table.get("controls")})


def _unlike(config: Config, other: Config) -> str:
    """Name the settings that give two configs other examples or other training."""
    first, second = (
        {f"train.{k}": v for k, v in attrs.asdict(one.train).items() if k not in ("lr", "seed")}
        | {"model.context": settle(one).model.context}
        for one in (config, other)
    )
    found = [f"{k} ({v} and {second[k]})" for k, v in first.items() if v != second[k]]
    return f"The two configs also differ in {', '.join(found)}." if found else ""


def _matched(twin: Config, vocabulary: Vocabulary, target: int) -> tuple[str, Config]:
    """Give the twin's feed-forward steps the width that brings its size nearest the target.

    It is labelled as matched unless even one unit leaves it too large.
    """

    def widened(width: int) -> Config:
        def widen(slot: str, choice: Table) -> Table:
            option = installed().get(slot, choice["name"]).width_option
            return choice | {option: width} if option and slot == "ffn" else choice

        return attrs.evolve(twin, model=twin.model.with_choices(widen))

    def size(config: Config) -> int:
        return count_parameters(sized_model(config, vocabulary))

    width = None if size(twin) == target else nearest_width(lambda w: size(widened(w)), target)
    if width is None:
        return TWIN, twin
    return (MATCHED, widened(width)) if width > 0 else (NEAREST, widened(1))


def _has_entanglers(model: Transformer) -> bool:
    """Tell whether the control without entanglement removes any gate from the model's circuits."""
    if not (gates := _gates(model)):
        return False
    with Controls(unentangled="*"):
        return _gates(model) < gates


def _gates(model: Transformer) -> int:
    """Count the operations of a pass that runs no circuit."""
    with DryRun(simulate=False) as trace, torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model.eval()(model.random_inputs(1))
    return sum(len(call.circuit.operations) for call in trace.calls)
