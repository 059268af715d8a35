"""From the `data` section of a config to examples."""

import hashlib
from pathlib import Path
from typing import Any

import attrs

from qgt.config import Config, DataConfig
from qgt.dataset import IGNORED, Dataset, Examples, Splits, Vocabulary
from qgt.errors import ConfigError, DataError, suggest
from qgt.options import instantiate
from qgt.registry import installed
from qgt.workbench.reading.encoding import fitting_context, make_examples
from qgt.workbench.reading.sources import read, read_parts
from qgt.workbench.reading.splitting import make_splits, settled


def is_named(config: DataConfig) -> bool:
    """Tell whether the source is a registered data set. Such a name wins over a file's."""
    return config.source in installed().names("dataset")


def resolve_data(config: DataConfig) -> DataConfig:
    """Return the section with absolute paths, and a data set's default options filled in."""
    if is_named(config):
        dataset: Any = _dataset(config)
        options = attrs.asdict(dataset) if attrs.has(type(dataset)) else {}
        if isinstance(path := options.get("path"), str) and path:
            options["path"] = _absolute(path)
        return attrs.evolve(config, options=options)
    if not config.source or not Path(config.source).expanduser().exists():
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


def settle(config: Config) -> Config:
    """Return the config with what the data decides written out: task, tokenizer and context."""
    data, context = resolve_data(config.data), config.model.context
    if is_named(data):
        context = context or _dataset(data).default_context()
    elif None in (data.task, data.tokenizer, data.lowercase, data.valid, data.test, context):
        rows = read_parts(data)["train"]
        data = settled(data, rows)
        context = context or fitting_context(rows, data)
    return attrs.evolve(config, data=data, model=attrs.evolve(config.model, context=context))


def load_splits(config: Config, vocabulary: Vocabulary | None = None) -> Splits:
    """Load a config's data. Give a trained model's `vocabulary` to get the ids that it knows."""
    config = settle(config)
    data, context, seed = config.data, config.model.context, config.train.seed
    assert context is not None
    if is_named(data):
        splits = _dataset(data).load(data, context, seed)
    else:
        splits = make_splits(read_parts(data), data, context, seed, vocabulary)
    if vocabulary is not None and vocabulary != splits.vocabulary:
        raise DataError(
            f"The data set {data.source!r} has another vocabulary than this run. "
            "Use data of the kind that the run was trained on."
        )
    task = "classify" if splits.vocabulary.classes else "language"
    if data.task not in (None, task):
        raise ConfigError(f"data.task must be {task!r} for {data.source}, not {data.task!r}.")
    return attrs.evolve(splits, vocabulary=_counted(splits))


def file_examples(config: Config, vocabulary: Vocabulary) -> tuple[Examples, tuple[str, ...]]:
    """Return all of `data.source` as test examples for a trained model, and notes on them."""
    task = "classify" if vocabulary.classes else "language"
    config = settle(config.updated({"data": {"task": task}}))
    assert config.model.context is not None
    rows = read(Path(config.data.source), config.data, part="test")
    examples, notes = make_examples(rows, vocabulary, config.model.context)
    return examples, (*rows.notes, *notes)


def fingerprint(examples: Examples) -> str:
    """Return a hash that changes if the examples do."""
    digest = hashlib.sha256()
    for rows in (*examples.inputs.split(4096), *examples.targets.split(4096)):
        digest.update(rows.numpy().tobytes())
    return digest.hexdigest()


def _counted(splits: Splits) -> Vocabulary:
    train, vocabulary = splits.train, splits.vocabulary
    answers = train.targets[train.targets != IGNORED] if train.stream is None else train.stream
    counts = answers.bincount(minlength=len(vocabulary.classes or vocabulary.tokens))
    return attrs.evolve(vocabulary, counts=tuple(counts.tolist()))


def _dataset(config: DataConfig) -> Dataset:
    data: Dataset = instantiate("dataset", config.source, Dataset, config.options, "data.options")
    return data


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().resolve())
