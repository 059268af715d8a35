"""Multi-head self-attention built from five slots."""

import math
from typing import Any, Self

import attrs
import torch
from torch import Tensor, nn

from qgt.errors import ConfigError
from qgt.execution import Backend, Runner
from qgt.model.component import Site
from qgt.model.concatenation import concatenate
from qgt.model.encoded import Vectors
from qgt.model.packing import project
from qgt.model.readout import read
from qgt.noise import Noise
from qgt.options import Choice
from qgt.registry import SLOT_DEFAULTS


class Attention(nn.Module):
    """Multi-head self-attention whose stages are plugins.

    Args:
        width: The width of a token. `heads` must divide it.
        heads: The number of heads.
        causal: Whether a token sees only itself and earlier ones.
        bias: Whether the projections have biases.
        coherent_heads: Whether the heads reach the output projection unmeasured. By default
            they are read out and loaded again, since a joined circuit seldom succeeds.
        output_projection: Whether a projection follows the joined heads.
        loader, projection, scorer, selector, combiner: A name, or a table of name and options.
        query, key, value, output: Another choice than `projection` for that one projection.
        backend, shots, seed, noise: As for `qgt.run`. `backend` may also be a whole `Runner`.

    >>> layer = Attention(16, heads=2, causal=True, scorer="hadamard")
    >>> layer(torch.randn(3, 8, 16)).shape
    torch.Size([3, 8, 16])
    """

    def __init__(
        self,
        width: int,
        heads: int = 1,
        *,
        causal: bool = False,
        bias: bool = True,
        coherent_heads: bool = False,
        output_projection: bool = True,
        loader: Choice = SLOT_DEFAULTS["loader"],
        projection: Choice = SLOT_DEFAULTS["projection"],
        scorer: Choice = SLOT_DEFAULTS["scorer"],
        selector: Choice = SLOT_DEFAULTS["selector"],
        combiner: Choice = SLOT_DEFAULTS["combiner"],
        query: Choice | None = None,
        key: Choice | None = None,
        value: Choice | None = None,
        output: Choice | None = None,
        backend: Choice | Backend | Runner = "native",
        shots: int | None = None,
        seed: int | None = None,
        noise: Noise | None = None,
    ) -> None:
        super().__init__()
        choices = {"loader": loader, "projection": projection, "scorer": scorer}
        choices |= {"selector": selector, "combiner": combiner}
        single = {"query": query, "key": key, "value": value, "output": output}
        choices |= {place: choice for place, choice in single.items() if choice is not None}
        runner = as_runner(backend, shots, seed, noise)
        site = Site(
            width=width, heads=heads, causal=causal, bias=bias, runner=runner, choices=choices
        )
        self.loader = site.build("loader")
        self.site = site = attrs.evolve(site, loader=self.loader)
        self.query = site.build("projection", "query")
        self.key = site.build("projection", "key")
        self.value = site.build("projection", "value")
        self.scorer = site.build("scorer")
        self.selector = site.build("selector")
        self.combiner = site.build("combiner")
        joined = attrs.evolve(site, heads=1)
        self.output: Any = joined.build("projection", "output") if output_projection else None
        self.coherent_heads = coherent_heads
        if coherent_heads:
            self._check_joinable()

    @classmethod
    def from_torch(cls, mha: nn.MultiheadAttention, **options: Any) -> Self:
        """Return a layer with copies of the weights and biases of torch's attention.

        It has their dtype and device, and takes (batch, tokens, width) whatever `batch_first`
        was. `options` are this class's keywords; `bias=False` leaves the biases out.

        >>> mha, x = nn.MultiheadAttention(8, 2, batch_first=True), torch.randn(3, 4, 8)
        >>> layer = Attention.from_torch(mha, projection="block", scorer="hadamard", combiner="lcu")
        >>> torch.allclose(layer(x), mha(x, x, x)[0], atol=1e-5)
        True
        """
        _check_copyable(mha)
        if not options.get("output_projection", True):
            raise ConfigError("torch's attention has an output projection to copy. Leave it on.")
        options.setdefault("bias", mha.in_proj_bias is not None)
        layer = cls(mha.embed_dim, mha.num_heads, **options)
        layer.to(mha.in_proj_weight).train(mha.training)
        inner = (layer.query, layer.key, layer.value)
        for name in ("weight", "bias") if layer.site.bias else ("weight",):
            _copy(getattr(mha, f"in_proj_{name}"), inner, name)
            _copy(getattr(mha.out_proj, name), (layer.output,), name)
        return layer

    def forward(
        self, x: Tensor, padding_mask: Tensor | None = None, *, skip_padding: bool = False
    ) -> Tensor:
        """Map (..., tokens, width) to the same shape. True in `padding_mask` marks padding.

        A token that sees no key gets the output projection of zero. As in torch, padding is no key
        but still a query. With `skip_padding` it runs no circuit at all, and its output is zero.
        """
        shape = x.shape
        x, padding = as_sequences(x, padding_mask, self.site.width)
        skipped = padding if skip_padding else None
        visible = self._visible(x, padding, skipped)  # (batch, heads, tokens, tokens)
        q = project(self.query, x, skipped)  # (batch, heads, tokens, head width)
        k, v = project(self.key, x, padding), project(self.value, x, padding)
        scores = self.scorer(q, k)  # lazy, (batch, heads, tokens, tokens)
        keep = self.selector(scores, visible)
        heads = self.combiner(scores, keep, v)  # (batch, heads, tokens, head width)
        if self.output is None:
            return read(self._join(heads), self.site.runner).reshape(shape)
        y = project(self.output, self._join(heads), skipped)  # (batch, 1, tokens, width)
        y = read(y, self.output.site.runner)
        return (y if skipped is None else y * ~skipped[:, None, :, None]).reshape(shape)

    def _join(self, heads: Vectors) -> Vectors:
        if self.coherent_heads:
            return concatenate(self.output.load(heads), -3)
        return read(heads, self.combiner.site.runner).transpose(1, 2).flatten(2)

    def _check_joinable(self) -> None:
        if self.output is None:
            raise ConfigError("coherent_heads needs the output projection. Leave it on.")
        if not self.combiner.family == self.output.family == "qla":
            raise ConfigError(
                "coherent_heads needs a combiner and a projection of family 'qla', such as 'lcu' "
                f"and 'block', not {self.combiner.name!r} and {self.output.name!r}."
            )
        if (width := self.site.head_width) < 2 or width.bit_count() > 1:
            raise ConfigError(
                f"coherent_heads needs heads that fill their qubits, and these are {width} wide. "
                "Make width / heads a power of two from 2 up."
            )

    def _visible(self, x: Tensor, padding: Tensor | None, skipped: Tensor | None) -> Tensor:
        batch, tokens, _ = x.shape
        visible = x.new_ones(tokens, tokens, dtype=torch.bool)
        if self.site.causal:
            visible = visible.tril()
        if padding is not None:
            visible = visible & ~padding[:, None, None, :]
        if skipped is not None:
            visible = visible & ~skipped[:, None, :, None]
        return visible.expand(batch, self.site.heads, tokens, tokens)


