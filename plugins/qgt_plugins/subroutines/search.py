"""Quantum search for each query's best keys: Algorithm 3, as Durr and Hoyer's search."""

from typing import Literal

import attrs
import numpy as np
import torch
from torch import Tensor

from qgt.errors import ConfigError
from qgt.execution import Runner
from qgt.model import Scores
from qgt.options import within
from qgt_plugins.subroutines.grover import EmulatedGrover, Grover
from qgt_plugins.subroutines.query_streams import QueryStreams
from qgt_plugins.subroutines.search_oracles import CoherentOracle, Oracle, TableOracle

__all__ = ["Found", "Search", "search"]

_GROWTH = 6 / 5  # Of the range of iterations after a miss (Boyer, Brassard, Hoyer and Tapp).
_SHRINKAGE = _GROWTH**-2  # After a hit. The next is nearly as rare, so it does not restart at 1.


@attrs.frozen(kw_only=True)
class Search:
    """What to search for, and how.

    Attributes:
        k: How many keys to keep.
        threshold: If set, keep every key whose score is above it, in place of the best `k`.
        budget: A search stops after budget x sqrt(keys x k) oracle calls. With a threshold, k
            is one more than the keys found so far.
        repeats: Independent searches, which vote.
        oracle: "table" looks up scores that are all computed beforehand; "coherent" runs the
            scorer's circuit inside amplitude estimation.
        bits: The score register of the table (default: one more than the index), or the phase
            register of the coherent oracle (default: 4).
        counting: If set, quantum counting on this many qubits picks each number of iterations.
            Otherwise it is random, from a range that grows with each miss.
        emulate: Draw from the circuits' exact distributions, without running them.
        seed: Picks the draws in exact mode. With shots the runner's seed does.
    """

    k: int = attrs.field(default=2, validator=within(1))
    threshold: float | None = attrs.field(default=None, validator=within(-1e30, 1e30))
    budget: float = attrs.field(default=5.0, validator=within(0, 1e3, exclusive=True))
    repeats: int = attrs.field(default=1, validator=within(1, 1000))
    oracle: Literal["table", "coherent"] = "table"
    bits: int | None = attrs.field(default=None, validator=within(2, 48))
    counting: int | None = attrs.field(default=None, validator=within(2, 12))
    emulate: bool = False
    seed: int = attrs.field(default=0, validator=within(0, 2**62))

    def __attrs_post_init__(self) -> None:
        if self.oracle not in ("table", "coherent"):
            raise ConfigError(f"oracle must be 'table' or 'coherent', not {self.oracle!r}.")
        if self.oracle == "coherent" and self.emulate:
            raise ConfigError(
                "emulate needs oracle = 'table': the coherent oracle's errors have no closed form."
            )
        if self.oracle == "coherent" and (self.bits or 0) > 12:
            raise ConfigError(f"bits must be at most 12 with the coherent oracle, not {self.bits}.")


@attrs.frozen(eq=False)
class Found:
    """The result of a search.

    Attributes:
        keep: Booleans of the scores' shape, True at the keys that were found.
        iterations: For each query, the oracle calls inside circuits, counting included.
        reads: For each query, the classical look-ups: the first keys and each verification.
    """

    keep: Tensor
    iterations: Tensor
    reads: Tensor

    @property
    def calls(self) -> Tensor:
        """Each query's oracle calls of both kinds. A scan makes one for each visible key."""
        return self.iterations + self.reads


def search(
    scores: Scores | Tensor,
    options: Search | None = None,
    *,
    visible: Tensor | None = None,
    runner: Runner | None = None,
) -> Found:
    """Find the best keys of each query by Grover search.

    The search holds k random keys. It amplifies the unseen keys that beat the worst one held,
    measures a key, verifies it, and swaps it in if it is better. It stops at its budget, or when
    all keys have been seen.

    Args:
        scores: The scores, (..., queries, keys).
        options: What to search for, and how.
        visible: Booleans that are True at the keys to search among; by default all.
        runner: Runs the circuits. By default they run exactly on `native`.

    Returns:
        The keys that were found, and the oracle calls that it took.

    Raises:
        ConfigError: If the scores have no axis of queries, or do not suit the oracle.

    >>> found = search(torch.tensor([[0.1, 0.9, -2.0, 0.4, 0.7]]), Search(k=2))
    >>> found.keep.int()
    tensor([[0, 1, 0, 0, 1]], dtype=torch.int32)
    """
    options, runner = options or Search(), runner or Runner()
    if isinstance(scores, Tensor):
        if scores.ndim < 2:
            raise ConfigError(f"scores must be (..., queries, keys), not {tuple(scores.shape)}.")
        visible = torch.ones_like(scores, dtype=torch.bool) if visible is None else visible
        scores = Scores.of(scores)
    visible = (torch.tensor(True) if visible is None else visible).expand(scores.shape)
    if not visible.numel():
        none = visible.sum(-1)
        return Found(visible, none, none)
    grover = _engine(scores, visible, options, runner)
    allowed = visible.flatten(0, -2).numpy(force=True)
    seeds = np.array([options.seed])
    if runner.shots is not None:
        seeds = runner.generator().integers(2**62, size=len(allowed))
    streams = QueryStreams(grover.oracle.known, allowed, seeds)
    votes, values = np.zeros(allowed.shape, dtype=int), np.full(allowed.shape, -np.inf)
    iterations, reads = np.zeros((2, len(allowed)), dtype=int)
    for _ in range(options.repeats):
        hunt = _Hunt(grover, streams, allowed, options)
        votes += hunt.run()
        values = np.maximum(values, hunt.values)
        iterations, reads = iterations + hunt.iterations, reads + hunt.reads
    keep = votes > 0
    if options.threshold is None and options.repeats > 1:
        keep &= _first(np.lexsort((-values, -votes)), options.k)
    counts = (torch.from_numpy(x).reshape(scores.shape[:-1]) for x in (iterations, reads))
    return Found(torch.from_numpy(keep).reshape(scores.shape).to(visible.device), *counts)


