"""A component of any slot as one map from tokens to tokens, so that checks need not know slots."""

from collections.abc import Callable

import attrs
import torch
from torch import Tensor, nn

from qgt.execution import Runner
from qgt.model import Component, Encoded, Scores, Site, Vectors, read
from qgt_conformance.verdicts import expect


class Probe(nn.Module):
    """Feeds a component what its slot takes, and holds what it gives to the slot's contract.

    Queries, keys and values are fixed linear maps of the tokens, so a zero token gives zero
    vectors. Scores come from the Hadamard test, so they have a circuit.

    Attributes:
        component: The component under test.
        present: What is done to queries, keys and values before the component gets them.
    """

    def __init__(self, slot: str, site: Site) -> None:
        super().__init__()
        self.slot, self.site = slot, site
        self.present: Callable[[Tensor], Vectors] | None = None
        if slot not in ("loader", "ffn", "mixer"):
            self.loader = site.build("loader")
            site = attrs.evolve(site, loader=self.loader)
        self.component: Component = site.build(slot)
        if slot in ("selector", "combiner"):
            plain = Site(width=site.width, runner=Runner(), choices={"scorer": "hadamard"})
            self.scorer = plain.build("scorer")

    def forward(self, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """Map (batch, tokens, width) to (batch, tokens, numbers)."""
        batch, tokens, _ = x.shape
        heads = (batch, self.site.heads, tokens, self.site.head_width)
        match self.slot:
            case "loader":
                return self._read(self._loaded(x), x, None)
            case "ffn":
                return self._read(self.component(x), x, x.shape)
            case "mixer":
                return self._read(self.component(x, padding_mask), x, x.shape)
            case "projection":
                y = self._read(self.component(x), x, heads)
            case _:
                y = self._read(self._attend(x, padding_mask), x, heads)
        return y.transpose(1, 2).flatten(2)

    def _loaded(self, x: Tensor) -> Vectors:
        state: Vectors = self.component(x)
        kind, declared = getattr(state, "kind", None), self.component.gives
        expect(kind == declared, f"It gave a state of kind {kind}, but declares gives={declared}.")
        expect(state.shape[:-1] == x.shape[:-1], f"It loaded {x.shape} as {state.shape}.")
        return state

    def _attend(self, x: Tensor, padding_mask: Tensor | None) -> Vectors:
        q, k, v = (self._vectors(x, seed) for seed in range(3))
        visible = x.new_ones((*q.shape[:-1], x.shape[1]), dtype=torch.bool)
        if self.site.causal:
            visible = visible.tril()
        if padding_mask is not None:
            visible = visible & ~padding_mask[:, None, None, :]
        present = self.present or (lambda vectors: vectors)
        if self.slot == "scorer":
            scores = self.component(present(q), present(k))
            expect(isinstance(scores, Scores), f"It gave a {type(scores).__name__}, not Scores.")
            expect(scores.shape == visible.shape, f"Scores {scores.shape}, not {visible.shape}.")
            scores.at(visible & (torch.arange(x.shape[1]) == 0))  # Selectors ask in several goes.
            return self._read(scores.at(visible), x, visible.shape) @ v
        if self.slot == "selector":
            return _checked_keep(self.component(self.scorer(q, k), visible), visible).to(x) @ v
        keep = visible * k[..., None, :, 0].sigmoid() if self.site.causal else visible
        y: Vectors = self.component(self.scorer(q, k), keep, present(v))
        return y

    def _vectors(self, x: Tensor, seed: int) -> Tensor:
        width, generator = self.site.width, torch.Generator().manual_seed(seed)
        matrix = torch.randn(width, width, generator=generator, dtype=torch.float64) * width**-0.5
        y: Tensor = x @ matrix.to(x)
        return y.view(*x.shape[:2], self.site.heads, -1).transpose(1, 2)

    def _read(self, y: Vectors, x: Tensor, shape: tuple[int, ...] | None) -> Tensor:
        kinds = Tensor if self.slot in ("ffn", "mixer") else Tensor | Encoded
        expect(isinstance(y, kinds), f"A {self.slot} may not give a {type(y).__name__}.")
        values = read(y, self.component.site.runner)
        got, want = tuple(values.shape), tuple(shape or y.shape)
        expect(got == want, f"It gave shape {got}, expected {want}.")
        expect(values.dtype == x.dtype, f"It gave {values.dtype} for {x.dtype}.")
        expect(values.isfinite().all(), "It gave a value that is not finite.")
        return values


def _checked_keep(keep: Tensor, visible: Tensor) -> Tensor:
    expect(keep.shape == visible.shape, f"It gave shape {keep.shape}, expected {visible.shape}.")
    expect(((keep >= 0) & (keep <= 1)).all(), "It gave a keep weight outside [0, 1].")
    expect(not keep[~visible].any(), "It kept a key that is not visible.")
    return keep
