"""The weighted sum of encoded vectors (Algorithm 4), as a linear combination of unitaries."""

import functools

import attrs
from torch import Tensor

from qgt import Circuit, Encoded, ops
from qgt.circuit import Parameter, input_range
from qgt.model import concatenate


def weighted_sum(weights: Tensor, vectors: Encoded) -> Encoded:
    """Return `weights` (..., sums, terms) @ `vectors` (..., terms, width), unmeasured.

    An index register is loaded with the roots of weight x scale, picks the vector, and is
    unloaded again; it joins the flags. The new scale is the sum of |weight x scale|.
    """
    terms = attrs.evolve(vectors, tangent=None).unsqueeze(-3)
    signed, plain, total = roots(weights * terms.scale)
    joined = concatenate(attrs.evolve(terms, scale=signed), -2)
    index = joined.data[: -len(vectors.data)]
    return attrs.evolve(
        vectors,
        circuit=_unloaded(joined.circuit, index, weights.shape[-1], len(joined.inputs)),
        inputs=(*joined.inputs, plain),
        flags=(*vectors.flags, *index),
        scale=total,
        tangent=None if vectors.tangent is None else weights.detach() @ vectors.tangent,
    )


def roots(coefficients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return sign(c) sqrt|c|, sqrt|c| and the sum of |c|. A zero gets no gradient."""
    sizes, signs = coefficients.abs(), coefficients.detach().sign()
    safe = sizes.masked_fill(signs == 0, 1).sqrt()
    return safe * signs, safe * signs.abs(), sizes.sum(-1)


@functools.lru_cache(maxsize=256)
def _unloaded(circuit: Circuit, index: tuple[int, ...], terms: int, group: int) -> Circuit:
    amplitudes: list[Parameter] = [*input_range(terms, group), *[0.0] * (2 ** len(index) - terms)]
    return circuit.then(ops.Prepare(amplitudes, index).inverse())
