"""Running circuits: measurements, the backend interface, gradients, shots and the bill."""

from qgt.execution.backend import Backend, Capabilities, Job, first_order
from qgt.execution.bill import Bill
from qgt.execution.measurements import Expectations, Measurement, Probabilities, Statevector
from qgt.execution.runner import Runner, run
from qgt.execution.sampling import sample

__all__ = [
    "Backend",
    "Bill",
    "Capabilities",
    "Expectations",
    "Job",
    "Measurement",
    "Probabilities",
    "Runner",
    "Statevector",
    "first_order",
    "run",
    "sample",
]
