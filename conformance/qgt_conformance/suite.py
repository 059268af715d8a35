"""Find the checks and run them.

A check is a function `check_NAME(subject)` in any module of `backend_checks` or
`component_checks`, and is reported as "MODULE.NAME". It ends through `verdicts`.
"""

import importlib
import pkgutil
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from qgt.errors import ConfigError, QgtError, suggest
from qgt.execution import Backend
from qgt.options import Choice
from qgt_conformance.backend_subject import BackendSubject
from qgt_conformance.component_subject import ComponentSubject
from qgt_conformance.report import Report, Result, Status
from qgt_conformance.verdicts import Failure, Unsupported

Check = Callable[[Any], None]
Subject = BackendSubject | ComponentSubject


def check_backend(backend: Choice | Backend, *, only: str = "", device: str = "cpu") -> Report:
    """Check a backend against the mathematics of each gate and measurement.

    Args:
        backend: A name, a table of a name and options, or a `Backend`.
        only: Run just the checks whose names contain this text.
        device: The torch device on which the backend gets its tensors, such as "cuda".

    Returns:
        The outcome of each check. A check that fails raises nothing.
    """
    return examine(BackendSubject(backend, device), only)


def check_component(
    slot: str, choice: Choice, *, backends: Sequence[Choice | Backend] = (), only: str = ""
) -> Report:
    """Check that a registered component keeps the contract of its slot.

    It runs on `native`, and must give the same answer on the suite's reference simulator.

    Args:
        slot: The kind of component, such as "scorer".
        choice: A name, or a table of a name and options.
        backends: Further backends on which it must give that answer.
        only: Run just the checks whose names contain this text.

    Returns:
        The outcome of each check. A check that fails raises nothing.
    """
    return examine(ComponentSubject(slot, choice, backends), only)


def examine(
    subject: Subject, only: str = "", progress: Callable[[str, int, int], None] | None = None
) -> Report:
    """Run the subject's checks, each from the same seed. The caller's random state is kept."""
    kind = "backend" if isinstance(subject, BackendSubject) else "component"
    known = dict(_checks(f"qgt_conformance.{kind}_checks"))
    chosen = {name: check for name, check in known.items() if only in name}
    if not chosen:
        raise ConfigError(f"No {kind} check has {only!r} in its name. {suggest(only, known)}")
    results = []
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        for name, check in chosen.items():
            torch.default_generator.manual_seed(0)
            start = time.perf_counter()
            status, message = _outcome(check, subject)
            results.append(Result(name, status, message, round(time.perf_counter() - start, 3)))
            if progress:
                progress(subject.name, len(results), len(chosen))
    return Report(subject.name, tuple(results))


def _checks(package: str) -> Iterator[tuple[str, Check]]:
    for found in pkgutil.iter_modules(importlib.import_module(package).__path__):
        for name, check in vars(importlib.import_module(f"{package}.{found.name}")).items():
            if name.startswith("check_"):
                yield f"{found.name}.{name.removeprefix('check_')}", check


def _outcome(check: Check, subject: Subject) -> tuple[Status, str]:
    try:
        check(subject)
    except Unsupported as excuse:
        return "unsupported", str(excuse)
    except (Failure, QgtError) as error:
        return "fail", str(error)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        return "fail", f"{type(error).__name__} at {place}: {error}"
    return "pass", ""