def _engine(
    scores: Scores, visible: Tensor, options: Search, runner: Runner
) -> Grover | EmulatedGrover:
    if options.emulate and runner.noise:
        raise ConfigError(
            "An emulated search has no noise. Run its circuits with the selector's emulate = false "
            "(--set model.selector.emulate=false), or take the twin (--set model.selector=topk)."
        )
    runner = runner.single_shot()  # Each circuit is there to name one key.
    if options.oracle == "coherent":
        return Grover(CoherentOracle(scores, options.bits or 4), runner)
    table = TableOracle(scores, visible, options.bits)
    return EmulatedGrover(table, runner) if options.emulate else Grover(table, runner)


class _Hunt:
    """One search of all rows in step. Each round costs a row at least one call of its budget."""

    def __init__(
        self,
        grover: Grover | EmulatedGrover,
        streams: QueryStreams,
        visible: np.ndarray,
        options: Search,
    ) -> None:
        self.grover, self.streams, self.options, self.visible = grover, streams, options, visible
        self.oracle: Oracle = grover.oracle
        self.unseen, self.values = visible.copy(), np.full(visible.shape, -np.inf)
        self.iterations, self.reads, self.spent, self.hits = np.zeros((4, len(visible)), dtype=int)
        self.keys, self.reach = visible.sum(-1), np.ones(len(visible))
        self.top = options.threshold is None
        size = min(options.k, visible.shape[-1]) if self.top else 1
        self.held = np.full((len(visible), size), -np.inf if self.top else options.threshold)

    def run(self) -> np.ndarray:
        """Return the keys to keep."""
        k = self.held.shape[-1] if self.top else 0
        rows = np.flatnonzero(self.keys > k)
        for _ in range(k if len(rows) else 0):
            self._verify(rows, self.streams.choose(rows, self.unseen[rows]))
        while len(rows := rows[(self._left(rows) > 0) & self.unseen[rows].any(-1)]):
            rows = self._round(rows)
        if not self.top:
            return self.values > self.held
        best = _first(np.argsort(-self.values, kind="stable"), k)
        return np.where((self.keys > k)[:, None], best, self.visible)

    def _round(self, rows: np.ndarray) -> np.ndarray:
        """Amplify, measure and verify once. Return the rows that go on."""
        if bits := self.options.counting:
            chances = self.grover.count(rows, self.unseen[rows], self.held[rows, 0], bits)
            y = self.streams.choose(rows, chances)
            self.iterations[rows] += 2**bits - 1
            rows, y = rows[y > 0], y[y > 0]
            turns = 2**bits // (4 * np.minimum(y, 2**bits - y))
        else:
            turns = (self.streams.uniform(rows) * np.ceil(self.reach[rows])).astype(int)
        turns = np.minimum(turns, self._left(rows) - 1)
        self.iterations[rows] += turns
        self.spent[rows] += turns
        chances = self.grover.amplify(rows, self.unseen[rows], self.held[rows, 0], turns)
        hit = self._verify(rows, self.streams.choose(rows, chances))
        reach = self.reach[rows] * np.where(hit, _SHRINKAGE, _GROWTH)
        self.reach[rows] = reach.clip(1, np.sqrt(self.keys[rows]))
        return rows

    def _verify(self, rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Read each row's key, and return where it beat the bar. Noise may name no candidate."""
        self.reads[rows] += 1
        self.spent[rows] += 1
        real: np.ndarray = keys < self.unseen.shape[-1]
        real[real] = self.unseen[rows[real], keys[real]]
        rows, keys = rows[real], keys[real]
        self.unseen[rows, keys] = False
        self.values[rows, keys] = values = self.oracle.read(rows, keys)
        real[real] = better = values > self.held[rows, 0]
        rows = rows[better]
        self.hits[rows] += 1
        if self.top:
            self.held[rows, 0] = values[better]
            self.held[rows] = np.sort(self.held[rows])
        return real

    def _left(self, rows: np.ndarray) -> np.ndarray:
        sought = self.held.shape[-1] if self.top else self.hits[rows] + 1
        allowed = np.ceil(self.options.budget * np.sqrt(self.keys[rows] * sought))
        left: np.ndarray = allowed.astype(int) - self.spent[rows]
        return left


def _first(order: np.ndarray, count: int) -> np.ndarray:
    """Return booleans that are True at the first `count` columns of each row's `order`."""
    chosen = np.zeros(order.shape, dtype=bool)
    np.put_along_axis(chosen, order[:, :count], True, -1)
    return chosen
