"""A user's own circuit between two linear maps, for the components named `circuit`."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import attrs
import torch
from torch import Tensor, nn

from qgt import Circuit, Expectations, Input, Weight, ops
from qgt.circuit import from_json, to_json
from qgt.errors import ConfigError
from qgt.limits import read_bounded
from qgt.model import Component, Site, pauli_word

_EXAMPLE = Circuit(2, [ops.RY(Input(0), 0), ops.RX(Input(1), 1), ops.RXX(Weight(0), 0, 1)])


def _as_json(circuit: Circuit | str) -> str:
    """Keep the circuit itself and not its path, so that a stored run needs no other file."""
    if isinstance(circuit, str) and not circuit.lstrip().startswith("{"):
        try:
            return to_json(from_json(read_bounded(Path(circuit).expanduser())))
        except OSError as error:
            raise ConfigError(
                f"circuit names the file {circuit!r}, which cannot be read: {error.strerror}. "
                "Give a Circuit, or a file that holds its qgt.circuit.to_json."
            ) from None
    return to_json(from_json(circuit) if isinstance(circuit, str) else circuit)


class OwnCircuit(Component):
    """Linear, the user's circuit, the expectations of Pauli words, Linear.

    Options:
        circuit: A `Circuit`, its JSON, or a file of that. The first linear map makes its `Input`s,
            and its `Weight`s are trained.
        observables: The Pauli words to measure; by default Z on each qubit.
    """

    family = "pqc"
    circuit_parameters = ("angles",)
    example: ClassVar[Mapping[str, Any]] = {"circuit": to_json(_EXAMPLE)}

    @attrs.frozen(kw_only=True)
    class Options:
        circuit: Circuit | str = attrs.field(converter=_as_json, repr=False)
        observables: tuple[str, ...] | None = None

    def __init__(self, site: Site, options: Any) -> None:
        super().__init__(site, options)
        self.circuit = from_json(options.circuit)
        qubits, widths = self.circuit.qubits, self.circuit.widths
        if widths.keys() - {-1} != {0}:
            raise ConfigError(
                f"The {self.slot}'s circuit must read its data from Input(0), Input(1), ..., all "
                "in group 0, and its trained angles from Weight(0), Weight(1), ..."
            )
        words = options.observables or [pauli_word(qubits, {q: "Z"}) for q in range(qubits)]
        self.measurement = Expectations(words)
        self.first = nn.Linear(site.width, widths[0])
        self.angles = nn.Parameter(torch.randn(widths.get(-1, 0)) * math.pi / 20)
        self.second = nn.Linear(self.measurement.size(qubits), site.width)

    def transform(self, x: Tensor) -> Tensor:
        """Map (..., width) to the same shape."""
        features = self.site.runner.run(self.circuit, self.measurement, self.first(x), self.angles)
        y: Tensor = self.second(features)
        return y
