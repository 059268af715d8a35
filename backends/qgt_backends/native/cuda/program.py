"""A plan fitted to one GPU: how threads share its rows, and its tables in that GPU's memory."""

import functools
import itertools
import math
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from qgt_backends.native.cuda.card import Card
from qgt_backends.native.cuda.compiler import Variant
from qgt_backends.native.cuda.passes import Passes, log2
from qgt_backends.native.cuda.tables import MOST_TABLES, Tables
from qgt_backends.native.planner import Plan
from qgt_backends.native.program import GROW, MEAN

_BLOCK = 256  # The most threads in a block, as states.cuh tells the compiler.
_WIDEST_TEAM = 2**15  # The most threads for one row.
_AMPLITUDES_EACH, _WIDE_AMPLITUDES_EACH = 16, 32  # For one thread.
_PULL_BYTES = 2**13  # Shared memory in which a block sums the gradients that all rows share.


@attrs.frozen(kw_only=True)
class Team:
    """How rows are shared out.

    Attributes:
        threads: The threads of one row.
        block: The threads of one block.
        stride: The amplitudes from one state to the next.
    """

    variant: Variant
    threads: int
    block: int
    stride: int

    @property
    def header(self) -> int:
        """Room for the indices that open shared memory. Being even, it keeps numbers aligned."""
        return (MOST_TABLES + 2) * max(1, self.block // self.threads)

    def shared_bytes(self, states: int, pulls: int) -> int:
        """Return a block's shared memory, for that many states a row and gradients a block."""
        amplitudes = 0 if self.variant.wide else states * self.stride * self.block // self.threads
        return 8 * self.header + (amplitudes + pulls) * self.variant.number_bytes


def _team(plan: Plan, widest: int, double: bool, card: Card) -> Team:
    """Keep states in shared memory if the backward pass's two fit there."""
    variant = Variant(double=double, real=plan.formulas.real, wide=False)
    threads = min(max(1, widest // _AMPLITUDES_EACH), _BLOCK)
    stride = plan.amplitudes + threads * (threads < 32)  # Puts a warp's rows in different banks.
    for block in (128, 64, 32):
        team = Team(variant=variant, threads=threads, block=max(block, threads), stride=stride)
        if team.shared_bytes(2, 0) + _PULL_BYTES <= card.shared_bytes:
            return team
    most = _BLOCK << log2(card.processors) if card.cooperative else _BLOCK
    threads = min(max(_BLOCK, widest // _WIDE_AMPLITUDES_EACH), most, _WIDEST_TEAM)
    wide = attrs.evolve(variant, wide=True)
    return Team(variant=wide, threads=threads, block=_BLOCK, stride=plan.amplitudes)


@attrs.frozen(kw_only=True, eq=False)
class Layout:
    """Where everything lies for one shape of batch.

    Attributes:
        arrays: `Arrays.described` of numbers.cuh, on the GPU.
        tables: Each `Table` of coefficients.cuh, on the GPU.
        shapes: Each table's leading shape.
        jobs: The threads that fill all tables.
        coefficients: How many numbers all tables hold.
        slope_starts: Where each table's slopes start, and then where the last one's end.
    """

    arrays: Tensor
    tables: Tensor
    shapes: list[tuple[int, ...]]
    jobs: int
    coefficients: int
    slope_starts: list[int]


class Program:
    """What the launches of one plan, in one precision and on one GPU, have in common."""

    def __init__(self, plan: Plan, dtype: torch.dtype, card: Card) -> None:
        self.plan, self.card = plan, card
        grown = [op for op in plan.instructions if op["kind"] == GROW]
        widest = max((op["branches"] * op["count"] * op["size"] for op in grown), default=1)
        self.team = team = _team(plan, widest, dtype == torch.float64, card)
        self.kernels = card.kernels(team.variant)
        fuse = min(team.variant.most_fused, log2(max(2, widest // team.threads)))
        book = Tables(plan.formulas)
        passes = Passes(plan, team.variant, team.threads, fuse).encode(book)
        self.readings = sum(op["kind"] >= MEAN for op in plan.instructions)
        self.steps = len(passes) - self.readings
        self.tables = book.tables
        terms, self.shares = book.terms()
        weights = self.tables[0].width
        self.shared_pulls = weights if weights * team.variant.number_bytes <= _PULL_BYTES else 0
        self.resident = {
            name: card.resident(self.kernels[name], team.block, team.shared_bytes(*room))
            for name, room in {"forward": (1, 0), "backward": (2, self.shared_pulls)}.items()
        }
        self.passes = self._upload(passes, torch.int32)
        self.terms = self._upload(terms.view(np.int64))
        self.formulas = self._upload([one for table in self.tables for one in table.formulas])
        self.constants = self._upload(np.array(plan.formulas.constants, complex).view(float), dtype)
        self.columns = [self._upload(share.columns) for share in self.shares]
        self.signs = None if plan.signs is None else self._upload(plan.signs, torch.float64)
        self.layout = functools.lru_cache(maxsize=256)(self._layout)

    def _layout(self, batch: tuple[int, ...], groups: tuple[tuple[int, ...], ...]) -> Layout:
        """Lay out a batch. `groups` holds the shapes of the weights and of each group of inputs."""
        ones = (1,) * len(batch)
        leading = [np.broadcast_shapes(ones, group[:-1]) for group in groups]
        shapes = [
            np.broadcast_shapes(ones, *(leading[1 + group] for group in table.groups))
            for table in self.tables
        ]
        rows, widths = [math.prod(s) for s in shapes], [table.width for table in self.tables]
        counts = [len(table.formulas) for table in self.tables]
        slopes = [
            sum(len(share.columns) for share in self.shares if share.table == number)
            for number in range(len(self.tables))
        ]
        table_starts, slope_starts = (_starts(np.multiply(rows, x)) for x in (widths, slopes))
        group_starts = _starts([math.prod(group) for group in groups])
        arrays = [
            (0, 0, batch),
            *zip(table_starts, widths, shapes, strict=False),
            *zip(group_starts, (group[-1] for group in groups), leading, strict=False),
        ]
        jobs = np.multiply(rows, counts).tolist()
        tables = zip(jobs, _starts(counts), counts, slope_starts, slopes, strict=False)
        return Layout(
            arrays=self._upload([(start, width, *shape) for start, width, shape in arrays]),
            tables=self._upload(list(tables)),
            shapes=shapes,
            jobs=sum(jobs),
            coefficients=table_starts[-1],
            slope_starts=slope_starts,
        )

    def _upload(self, values: Any, dtype: torch.dtype = torch.int64) -> Tensor:
        """Copy to the GPU and wait for it, so that any stream may read the copy afterwards."""
        with torch.inference_mode(False):
            return torch.tensor(values, dtype=dtype, device=self.card.device)


def _starts(sizes: Any) -> list[int]:
    return [0, *itertools.accumulate(map(int, sizes))]
