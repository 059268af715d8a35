"""The run folder: a trained model with all that is needed to use it again. Nothing is pickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import safetensors.torch
import torch

from qgt.config import Config
from qgt.config.files import read_toml
from qgt.config.tables import without_budget
from qgt.dataset import Vocabulary
from qgt.errors import ConfigError, RunError
from qgt.model import Transformer
from qgt.options import structure
from qgt.registry import COMPONENT_SLOTS, installed
from qgt.workbench.building import build_model, share_shots
from qgt.workbench.folders import CHECKPOINT, MANIFEST, reading, remove_report, write
from qgt.workbench.machine import hardware, versions
from qgt.workbench.training.checkpoints import resume_command

FORMAT = 1


@attrs.frozen(eq=False)
class Run:
    """A trained model with its config and vocabulary.

    Attributes:
        source: The data that it was trained on, whatever `config` now names.
        test_fingerprint: A hash of the split that it was tested on.
    """

    config: Config
    vocabulary: Vocabulary
    model: Transformer
    source: str
    test_fingerprint: str


def save_run(folder: Path, run: Run, extras: Mapping[str, bytes], checkpoint: str | None) -> None:
    """Write a run and further files. A run that is there stays whole until all are on disk.

    `checkpoint` is the digest of the checkpoint at which training ended.
    """
    manifest = {
        "format": FORMAT,
        "versions": versions(),
        "hardware": hardware(),
        "plugins": plugins(run.config),
        "test_fingerprint": run.test_fingerprint,
        "checkpoint": checkpoint,
    }
    weights = {name: w.cpu().contiguous().clone() for name, w in run.model.state_dict().items()}
    files = {
        **extras,
        "config.toml": run.config.to_toml().encode(),
        "vocabulary.json": json.dumps(attrs.asdict(run.vocabulary)).encode(),
        "weights.safetensors": safetensors.torch.save(weights),
        MANIFEST: json.dumps(manifest, indent=2).encode(),
    }
    write(folder, files)
    remove_report(folder)  # It, and any plot that is not renewed, show the weights that were there.
    if "classes.png" not in files:
        (folder / "classes.png").unlink(missing_ok=True)


def open_run(folder: str | Path, overrides: Mapping[str, Any] | None = None) -> Run:
    """Read a run, on the CPU unless the nested config `overrides` name another device."""
    folder, overrides = Path(folder).expanduser(), overrides or {}
    manifest = read_manifest(folder)
    if "preset" in overrides:
        raise ConfigError("A trained run's preset cannot change. Set single keys instead.")
    with reading(folder / MANIFEST):
        test_fingerprint, recorded = manifest["test_fingerprint"], manifest["plugins"]
    with reading(folder / "vocabulary.json") as path:
        vocabulary = structure(Vocabulary, json.loads(path.read_bytes()), "vocabulary")
    with reading(folder / "weights.safetensors") as path:
        weights = safetensors.torch.load(path.read_bytes())
    saved = saved_config(read_toml(folder / "config.toml"))
    config = saved.updated({"train": {"device": "cpu"}}, overrides)
    require_plugins(config, recorded)
    with torch.random.fork_rng(devices=[]):
        model = build_model(config, vocabulary)
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise RunError(
            f"The weights in {folder} do not fit this model: {str(error).splitlines()[1].strip()} "
            "Keep the sizes and the trainable components that the run was trained with."
        ) from None
    if config.backend.split == "variance":
        share_shots(model, config, vocabulary)
    return Run(config, vocabulary, model.eval(), saved.data.source, test_fingerprint)


def load(folder: str | Path, **overrides: Any) -> Transformer:
    """Return a run's model, in evaluation mode: token ids (batch, tokens) to logits.

    Args:
        folder: A folder that `qgt train` wrote.
        **overrides: Sections to lay over its config, such as `backend={"shots": 1000}`.
    """
    return open_run(folder, overrides).model


def read_manifest(folder: Path) -> dict[str, Any]:
    """Return the manifest of a finished run, if this qgt can read its format."""
    if not (folder / MANIFEST).is_file():
        if (folder / CHECKPOINT).exists():
            raise RunError(
                f"The run in {folder} has not finished: it has no {MANIFEST}.\n"
                f"Go on with: {resume_command(folder)}\n"
                "To end it where it stands, add: --set train.steps=1"
            )
        raise RunError(f"{folder} has no {MANIFEST}. Give a folder that `qgt train` wrote.")
    with reading(folder / MANIFEST) as path:
        manifest = dict(json.loads(path.read_bytes()))
        if manifest["format"] != FORMAT:
            raise RunError(
                f"{folder} has run format {manifest['format']!r}, and this qgt reads format "
                f"{FORMAT}. Upgrade qgt."
            )
    return manifest


def saved_config(table: Mapping[str, Any]) -> Config:
    """Return the config that a table from a run folder stands for."""
    return Config().updated(without_budget(table))


def plugins(config: Config) -> dict[str, str]:
    """Return the package of each "slot:name" that a config uses."""
    used = _used(config)
    return {f"{e.slot}:{e.name}": e.package for e in installed() if used.get(e.slot) == e.name}


def require_plugins(config: Config, recorded: Mapping[str, str], *, data: bool = False) -> None:
    """Name the package of a plugin that a run needs and that is gone. `data` adds its data set."""
    for slot, name in _used(config).items():
        package = recorded.get(f"{slot}:{name}")
        if package and name not in installed().names(slot) and (data or slot != "dataset"):
            remedy = f"Install the package {package!r}"
            if package == "script":
                remedy = "A script registered it: call qgt.register first"
            message = f"This run needs the {slot} {name!r}, which is not installed. {remedy}."
            raise RunError(" ".join([message, *installed().problems]))


def _used(config: Config) -> dict[str, Any]:
    components = {slot: getattr(config.model, slot).get("name") for slot in COMPONENT_SLOTS}
    return {**components, "backend": config.backend.name, "dataset": config.data.source}