def _check_copyable(mha: nn.MultiheadAttention) -> None:
    if not isinstance(mha, nn.MultiheadAttention):
        raise ConfigError(f"from_torch takes an nn.MultiheadAttention, not a {type(mha).__name__}.")
    extras = {
        "kdim or vdim": mha.in_proj_weight is None,
        "add_bias_kv": mha.bias_k is not None,
        "add_zero_attn": mha.add_zero_attn,
    }
    if used := [name for name, on in extras.items() if on]:
        raise ConfigError(
            f"Attention is plain self-attention, and has nothing like {', '.join(used)}. "
            "Copy a module that was built without."
        )
    if mha.dropout and mha.training:
        raise ConfigError("Attention has no dropout. Call .eval() on the module, and copy it then.")


def _copy(source: Tensor | None, projections: tuple[Any, ...], name: str) -> None:
    """Share the rows of `source` out among the projections. What was frozen stays so."""
    if source is None:
        return
    for projection, rows in zip(projections, source.detach().chunk(len(projections)), strict=True):
        target = getattr(projection, name, None)
        if not isinstance(target, nn.Parameter) or target.shape != rows.shape:
            raise ConfigError(
                f"The projection {projection.name!r} has no {name} laid out as in nn.Linear to "
                "copy into. Choose 'linear' or 'block'."
            )
        target.requires_grad_(target.requires_grad and source.requires_grad).detach().copy_(rows)


def as_runner(
    backend: Choice | Backend | Runner,
    shots: int | None,
    seed: int | None,
    noise: Noise | None = None,
) -> Runner:
    """Return the runner that a layer's `backend`, `shots`, `seed` and `noise` describe."""
    if not isinstance(backend, Runner):
        return Runner(backend, shots, seed, noise=noise)
    if shots is not None or seed is not None or noise is not None:
        raise ConfigError("Give shots, seed and noise to the Runner, not beside it.")
    return backend


def as_sequences(x: Tensor, mask: Tensor | None, width: int) -> tuple[Tensor, Tensor | None]:
    """Check a layer's input, and return it as (batch, tokens, width) with a boolean mask."""
    if x.ndim < 2 or x.shape[-1] != width:
        raise ConfigError(f"The input must be (..., tokens, {width}), not {tuple(x.shape)}.")
    if not x.is_floating_point():
        raise ConfigError(f"The input must be floating point, not {x.dtype}. Call .float() on it.")
    batch = (math.prod(x.shape[:-2]), x.shape[-2])
    if mask is not None:
        if mask.is_floating_point() and ((mask == 0) | mask.isneginf()).all():
            mask = mask.isneginf()
        if mask.dtype != torch.bool or mask.shape != x.shape[:-1]:
            raise ConfigError(
                f"padding_mask must have shape {tuple(x.shape[:-1])} and mark padding with True "
                f"or -inf; it is {mask.dtype} of shape {tuple(mask.shape)}."
            )
        mask = mask.reshape(batch)
    return x if x.ndim == 3 else x.reshape(*batch, width), mask
