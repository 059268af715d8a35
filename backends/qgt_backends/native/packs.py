"""A numba type for one number in each lane of a SIMD register, and its arithmetic.

A pack has one plane if it is real and two if it is complex. The kernel is written once over
packs, and compiled for each dtype, lane count and plane count that is needed. Pointers are
unchecked: every address comes from the planner.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Planes = list[Any]
Emit = Callable[..., Any]


class Pack(types.Type):  # type: ignore[misc]
    """The numba type of a pack."""

    def __init__(self, scalar: Any, lanes: int, planes: int) -> None:
        self.scalar, self.lanes, self.planes = scalar, lanes, planes
        self.element = ir.FloatType() if scalar == types.float32 else ir.DoubleType()
        self.vector = ir.VectorType(self.element, lanes)
        super().__init__(f"Pack_{scalar}_{lanes}_{planes}")

    def with_planes(self, planes: int) -> "Pack":
        """Return the real (1) or complex (2) type with these lanes."""
        return Pack(self.scalar, self.lanes, planes)


@register_model(Pack)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, pack: Pack) -> None:
        super().__init__(manager, pack, ir.ArrayType(pack.vector, pack.planes))


class Emitter:
    """Writes LLVM instructions on the vectors of one pack type."""

    def __init__(self, builder: Any, pack: Pack) -> None:
        self.ir, self.pack = builder, pack
        self.zero = ir.Constant(pack.vector, None)

    def call(self, name: str, *vectors: Any) -> Any:
        kind = ir.FunctionType(self.pack.vector, [self.pack.vector] * len(vectors))
        suffix = f"v{self.pack.lanes}f{self.pack.scalar.bitwidth}"
        function = cgutils.get_or_insert_function(self.ir.module, kind, f"llvm.{name}.{suffix}")
        return self.ir.call(function, vectors)

    def lanes(self, scalars: list[Any]) -> Any:
        vector = self.zero
        for lane, scalar in enumerate(scalars):
            vector = self.ir.insert_element(vector, scalar, ir.IntType(32)(lane))
        return vector

    def scalars(self, vector: Any) -> list[Any]:
        return [self.ir.extract_element(vector, ir.IntType(32)(i)) for i in range(self.pack.lanes)]

    def places(self, data: Any, starts: Any, column: Any) -> list[Any]:
        rows = [self.ir.gep(starts, [ir.IntType(64)(lane)]) for lane in range(self.pack.lanes)]
        return [self.ir.gep(data, [self.ir.add(self.ir.load(row), column)]) for row in rows]

    def multiply_add(self, a: Planes, b: Planes, c: Planes) -> Planes:
        total: Planes = [*c, None, None][: max(len(a), len(b), len(c))]
        for i, x in enumerate(a):
            for j, y in enumerate(b):
                left, so_far = self.ir.fneg(x) if i and j else x, total[i ^ j]
                total[i ^ j] = (
                    self.ir.fmul(left, y)
                    if so_far is None
                    else self.call("fmuladd", left, y, so_far)
                )
        return total


def operation(returns: Callable[[Pack], Any] = lambda pack: pack, name: Any = None) -> Emit:
    """Make a kernel function from `emit(emitter, *arguments)`.

    Packs and Python floats arrive as lists of planes, anything else as its LLVM value.
    `returns` gives the result's type from the arguments' widest pack type.
    """

    def register(emit: Emit) -> Any:
        function = name or emit

        def widest(kinds: Any) -> Pack | None:
            return max((k for k in kinds if isinstance(k, Pack)), key=_planes, default=None)

        def typer(a: Any, b: Any = None, c: Any = None, d: Any = None) -> Any:
            pack = widest((a, b, c, d))
            return None if pack is None else returns(pack)

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pack = widest(signature.args)
            assert pack is not None
            emitter = Emitter(builder, pack)

            def unpack(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.Float):
                    scalar = context.cast(builder, value, kind, pack.scalar)
                    return [emitter.lanes([scalar] * pack.lanes)]
                return cgutils.unpack_tuple(builder, value) if isinstance(kind, Pack) else value

            result = emit(emitter, *map(unpack, signature.args, values))
            if isinstance(result, list):
                return cgutils.pack_array(builder, result)
            return context.get_dummy_value() if result is None else result

        type_callable(function)(lambda _: typer)
        arity = emit.__code__.co_argcount - 1
        for place in range(arity if name else 1):
            kinds = [types.Float] * place + [Pack] + [types.Any] * (arity - place - 1)
            lower_builtin(function, *kinds)(lower)
        return function

    return register


def _planes(pack: Pack) -> int:
    return pack.planes


def _real(pack: Pack) -> Pack:
    return pack.with_planes(1)


@operation(name=operator.add)
def _add(e: Emitter, a: Planes, b: Planes) -> Planes:
    return [*map(e.ir.fadd, a, b), *a[len(b) :], *b[len(a) :]]


@operation(name=operator.sub)
def _subtract(e: Emitter, a: Planes, b: Planes) -> Planes:
    return [*map(e.ir.fsub, a, b), *a[len(b) :], *map(e.ir.fneg, b[len(a) :])]


@operation(name=operator.mul)
def _multiply(e: Emitter, a: Planes, b: Planes) -> Planes:
    return e.multiply_add(a, b, [])


@operation(name=operator.truediv)
def _divide(e: Emitter, a: Planes, divisor: Planes) -> Planes:
    return [e.ir.fdiv(plane, divisor[0]) for plane in a]


@operation()
def madd(e: Emitter, a: Planes, b: Planes, c: Planes) -> Planes:
    """a b + c."""
    return e.multiply_add(a, b, c)


@operation()
def mix(e: Emitter, a: Planes, x: Planes, b: Planes, y: Planes) -> Planes:
    """a x + b y. Complex packs take six products, not eight, by Gauss's identity."""
    if len(x) == 1:
        return e.multiply_add(a, x, e.multiply_add(b, y, []))
    add, subtract = e.ir.fadd, e.ir.fsub
    re = im = e.call("fmuladd", a[0], add(*x), e.ir.fmul(b[0], add(*y)))
    for m, z in ((a, x), (b, y)):
        re = e.call("fmuladd", e.ir.fneg(add(*m)), z[1], re)
        im = e.call("fmuladd", subtract(m[1], m[0]), z[0], im)
    return [re, im]


