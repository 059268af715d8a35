"""The bill: what the circuits that were run would cost on hardware."""

import contextvars
import warnings
from typing import Any, Self

import attrs
from torch import Tensor

from qgt.circuit import Bindings, Circuit, count
from qgt.execution.backend import Capabilities
from qgt.execution.calls import Call
from qgt.execution.controls import StageControl
from qgt.execution.measurements import Measurement
from qgt.execution.settings import count_settings
from qgt.noise import Noise

_OPEN: contextvars.ContextVar[tuple["Bill", ...]] = contextvars.ContextVar("bills", default=())
_ROUNDING = 1e-14  # A discarded weight below this is only rounding.


@attrs.frozen(eq=False, kw_only=True)
class Charge:
    """One batch of circuits that share a template, as a device would be sent it.

    Attributes:
        call: What the stage asked for, with its scale. Its gradient and mitigation circuits
            share it.
        backend: The name of the backend.
        circuit: The template, folded or with its angles shifted if this batch is.
        measurement: What is read from it.
        bindings: Its values. They have no rows if it was emulated.
        circuits: Its rows, times the settings in which its observables are measured.
        shots: The shots for each circuit; None if exact.
        gradient: The method that differentiates it, if a gradient is wanted.
        shifted: Whether it was run only to find a gradient.
        folds: How many gates stand for each of the call's, for zero-noise extrapolation.
        calibrating: Whether it measures read-out errors.
        success: The mean chance that all flags read 0; None without flags. That of a signed
            read-out leaves out its reference half, so shots or noise can put it below 0.
        noise: The simulated noise and the mitigation, if any.
        capabilities: Those of the backend, which name its device. None if nothing was sent to it.
        discarded: If states were truncated, the share of each one's weight that was dropped.
    """

    call: Call
    backend: str
    circuit: Circuit
    measurement: Measurement
    bindings: Bindings
    circuits: int
    shots: int | None
    gradient: str | None = None
    shifted: bool = False
    folds: int = 1
    calibrating: bool = False
    success: float | None = None
    noise: Noise | None = None
    capabilities: Capabilities | None = None
    discarded: Tensor | None = None

    @property
    def stage(self) -> str:
        """The part of the model that ran it."""
        return self.call.stage

    @property
    def settings(self) -> int:
        """How many circuits each row takes. Each setting is a job of its own."""
        return count_settings(self.measurement)

    @property
    def mitigating(self) -> bool:
        """Whether it is a calibration or a folded circuit."""
        return self.calibrating or self.folds > 1

    @property
    def referenced(self) -> bool:
        """Whether it reads signs, by subtracting its second half of outcomes from its first."""
        return bool(self.call.postprocessing.signed)


@attrs.define
class Account:
    """One stage's totals. `qubits` and `depth` are those of its largest circuit.

    If its states were truncated, `bond` is the limit, and `discarded_weight` is the largest share
    that any state lost.
    """

    circuits: int = 0
    shots: int = 0
    qubits: int = 0
    two_qubit_gates: int = 0
    depth: int = 0
    gradient_circuits: int = 0
    mitigation_circuits: int = 0
    success_probability: float | None = None
    _flagged: int = 0
    bond: int | None = None
    discarded_weight: float = 0.0
    mean_discarded_weight: float = 0.0
    _truncated: int = 0

    def add(self, charge: Charge) -> None:
        """Add a batch to the totals."""
        cost = count(charge.circuit)
        self.circuits += charge.circuits
        self.shots += charge.circuits * (charge.shots or 0)
        self.qubits = max(self.qubits, cost.qubits)
        self.two_qubit_gates += charge.circuits * cost.two_qubit_gates
        self.depth = max(self.depth, cost.depth)
        self.gradient_circuits += charge.circuits * charge.shifted
        self.mitigation_circuits += charge.circuits * charge.mitigating
        if charge.success is not None and not (charge.shifted or charge.mitigating):
            self._flagged += charge.circuits
            mean, share = self.success_probability or 0.0, charge.circuits / self._flagged
            self.success_probability = mean + (charge.success - mean) * share
        if charge.capabilities and (bond := charge.capabilities.bond):
            self.bond = min(self.bond or bond, bond)
        if (discarded := charge.discarded) is not None:
            self._truncated += len(discarded)
            self.discarded_weight = max(self.discarded_weight, float(discarded.max()))
            excess = float((discarded - self.mean_discarded_weight).sum())
            self.mean_discarded_weight += excess / self._truncated

    def as_dict(self) -> dict[str, Any]:
        """Return the totals. An estimated chance of success is clipped at 0."""
        hidden = ["_flagged", "_truncated"]
        if self.bond is None:
            hidden += ["bond", "discarded_weight", "mean_discarded_weight"]
        totals = attrs.asdict(self, filter=attrs.filters.exclude(*hidden))
        chance = self.success_probability
        return totals | {"success_probability": chance and max(0.0, chance)}


