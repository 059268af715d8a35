"""The checks that a backend or a component must pass, against an independent NumPy oracle.

Names are imported on first use, so that `qgt conformance --help` is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qgt_conformance.suite import Report, check_backend, check_component

__all__ = ["Report", "check_backend", "check_component"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(importlib.import_module("qgt_conformance.suite"), name)
    raise AttributeError(f"module 'qgt_conformance' has no attribute {name!r}")
