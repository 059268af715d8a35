"""The projection as a block encoding."""

import attrs
import torch
from torch import Tensor, nn

from qgt.errors import ConfigError
from qgt.model import Projection, Site, Vectors
from qgt_plugins.subroutines.block_encoding import BlockEncoding
from qgt_plugins.subroutines.encoding_methods import Method, block_encode

_MOST_DEGREE = 25  # Above it, coefficients of powers lose too many digits to rounding.


class BlockProjection(Projection):
    """W x + b, with each head's rows of W block-encoded in a circuit (section 9.2).

    Without a bias the result stays in its circuit. With one it is read out, and the bias is
    added classically. `weight` and `bias` are laid out as in `nn.Linear`.

    Options:
        method: "columns", "pauli", or "svd", which freezes `weight`.
        polynomial: The coefficients of an odd p, from the constant up. QSVT then turns each
            singular value s of a head's matrix into alpha p(s / alpha).
    """

    family = "qla"
    twin = "linear"
    takes = ("vector",)

    @attrs.frozen
    class Options:
        method: Method = "columns"
        polynomial: tuple[float, ...] = ()

        def __attrs_post_init__(self) -> None:
            p = self.polynomial
            odd = any(p[1::2]) and not any(p[::2]) and all(abs(c) < 1e12 for c in p)
            if p and not (odd and len(p) <= _MOST_DEGREE + 1):
                raise ConfigError(
                    f"polynomial must list the coefficients, below 1e12, of an odd polynomial of "
                    f"degree at most {_MOST_DEGREE}, such as [0, 1.5, 0, -0.5], not {list(p)}."
                )

    def __init__(self, site: Site, options: Options) -> None:
        super().__init__(site, options)
        self.equals_twin = not options.polynomial
        weight = nn.init.xavier_uniform_(torch.empty(site.width, site.width))
        self.weight = nn.Parameter(weight, requires_grad=options.method != "svd")
        self.bias = nn.Parameter(torch.zeros(site.width)) if site.bias else None

    def forward(self, x: Vectors) -> Vectors:
        y = self.encoding().apply(self.load(x).unsqueeze(-3), self.site.runner)
        return y if self.bias is None else self.read(y) + self._by_head(self.bias)

    def encoding(self) -> BlockEncoding:
        """Return the block encodings of the heads' matrices, with batch shape (heads, 1)."""
        encoding = block_encode(self._by_head(self.weight), self.options.method)
        polynomial = self.options.polynomial
        return encoding.transformed(polynomial) if polynomial else encoding

    @property
    def alpha(self) -> float:
        """The subnormalisation, the largest of any head: the circuit applies W / alpha."""
        return float(self.encoding().alpha.detach().max())

    @property
    def ancillas(self) -> int:
        """How many qubits must read 0."""
        return len(self.encoding().flags)

    @property
    def error(self) -> float:
        """A bound on the norm of a head's block minus its W / alpha, from rounding alone."""
        return self.encoding().error

    def encoding_figures(self) -> dict[str, float]:
        return {"alpha": self.alpha, "ancillas": self.ancillas, "error": self.error}

    def _by_head(self, rows: Tensor) -> Tensor:
        return rows.view(self.site.heads, 1, self.site.head_width, *rows.shape[1:])
