"""Show what a job will cost on a remote device, and refuse it there and then if it is too much."""

from collections.abc import Callable

import torch

from qgt.errors import LimitError
from qgt.execution.backend import make_backend
from qgt.execution.bill import Bill, Charge
from qgt.execution.budget import refusal, shots_left
from qgt.model import Transformer
from qgt.task import Task
from qgt.workbench.building import build_model
from qgt.workbench.monitor import Monitor
from qgt.workbench.simulation import on_native

_ENOUGH_CIRCUITS = 10**6  # An estimate that is over budget stops here.


class _OverBudgetError(Exception):
    pass


class _CappedBill(Bill):
    def __init__(self, shots: int) -> None:
        super().__init__()
        self._cap = shots

    def record(self, charge: Charge) -> None:
        super().record(charge)
        if self.shots > self._cap and self.circuits > _ENOUGH_CIRCUITS:
            raise _OverBudgetError


def estimate_remote_cost(
    task: Task, model: Transformer, work: Callable[[Transformer], object], monitor: Monitor
) -> None:
    """If the model's device is remote, first do `work` on the native simulator to find its bill.

    Raises:
        LimitError: If the budget does not cover that bill. The device has not been contacted.
    """
    settings = task.config.backend
    _, backend = make_backend({"name": settings.name, **settings.options})
    if (device := backend.capabilities.remote) is None:
        return
    left, amount = shots_left(backend), "about"
    with torch.random.fork_rng(devices=[]):
        copy = build_model(on_native(task.config), task.vocabulary).train(model.training)
        copy.load_state_dict(model.state_dict())
        try:
            with _CappedBill(left) as bill:
                work(copy)
        except _OverBudgetError:
            amount = "more than"
        except LimitError as error:  # The budget is still enforced, batch by batch.
            monitor.note(f"The bill for {device!r} cannot be found by simulation. {error}")
            return
    if not bill.shots:
        return
    text = (
        f"This job takes {amount} {bill.circuits:,} circuits on up to {bill.qubits} qubits, with "
        f"{bill.two_qubit_gates:,} two-qubit gates before routing and {bill.shots:,} shots in all."
    )
    if bill.shots > left:
        raise refusal(backend, text)
    monitor.note(f"Remote device {device!r}. {text} The budget allows {left:,} shots.")
