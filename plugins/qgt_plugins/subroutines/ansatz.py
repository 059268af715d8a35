"""The layered trainable circuit that the PQC components share."""

import itertools
import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Literal

import attrs
import torch
from torch import nn

from qgt.circuit import Operation, Parameter, ops
from qgt.errors import ConfigError
from qgt.options import within

_WIDE = 10  # From this many qubits on, a sequence of CX gates draws a warning.


@attrs.frozen(kw_only=True)
class Ansatz:
    """Layers of rotations on every qubit, each followed by fixed two-qubit gates.

    Attributes:
        layers: How many layers.
        gates: The rotations on each qubit in a layer, in order.
        entanglement: Which pairs are joined: a ring, a chain, a brick wall (the even pairs of
            neighbours, then the odd ones), all, or none.
        entangler: The gate on each pair.
    """

    layers: int = attrs.field(default=4, validator=within(1))
    gates: tuple[Literal["RX", "RY", "RZ"], ...] = ("RY", "RZ")
    entanglement: Literal["circular", "linear", "brick", "full", "none"] = "circular"
    entangler: Literal["CX", "CZ"] = "CX"

    def __attrs_post_init__(self) -> None:
        if not self.gates:
            raise ConfigError("gates must name at least one of 'RX', 'RY' and 'RZ'.")

    def size(self, qubits: int) -> int:
        """Return how many angles it has on that many qubits."""
        return self.layers * qubits * len(self.gates)

    def new_angles(self, qubits: int, *batch: int) -> nn.Parameter:
        """Return trainable angles (*batch, size), small so that training starts off the plateau."""
        self._warn_of_plateau(qubits)
        return nn.Parameter(torch.randn(*batch, self.size(qubits)) * math.pi / 20)

    def operations(self, qubits: Sequence[int], angles: Iterable[Parameter]) -> list[Operation]:
        """Return its operations on `qubits`, taking `angles` by layer, qubit and gate."""
        supply, join = iter(angles), ops.CX if self.entangler == "CX" else ops.CZ
        steps = []
        for _ in range(self.layers):
            steps += [Operation(gate, [q], [next(supply)]) for q in qubits for gate in self.gates]
            steps += [join(*pair) for pair in self._pairs(qubits)]
        return steps

    def _pairs(self, qubits: Sequence[int]) -> list[tuple[int, int]]:
        chain = list(itertools.pairwise(qubits))
        closing = [(qubits[-1], qubits[0])] if len(qubits) > 2 else []
        every = list(itertools.combinations(qubits, 2))
        patterns = {
            "circular": chain + closing,
            "linear": chain,
            "brick": chain[0::2] + chain[1::2],
            "full": every,
            "none": [],
        }
        return patterns[self.entanglement]

    def _warn_of_plateau(self, qubits: int) -> None:
        """Warn where one layer already spreads a qubit's read-out over a wide register."""
        shape = {"circular": "ring", "linear": "chain"}.get(self.entanglement)
        if shape and self.entangler == "CX" and qubits >= _WIDE:
            warnings.warn(
                f"A sequential CX {shape} on {qubits} qubits has no small light cone, so it sits "
                "on a barren plateau from its first layer: its gradients shrink exponentially "
                "with the qubits. Set entanglement to 'brick', and keep the layers few.",
                stacklevel=3,
            )
