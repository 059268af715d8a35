"""The layered trainable circuit that the PQC components share."""

import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import attrs
import torch
from torch import nn

from qgt.circuit import Operation, Parameter, ops
from qgt.errors import ConfigError
from qgt.limits import require_gates
from qgt.options import within

__all__ = ["Ansatz"]

_FIXED = {"CX": ops.CX, "CZ": ops.CZ}
_WIDE = 10  # From this many qubits on, a sequence of CX gates draws a warning.


@attrs.frozen(kw_only=True)
class Ansatz:
    """Layers of rotations on every qubit, each followed by two-qubit gates.

    Attributes:
        layers: How many layers.
        gates: The rotations on each qubit in a layer, in order.
        entanglement: Which pairs are joined: a ring, a chain, a brick wall (the even pairs of
            neighbours, then the odd ones), all, or none.
        entangler: The gate on each pair. RXX, RYY and RZZ have a trained angle each.
        start: The first angles: "small" ones, which keep training off a barren plateau, uniformly
            "random" ones, or zeros for an "identity". There every second layer of CX or CZ runs
            backwards, to undo the one before it.
    """

    layers: int = attrs.field(default=4, validator=within(1))
    gates: tuple[Literal["RX", "RY", "RZ"], ...] = ("RY", "RZ")
    entanglement: Literal["circular", "linear", "brick", "full", "none"] = "circular"
    entangler: Literal["CX", "CZ", "RXX", "RYY", "RZZ"] = "CX"
    start: Literal["small", "identity", "random"] = "small"

    def __attrs_post_init__(self) -> None:
        if not self.gates:
            raise ConfigError("gates must name at least one of 'RX', 'RY' and 'RZ'.")
        fixed = self.entangler in _FIXED and self.entanglement != "none"
        if self.start == "identity" and fixed and self.layers % 2:
            raise ConfigError(
                f"start 'identity' needs an even number of layers of {self.entangler}, not "
                f"{self.layers}. Add a layer, or choose a trained entangler such as 'RZZ'."
            )

    def size(self, qubits: int) -> int:
        """Return how many angles it has on a number of `qubits`.

        Raises:
            LimitError: If the circuit would have more gates than QGT_MAX_GATES.
        """
        turns, pairs = qubits * len(self.gates), self._pair_count(qubits)
        what = f"A circuit of {self.layers:,} layers on {qubits:,} qubits"
        require_gates(self.layers * (turns + pairs), what, "Lower its layers or qubits")
        return self.layers * (turns + (0 if self.entangler in _FIXED else pairs))

    def new_angles(self, qubits: int, *batch: int) -> nn.Parameter:
        """Return trainable angles, (..., size), which begin as `start` says.

        Args:
            qubits: The number of qubits.
            *batch: The leading shape, such as the number of heads.
        """
        self._warn_of_plateau(qubits)
        zeros = torch.zeros(*batch, self.size(qubits))
        if self.start == "small":
            return nn.Parameter(torch.randn_like(zeros) * math.pi / 20)
        return nn.Parameter(zeros.uniform_(-math.pi, math.pi) if self.start == "random" else zeros)

    def operations(
        self, qubits: Sequence[int], angles: Iterable[Parameter], between: Sequence[Operation] = ()
    ) -> list[Operation]:
        """Return the operations of the circuit.

        Args:
            qubits: The qubits to act on.
            angles: Its `size` angles. A layer takes them by qubit and gate, and then by pair.
            between: Operations to put between each two layers, such as loading the data again.
        """
        supply, steps = iter(angles), list[Operation]()
        for layer in range(self.layers):
            steps += between if layer else ()
            steps += [Operation(gate, [q], [next(supply)]) for q in qubits for gate in self.gates]
            steps += [op.marked(entangler=True) for op in self._entanglers(qubits, supply, layer)]
        return steps

    def _entanglers(
        self, qubits: Sequence[int], angles: Iterator[Parameter], layer: int
    ) -> list[Operation]:
        pairs = self._pairs(qubits)
        if self.entangler not in _FIXED:
            return [Operation(self.entangler, pair, [next(angles)]) for pair in pairs]
        backwards = self.start == "identity" and layer % 2
        return [_FIXED[self.entangler](*pair) for pair in (pairs[::-1] if backwards else pairs)]

    def _pair_count(self, qubits: int) -> int:
        counts = {"full": math.comb(qubits, 2), "circular": qubits - (qubits <= 2), "none": 0}
        return counts.get(self.entanglement, qubits - 1)

    def _pairs(self, qubits: Sequence[int]) -> list[tuple[int, int]]:
        if self.entanglement == "full":
            return list(itertools.combinations(qubits, 2))
        chain = list(itertools.pairwise(qubits))
        closing = [(qubits[-1], qubits[0])] if len(qubits) > 2 else []
        patterns = {
            "circular": chain + closing,
            "linear": chain,
            "brick": chain[0::2] + chain[1::2],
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
