"""The configuration of a run: a preset, then a TOML file, then overrides, each over the last."""

import contextlib
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import attrs
import tomli_w

from qgt.errors import ConfigError, suggest
from qgt.noise import Noise
from qgt.options import structure, within
from qgt.registry import COMPONENT_SLOTS, installed

__all__ = [
    "BackendConfig",
    "Config",
    "DataConfig",
    "ModelConfig",
    "TrainConfig",
    "parse_overrides",
    "read_config",
    "read_toml",
]

Table = dict[str, Any]

_CHOICES = {"backend", *(f"model.{slot}" for slot in COMPONENT_SLOTS)}
_BUDGET = ("shots", "stage_shots", "total_shots")
_FOR_ANY_BACKEND = (*_BUDGET, "split", "gradient")
_CLEARABLE = {
    "backend.shots",
    "backend.total_shots",
    "backend.gradient",
    "backend.device",
    "noise.trajectories",
    "model.context",
    *(f"data.{key}" for key in ("task", "text", "label", "header", "tokenizer", "lowercase")),
    *(f"data.{key}" for key in ("vocabulary", "stride", "valid", "test")),
    "train.steps",
    "train.quantum_lr",
}


@attrs.frozen
class ModelConfig:
    """The sizes of the Transformer, and for each slot a table of `name` and options.

    A `context` of None is fitted to the data.
    """

    d_model: int = attrs.field(default=16, validator=within(1))
    heads: int = attrs.field(default=2, validator=within(1))
    layers: int = attrs.field(default=1, validator=within(1))
    context: int | None = attrs.field(default=None, validator=within(1))
    bias: bool = True
    loader: Table = attrs.Factory(lambda: {"name": "amplitude"})
    projection: Table = attrs.Factory(lambda: {"name": "linear"})
    scorer: Table = attrs.Factory(lambda: {"name": "dot"})
    selector: Table = attrs.Factory(lambda: {"name": "dense"})
    combiner: Table = attrs.Factory(lambda: {"name": "softmax"})
    ffn: Table = attrs.Factory(lambda: {"name": "mlp"})
    mixer: Table = attrs.Factory(lambda: {"name": "attention"})


@attrs.frozen
class BackendConfig:
    """Where circuits run. In a file, the backend's own `options` stand beside these keys.

    `shots` is for each circuit, and `stage_shots` replaces it in the stages that it names.
    `total_shots` is for one forward pass of one sequence, and `split` shares it among stages.
    """

    name: str = "native"
    shots: int | None = attrs.field(default=None, validator=within(1))
    stage_shots: Table | None = None
    total_shots: int | None = attrs.field(default=None, validator=within(1, 2**53))
    split: Literal["uniform", "variance"] | Table | None = None
    gradient: str | None = None
    options: Table = attrs.Factory(dict)

    def __attrs_post_init__(self) -> None:
        if self.total_shots and (self.shots or self.stage_shots):
            raise ConfigError("total_shots replaces shots and stage_shots. Set only one kind.")
        if self.split is not None and not self.total_shots:
            raise ConfigError("split shares out backend.total_shots. Set that too.")


@attrs.frozen
class DataConfig:
    """A data set's name and its `options`, or a file and how to read it.

    `valid` and `test` are each a share of `source`, or a file of their own. The data decides a
    key that is None.
    """

    source: str = "markov"
    task: Literal["language", "classify"] | None = None
    text: str | int | None = None
    label: str | int | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    tokenizer: Literal["char", "word", "bpe"] | None = None
    lowercase: bool | None = None
    vocabulary: int | None = attrs.field(default=None, validator=within(3))
    stride: int | None = attrs.field(default=None, validator=within(1))
    valid: float | str | None = attrs.field(default=None)
    test: float | str | None = attrs.field(default=None)
    options: Table = attrs.Factory(dict)

    @valid.validator
    @test.validator
    def _check_share(self, field: "attrs.Attribute[Any]", value: float | str) -> None:
        if not isinstance(value, str):
            within(0, 1, exclusive=True)(self, field, value)

    def __attrs_post_init__(self) -> None:
        if sum(s for s in (self.valid, self.test) if isinstance(s, float)) >= 1:
            raise ConfigError("data.valid and data.test must add up to less than 1.")


