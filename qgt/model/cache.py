"""`Cache`: what a causal model remembers of the tokens that it has seen."""

import torch
from torch import Tensor, nn


class Cache:
    """Keeps the keys and values of earlier tokens, so that generation runs only the new ones.

    Pass one cache to each call of a causal `Transformer`, with the whole window every time. The
    model then returns logits for the last position alone. If the window does not continue the last
    one, as when it has slid, it is run afresh. So is every window of a model with a component that
    is not `cacheable`. Start a new cache after changing the weights.

    Attributes:
        last_only: Whether only the last token's output is needed of the layer that is running.

    >>> import qgt
    >>> model, cache = qgt.Transformer(32, scorer="hadamard"), Cache()
    >>> model(torch.tensor([[3, 1, 4]]), cache=cache).shape
    torch.Size([1, 1, 32])
    >>> with qgt.Bill() as bill:
    ...     logits = model(torch.tensor([[3, 1, 4, 1]]), cache=cache)
    >>> bill.circuits  # One query, four keys and two heads.
    8
    """

    def __init__(self) -> None:
        self.last_only = False
        self._seen: tuple[nn.Module, Tensor, Tensor | None] | None = None
        self._earlier: list[Tensor] = []
        self._kept: list[Tensor] = []

    def extend(self, new: Tensor) -> Tensor:
        """Append the new tokens' values to the earlier tokens', and return them all.

        Calls are told apart by their order, so a mixer must make the same ones in every pass.

        Args:
            new: The values of the new tokens, (..., new tokens, width).

        Returns:
            The values of all tokens so far, (..., tokens, width).
        """
        place = len(self._kept)
        self._kept.append(torch.cat([self._earlier[place], new], -2) if self._earlier else new)
        return self._kept[place]

    def extend_mask(self, padding_mask: Tensor | None) -> Tensor | None:
        """Do as `extend` does for a `padding_mask`, (batch, new tokens). None stays None."""
        return None if padding_mask is None else self.extend(padding_mask[..., None])[..., 0]

    def _resume(self, model: nn.Module, x: Tensor, padding: Tensor | None) -> int:
        """Start a pass, and return how many of the embedded tokens `x` are known already."""
        seen, self._seen = self._seen, None  # A pass that fails leaves nothing to continue.
        known = 0
        if seen is not None and seen[0] is model and (count := seen[1].shape[-2]) < x.shape[-2]:
            before = None if padding is None else padding[..., :count]
            known = count if _same(x[..., :count, :], seen[1]) and _same(before, seen[2]) else 0
        self._earlier, self._kept = self._kept if known else [], []
        return known

    def _finish(self, model: nn.Module, x: Tensor, padding: Tensor | None) -> None:
        self._seen = model, x.detach(), None if padding is None else padding.clone()
        self._earlier = []


def _same(a: Tensor | None, b: Tensor | None) -> bool:
    return a is b if a is None or b is None else a.equal(b)
