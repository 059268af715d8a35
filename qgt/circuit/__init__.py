"""The portable circuit representation: frozen templates whose numbers arrive as tensors."""

from qgt.circuit import ops
from qgt.circuit.angles import unit
from qgt.circuit.bindings import Bindings
from qgt.circuit.circuit import Circuit
from qgt.circuit.counting import Cost, count, count_angles
from qgt.circuit.drawing import draw
from qgt.circuit.gates import BASIS, GATES
from qgt.circuit.lowering import Lowered, lower
from qgt.circuit.operation import Operation
from qgt.circuit.parameters import Expression, Input, Parameter, Symbol, Weight, input_range
from qgt.circuit.selection import select, select_items
from qgt.circuit.storage import from_json, to_json

__all__ = [
    "BASIS",
    "GATES",
    "Bindings",
    "Circuit",
    "Cost",
    "Expression",
    "Input",
    "Lowered",
    "Operation",
    "Parameter",
    "Symbol",
    "Weight",
    "count",
    "count_angles",
    "draw",
    "from_json",
    "input_range",
    "lower",
    "ops",
    "select",
    "select_items",
    "to_json",
    "unit",
]
