"""A plan's coefficients as differentiable tensors, for the torch engine."""

import collections
import functools
from collections.abc import Sequence

import attrs
import numpy as np
import torch
from torch import Tensor

from qgt.circuit import Bindings, Input, Parameter, Weight, unit
from qgt_backends.native.planner import Plan
from qgt_backends.native.program import FIXED, GROW, MEAN, SCALE, SHRINK, UNIT

_Term = tuple[int, int, int, float, float]


@attrs.frozen(eq=False)
class _Family:
    """Instructions whose formulas have one shape and read the same groups: computed together."""

    members: list[int]
    shape: tuple[int, int, int]  # Members, branches, terms.
    parameters: tuple[Parameter, ...]
    rates: np.ndarray
    series: np.ndarray | None  # A, B and C of each term, transposed; None for amplitudes.


def coefficients(plan: Plan, bindings: Bindings) -> list[Tensor]:
    """Return M for each instruction: (rows or 1, branches, m, n), taking m amplitudes x to x M."""
    found: dict[int, Tensor] = {}
    for family in _families(plan):
        values = bindings.gather(family.parameters).unflatten(-1, family.shape)
        is_state = family.series is None
        table = unit(values).unsqueeze(-2) if is_state else _products(values, family, plan)
        flat = table.flatten(-4)
        rows = flat[None] if flat.ndim == 1 else bindings.flatten(flat)
        found.update(
            zip(family.members, rows.unflatten(-1, table.shape[-4:]).unbind(1), strict=True)
        )
    dtype = bindings.weights.dtype if plan.formulas.real else bindings.weights.dtype.to_complex()
    return [_shaped(found[n].to(dtype), plan.instructions[n]) for n in range(len(found))]


def _shaped(table: Tensor, instruction: dict[str, int]) -> Tensor:
    if instruction["kind"] == SCALE:
        return table[..., :1, :1]
    if instruction["kind"] == GROW:
        return table[..., :1, :]
    return table.mT if instruction["kind"] == SHRINK else table


def _products(values: Tensor, family: _Family, plan: Plan) -> Tensor:
    series = torch.as_tensor(family.series)
    series = (
        series.real.to(values)
        if plan.formulas.real
        else series.to(values.device, values.dtype.to_complex())
    )
    angles = (values * values.new_tensor(family.rates))[..., None, None]
    gates = series[0] + series[1] * angles.cos() + series[2] * angles.sin()
    return functools.reduce(torch.matmul, gates.unbind(-3))


@functools.lru_cache(maxsize=256)
def _families(plan: Plan) -> list[_Family]:
    book = plan.formulas
    by_slot = {slot: (kind, first, count) for kind, _, slot, _, first, count in book.formulas}
    alike: dict[tuple[int, int, int, frozenset[int]], dict[int, list[_Term]]] = (
        collections.defaultdict(dict)
    )
    for n, op in enumerate(op for op in plan.instructions if op["kind"] < MEAN):
        formulas = [by_slot[op["slot"] + branch * op["size"]] for branch in range(op["branches"])]
        terms = [term for _, first, count in formulas for term in book.terms[first : first + count]]
        groups = frozenset(term[0] for term in terms)
        alike[formulas[0][0], op["branches"], formulas[0][2], groups][n] = terms
    return [
        _family(key[0] != UNIT, key[1], members, book.constants) for key, members in alike.items()
    ]


def _family(
    matrices: bool, branches: int, members: dict[int, list[_Term]], constants: Sequence[complex]
) -> _Family:
    terms = [term for own in members.values() for term in own]
    shape = (len(members), branches, len(terms) // len(members) // branches)
    series = None
    if matrices:
        flat = [
            [*constants[at : at + 4], *[0] * 8] if group == FIXED else constants[at : at + 12]
            for group, _, at, _, _ in terms
        ]
        series = np.moveaxis(np.array(flat, complex).reshape(*shape, 3, 2, 2), 3, 0)
    rates = np.array([term[4] for term in terms]).reshape(shape)
    return _Family(list(members), shape, tuple(map(_parameter, terms)), rates, series)


def _parameter(term: _Term) -> Parameter:
    group, column, _, scale, _ = term
    if group == FIXED:
        return scale
    return (
        Weight(column, scale=scale) if group == Weight.group else Input(column, group, scale=scale)
    )