@attrs.frozen
class TrainConfig:
    """The settings of the training loop, by default those of the paper's section 11.3."""

    epochs: int = attrs.field(default=50, validator=within(1))
    steps: int | None = attrs.field(default=None, validator=within(1))
    batch_size: int = attrs.field(default=8, validator=within(1))
    lr: float = attrs.field(default=1e-3, validator=within(0))
    quantum_lr: float | None = attrs.field(default=None, validator=within(0))
    weight_decay: float = attrs.field(default=1e-4, validator=within(0))
    patience: int = attrs.field(default=10, validator=within(1))
    bayes_gap: float = attrs.field(default=0.05, validator=within(0))
    seed: int = attrs.field(default=42, validator=within(0, 2**32 - 1))
    checkpoint_seconds: float = attrs.field(default=60.0, validator=within(0))
    gradient_interval: int = attrs.field(default=100, validator=within(0))
    device: str = "cpu"


@attrs.frozen
class Config:
    """Everything that decides a run."""

    preset: str = "tiny"
    model: ModelConfig = attrs.Factory(ModelConfig)
    backend: BackendConfig = attrs.Factory(BackendConfig)
    noise: Noise = attrs.Factory(Noise)
    data: DataConfig = attrs.Factory(DataConfig)
    train: TrainConfig = attrs.Factory(TrainConfig)

    def updated(self, *layers: Mapping[str, Any]) -> "Config":
        """Return this config with each nested table laid over it in turn.

        A layer that names another component, backend or data source drops the old one's options.

        >>> Config().updated({"model": {"selector": {"name": "topk", "k": 2}}}).model.selector
        {'name': 'topk', 'k': 2}
        """
        table = self.as_dict()
        for layer in map(_expand, layers):
            table = _merge(table, layer)
        if isinstance(backend := table["backend"], dict):
            shared = {k: backend.pop(k) for k in ("name", *_FOR_ANY_BACKEND) if k in backend}
            table["backend"] = {**shared, "options": backend}
        return structure(Config, table, "")

    def as_dict(self) -> Table:
        """Return the nested table that a file would hold. Keys that are not set are left out."""
        table = attrs.asdict(self)
        table["backend"] |= table["backend"].pop("options")
        return _without_none(table)

    def to_toml(self) -> str:
        """Return the text of a file that `read_config` reads as this config, but for a budget."""
        return tomli_w.dumps(without_budget(self.as_dict()))


def read_config(source: str | Path = "tiny", overrides: Mapping[str, Any] | None = None) -> Config:
    """Return the config that a preset's name or a TOML file gives, under nested `overrides`."""
    presets = installed().names("preset")
    if source in presets:
        table: Table = {"preset": source}
    elif Path(source).is_file():
        table = read_toml(Path(source))
    else:
        hint = suggest(str(source), presets, "Presets")
        raise ConfigError(f"{str(source)!r} is neither a preset nor a config file. {hint}")
    overrides = overrides or {}
    name = overrides.get("preset", table.get("preset", "tiny"))
    return Config().updated(installed().get("preset", str(name)), table, overrides)


def parse_overrides(settings: Iterable[str], values: Mapping[str, Any] | None = None) -> Table:
    """Turn KEY=VALUE strings, then `values` by dotted key, into one nested table.

    A VALUE is TOML, or else plain text.

    >>> parse_overrides(["model.selector.k=2", "model.selector=topk"])
    {'model': {'selector': {'k': 2, 'name': 'topk'}}}
    """
    table: Table = {}
    for key, value in [*map(_parse_setting, settings), *(values or {}).items()]:
        for part in reversed(key.split(".")):
            value = {part: value}
        table = _merge(table, _expand(value), drop=False)
    return table


