"""The feed-forward step from block encodings and a QSVT polynomial."""

from typing import Literal

import attrs
from torch import Tensor, nn

from qgt import Encoded
from qgt.model import FFN, Site
from qgt.options import within
from qgt_plugins.subroutines.encoding_methods import Method, block_encode
from qgt_plugins.subroutines.polynomials import approximate, bernstein_degree
from qgt_plugins.subroutines.qsvt import elementwise


class QSVTFFN(FFN):
    """Linear, activation, Linear, in two circuits.

    The first applies a block-encoded layer and is read out, since the diagonal encoding needs
    its entries as numbers. The second applies the activation's polynomial by QSVT, then the
    other layer. Biases are added classically.

    Options:
        hidden: The hidden units; by default the width.
        activation: Matched to within `error` on [-bound, bound]. Its input is clipped to that.
        method: How the layers are block-encoded; "svd" freezes their weights.

    Attributes:
        degree: The polynomial's degree, the least that meets `error`.
        bernstein_degree: The degree that the bound of appendix A.1 asks for.
    """

    family = "qla"
    twin = "mlp"

    @attrs.frozen
    class Options:
        hidden: int | None = attrs.field(default=None, validator=within(1))
        activation: Literal["gelu", "silu", "tanh", "exp"] = "gelu"
        bound: float = attrs.field(default=4.0, validator=within(0, 100, exclusive=True))
        error: float = attrs.field(default=1e-3, validator=within(1e-12))
        method: Method = "columns"

    def __init__(self, site: Site, options: Options) -> None:
        super().__init__(site, options)
        target = (options.activation, -options.bound, options.bound, options.error)
        self.polynomial = approximate(*target)
        self.degree, self.bernstein_degree = self.polynomial.degree, bernstein_degree(*target)
        hidden = options.hidden or site.width
        self.twin_options = {"hidden": hidden}
        self.first, self.second = nn.Linear(site.width, hidden), nn.Linear(hidden, site.width)
        for layer in (self.first, self.second):
            layer.weight.requires_grad_(options.method != "svd")

    def forward(self, x: Tensor) -> Tensor:
        hidden = self._linear(self.first, Encoded.from_vectors(x))
        return self._linear(self.second, elementwise(self.polynomial, hidden))

    def _linear(self, layer: nn.Linear, x: Encoded) -> Tensor:
        encoding = block_encode(layer.weight, self.options.method)
        return self.read(encoding.apply(x, self.site.runner)) + layer.bias
