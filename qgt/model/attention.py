"""Multi-head self-attention built from five slots."""

import math

import attrs
import torch
from torch import Tensor, nn

from qgt.errors import ConfigError
from qgt.execution import Backend, Runner
from qgt.model.component import Site
from qgt.model.readout import read
from qgt.noise import Noise
from qgt.options import Choice


class Attention(nn.Module):
    """Multi-head self-attention whose stages are plugins.

    Args:
        width: The width of a token. `heads` must divide it.
        heads: The number of heads.
        causal: Whether a token sees only itself and earlier ones.
        bias: Whether the projections have biases.
        loader, projection, scorer, selector, combiner: A name, or a table of name and options.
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
        loader: Choice = "amplitude",
        projection: Choice = "linear",
        scorer: Choice = "dot",
        selector: Choice = "dense",
        combiner: Choice = "softmax",
        backend: Choice | Backend | Runner = "native",
        shots: int | None = None,
        seed: int | None = None,
        noise: Noise | None = None,
    ) -> None:
        super().__init__()
        choices = {"loader": loader, "projection": projection, "scorer": scorer}
        choices |= {"selector": selector, "combiner": combiner}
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
        self.output = attrs.evolve(site, heads=1).build("projection", "output")

    def forward(self, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """Map (..., tokens, width) to the same shape. True in `padding_mask` marks padding.

        A token that sees no key gets the output projection of zero.
        """
        shape = x.shape
        x, padding_mask = as_sequences(x, padding_mask, self.site.width)
        visible = self._visible(x, padding_mask)  # (batch, heads, tokens, tokens)
        q, k, v = self.query(x), self.key(x), self.value(x)  # (batch, heads, tokens, head width)
        scores = self.scorer(q, k)  # lazy, (batch, heads, tokens, tokens)
        keep = self.selector(scores, visible)
        heads = read(self.combiner(scores, keep, v), self.combiner.site.runner)
        y = self.output(heads.transpose(1, 2).flatten(2))  # (batch, 1, tokens, width)
        return read(y, self.output.site.runner).reshape(shape)

    def _visible(self, x: Tensor, padding_mask: Tensor | None) -> Tensor:
        batch, tokens, _ = x.shape
        visible = x.new_ones(tokens, tokens, dtype=torch.bool)
        if self.site.causal:
            visible = visible.tril()
        if padding_mask is not None:
            visible = visible & ~padding_mask[:, None, None, :]
        return visible.expand(batch, self.site.heads, tokens, tokens)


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
