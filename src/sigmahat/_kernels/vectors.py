"""The few vector operations that Numba cannot write, as generic LLVM vectors.

They compile on any processor, and can be called from kernels only. Each reads
WIDE or NARROW cells of a contiguous float64 row from `start` on; the caller
sees to it that they exist. Every comparison with NaN is false.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic

WIDE = 32
NARROW = 8
_LANES = 4

_FLOAT, _INT, _POSITION = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, _LANES)
_TWO_FLOATS = (types.float64, types.float64)


@intrinsic
def mask_between(_: Any, values: Any, start: Any, low: Any, high: Any) -> Any:
    """Of WIDE values, set the bits of those in (low, high]."""

    def build(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        low, high = (_repeat(code, bound) for bound in arguments[2:])
        mask = _INT(0)
        for k, vector in enumerate(_load(context, code, signature, arguments, WIDE)):
            above = code.fcmp_ordered(">", vector, low)
            inside = code.and_(above, code.fcmp_ordered("<=", vector, high))
            mask = code.or_(mask, code.shl(_bits(code, inside), _INT(k * _LANES)))
        return mask

    return types.int64(values, types.intp, *_TWO_FLOATS), build


@intrinsic
def count_differences(_: Any, values: Any, start: Any, offset: Any, limit: Any) -> Any:
    """Of NARROW values, count those with ``value - offset <= limit``."""

    def build(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        offset, limit = (_repeat(code, number) for number in arguments[2:])
        count = _INT(0)
        for vector in _load(context, code, signature, arguments, NARROW):
            passed = code.fcmp_ordered("<=", code.fsub(vector, offset), limit)
            count = code.add(count, code.ctpop(_bits(code, passed)))
        return count

    return types.int64(values, types.intp, *_TWO_FLOATS), build


@intrinsic
def copy_differences(
    _: Any, values: Any, start: Any, offset: Any, target: Any, position: Any
) -> Any:
    """Write NARROW values, less `offset`, to `target` from `position` on."""

    def build(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        vectors = _load(context, code, signature, arguments, NARROW)
        offset = _repeat(code, arguments[2])
        places = _locate(context, code, signature.args[3], arguments[3:], NARROW)
        for vector, place in zip(vectors, places, strict=True):
            code.store(code.fsub(vector, offset), place, align=8)

    return types.none(values, types.intp, types.float64, target, types.intp), build


@intrinsic
def inner_extremes(_: Any, values: Any, start: Any, low: Any, high: Any) -> Any:
    """Of WIDE values, return the least above `low` and the greatest up to `high`."""

    def build(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        vectors = _load(context, code, signature, arguments, WIDE)

        def extreme(order: str, test: str, bound: Any, worst: float) -> Any:
            better = functools.partial(_better, code, order)
            bound, worst = _repeat(code, bound), _VECTOR(worst)
            kept = [
                code.select(code.fcmp_ordered(test, vector, bound), vector, worst)
                for vector in vectors
            ]
            best = functools.reduce(better, kept)
            lanes = [_lane(code, best, k) for k in range(_LANES)]
            return functools.reduce(better, lanes)

        least = extreme("<", ">", arguments[2], math.inf)
        greatest = extreme(">", "<=", arguments[3], -math.inf)
        return context.make_tuple(code, signature.return_type, [least, greatest])

    return types.UniTuple(types.float64, 2)(values, types.intp, *_TWO_FLOATS), build


@intrinsic
def sort_wide(_: Any, values: Any, start: Any) -> Any:
    """Sort WIDE values, none NaN, in place by Batcher's bitonic network."""

    def build(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        vectors = _load(context, code, signature, arguments, WIDE)
        # Rank r lives in vector r % count and lane r // count, so that the ranks
        # that meet most often are in the same lane and need no shuffle.
        count = len(vectors)

        def exchange(k: int, flip: int) -> Any:
            """Order each rank of vector k against the rank ``rank ^ flip``."""
            ranks = range(k, WIDE, count)
            other = vectors[(k ^ flip) % count]
            other = _shuffle(code, other, other, [(r ^ flip) // count for r in ranks])
            lesser = _better(code, "<", vectors[k], other)
            greater = _better(code, ">", other, vectors[k])
            picks = [r // count + _LANES * (r > r ^ flip) for r in ranks]
            return _shuffle(code, lesser, greater, picks)

        for level in range(1, WIDE.bit_length()):
            for flip in [2**level - 1, *(2**k for k in reversed(range(level - 1)))]:
                vectors = [exchange(k, flip) for k in range(count)]
        places = _locate(context, code, signature.args[0], arguments, WIDE)
        for place, first in zip(places, range(0, WIDE, _LANES), strict=True):
            vector = _VECTOR(ir.Undefined)
            for lane, rank in enumerate(range(first, first + _LANES)):
                value = _lane(code, vectors[rank % count], rank // count)
                vector = code.insert_element(vector, value, _POSITION(lane))
            code.store(vector, place, align=8)

    return types.none(values, types.intp), build


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit."""

    def build(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        return code.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.int64), build


@intrinsic
def stack_space(_: Any) -> Any:
    """Point to 2 * WIDE floats that last until the caller returns, for `carray`."""

    def build(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(code, _FLOAT, size=2 * WIDE)

    return types.CPointer(types.float64)(), build


def _locate(context: Any, code: Any, kind: Any, place: Any, size: int) -> list[Any]:
    """Return pointers to the vectors that hold ``values[start : start + size]``."""
    values, start = place
    if (kind.dtype, kind.ndim, kind.layout) != (types.float64, 1, "C"):
        raise TypeError(f"Vectors need a contiguous float64 row, not {kind}.")
    array = context.make_array(kind)(context, code, values)
    if context.enable_boundscheck:
        for index in (start, code.add(start, start.type(size - 1))):
            cgutils.do_boundscheck(context, code, index, array.nitems, 0)
    first = code.bitcast(code.gep(array.data, [start]), _VECTOR.as_pointer())
    return [code.gep(first, [_INT(k)]) for k in range(size // _LANES)]


def _load(context: Any, code: Any, signature: Any, arguments: Any, size: int) -> Any:
    places = _locate(context, code, signature.args[0], arguments[:2], size)
    return [code.load(place, align=8) for place in places]


def _lane(code: Any, vector: Any, lane: int) -> Any:
    return code.extract_element(vector, _POSITION(lane))


def _shuffle(code: Any, first: Any, second: Any, picks: list[int]) -> Any:
    positions = ir.VectorType(_POSITION, len(picks))(picks)
    return code.shuffle_vector(first, second, positions)


def _repeat(code: Any, number: Any) -> Any:
    vector = code.insert_element(_VECTOR(ir.Undefined), number, _POSITION(0))
    return _shuffle(code, vector, vector, [0] * _LANES)


def _better(code: Any, order: str, first: Any, second: Any) -> Any:
    return code.select(code.fcmp_ordered(order, first, second), first, second)


def _bits(code: Any, flags: Any) -> Any:
    return code.zext(code.bitcast(flags, ir.IntType(_LANES)), _INT)
