"""The few vector operations that Numba cannot write, as generic LLVM vectors.

They compile on any processor, and can be called from kernels only. Arrays are
1-D, contiguous float64. Every comparison with NaN is false.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WIDE = 32
NARROW = 8

_FLOAT, _INT, _LANE = ir.DoubleType(), ir.IntType(64), ir.IntType(32)


@intrinsic
def mask_between(_: Any, values: Any, start: Any, low: Any, high: Any) -> Any:
    """Set bit k, for k < WIDE, where ``low < values[start + k] <= high``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _load(context, builder, signature, arguments, WIDE)
        low, high = (_repeat(builder, bound, WIDE) for bound in arguments[2:])
        above = builder.fcmp_ordered(">", vector, low)
        return _bits(
            builder, builder.and_(above, builder.fcmp_ordered("<=", vector, high))
        )

    return types.int64(values, types.intp, types.float64, types.float64), build


def _counter(lanes: int) -> Any:
    @intrinsic
    def count(_: Any, values: Any, start: Any, offset: Any, limit: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector = _load(context, builder, signature, arguments, lanes)
            offset, limit = (_repeat(builder, each, lanes) for each in arguments[2:])
            passed = builder.fcmp_ordered("<=", builder.fsub(vector, offset), limit)
            return builder.ctpop(_bits(builder, passed))

        return types.int64(values, types.intp, types.float64, types.float64), build

    return count


# Count the k < WIDE, or k < NARROW, with ``values[start + k] - offset <= limit``.
count_wide = _counter(WIDE)
count_narrow = _counter(NARROW)


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """Return the number of set bits."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), build


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.int64), build


@intrinsic
def stack_space(_: Any) -> Any:
    """Point to WIDE floats that last until the caller returns, for `numba.carray`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, _FLOAT, size=WIDE)

    return types.CPointer(types.float64)(), build


def _load(
    context: Any, builder: Any, signature: Any, arguments: Any, lanes: int
) -> Any:
    kind, start = signature.args[0], arguments[1]
    if (kind.dtype, kind.ndim, kind.layout) != (types.float64, 1, "C"):
        raise TypeError(f"Vector loads need a contiguous float64 row, not {kind}.")
    array = context.make_array(kind)(context, builder, arguments[0])
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(lanes - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems, 0)
    vector = ir.VectorType(_FLOAT, lanes)
    address = builder.bitcast(builder.gep(array.data, [start]), vector.as_pointer())
    return builder.load(address, align=8, typ=vector)


def _repeat(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.VectorType(_FLOAT, lanes)(ir.Undefined)
    first = builder.insert_element(empty, value, _LANE(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_LANE, lanes)(None))


def _bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _INT)
