"""From the `data` section of a config to examples."""

import hashlib
from pathlib import Path

import attrs

from qgt.config import Config, DataConfig
from qgt.dataset import DataError, Dataset, Examples, Splits, Vocabulary
from qgt.errors import ConfigError, suggest
from qgt.options import structure
from qgt.registry import installed
from qgt.workbench.text import text_splits

__all__ = ["fingerprint", "is_named", "load_splits", "resolve_data"]


def is_named(config: DataConfig) -> bool:
    """Tell whether the source is a registered data set. Such a name wins over a file's."""
    return config.source in installed().names("dataset")


def resolve_data(config: DataConfig) -> DataConfig:
    """Return the section with a data set's default options filled in, or with absolute paths."""
    if is_named(config):
        options = attrs.asdict(_dataset(config))  # type: ignore[arg-type]
        return attrs.evolve(config, options=options)
    if not Path(config.source).expanduser().exists():
        hint = suggest(config.source, installed().names("dataset"), "Data sets")
        raise DataError(f"{config.source!r} is neither a data set nor a file. {hint}")
    if config.options:
        raise ConfigError(
            f"data.options is for named data sets, and {config.source} is a file. "
            f"Remove {', '.join(config.options)}."
        )
    return attrs.evolve(
        config,
        source=_absolute(config.source),
        valid=_absolute(config.valid) if isinstance(config.valid, str) else config.valid,
        test=_absolute(config.test) if isinstance(config.test, str) else config.test,
    )


def load_splits(config: Config, vocabulary: Vocabulary | None = None) -> Splits:
    """Load a config's data. Give a trained model's `vocabulary` to get the ids that it knows."""
    data = resolve_data(config.data)
    if not is_named(data):
        return text_splits(data, config.model.context, vocabulary)
    splits = _dataset(data).load(data, config.model.context, config.train.seed)
    if vocabulary is not None and vocabulary != splits.vocabulary:
        raise DataError(
            f"The data set {data.source!r} has another vocabulary than this run. "
            "Use data of the kind that the run was trained on."
        )
    return splits


def fingerprint(examples: Examples) -> str:
    """Return a hash that changes if the examples do."""
    digest = hashlib.sha256(examples.inputs.numpy().tobytes())
    digest.update(examples.targets.numpy().tobytes())
    return digest.hexdigest()


def _dataset(config: DataConfig) -> Dataset:
    kind: type[Dataset] = installed().get("dataset", config.source)
    return structure(kind, config.options, "data.options")


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().resolve())
