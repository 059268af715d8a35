"""Operations on packs that move numbers between lanes."""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

from qgt_backends.native.packs import Emitter, Planes, operation

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_PERMUTES = {
    64: ("+avx512f", "llvm.x86.avx512.permvar.sf.512"),
    32: ("+avx2", "llvm.x86.avx2.permps"),
}
_INDEX = ir.IntType(32)

REGISTER = 64 if "+avx512f" in _FEATURES else 32
"""The bytes in one plane of the widest pack that is worth using."""

COLUMNS = 8
"""How many columns `gather_columns` and `scatter_columns` move."""


def _shuffle(e: Emitter, a: Any, b: Any, order: Any) -> Any:
    order = list(order)
    return e.ir.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INDEX, len(order)), order))


def _deal(e: Emitter, vectors: list[Any]) -> list[Any]:
    """Deal the vectors' numbers out in turn, into as many vectors."""
    for _ in range(len(vectors).bit_length() - 1):
        pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
        halves = (range(odd, 2 * e.pack.lanes, 2) for odd in (0, 1))
        vectors = [_shuffle(e, a, b, half) for half in halves for a, b in pairs]
    return vectors


def _collect(e: Emitter, vectors: list[Any]) -> list[Any]:
    """Undo `_deal`."""
    lanes, half = e.pack.lanes, len(vectors) // 2
    order = [place // 2 + place % 2 * lanes for place in range(2 * lanes)]
    for _ in range(len(vectors).bit_length() - 1):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [
            _shuffle(e, a, b, own) for a, b in pairs for own in (order[:lanes], order[lanes:])
        ]
    return vectors


def _recut(e: Emitter, vectors: list[Any], size: int) -> list[Any]:
    """Return the same numbers in the same order, in vectors of another size."""
    while (have := vectors[0].type.count) < size:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [_shuffle(e, a, b, range(2 * have)) for a, b in pairs]
    cuts = [range(start, start + size) for start in range(0, have, size)]
    return [_shuffle(e, vector, vector, cut) for vector in vectors for cut in cuts]


def _vectors(e: Emitter, pointer: Any, size: int) -> Any:
    return e.ir.bitcast(pointer, ir.VectorType(e.pack.element, size).as_pointer())


def _planes_at(e: Emitter, data: Any, index: Any) -> list[Any]:
    first = e.ir.mul(index, index.type(e.pack.planes))
    start = e.ir.gep(_vectors(e, data, e.pack.lanes), [first])
    return [e.ir.gep(start, [_INDEX(plane)]) for plane in range(e.pack.planes)]


def _real_planes(e: Emitter, packs: Any) -> list[Any]:
    return [e.ir.gep(packs, [_INDEX(column), _INDEX(0)]) for column in range(COLUMNS)]


@operation()
def load(e: Emitter, like: Planes, data: Any, index: Any) -> Planes:
    """The pack at `index` of plain numbers, in which real and imaginary parts take turns."""
    return _deal(e, [e.ir.load(place, align=4) for place in _planes_at(e, data, index)])


@operation(lambda _: types.none)
def store(e: Emitter, a: Planes, data: Any, index: Any) -> None:
    """Write what `load` reads."""
    for vector, place in zip(_collect(e, a), _planes_at(e, data, index), strict=True):
        e.ir.store(vector, place, align=4)


@operation(lambda _: types.none)
def gather_columns(e: Emitter, like: Planes, packs: Any, data: Any, starts: Any) -> None:
    """Set the real part of packs[k] to data[starts[lane] + k] in each lane, for COLUMNS packs."""
    places = e.places(data, starts, ir.IntType(64)(0))
    rows = [e.ir.load(_vectors(e, place, COLUMNS), align=4) for place in places]
    columns = _deal(e, _recut(e, rows, e.pack.lanes))
    for column, place in zip(columns, _real_planes(e, packs), strict=True):
        e.ir.store(column, place)


@operation(lambda _: types.none)
def scatter_columns(e: Emitter, like: Planes, packs: Any, data: Any, starts: Any) -> None:
    """Add the packs' real parts to what `gather_columns` reads. Lanes may share a place."""
    rows = _recut(e, _collect(e, [e.ir.load(place) for place in _real_planes(e, packs)]), COLUMNS)
    for row, place in zip(rows, e.places(data, starts, ir.IntType(64)(0)), strict=True):
        target = _vectors(e, place, COLUMNS)
        e.ir.store(e.ir.fadd(e.ir.load(target, align=4), row), target, align=4)


@operation()
def twist(e: Emitter, a: Planes, bits: Any) -> Planes:
    """In each lane, the number from the lane XOR `bits`. With None for `bits` it costs nothing."""
    if not isinstance(bits.type, ir.IntType):
        return a
    lanes, words = e.pack.lanes, e.pack.scalar.bitwidth // 32
    feature, name = _PERMUTES.get(4 * words * lanes, (None, ""))
    if feature in _FEATURES.split(","):
        shift = e.ir.mul(e.ir.trunc(bits, _INDEX), _INDEX(words))
        return [_permuted(e, name, plane, words * lanes, shift) for plane in a]
    for bit in (1 << place for place in range(lanes.bit_length() - 1)):
        wanted = e.ir.icmp_unsigned("!=", e.ir.and_(bits, bits.type(bit)), bits.type(0))
        order = [lane ^ bit for lane in range(lanes)]
        a = [e.ir.select(wanted, _shuffle(e, plane, plane, order), plane) for plane in a]
    return a


def _permuted(e: Emitter, name: str, vector: Any, words: int, bits: Any) -> Any:
    """Twist a vector's 32-bit words with one x86 instruction."""
    floats, indices = ir.VectorType(ir.FloatType(), words), ir.VectorType(_INDEX, words)
    first = e.ir.insert_element(ir.Constant(indices, None), bits, _INDEX(0))
    order = e.ir.xor(_shuffle(e, first, first, [0] * words), ir.Constant(indices, [*range(words)]))
    kind = ir.FunctionType(floats, [floats, indices])
    permute = cgutils.get_or_insert_function(e.ir.module, kind, name)
    return e.ir.bitcast(e.ir.call(permute, [e.ir.bitcast(vector, floats), order]), vector.type)


@intrinsic  # type: ignore[untyped-decorator]
def parity(_: Any, word: Any) -> Any:
    """1 if an odd number of the word's bits are set, else 0."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.and_(builder.ctpop(values[0]), values[0].type(1))

    return types.int64(types.int64), lower
