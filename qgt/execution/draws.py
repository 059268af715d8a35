"""Seeds for shots, which repeat when activation checkpointing runs a forward pass again.

Checkpointing restores torch's own generator, so unseeded shots repeat by themselves. A runner's
seeded stream is not torch's to restore. So its state is noted whenever a checkpointed region
starts to draw from it, and the region's second run draws from a copy of that state.

Autograd numbers its nodes in the order in which it makes them. The node that asks for the second
run therefore tells which region is meant, even if several had the same inputs.
"""

import collections
import contextvars
import copy
import threading
import weakref
from typing import Any

import attrs
import numpy as np
import torch

from qgt.errors import ConfigError

SAME_FOR_ALL_SAMPLES = contextvars.ContextVar("same_for_all_samples", default=False)
"""Set under `vmap(..., randomness="same")`."""


@attrs.frozen(eq=False)
class _Start:
    """The first of the draws that one region makes from one stream without interruption.

    Attributes:
        stream: The runner's stream.
        stage: The stage that drew.
        state: The state that was drawn from.
        next_node: The number of the next node that autograd would make.
    """

    stream: np.random.Generator
    stage: str
    state: Any
    next_node: int


class _Current(threading.local):
    """The region that drew last on this thread, and what stands for each stream in it."""

    def __init__(self) -> None:
        self.region: object = None
        self.sources: dict[np.random.Generator, np.random.Generator] = {}


_STARTS: collections.deque[_Start] = collections.deque(maxlen=2**14)
_CURRENT = _Current()


def draw_seed(stream: np.random.Generator | None, stage: str) -> int:
    """Return the next seed of a runner's stream, or without a stream one from torch's generator."""
    if SAME_FOR_ALL_SAMPLES.get():
        raise ConfigError(
            "Under vmap each sample draws shots of its own, so randomness='same' cannot be kept. "
            "Pass randomness='different', or leave shots unset."
        )
    if stream is None:
        return int(torch.randint(2**62, (), device="cpu"))
    region = _region()
    if region != _CURRENT.region:
        _CURRENT.region, _CURRENT.sources = region, {}
    if region is None:
        return int(stream.integers(2**62))
    if stream not in _CURRENT.sources:
        source = _CURRENT.sources[stream] = _rewound(stream, stage) if recomputing() else stream
        _STARTS.append(_Start(stream, stage, source.bit_generator.state, _next_node()))
    return int(_CURRENT.sources[stream].integers(2**62))


def recomputing() -> bool:
    """Return whether activation checkpointing is running a forward pass for the second time."""
    node = torch._C._current_autograd_node()
    return node is not None and (_saving_hook() is not None or "Checkpoint" in node.name())


def _region() -> object:
    """Return what tells this run of a region from all others; None where no region can be.

    A reentrant checkpoint is an autograd function, in whose forward pass no node is made. The
    other kind replaces the hook that saves tensors.
    """
    node = torch._C._current_autograd_node()
    backward = node and (torch._C._current_graph_task_id(), node._sequence_nr())
    if not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled()):
        return backward, _next_node()
    hook = _saving_hook()
    return backward if hook is None else (backward, hook)


def _rewound(stream: np.random.Generator, stage: str) -> np.random.Generator:
    """Return a copy of the stream as it was when this stage began the region's first run."""
    node = torch._C._current_autograd_node()
    asking = node._sequence_nr()
    starts = [start for start in tuple(_STARTS) if start.stream is stream and start.stage == stage]
    if "Checkpoint" in node.name():  # A reentrant checkpoint's node comes just before its region.
        starts = [start for start in starts if start.next_node > asking]
    else:  # It is the region's last node that needs a saved tensor.
        starts = [start for start in reversed(starts) if start.next_node <= asking]
    if not starts:  # The first run drew nothing, as with exact values and an SPSA gradient.
        return stream
    source = copy.deepcopy(stream)
    source.bit_generator.state = starts[0].state
    return source


def _saving_hook() -> object:
    """Return a weak handle on the active hook for saved tensors, which holds a region's inputs."""
    hooks = torch._C._autograd._top_saved_tensors_default_hooks(True)
    return hooks and weakref.ref(hooks[0])


def _next_node() -> int:
    number: int = torch.autograd._get_sequence_nr()  # type: ignore[attr-defined]
    return number
