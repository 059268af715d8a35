"""What `resources`, `draw` and `export` look at: a model and one sequence."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import torch
from torch import Tensor

from qgt.config import Config, ModelConfig, read_config
from qgt.config.files import read_toml
from qgt.dataset import Vocabulary
from qgt.errors import ConfigError, LimitError
from qgt.execution.dry_run import DryRun
from qgt.model import Transformer
from qgt.registry import installed
from qgt.workbench.building import build_model, resolve
from qgt.workbench.costing.tracing import trace_forward
from qgt.workbench.data import load_splits
from qgt.workbench.evaluation.prediction import encode_one
from qgt.workbench.runs import open_run, read_manifest, saved_config

_HOLDING = ("projection", "selector", "combiner", "ffn", "mixer")


@attrs.frozen(eq=False)
class Subject:
    """A model on the native simulator, and the token ids (1, tokens) to give it."""

    config: Config
    vocabulary: Vocabulary
    model: Transformer
    ids: Tensor

    def trace(self, *, ideal: bool = False) -> DryRun:
        """Pass the sequence through the model. The same subject gives the same trace."""
        return trace_forward(self.model, self.ids, self.config.train.seed, ideal=ideal)


def open_subject(
    source: str | Path, overrides: Mapping[str, Any] | None = None, prompt: str | None = None
) -> Subject:
    """Open a preset, a config file or a run folder. Only the native simulator is ever used.

    Without a `prompt`, the sequence is seeded random tokens that fill the context.
    """
    folder = Path(source).expanduser()
    is_run = source not in installed().names("preset") and folder.is_dir()
    overrides = dict(overrides or {})
    if is_run:
        read_manifest(folder)
        config = saved_config(read_toml(folder / "config.toml")).updated(overrides)
    else:
        config = resolve(read_config(source, overrides))
    _check_size(config.model)
    gradient = "spsa" if config.backend.gradient == "spsa" else "parameter-shift"
    shared = {k: v for k, v in attrs.asdict(config.backend).items() if k != "options"}
    overrides["backend"] = shared | {"name": "native", "gradient": gradient}
    overrides["train"] = {**overrides.get("train", {}), "device": "cpu"}
    # A shot budget is shared out by a pass, which may be too large to run.
    with torch.random.fork_rng(devices=[]), DryRun():
        if is_run:
            run = open_run(folder, overrides)
            config, vocabulary, model = run.config, run.vocabulary, run.model
        else:
            config = config.updated({k: overrides[k] for k in ("backend", "train")})
            vocabulary = load_splits(config).vocabulary
            torch.manual_seed(config.train.seed)
            model = build_model(config, vocabulary)
        torch.manual_seed(config.train.seed)
        ids = model.random_inputs(1)[0]
    if prompt is not None:
        ids = encode_one(prompt, vocabulary, model.context)
    if not len(ids):
        raise ConfigError("The prompt has no tokens. Give some, or leave --prompt out.")
    return Subject(config, vocabulary, model, ids[None])


def _check_size(model: ModelConfig) -> None:
    context = model.context or 1
    pairs = model.heads * context**2
    limits = {
        "layers": (model.layers, 128),
        "layers x d_model^2": (model.layers * model.d_model**2, 2**24),
        "heads x context^2": (pairs, 2**25),
        "layers x heads x context^2": (model.layers * pairs, 2**28),
    }
    quantum = {slot for slot in _HOLDING if _is_qla(slot, getattr(model, slot))}
    if quantum - {"selector"}:  # Their circuits hold every weight, or every token.
        limits["d_model with a qla projection, combiner, ffn or mixer"] = model.d_model, 2**10
        limits["context x d_model with such a component"] = context * model.d_model, 2**20
    if "selector" in quantum:
        limits["layers x heads x context^2 with a qla selector"] = model.layers * pairs, 2**24
    for name, (size, most) in limits.items():
        if size > most:
            raise LimitError(
                f"{name} is {size:,}, and at most {most:,} can be counted. Use a smaller model; "
                "all layers have the same circuits, so one may do."
            )


def _is_qla(slot: str, choice: Mapping[str, Any]) -> bool:
    return getattr(installed().get(slot, str(choice.get("name"))), "family", None) == "qla"
