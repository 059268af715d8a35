"""A GPU as the CUDA driver shows it: its limits, its loaded kernels, and their launch."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from qgt.errors import ConfigError
from qgt_backends.native.cuda import compiler
from qgt_backends.native.cuda.compiler import Variant, checked

Argument = int | float
"""One 8-byte member of the struct that a kernel takes: an index, an address or a double."""


def card_for(device: torch.device) -> "Card":
    """Return the GPU that runs a device's tensors: their own, or else torch's current one."""
    if device.type == "cuda":
        return _card(device.index)
    if not torch.cuda.is_available():
        raise ConfigError(
            "The engine 'cuda' needs an NVIDIA GPU and a build of torch for CUDA, and torch finds "
            "no GPU here. Set backend.engine=auto to run without one."
        )
    return _card(torch.cuda.current_device())


@functools.cache
def _card(index: int) -> "Card":
    if torch.version.hip:
        raise ConfigError("The engine 'cuda' needs an NVIDIA GPU. Set backend.engine=auto.")
    return Card(index, torch.device("cuda", index))


class Card:
    """One GPU, in the primary context, which is the one that torch uses.

    Attributes:
        device: Where torch keeps its tensors.
        processors: How many multiprocessors it has.
        shared_bytes: The most shared memory that a block may have.
    """

    def __init__(self, index: int, device: torch.device) -> None:
        self.device = device
        self._driver = driver = compiler.from_extra("cuda.bindings.driver")
        checked(driver.cuInit(0))
        self._handle = checked(driver.cuDeviceGet(index))
        self._context = checked(driver.cuDevicePrimaryCtxRetain(self._handle))
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR"))
        self.architecture = 10 * major + minor
        self.processors = self._attribute("MULTIPROCESSOR_COUNT")
        self.shared_bytes = self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.cooperative = bool(self._attribute("COOPERATIVE_LAUNCH"))
        self._kernels: dict[Variant, dict[str, Any]] = {}

    def stream(self) -> int:
        """Return the handle of the stream on which torch now queues this GPU's work."""
        return int(torch.cuda.current_stream(self.device).cuda_stream)

    def kernels(self, variant: Variant) -> dict[str, Any]:
        """Return a variant's kernels by name. They are compiled and loaded once."""
        if variant not in self._kernels:
            driver, image = self._driver, compiler.cubin(variant, self.architecture)
            most = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            with self._current():
                module = checked(driver.cuModuleLoadData(image))
                found = {
                    name: checked(driver.cuModuleGetFunction(module, name.encode()))
                    for name in ("fill", "forward", "backward", "drain")
                }
                for name in ("forward", "backward"):
                    checked(driver.cuFuncSetAttribute(found[name], most, self.shared_bytes))
            self._kernels[variant] = found
        return self._kernels[variant]

    def resident(self, kernel: Any, block: int, shared: int) -> int:
        """Return how many blocks of a kernel can run at the same time."""
        with self._current():
            fit = self._driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(kernel, block, shared)
        return int(checked(fit)) * self.processors

    def launch(
        self,
        kernel: Any,
        members: list[Argument],
        grid: int,
        block: int,
        shared: int = 0,
        *,
        together: bool = False,
    ) -> None:
        """Queue a kernel on torch's stream. With `together`, all of its blocks run at once."""
        struct = np.array(
            [np.float64(x).view(np.int64) if isinstance(x, float) else x for x in members], np.int64
        )
        pointers = np.array([struct.ctypes.data], np.uint64)  # The driver copies at the call.
        setting = kernel, grid, 1, 1, block, 1, 1, shared, self.stream(), pointers.ctypes.data
        with self._current():
            if together:
                checked(self._driver.cuLaunchCooperativeKernel(*setting))
            else:
                checked(self._driver.cuLaunchKernel(*setting, 0))

    @contextlib.contextmanager
    def _current(self) -> Iterator[None]:
        """Contexts belong to threads, and autograd has its own. The caller's is put back."""
        checked(self._driver.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            self._driver.cuCtxPopCurrent()

    def _attribute(self, name: str) -> int:
        key = getattr(self._driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(checked(self._driver.cuDeviceGetAttribute(key, self._handle)))
