"""Controls: changes to how a stage's circuits are executed, which work on any component."""

import contextvars
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Self, TypeVar

import attrs
import torch
from torch import Tensor

from qgt.errors import ConfigError, suggest
from qgt.execution.calls import Call
from qgt.execution.measurements import Expectations, Probabilities

T = TypeVar("T")

_OPEN: contextvars.ContextVar[tuple[tuple["Controls", set[str]], ...]] = contextvars.ContextVar(
    "controls", default=()
)  # The controls of each open `with` block, with the stages that have run inside it.


def _keys(keys: str | Iterable[str]) -> tuple[str, ...]:
    found = (keys,) if isinstance(keys, str) or not isinstance(keys, Iterable) else tuple(keys)
    if not all(isinstance(key, str) and key for key in found):
        raise ConfigError(f"Name stages as text, such as 'ffn' or '*' for all, not {keys!r}.")
    return found


def _by_stage(table: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise ConfigError(f"Give a table by stage, such as {{'ffn': ...}}, not {table!r}.")
    flat: dict[str, Any] = {}
    for key in _keys(table):  # A config splits "layer1.ffn" into nested tables.
        inner = _by_stage(table[key]) if isinstance(table[key], Mapping) else None
        flat |= {key: table[key]} if inner is None else {f"{key}.{k}": v for k, v in inner.items()}
    return flat


@attrs.frozen(kw_only=True, eq=False)
class Controls:
    """Changes to how the circuits of some stages are executed, which show what they contribute.

    Give them to a `Runner`, or run any model inside their `with` block. A stage is named by some of
    the dotted parts of its name on the bill, such as "ffn" or "layer2.scorer", and "*" names all.
    Bills label every stage that ran under a control.

    Attributes:
        dead: Stages whose circuits are not run and give uniform outcomes, flags included.
            Classical scales stay.
        unentangled: Stages whose circuits lose their entanglers. Amplitude loading, Hadamard
            tests and block encodings stay.
        bond: For stages that run on the backend `mps`, the bond dimension to truncate to.
        replace: For stages whose circuits are not run, a function from each `Call` to its
            results, (rows, numbers).

    Raises:
        ConfigError: At the end of the block, if a name matched no stage that ran circuits.

    >>> import qgt
    >>> flip = qgt.Circuit(1, [qgt.ops.X(0)])
    >>> with Controls(dead="*"):
    ...     qgt.run(flip, qgt.Probabilities([0])).tolist()
    [0.5, 0.5]
    """

    dead: tuple[str, ...] = attrs.field(default=(), converter=_keys)
    unentangled: tuple[str, ...] = attrs.field(default=(), converter=_keys)
    bond: dict[str, int] = attrs.field(factory=dict, converter=_by_stage)
    replace: dict[str, Callable[[Call], Tensor]] = attrs.field(factory=dict, converter=_by_stage)

    def __attrs_post_init__(self) -> None:
        for key, bond in self.bond.items():
            if type(bond) is not int or bond < 1:
                raise ConfigError(
                    f"The bond of {key!r} must be a whole number from 1, not {bond!r}."
                )
        for key, function in self.replace.items():
            if not callable(function):
                raise ConfigError(f"Replace {key!r} with a function of a Call, not {function!r}.")

    def __enter__(self) -> Self:
        _OPEN.set((*_OPEN.get(), (self, set())))
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        blocks = _OPEN.get()
        _OPEN.set(blocks[:-1])
        if error is None:
            self._check(blocks[-1][1])

    def _check(self, stages: Collection[str]) -> None:
        """Refuse a name that matches none of `stages`, since its control would do nothing."""
        for kind, keys in attrs.asdict(self, recurse=False).items():
            check_keys(keys, stages, f"controls.{kind}: ")


def as_controls(controls: Controls | Mapping[str, Any] | None) -> Controls | None:
    """Return controls that may be given as a table of their arguments."""
    if controls is None or isinstance(controls, Controls):
        return controls
    for key in controls.keys() - (known := attrs.fields_dict(Controls)):
        raise ConfigError(f"Unknown control {key!r}. {suggest(key, known)}")
    return Controls(**{key: value for key, value in controls.items() if value is not None})


@attrs.frozen(kw_only=True)
class StageControl:
    """What the controls in force come to for one stage."""

    dead: bool
    unentangled: bool
    bond: int | None
    replace: Callable[[Call], Tensor] | None

    @property
    def runs_circuits(self) -> bool:
        """Whether the stage's circuits are still executed."""
        return not self.dead and self.replace is None

    def results(self, call: Call) -> Tensor:
        """Return the rows that stand in for those of a dead or replaced stage."""
        shape = (call.bindings.rows, call.measurement.size(call.circuit.qubits))
        if self.dead or self.replace is None:
            return _uniform(call).expand(shape).clone()
        rows = self.replace(call)
        if not isinstance(rows, Tensor) or rows.shape != shape:
            raise ConfigError(
                f"The function that replaces {call.stage} returned "
                f"{getattr(rows, 'shape', type(rows))}. Return a tensor of shape {shape}."
            )
        return rows

    def label(self, call: Call) -> dict[str, Any]:
        """Return what a bill says of a call under this control."""
        if self.dead:
            return {"dead": True, "passes_scales": _passes_scales(call)}
        if self.replace is not None:
            return {"replaced": True}
        label = {"unentangled": self.unentangled, "bond": self.bond}
        return {key: value for key, value in label.items() if value}


def in_force(own: Controls | None) -> list[Controls]:
    """Return a runner's own controls and those of the open blocks, the innermost first."""
    return [controls for controls, _ in reversed(_OPEN.get())] + ([own] if own else [])


def control_of(stage: str, own: Controls | None) -> StageControl | None:
    """Return the control of a stage that is about to run circuits; None if it has none."""
    if not (found := in_force(own)):
        return None
    for _, stages in _OPEN.get():
        stages.add(stage)
    control = StageControl(
        dead=any(best_key(controls.dead, stage) for controls in found),
        unentangled=any(best_key(controls.unentangled, stage) for controls in found),
        bond=_first([controls.bond for controls in found], stage),
        replace=_first([controls.replace for controls in found], stage),
    )
    return control if any(attrs.astuple(control, recurse=False)) else None


def names_stage(key: str, stage: str) -> bool:
    """Tell whether a key is "*", or some of the dotted parts of a stage's name."""
    return key == "*" or set(key.split(".")) <= set(stage.split("."))


def best_key(keys: Iterable[str], stage: str) -> str | None:
    """Return the key that names a stage with the most parts, and then with the latest part.

    >>> best_key(["*", "layer1", "ffn", "scorer"], "layer1.ffn")
    'ffn'
    """
    parts = ["*", *stage.split(".")]

    def rank(key: str) -> tuple[int, int, str]:
        return key.count("."), max(map(parts.index, key.split("."))), key

    return max((key for key in keys if names_stage(key, stage)), key=rank, default=None)


def check_keys(keys: Iterable[str], stages: Collection[str], prefix: str) -> None:
    """Refuse a key that names none of the stages, in a message that starts with `prefix`."""
    for key in keys:
        if not any(names_stage(key, stage) for stage in stages):
            hint = suggest(key, {*stages, *(s.rpartition(".")[2] for s in stages)}, "Stages")
            raise ConfigError(f"{prefix}{key} names no stage that runs circuits. {hint}")


def _first(tables: list[dict[str, T]], stage: str) -> T | None:
    return next((table[key] for table in tables if (key := best_key(table, stage))), None)


def _uniform(call: Call) -> Tensor:
    """Return the results of one row in which every outcome is as likely as any other."""
    measurement, weights = call.measurement, call.bindings.weights
    passing = 0.5 ** len(measurement.flags)
    if isinstance(measurement, Expectations):
        return weights.new_tensor([passing * (set(word) == {"I"}) for word in measurement.paulis])
    size = measurement.size(call.circuit.qubits)
    if isinstance(measurement, Probabilities):
        return weights.new_full((size,), passing / size)
    return weights.new_full((size,), size**-0.5, dtype=weights.dtype.to_complex())


def _passes_scales(call: Call) -> bool:
    """Tell whether a dead stage's numbers still differ between rows, through their scales."""
    if call.postprocessing.scale is None or not call.bindings.rows:
        return False
    numbers, scales = call.postprocessing._numbers(_uniform(call)), call.scales
    largest = float(_uniform(call).abs().max())
    return bool(numbers.abs().max() > 1e-4 * largest) and not torch.allclose(scales, scales[0])
