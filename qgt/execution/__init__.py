"""Running circuits: measurements, the backend interface, gradients, controls, traces and costs."""

from qgt.execution.backend import Backend, Capabilities, Job, first_order
from qgt.execution.bill import Bill, Charge
from qgt.execution.budget import read_budget
from qgt.execution.calls import Call, Postprocessing
from qgt.execution.controls import Controls
from qgt.execution.cost_model import CostModel
from qgt.execution.journal import Journal
from qgt.execution.measurements import Expectations, Measurement, Probabilities, Statevector
from qgt.execution.precision import shots_needed
from qgt.execution.provider import BlockingProvider, Outcome, Provider
from qgt.execution.runner import Runner, run
from qgt.execution.sampling import sample
from qgt.execution.trace import Trace

__all__ = [
    "Backend",
    "Bill",
    "BlockingProvider",
    "Call",
    "Capabilities",
    "Charge",
    "Controls",
    "CostModel",
    "Expectations",
    "Job",
    "Journal",
    "Measurement",
    "Outcome",
    "Postprocessing",
    "Probabilities",
    "Provider",
    "Runner",
    "Statevector",
    "Trace",
    "first_order",
    "read_budget",
    "run",
    "sample",
    "shots_needed",
]
