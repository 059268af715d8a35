"""Train exactly, then test under shots and noise."""

import functools
import statistics
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import attrs
import torch
from torch import Tensor

from qgt import Noise
from qgt.config import BackendConfig, Config
from qgt.model import Selector
from qgt.workbench import Measure, Results, evaluate, load_splits, open_run, train
from qgt_plugins.subroutines.search import Search, search

_EXAMPLES = 64


class Evaluate(Measure):
    """Trains on `native` without shots or noise, and tests with the config's backend and noise.

    Besides the test's scores and bill it gives the mean `fidelity` of the stages, and on the first
    64 examples the `mass` of each query's softmax that its selector keeps and the `calls` that the
    selector makes for it.
    """

    def __call__(self, config: Config) -> Results:
        exact = attrs.evolve(config, backend=BackendConfig(), noise=Noise())
        folder, table = Path(_trained(exact.to_toml()).name), config.as_dict()
        overrides: dict[str, Any] = {
            section: table[section] for section in ("backend", "noise") if section in table
        }
        result = evaluate(folder, overrides, repeats=1)
        del result["bill"]["stages"]
        stages = (result["fidelity"] or {}).values()
        fidelities = [stage["fidelity"] for stage in stages if stage["fidelity"] is not None]
        return {
            **{key: result[key] for key in ("test", "bill", "emulated")},
            "fidelity": statistics.fmean(fidelities or [1]),
            **_selection(folder, overrides),
            "run": open_run(folder, overrides),
        }


@functools.lru_cache(maxsize=32)
def _trained(config: str) -> "tempfile.TemporaryDirectory[str]":
    """Train once for all the shots and noise levels that this process is given."""
    folder = tempfile.TemporaryDirectory()
    train(Config().updated(tomllib.loads(config)), Path(folder.name))
    return folder


@torch.no_grad()
def _selection(folder: Path, overrides: dict[str, Any]) -> dict[str, float]:
    run = open_run(folder, overrides)
    masses: list[Tensor] = []
    calls: list[Tensor] = []

    def record(selector: Any, arguments: Any, keep: Tensor) -> None:
        scores, visible = arguments
        values, asking = scores.at(visible), visible.any(-1)
        masses.append((values.masked_fill(~visible, -torch.inf).softmax(-1) * keep).sum(-1)[asking])
        if isinstance(selector.options, Search):
            calls.append(search(scores, selector.options, visible=visible).calls[asking])
        else:
            calls.append(visible.sum(-1)[asking])

    for module in run.model.modules():
        if isinstance(module, Selector):
            module.register_forward_hook(record)
    torch.manual_seed(run.config.train.seed)
    run.model(load_splits(run.config, run.vocabulary).test.inputs[:_EXAMPLES])
    found = {"mass": masses, "calls": calls}
    return {name: float(torch.cat(parts).double().mean()) for name, parts in found.items() if parts}
