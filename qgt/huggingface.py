"""Run a Hugging Face Transformers model's attention through `qgt.attention`."""

from typing import Any

from torch import Tensor, nn

from qgt.errors import ConfigError
from qgt.execution import Backend, Runner
from qgt.model.attention import as_runner
from qgt.model.functional import attention
from qgt.noise import Noise
from qgt.options import Choice

__all__ = ["register"]


def register(
    name: str = "qgt",
    *,
    backend: Choice | Backend | Runner = "native",
    shots: int | None = None,
    seed: int | None = None,
    noise: Noise | None = None,
    **slots: Any,
) -> str:
    """Register an attention implementation with Transformers, and return its name.

    Pass that name as `attn_implementation` when loading a model. `slots` are the loader, scorer,
    selector and combiner of `qgt.attention`. Each layer is a stage of the bill. Registering a
    name again changes the models that use it.
    """
    try:
        from transformers import AttentionInterface, AttentionMaskInterface
    except ImportError:
        raise ConfigError("This needs Transformers. Run: pip install transformers") from None
    runner = as_runner(backend, shots, seed, noise)

    def forward(
        module: nn.Module,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attention_mask: Tensor | None,
        dropout: float = 0.0,
        scaling: float | None = None,
        is_causal: bool | None = None,
        **more: Any,
    ) -> tuple[Tensor, None]:
        for extra in ("softcap", "s_aux", "position_bias"):
            if more.get(extra) is not None:
                raise ConfigError(f"qgt's attention has no {extra}, which this model needs.")
        causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
        layer = getattr(module, "layer_idx", None)
        y = attention(
            query,
            key,
            value,
            attention_mask,
            dropout,
            bool(causal) and attention_mask is None and query.shape[-2] > 1,  # One token: cached.
            scale=scaling,
            enable_gqa=key.shape[1] != query.shape[1],
            backend=runner if layer is None else runner.at(f"layer{layer + 1}"),
            **slots,
        )
        return y.transpose(1, 2).contiguous(), None

    AttentionInterface.register(name, forward)
    AttentionMaskInterface.register(name, AttentionMaskInterface()["sdpa"])
    return name
