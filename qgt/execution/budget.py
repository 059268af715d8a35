"""The budget for remote devices: no shot goes to one unless the user has allowed it.

Shots are counted for the whole process, so that copies of a model, and the many models of a
comparison, share one budget and do not each spend it.
"""

import contextlib
import multiprocessing
import threading
from collections import Counter
from collections.abc import Iterator

from qgt.circuit import count
from qgt.errors import ConfigError, LimitError
from qgt.execution.backend import Backend, Job

_SENT: Counter[str] = Counter()
_LOCK = threading.Lock()


def shots_left(backend: Backend) -> int:
    """Return how many more shots this process may send to the backend's remote device."""
    return max(0, (backend.budget or 0) - _SENT[backend.capabilities.remote or ""])


def refusal(backend: Backend, bill: str) -> LimitError:
    """Return the error for work that the budget does not cover; `bill` says what it costs."""
    device = backend.capabilities.remote or ""
    if backend.budget is None:
        cause = "No budget is set, and one in a file or a pickle does not count"
    else:
        cause = f"The budget is {backend.budget:,} shots, of which {_SENT[device]:,} are spent"
    return LimitError(
        f"The remote device {device!r} may cost money. {bill} {cause}, so this was not sent. "
        "To allow N shots in all, add --set backend.budget=N, or in Python budget=N among the "
        "backend's options."
    )


@contextlib.contextmanager
def spending(backend: Backend, job: Job) -> Iterator[None]:
    """Count a job against the budget if its device is remote, or refuse it.

    A job that fails stays counted, unless the backend refuses it with a `ConfigError` or a
    `LimitError`.
    """
    device, rows = backend.capabilities.remote, job.bindings.rows
    if device is None:
        yield
        return
    if job.shots is None:
        raise ConfigError(f"The remote device {device!r} gives samples only. Set shots.")
    if multiprocessing.parent_process() is not None:
        raise ConfigError(
            f"Worker processes cannot share the budget for the remote device {device!r}. "
            "Run in the main process, without workers."
        )
    shots = rows * job.shots
    with _LOCK:
        if shots > shots_left(backend):
            cost = count(job.circuit)
            raise refusal(
                backend,
                f"The next batch is {rows:,} circuits on {cost.qubits} qubits, with "
                f"{rows * cost.two_qubit_gates:,} two-qubit gates and {shots:,} shots in all.",
            )
        _SENT[device] += shots
    try:
        yield
    except (ConfigError, LimitError):
        with _LOCK:
            _SENT[device] -= shots
        raise