@operation()
def conj(e: Emitter, a: Planes) -> Planes:
    """The complex conjugate."""
    return [a[0], *map(e.ir.fneg, a[1:])]


@operation(_real)
def real(e: Emitter, a: Planes) -> Planes:
    """The real part."""
    return a[:1]


@operation(_real)
def imag(e: Emitter, a: Planes) -> Planes:
    """The imaginary part."""
    return a[1:] or [e.zero]


@operation()
def number(e: Emitter, like: Planes, re: Planes, im: Planes) -> Planes:
    """re + i im, of the type of `like`. A real pack drops `im`."""
    return [re[0], im[0]][: len(like)]


@operation()
def rint(e: Emitter, a: Planes) -> Planes:
    """The nearest whole number."""
    return [e.call("rint", a[0])]


@operation()
def sqrt(e: Emitter, a: Planes) -> Planes:
    """The square root."""
    return [e.call("sqrt", a[0])]


@operation()
def cos(e: Emitter, a: Planes) -> Planes:
    """The cosine, lane by lane from the C library."""
    return [e.call("cos", a[0])]


@operation()
def sin(e: Emitter, a: Planes) -> Planes:
    """The sine, lane by lane from the C library."""
    return [e.call("sin", a[0])]


@operation()
def beyond(e: Emitter, a: Planes, bound: Planes, then: Planes, otherwise: Planes) -> Planes:
    """`then` in the lanes where |a| is above the bound, and `otherwise` in the rest."""
    above = e.ir.fcmp_ordered(">", e.call("fabs", a[0]), bound[0])
    return [e.ir.select(above, then[0], otherwise[0])]


@operation()
def larger(e: Emitter, a: Planes, b: Planes) -> Planes:
    """|b| where that is above a, else a."""
    size = e.call("fabs", b[0])
    return [e.ir.select(e.ir.fcmp_ordered(">", size, a[0]), size, a[0])]


@operation(lambda _: types.boolean)
def exceeds(e: Emitter, a: Planes, bound: Planes) -> Any:
    """Whether |a| is above the bound in any lane."""
    above = e.ir.fcmp_ordered(">", e.call("fabs", a[0]), bound[0])
    bits = ir.IntType(e.pack.lanes)
    return e.ir.icmp_unsigned("!=", e.ir.bitcast(above, bits), bits(0))


@operation(_real)
def gather(e: Emitter, like: Planes, data: Any, starts: Any, column: Any) -> Planes:
    """data[starts[lane] + column] in each lane."""
    return [e.lanes([e.ir.load(place) for place in e.places(data, starts, column)])]


@operation(lambda _: types.none)
def scatter(e: Emitter, a: Planes, data: Any, starts: Any, column: Any) -> None:
    """Add each lane to data[starts[lane] + column]. Lanes may share a place."""
    for scalar, place in zip(e.scalars(a[0]), e.places(data, starts, column), strict=True):
        e.ir.store(e.ir.fadd(e.ir.load(place), scalar), place)


@functools.cache
def prototype(dtype: np.dtype, planes: int, lanes: int) -> np.ndarray:
    """Return an empty array whose record type tells a kernel which packs to compile for."""
    return np.empty(0, [("pack", dtype, (planes, lanes))])


def _align_stack(builder: Any) -> None:
    """Keep packs that spill to the stack from straddling cache lines.

    LLVM aligns a frame only for a local that asks for it, and drops one that nothing uses.
    """
    local = cgutils.alloca_once(builder, ir.IntType(8))
    local.align = 64
    builder.asm(ir.FunctionType(ir.VoidType(), [local.type]), "", "r", [local], side_effect=True)


@intrinsic  # type: ignore[untyped-decorator]
def as_packs(_: Any, memory: Any, like: Any) -> Any:
    """Point at the first 64-byte boundary in `memory`, as packs like a `prototype`."""
    ((_, field),) = like.dtype.members
    result = types.CPointer(Pack(field.dtype, field.shape[1], field.shape[0]))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _align_stack(builder)
        word = ir.IntType(64)
        start = builder.ptrtoint(context.make_array(memory)(context, builder, values[0]).data, word)
        aligned = builder.and_(builder.add(start, word(63)), word(-64))
        return builder.inttoptr(aligned, context.get_value_type(result))

    return result(memory, like), lower


@intrinsic  # type: ignore[untyped-decorator]
def at(_: Any, source: Any, offset: Any) -> Any:
    """Point `offset` items into a contiguous array, or past a pointer."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = values[0]
        if isinstance(source, types.Array):
            start = context.make_array(source)(context, builder, start).data
        return builder.gep(start, [values[1]])

    return types.CPointer(source.dtype)(source, types.int64), lower
