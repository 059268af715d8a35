"""Small moves between the host and an accelerator."""

from typing import Any

import torch
from torch import Tensor

_WITHOUT_FLOAT64 = {"mps"}


def sent(values: Any, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Return values from the host on a tensor's device, by default in its dtype.

    Unlike `new_tensor`, this does not wait for the work that a CUDA device has queued.
    """
    on_host = torch.as_tensor(values, dtype=dtype or like.dtype, device="cpu")
    return on_host.to(like.device, non_blocking=like.is_cuda)


def in_float64(tensor: Tensor) -> Tensor:
    """Return a tensor in float64: on its device, or on the CPU for Apple's, which has none."""
    return (tensor.cpu() if tensor.device.type in _WITHOUT_FLOAT64 else tensor).double()


def placed(tensor: Tensor, device: torch.device | None, dtype: torch.dtype) -> Tensor:
    """Return `tensor.to(device, dtype)`, sparing torch's dispatch if nothing would change."""
    return tensor if tensor.dtype == dtype and tensor.device == device else tensor.to(device, dtype)
