"""The circuits after routing to a device."""

import functools
from collections.abc import Callable, Mapping, Sequence

import attrs

from qgt.circuit import Circuit, Cost, count
from qgt.errors import LimitError
from qgt.execution import Charge, CostModel, Runner

_MOST_GATES = 100_000


@attrs.frozen
class Routed(CostModel):
    """Counts native gates after the transpiling that `backend` does for `device`."""

    largest = ("routed_depth",)

    device: str = "FakeSherbrooke"
    backend: str = "qiskit"

    @property
    def remarks(self) -> Sequence[str]:
        return (f"Gates are counted after routing to {self.device}. No job is sent.",)

    def price(self, charge: Charge) -> Mapping[str, float | None]:
        cost = self._route(charge.circuit)
        return {
            "routed_two_qubit_gates": charge.circuits * cost.two_qubit_gates,
            "routed_depth": cost.depth,
        }

    def total(self, charges: Sequence[Charge]) -> dict[str, float | None]:
        circuits = {charge.circuit for charge in charges}
        if (gates := sum(count(circuit).two_qubit_gates for circuit in circuits)) > _MOST_GATES:
            raise LimitError(
                f"The distinct circuits have {gates:,} two-qubit gates, and at most "
                f"{_MOST_GATES:,} are routed. Use a smaller model, or leave the device out."
            )
        return super().total(charges)

    @functools.cached_property
    def _route(self) -> Callable[[Circuit], Cost]:
        backend = Runner({"name": self.backend, "device": self.device}).backend
        return functools.cache(backend.routed_cost)
