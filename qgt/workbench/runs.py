"""The run folder: a trained model with all that is needed to use it again. Nothing is pickled."""

import contextlib
import itertools
import json
import platform
import tempfile
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import attrs
import safetensors
import safetensors.torch
import torch

from qgt.config import Config, read_toml
from qgt.dataset import Vocabulary
from qgt.errors import ConfigError, QgtError
from qgt.model import Transformer
from qgt.options import structure
from qgt.registry import installed
from qgt.workbench.building import build_model

__all__ = ["FORMAT", "Run", "RunError", "claim", "load", "open_run", "save_run"]

FORMAT = 1

_MANIFEST = "run.json"
_PACKAGES = {"qgt", "numba", "numpy", "safetensors", "torch"}


class RunError(QgtError):
    """A run folder that cannot be written or read."""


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


@contextlib.contextmanager
def claim(out: Path | None, name: str, *, overwrite: bool = False) -> Iterator[Path]:
    """Give a folder that a run may be saved in, and remove it if it is new and stays empty.

    Without `out`, that is the first of runs/NAME, runs/NAME-2, ... that does not exist.
    """
    is_new = out is None or not out.exists()
    try:
        folder = _fresh(name) if out is None else out
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise RunError(
            f"Cannot write a run to {out or 'runs'}: {error.strerror}. Give another --out."
        ) from None
    if (folder / _MANIFEST).exists():
        if not overwrite:
            raise RunError(f"{folder} holds a run already. Give another --out, or --overwrite.")
    elif any(folder.iterdir()):
        raise RunError(f"{folder} holds other files. Give --out a new or empty folder.")
    try:
        yield folder
    finally:
        if is_new:
            with contextlib.suppress(OSError):
                folder.rmdir()


def save_run(folder: Path, run: Run, extras: Mapping[str, bytes]) -> None:
    """Write a run and further files. A run that is there stays whole until all are on disk."""
    manifest = {"format": FORMAT, "versions": _versions(), "test_fingerprint": run.test_fingerprint}
    weights = {name: w.cpu().contiguous().clone() for name, w in run.model.state_dict().items()}
    files = {
        **extras,
        "config.toml": run.config.to_toml().encode(),
        "vocabulary.json": json.dumps(attrs.asdict(run.vocabulary)).encode(),
        "weights.safetensors": safetensors.torch.save(weights),
        _MANIFEST: json.dumps(manifest, indent=2).encode(),
    }
    try:
        with tempfile.TemporaryDirectory(dir=folder) as staging:
            for name, content in files.items():
                Path(staging, name).write_bytes(content)
            for name in files:
                Path(staging, name).replace(folder / name)
    except OSError as error:
        raise RunError(f"Cannot save to {folder}: {error.strerror}. Give another --out.") from None


def open_run(folder: str | Path, overrides: Mapping[str, Any] | None = None) -> Run:
    """Read a run, on the CPU unless the nested config `overrides` name another device."""
    folder, overrides = Path(folder).expanduser(), overrides or {}
    if not (folder / _MANIFEST).is_file():
        raise RunError(f"{folder} has no {_MANIFEST}. Give a folder that `qgt train` wrote.")
    if "preset" in overrides:
        raise ConfigError("A trained run's preset cannot change. Set single keys instead.")
    with _reading(folder / _MANIFEST) as path:
        manifest = json.loads(path.read_bytes())
        if manifest["format"] != FORMAT:
            raise RunError(
                f"{folder} has run format {manifest['format']!r}, and this qgt reads format "
                f"{FORMAT}. Upgrade qgt."
            )
        test_fingerprint = manifest["test_fingerprint"]
    with _reading(folder / "vocabulary.json") as path:
        vocabulary = structure(Vocabulary, json.loads(path.read_bytes()), "vocabulary")
    with _reading(folder / "weights.safetensors") as path:
        weights = safetensors.torch.load(path.read_bytes())
    saved = Config().updated(read_toml(folder / "config.toml"))
    config = saved.updated({"train": {"device": "cpu"}}, overrides)
    with torch.random.fork_rng(devices=[]):
        model = build_model(config, vocabulary)
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise RunError(
            f"The weights in {folder} do not fit this model: {str(error).splitlines()[1].strip()} "
            "Keep the sizes and the trainable components that the run was trained with."
        ) from None
    return Run(config, vocabulary, model.eval(), saved.data.source, test_fingerprint)


def load(folder: str | Path, **overrides: Any) -> Transformer:
    """Return a run's model, in evaluation mode: token ids (batch, tokens) to logits.

    Args:
        folder: A folder that `qgt train` wrote.
        **overrides: Sections to lay over its config, such as `backend={"shots": 1000}`.
    """
    return open_run(folder, overrides).model


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise RunError(
            f"{path} is missing or damaged ({error}). Restore it, or train again."
        ) from None


def _fresh(name: str) -> Path:
    Path("runs").mkdir(exist_ok=True)
    numbers = itertools.count(2)
    folder = Path("runs", name)
    while True:
        try:
            folder.mkdir()
        except FileExistsError:
            folder = Path("runs", f"{name}-{next(numbers)}")
        else:
            return folder


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in sorted(_PACKAGES | {entry.package for entry in installed()}):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
