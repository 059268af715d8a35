"""A component under test, and the small layers and inputs that its checks share."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from qgt import Backend
from qgt.errors import ConfigError, suggest
from qgt.execution import Runner
from qgt.model import Site, resolve_choice
from qgt.options import Choice, split_choice
from qgt.registry import COMPONENT_SLOTS, installed
from qgt_conformance.probe import Probe
from qgt_conformance.verdicts import expect_close, requires

CONTEXT = 6
TOLERANCE = 1e-8


class ComponentSubject:
    """What a component check is given.

    Attributes:
        choice: Its name and options: its declared `example`, and over that those asked for.
        runners: One for each further backend on which it must give the same answer.
    """

    def __init__(self, slot: str, choice: Choice, backends: Sequence[Choice | Backend]) -> None:
        if slot not in COMPONENT_SLOTS:
            raise ConfigError(f"Unknown slot {slot!r}. {suggest(slot, COMPONENT_SLOTS)}")
        name, options = split_choice(choice, slot)
        example = getattr(installed().get(slot, name), "example", {})
        self.slot, self.name = slot, f"{slot}:{name}"
        self.choice = {"name": name, **example, **options}
        resolve_choice(slot, self.choice)
        self.runners = [Runner(backend) for backend in backends]

    @functools.cached_property
    def looks_ahead(self) -> bool:
        """Whether it declares that it cannot be causal. Then no probe of it is."""
        return bool(self.probe(causal=False).component.looks_ahead)

    def require_exact(self) -> None:
        """Report the check as unsupported if the component's options make it draw shots."""
        requires(self.probe().component.site.runner.shots is None, "It sets shots of its own.")

    def probe(
        self,
        runner: Runner | None = None,
        *,
        width: int = 4,
        heads: int = 2,
        causal: bool = True,
        bias: bool = True,
        seed: int = 0,
        dtype: torch.dtype = torch.float64,
        **slots: Choice,
    ) -> Probe:
        """Return the component in a probe. One seed always gives the same parameters."""
        site = Site(
            width=width,
            heads=heads,
            causal=causal and not self.looks_ahead,
            context=CONTEXT,
            bias=bias,
            runner=runner or Runner(),
            choices={self.slot: self.choice, **slots},
        )
        torch.default_generator.manual_seed(seed)
        return Probe(self.slot, site).to(dtype)


def tokens(batch: int = 2, length: int = 4, width: int = 4, seed: int = 0) -> Tensor:
    """Return seeded float64 tokens."""
    generator = torch.Generator().manual_seed(100 + seed)
    return torch.randn(batch, length, width, generator=generator, dtype=torch.float64)


def output(probe: nn.Module, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
    """Return the probe's output, with the same random draws at every call."""
    torch.default_generator.manual_seed(1)
    y: Tensor = probe(x, padding_mask)
    return y


def loss(y: Tensor) -> Tensor:
    """Return a fixed sum of the outputs in which each has a weight of its own."""
    return (y.flatten() * torch.arange(1, y.numel() + 1, dtype=y.dtype).sin()).sum()


def gradients(probe: Probe, x: Tensor, padding_mask: Tensor | None = None) -> dict[str, Tensor]:
    """Return the gradient of `loss` in "the input" and in each trainable parameter."""
    leaves = {"the input": x.detach().requires_grad_(), **trainable(probe)}
    total = loss(output(probe, leaves["the input"], padding_mask))
    if not total.requires_grad:
        return {name: torch.zeros_like(leaf) for name, leaf in leaves.items()}
    slopes = torch.autograd.grad(total, list(leaves.values()), materialize_grads=True)
    return dict(zip(leaves, slopes, strict=True))


def trainable(probe: Probe) -> dict[str, Tensor]:
    """Return the component's parameters that want a gradient."""
    return {name: p for name, p in probe.component.named_parameters() if p.requires_grad}


def expect_same(got: Tensor, want: Tensor, what: str) -> None:
    """Expect two float64 results of a component to agree."""
    largest = float(want.detach().abs().max()) if want.numel() else 0.0
    expect_close(got, want, what, TOLERANCE * max(1.0, largest))