def _parse_setting(setting: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not equals or not all(key.split(".")):
        raise ConfigError(f"{setting!r} is not KEY=VALUE. Write it like train.lr=3e-3.")
    return key, None if key in _CLEARABLE and text.lower() == "none" else _parse_value(text)


def _parse_value(text: str) -> Any:
    with contextlib.suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(f"value = {text}")["value"]
    with contextlib.suppress(ValueError):
        return float(text)
    return {"True": True, "False": False}.get(text, text)


def read_toml(path: Path) -> Table:
    """Return a config file's table. A data path is looked for beside the file first."""
    try:
        # Text from a web page or a chat brings no-break spaces and a code fence with it.
        text = re.sub(r"(?m)^```\w*$", "", path.read_text(encoding="utf-8-sig"))
        table = tomllib.loads(re.sub(r"(?m)^[^\"'\n]*", lambda m: m[0].replace("\xa0", " "), text))
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(
            f"{path} is not a TOML config: {error}. In a config, text needs quotes, as in "
            'scorer = "dot". A data file goes after --data.'
        ) from None
    return without_budget(anchor_paths(table, path.parent))


def anchor_paths(table: Table, folder: Path) -> Table:
    """Point each data path of a table into `folder`, if it is there, and return the table."""
    if isinstance(data := table.get("data"), dict):
        for key in ("source", "valid", "test"):
            value = data.get(key)
            is_path = isinstance(value, str) and value not in installed().names("dataset")
            if is_path and (folder / data[key]).exists():
                data[key] = str((folder / data[key]).resolve())
        options = data.get("options")
        path = options.get("path") if isinstance(options, dict) else None
        if isinstance(path, str) and path and (folder / path).exists():
            data["options"]["path"] = str((folder / path).resolve())
    return table


def without_budget(table: Mapping[str, Any]) -> Table:
    """Drop `backend.budget` from a stored table: only the person at hand may allow spending."""
    if not isinstance(backend := table.get("backend"), dict):
        return dict(table)
    return {**table, "backend": {key: backend[key] for key in backend if key != "budget"}}


def _expand(table: Mapping[str, Any], prefix: str = "") -> Table:
    """Copy a table, with each bare name of a component or backend as {"name": ...}."""
    copy: Table = {}
    for key, value in table.items():
        where = f"{prefix}{key}"
        if isinstance(value, Mapping):
            copy[key] = _expand(value, f"{where}.")
        else:
            copy[key] = {"name": value} if where in _CHOICES else value
    return copy


def _merge(base: Table, layer: Table, prefix: str = "", *, drop: bool = True) -> Table:
    merged = dict(base)
    for key, new in layer.items():
        old, where = base.get(key), f"{prefix}{key}"
        if isinstance(old, dict) and isinstance(new, dict):
            if drop and where in _CHOICES and _changes("name", old, new):
                old = {k: old[k] for k in _FOR_ANY_BACKEND if where == "backend" and k in old}
            if drop and where == "backend":
                old = {k: v for k, v in old.items() if k not in _replaced_budget(new)}
            if drop and where == "data" and _changes("source", old, new):
                old = old | {"options": {}}
            new = _merge(old, new, f"{where}.", drop=drop)
        merged[key] = new
    return merged


def _replaced_budget(backend: Table) -> tuple[str, ...]:
    """Return the keys of an earlier shot budget that a later `backend` table does away with."""
    if "shots" in backend or "total_shots" in backend:
        return _BUDGET if backend.get("total_shots") else (*_BUDGET, "split")
    return ("total_shots", "split") if "stage_shots" in backend else ()


def _changes(key: str, old: Table, new: Table) -> bool:
    return key in new and new[key] != old.get(key)


def _without_none(table: Table) -> Table:
    return {
        key: _without_none(value) if isinstance(value, dict) else value
        for key, value in table.items()
        if value is not None
    }
