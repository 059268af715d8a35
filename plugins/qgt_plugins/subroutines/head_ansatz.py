"""A layered circuit on an encoded state, with other angles for each head."""

import abc
import functools
from collections.abc import Iterable, Sequence

import attrs
import torch
from torch import Tensor, nn

from qgt import Circuit, Encoded
from qgt.circuit import Operation, Parameter, input_range
from qgt.model import Component
from qgt.options import within
from qgt_plugins.subroutines.ansatz import Ansatz

__all__ = ["HeadAnsatz"]


class ForEachHead(abc.ABC):
    """Options that describe a trainable circuit, and apply it with other angles for each head."""

    __slots__ = ()

    @abc.abstractmethod
    def size(self, qubits: int) -> int:
        """Return how many angles it has on that many qubits."""

    @abc.abstractmethod
    def new_angles(self, qubits: int, *batch: int) -> nn.Parameter:
        """Return trainable angles (*batch, size)."""

    @abc.abstractmethod
    def operations(self, qubits: Sequence[int], angles: Iterable[Parameter]) -> list[Operation]:
        """Return its operations on `qubits`."""

    def head_angles(self, component: Component, width: int) -> nn.Parameter:
        """Return trainable angles for each head, (heads, size).

        Args:
            component: The component that will own them. Its loader decides the number of qubits.
            width: The width of the vectors that it loads.
        """
        state = component.load(torch.zeros(1, width))
        return self.new_angles(len(state.data), component.site.heads)

    def after(self, state: Encoded, angles: Tensor) -> Encoded:
        """Return the states of features that this circuit makes of other states.

        It acts on the first data qubits, as many as both the states and the angles have.

        Args:
            state: The states, (batch, heads, ...). Their scale is kept.
            angles: What `head_angles` returned.
        """
        data = state.data
        while self.size(len(data)) > angles.shape[-1]:
            data = data[:-1]
        angles = angles[:, : self.size(len(data))]
        for _ in state.shape[2:-1]:
            angles = angles.unsqueeze(-2)
        circuit = _extended(self, state.circuit, data, len(state.inputs))
        inputs = (*state.inputs, angles)
        return attrs.evolve(state, circuit=circuit, inputs=inputs, kind="features", tangent=None)


@attrs.frozen(kw_only=True)
class HeadAnsatz(Ansatz, ForEachHead):
    """The options of `Ansatz`, with two layers by default."""

    layers: int = attrs.field(default=2, validator=within(1))


@functools.lru_cache(maxsize=256)
def _extended(ansatz: ForEachHead, circuit: Circuit, data: tuple[int, ...], group: int) -> Circuit:
    return circuit.then(*ansatz.operations(data, input_range(ansatz.size(len(data)), group)))
