"""Descent of one subset's determinant, by concentration and exchange steps.

Points are columns z = (1, x). They are kept whitened, so that the members' sum of
``z @ z.T`` is the identity. With a_ij the inner product of points i and j, a_ii is
a leverage, and swapping member i for outsider j multiplies the determinant by
``(1 - a_ii) * (1 + a_jj) + a_ij**2``.
"""

import math

from sigmahat._kernels.jit import kernel, reordering_kernel
from sigmahat._kernels.rows import squared_norms
from sigmahat._support.types import BoolArray, FloatArray

_MOST_ROUNDS = 200
_ROUNDING = 1e-30  # squared, relative to a coordinate's sum of squares
_TINY = 1e-300
_LEAST_GAIN = 1e-10
# Updating past a swap that shrinks the determinant more than this loses digits.
_SAFE_FACTOR = 1e-3


@kernel
def descend(
    points: FloatArray,
    members: BoolArray,
    n_free: int,
    exchange: bool,
    white: FloatArray,
    leverages: FloatArray,
    inner: FloatArray,
) -> float:
    """Move `members` to a local minimum; return log det of their sum of ``z @ z.T``.

    Points past the first `n_free` stay members. The last three arguments are
    scratch: one of the shape of `points`, and two of the shape of `members`.
    """
    logdet = _whiten(points, members, white, inner)
    for _ in range(_MOST_ROUNDS):
        squared_norms(white, leverages)
        moved = _concentrate(leverages, members, n_free)
        if exchange and not moved:
            moved = _exchange(white, leverages, members, n_free, inner)
        if not moved:
            break
        before, logdet = logdet, _whiten(points, members, white, inner)
        if not logdet < before:
            break
    return logdet


@reordering_kernel
def _whiten(
    points: FloatArray, members: BoolArray, white: FloatArray, weighted: FloatArray
) -> float:
    """Orthonormalise the coordinates over the members, by Gram-Schmidt."""
    q, size = points.shape
    for a in range(q):
        for i in range(size):
            white[a, i] = points[a, i]
    logdet = 0.0
    for a in range(q):
        # The floor keeps a gross member, which swamps the others in rounding,
        # from passing for an exact fit.
        pivot = _TINY
        for i in range(size):
            weighted[i] = white[a, i] * members[i]
            raw = points[a, i] * members[i]
            pivot += weighted[i] * white[a, i] + _ROUNDING * raw * points[a, i]
        logdet += math.log(pivot)
        scale = 1 / math.sqrt(pivot)
        for i in range(size):
            white[a, i] *= scale
        for b in range(a + 1, q):
            overlap = 0.0
            for i in range(size):
                overlap += weighted[i] * white[b, i]
            overlap *= scale
            for i in range(size):
                white[b, i] -= overlap * white[a, i]
    return logdet


@kernel
def _extremes(
    leverages: FloatArray, members: BoolArray, n_free: int, ceiling: float
) -> tuple[int, float, int, float]:
    """Find the farthest member below `ceiling`, and the nearest outsider."""
    farthest, largest, nearest, least = -1, -1.0, -1, math.inf
    for i in range(n_free):
        inside = leverages[i] if members[i] & (leverages[i] < ceiling) else -1.0
        outside = math.inf if members[i] else leverages[i]
        if inside > largest:
            farthest, largest = i, inside
        if outside < least:
            nearest, least = i, outside
    return farthest, largest, nearest, least


@kernel
def _concentrate(leverages: FloatArray, members: BoolArray, n_free: int) -> bool:
    """Make the nearest points the members; tell whether any moved."""
    moved = False
    while True:
        farthest, largest, nearest, least = _extremes(
            leverages, members, n_free, math.inf
        )
        if not least < largest:
            return moved
        members[farthest], members[nearest], moved = False, True, True


@kernel
def _exchange(
    white: FloatArray,
    leverages: FloatArray,
    members: BoolArray,
    n_free: int,
    inner: FloatArray,
) -> bool:
    """Swap one member at a time while that helps; tell whether any moved."""
    swaps, ceiling = 0, math.inf
    while swaps < n_free:
        leaving, own, _, least = _extremes(leverages, members, n_free, ceiling)
        if leaving < 0 or not (1 - own) * (1 + least) < 1:
            break  # nor can any nearer member be swapped with gain
        _inner_products(white, leaving, inner)
        entering, factor = -1, 1 - _LEAST_GAIN
        for j in range(n_free):
            candidate = (1 - own) * (1 + leverages[j]) + inner[j] * inner[j]
            if (math.inf if members[j] else candidate) < factor:
                entering, factor = j, candidate
        if entering < 0:
            ceiling = own
            continue
        members[leaving], members[entering] = False, True
        swaps, ceiling = swaps + 1, math.inf
        if factor < _SAFE_FACTOR:
            break
        _update(white, leverages, entering, 1.0, inner)
        _update(white, leverages, leaving, -1.0, inner)
    return swaps > 0


@reordering_kernel
def _inner_products(white: FloatArray, point: int, inner: FloatArray) -> None:
    for i in range(len(inner)):
        inner[i] = 0.0
    for a in range(len(white)):
        coordinate = white[a, point]
        for i in range(len(inner)):
            inner[i] += coordinate * white[a, i]


@reordering_kernel
def _update(
    white: FloatArray,
    leverages: FloatArray,
    point: int,
    sign: float,
    inner: FloatArray,
) -> None:
    """Whiten again after `point` joins (sign 1) or leaves (sign -1) the members."""
    _inner_products(white, point, inner)
    growth = 1 + sign * inner[point]
    stretch = sign / (growth + math.sqrt(growth))
    for a in range(len(white)):
        step = stretch * white[a, point]
        for i in range(len(inner)):
            white[a, i] -= step * inner[i]
    for i in range(len(inner)):
        leverages[i] -= sign / growth * inner[i] * inner[i]
