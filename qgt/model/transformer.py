"""The Transformer block and the whole model. The residual stream and norms are classical."""

import torch
from torch import Tensor, nn

from qgt.errors import ConfigError, LimitError
from qgt.execution import Backend, Runner
from qgt.model.attention import as_runner, as_sequences
from qgt.model.component import Site, check_size
from qgt.model.packing import transform
from qgt.noise import Noise
from qgt.options import Choice


class Block(nn.Module):
    """A pre-norm block: a token mixer and a feed-forward step, each on the residual stream.

    It takes the arguments of `Attention`, the slots `mixer` and `ffn`, and as `context` the most
    tokens in a sequence, for mixers that need to know.
    """

    def __init__(
        self,
        width: int,
        heads: int = 1,
        *,
        causal: bool = False,
        bias: bool = True,
        context: int | None = None,
        backend: Choice | Backend | Runner = "native",
        shots: int | None = None,
        seed: int | None = None,
        noise: Noise | None = None,
        **slots: Choice,
    ) -> None:
        super().__init__()
        self.site = Site(
            width=width,
            heads=heads,
            causal=causal,
            context=context,
            bias=bias,
            runner=as_runner(backend, shots, seed, noise),
            choices=slots,
        )
        self.mixer_norm, self.mixer = nn.LayerNorm(width), self.site.build("mixer")
        self.ffn_norm, self.ffn = nn.LayerNorm(width), self.site.build("ffn")

    def forward(self, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """Map (..., tokens, width) to the same shape. True in `padding_mask` marks padding.

        The output at padding means nothing, and no circuit is run for it.
        """
        shape = x.shape
        x, padding_mask = as_sequences(x, padding_mask, self.site.width)
        x = x + self.mixer(self.mixer_norm(x), padding_mask)
        x = x + transform(self.ffn, self.ffn_norm(x), padding_mask)
        y: Tensor = x if x.shape == shape else x.reshape(shape)
        return y


class Transformer(nn.Module):
    """Token ids to logits: for each next token, or with `classes` for the whole sequence.

    Args:
        vocabulary: The number of token ids.
        d_model, heads, layers: The width, the heads in a block, and the blocks.
        context: The most tokens in a sequence.
        classes: The number of classes; None for a causal language model.
        padding_id: The id that marks padding. Padding is unseen and takes up no position.
        features: The length of the vectors that the model takes in place of token ids, as
            (batch, tokens, features). `vocabulary` is then unused, and `classes` is needed.
        bias, backend, shots, seed, noise, **slots: As for `Block`.

    >>> Transformer(32, scorer="hadamard", ffn="ansatz")(torch.tensor([[3, 1, 4]])).shape
    torch.Size([1, 3, 32])
    """

    def __init__(
        self,
        vocabulary: int,
        *,
        d_model: int = 16,
        heads: int = 2,
        layers: int = 1,
        context: int = 8,
        classes: int | None = None,
        padding_id: int | None = None,
        features: int | None = None,
        bias: bool = True,
        backend: Choice | Backend | Runner = "native",
        shots: int | None = None,
        seed: int | None = None,
        noise: Noise | None = None,
        **slots: Choice,
    ) -> None:
        super().__init__()
        if features is not None and (classes is None or padding_id is not None):
            raise ConfigError("A model of feature vectors needs classes, and takes no padding_id.")
        sizes = {"vocabulary": vocabulary} if features is None else {"features": features}
        sizes |= {"d_model": d_model, "layers": layers, "context": context}
        for name, size in (sizes | ({} if classes is None else {"classes": classes})).items():
            check_size(name, size)
        self.context, self.classes, self.padding_id = context, classes, padding_id
        runner = as_runner(backend, shots, seed, noise)
        self.tokens: nn.Embedding | nn.Linear = (
            nn.Embedding(vocabulary, d_model) if features is None else nn.Linear(features, d_model)
        )
        self.positions = nn.Embedding(context, d_model)
        for embedding in (self.tokens, self.positions):
            nn.init.normal_(embedding.weight, std=0.1)
        self.blocks = nn.ModuleList(
            Block(
                d_model,
                heads,
                causal=classes is None,
                bias=bias,
                context=context,
                backend=runner.at(f"layer{layer + 1}"),
                shots=None,
                seed=None,
                noise=None,
                **slots,
            )
            for layer in range(layers)
        )
        self.norm = nn.LayerNorm(d_model)
        self.head = nn.Linear(d_model, classes or vocabulary)

    def forward(self, ids: Tensor) -> Tensor:
        """Map (batch, tokens) to (batch, tokens, vocabulary), or to (batch, classes)."""
        self._check(ids)
        padding = None if self.padding_id is None else ids == self.padding_id
        x = self.tokens(ids.to(self.tokens.weight.dtype) if ids.is_floating_point() else ids)
        if padding is None:
            x = x + self.positions.weight[: x.shape[-2]]
        else:
            x = x + self.positions(((~padding).cumsum(-1) - 1).clamp(min=0))
        for block in self.blocks:
            x = block(x, padding)  # (batch, tokens, d_model)
        x = self.norm(x)
        logits: Tensor = self.head(x if self.classes is None else _mean(x, padding))
        return logits

    def random_inputs(self, count: int) -> Tensor:
        """Draw inputs that fill the context and hold no padding, from torch's global generator."""
        if isinstance(self.tokens, nn.Linear):
            return torch.randn(count, self.context, self.tokens.in_features)
        ids = [i for i in range(self.tokens.num_embeddings) if i != self.padding_id]
        return torch.tensor(ids)[torch.randint(len(ids), (count, self.context))]

    def _check(self, ids: Tensor) -> None:
        if isinstance(self.tokens, nn.Linear):
            width = self.tokens.in_features
            if ids.ndim < 2 or ids.shape[-1] != width or not ids.is_floating_point():
                raise ConfigError(
                    f"Features must be floats of shape (batch, tokens, {width}), not {ids.dtype} "
                    f"of shape {tuple(ids.shape)}."
                )
            ids = ids[..., 0]
        elif ids.ndim < 1 or ids.dtype not in (torch.int32, torch.int64):
            raise ConfigError(
                f"Token ids must be int64 or int32 of shape (batch, tokens), not {ids.dtype} of "
                f"shape {tuple(ids.shape)}."
            )
        if ids.shape[-1] > self.context:
            raise LimitError(
                f"This model's context is {self.context} tokens, and the input has "
                f"{ids.shape[-1]}. Shorten it, or build the model with a longer context."
            )
        if isinstance(self.tokens, nn.Embedding) and ids.numel():
            low, high = map(int, ids.aminmax())
            if low < 0 or high >= self.tokens.num_embeddings:
                raise ConfigError(
                    f"Token ids must be from 0 to {self.tokens.num_embeddings - 1}, but these run "
                    f"from {low} to {high}. Encode the text with this model's vocabulary."
                )


def _mean(x: Tensor, padding: Tensor | None) -> Tensor:
    if padding is None:
        return x.mean(-2)
    real = ~padding.unsqueeze(-1)
    return (x * real).sum(-2) / real.sum(-2).clamp(min=1)
