"""A backend under test, and the comparisons with the oracle that its checks share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from qgt import Backend, Circuit, Probabilities, Statevector, run
from qgt.errors import ConfigError
from qgt.execution import Measurement, Runner
from qgt.options import Choice
from qgt_conformance import oracle
from qgt_conformance.circuits import scrambler
from qgt_conformance.verdicts import expect_close, requires, share_bounds, shot_bound

SHOTS = 4000


class BackendSubject:
    """What a backend check is given.

    Attributes:
        can: The backend's declared capabilities.
        device: Where the backend gets its tensors. The checks' own stay on the CPU.
    """

    def __init__(self, choice: Choice | Backend, device: str = "cpu") -> None:
        runner = Runner(choice)
        self.device = _usable(device)
        self.name, self.backend = f"backend:{runner.name}", runner.backend
        self.can = runner.backend.capabilities

    @property
    def exact(self) -> bool:
        """Whether it gives exact probabilities, itself or through its state vector."""
        return bool(self.can.measurements & {"Statevector", "Probabilities"})

    def run(
        self,
        circuit: Circuit,
        measurement: Measurement,
        inputs: Sequence[Tensor | ArrayLike] = (),
        weights: Tensor | ArrayLike = (),
        **options: Any,
    ) -> Tensor:
        """Call `qgt.run` with groups of inputs, unless the capabilities excuse the backend."""
        most = self.can.max_qubits
        requires(most is None or circuit.qubits <= most, f"It declares at most {most} qubits.")
        if options.get("shots"):
            requires(self.can.shots, "It declares no shots.")
        elif isinstance(measurement, Statevector):
            requires("Statevector" in self.can.measurements, "It declares no state vector.")
        else:
            requires(self.exact, "It declares no exact probabilities.")
        *groups, shared = (
            x if isinstance(x, Tensor) else torch.tensor(np.asarray(x, dtype=float))
            for x in (*inputs, weights)
        )
        if options.get("where") is not None:
            options["where"] = options["where"].to(self.device)
        result = run(
            circuit,
            measurement,
            inputs=tuple(x.to(self.device) for x in groups[: max([-1, *circuit.widths]) + 1])
            or None,
            weights=shared.to(self.device) if len(shared) or not groups else None,
            backend=self.backend,
            **options,
        )
        return result.cpu()

    def compare(
        self,
        what: str,
        circuit: Circuit,
        measurement: Measurement,
        inputs: Sequence[ArrayLike] = (),
        weights: ArrayLike = (),
        shots: int | None = None,
    ) -> None:
        """Expect the oracle's values. A backend that only samples is held to shot noise."""
        if not self.exact and self.can.shots and not isinstance(measurement, Statevector):
            shots = shots or SHOTS
        inputs = inputs[: max([-1, *circuit.widths]) + 1]
        got = self.run(circuit, measurement, inputs, weights, shots=shots, seed=0)
        want = oracle.measure(circuit, measurement, inputs, weights)
        if shots is None:
            expect_close(got, want, what)
        elif isinstance(measurement, Probabilities):
            expect_close(got, want, what, share_bounds(shots, want))
        else:
            expect_close(got, want, what, shot_bound(shots, want.size))

    def compare_state(
        self, what: str, circuit: Circuit, inputs: Sequence[ArrayLike] = (), weights: ArrayLike = ()
    ) -> None:
        """Expect the oracle's state, or if there is none its probabilities in a skew basis."""
        if "Statevector" in self.can.measurements:
            self.compare(what, circuit, Statevector(), inputs, weights)
        else:
            turned = circuit.then(scrambler(circuit.qubits, seed=1))
            self.compare(what, turned, Probabilities(range(circuit.qubits)), inputs, weights)


def _usable(device: str) -> torch.device:
    try:
        torch.zeros(1, dtype=torch.float64, device=device).item()
    except (AssertionError, ImportError, RuntimeError, TypeError):  # By the kind of device.
        raise ConfigError(
            f"The checks need a device on which torch computes in float64, and {device!r} is none "
            "here. Try 'cpu'."
        ) from None
    return torch.device(device)