class Bill:
    """Adds up every circuit that is run inside its `with` block, by stage.

    Gradient circuits go to the bills that were open during the forward pass. Two-qubit gates
    are CX after lowering, once for each circuit however many shots it takes.

    Attributes:
        stages: The totals of each stage by its name: `circuits`, `shots`, `qubits`,
            `two_qubit_gates`, `depth`, `gradient_circuits`, `mitigation_circuits` and
            `success_probability`.
        backends: The names of the backends that ran circuits.
        devices: The remote and the simulated devices among them.
        gradients: The gradient methods that were used.
        noise: The noise models that were used.
        controls: What was changed in each stage that ran under a control.

    >>> import qgt
    >>> bell = qgt.Circuit(2, [qgt.ops.H(0), qgt.ops.CX(0, 1)])
    >>> with Bill() as bill:
    ...     _ = qgt.run(bell, qgt.Expectations(["ZZ", "ZI", "XX"]), shots=100)
    >>> bill.circuits, bill.shots, bill.qubits, bill.two_qubit_gates
    (2, 200, 2, 2)
    """

    def __init__(self) -> None:
        self.stages: dict[str, Account] = {}
        self.backends: set[str] = set()
        self.devices: set[str] = set()
        self.gradients: set[str] = set()
        self.noise: list[Noise] = []
        self.controls: dict[str, dict[str, Any]] = {}

    def __enter__(self) -> Self:
        _OPEN.set((*_OPEN.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _OPEN.set(_OPEN.get()[:-1])

    def record(self, charge: Charge) -> None:
        """Add one batch of circuits, a `charge`, to the totals. Nothing else of it is kept."""
        if charge.stage not in self.stages:
            self.stages[charge.stage] = Account()
        self.stages[charge.stage].add(charge)
        self.backends.add(charge.backend)
        if (can := charge.capabilities) and (can.remote or can.simulated):
            self.devices.add(f"remote {can.remote}" if can.remote else f"simulated {can.simulated}")
        if charge.gradient:
            self.gradients.add(charge.gradient)
        if charge.noise and charge.noise not in self.noise:
            self.noise.append(charge.noise)

    def _answered(self, call: Call, control: StageControl | None) -> None:
        """Note a call that a runner has answered, whether or not circuits were run for it."""
        if control is not None:
            label = self.controls.setdefault(call.stage, {})
            label |= {key: label.get(key) or value for key, value in control.label(call).items()}

    @property
    def circuits(self) -> int:
        """How many circuits were run."""
        return sum(stage.circuits for stage in self.stages.values())

    @property
    def shots(self) -> int:
        """How many shots were drawn."""
        return sum(stage.shots for stage in self.stages.values())

    @property
    def qubits(self) -> int:
        """The width of the widest circuit."""
        return max((stage.qubits for stage in self.stages.values()), default=0)

    @property
    def two_qubit_gates(self) -> int:
        """The two-qubit gates of all circuits."""
        return sum(stage.two_qubit_gates for stage in self.stages.values())

    def as_dict(self) -> dict[str, Any]:
        """Return the totals, the backends, devices, gradients and noise used, and each stage.

        "simulator_only" is true if shots were paired with exact gradients, which no device can do
        and which this bill does not charge for. If any stage ran under a control, "controls" says
        which, by stage. If any states were truncated, "truncation" gives the lowest bond and the
        largest discarded weight of all stages.
        """
        totals = {
            "circuits": self.circuits,
            "shots": self.shots,
            "qubits": self.qubits,
            "two_qubit_gates": self.two_qubit_gates,
            "backends": sorted(self.backends),
            "devices": sorted(self.devices),
            "gradients": sorted(self.gradients),
            "simulator_only": "exact" in self.gradients,
            "noise": [noise.as_dict() for noise in self.noise],
            "stages": {name: stage.as_dict() for name, stage in self.stages.items()},
            **({"controls": self.controls} if self.controls else {}),
        }
        if bonds := [stage.bond for stage in self.stages.values() if stage.bond]:
            weight = max(stage.discarded_weight for stage in self.stages.values())
            totals["truncation"] = {"bond": min(bonds), "discarded_weight": weight}
        return totals


def warn_of_truncation(bond: int | None, discarded: Tensor) -> None:
    """Say what no bill is open to record. One digit keeps a loop from repeating the warning."""
    if (weight := float(discarded.max())) > _ROUNDING:
        warnings.warn(
            f"States were truncated to a bond dimension of {bond}, with a discarded weight of up "
            f"to about {weight:.1g}. Run inside a qgt.Bill to get exact figures and no warning.",
            stacklevel=2,
        )


def open_bills() -> tuple[Bill, ...]:
    """Return the bills whose `with` block this code is in, each once."""
    return tuple(dict.fromkeys(_OPEN.get()))
