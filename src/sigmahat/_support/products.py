"""Large matrix products, in tiles that depend on the shapes alone.

So the threads of `allowing_threads` can share them, and give the same bits.
"""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sigmahat._support.parallel import thread_map
from sigmahat._support.types import FloatArray

TILE = 512
# BLAS copies the operand that tiles share once for each, so they had best be few.
_MOST_BANDS = 8
_SECONDS_PER_MULTIPLICATION, _SECONDS_PER_CELL = 4e-11, 3e-9
# Fewer multiplications take no longer than it takes to hand them to threads.
_WORTH_TILING = 1e8


def tiles(size: int, longest: int = TILE) -> list[slice]:
    """Return runs of nearly equal length, none longer than `longest`."""
    return _runs(size, math.ceil(size / longest))


def product(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    """Return ``left @ right``, for a matrix and a matrix or vector."""
    work = len(left) * right.size
    if work < _WORTH_TILING or right.ndim == 1:
        return left @ right
    (m, k), n = left.shape, right.shape[1]
    seconds = work * _SECONDS_PER_MULTIPLICATION
    if k > _MOST_BANDS * max(m, n):
        terms = thread_map(lambda run: left[:, run] @ right[run], _bands(k), seconds)
        return np.add.reduce(terms)
    result = np.empty((m, n), np.result_type(left, right))

    def fill(run: slice) -> None:
        rows, columns = (run, slice(None)) if m >= n else (slice(None), run)
        np.matmul(left[rows], right[:, columns], out=result[rows, columns])

    thread_map(fill, _bands(max(m, n)), seconds)
    return result


def cross_product(Y: NDArray[Any]) -> NDArray[Any]:
    """Return ``Y.T @ Y``, exactly symmetric, for half the work of `product`."""
    n, p = Y.shape
    work = n * p * p / 2
    if work < _WORTH_TILING:
        return Y.T @ Y
    seconds = work * _SECONDS_PER_MULTIPLICATION
    if p <= TILE:
        terms = thread_map(lambda run: Y[run].T @ Y[run], _bands(n), seconds)
        return np.add.reduce(terms)
    result = np.empty((p, p), Y.dtype)

    def fill(tile: tuple[slice, slice]) -> None:
        rows, columns = tile
        np.matmul(Y[:, rows].T, Y[:, columns], out=result[rows, columns])
        if rows != columns:
            result[columns, rows] = result[rows, columns].T

    # The tiles on the diagonal are half the work, and even out the threads at the end.
    runs = _bands(p)
    pairs = [*itertools.combinations(runs, 2), *zip(runs, runs, strict=True)]
    thread_map(fill, pairs, seconds)
    return result


def elementwise(
    operation: np.ufunc, table: FloatArray, other: Any, out: FloatArray | None = None
) -> FloatArray:
    """Return ``operation(table, other, out)``; `other` broadcasts to the table.

    Much of a large table's time goes to first touching its memory, which threads share.
    """
    seconds = table.size * _SECONDS_PER_CELL
    if seconds < _WORTH_TILING * _SECONDS_PER_MULTIPLICATION:
        return np.asarray(operation(table, other, out))
    result = np.empty_like(table, float) if out is None else out
    other = np.broadcast_to(other, table.shape)
    # Each band is to be one stretch of memory.
    turned = np.isfortran(result)
    left, right, into = (a.T if turned else a for a in (table, other, result))
    runs = _runs(len(left), _MOST_BANDS)
    thread_map(lambda run: operation(left[run], right[run], into[run]), runs, seconds)
    return result


def _bands(size: int) -> list[slice]:
    return _runs(size, min(2 * math.ceil(size / TILE / 2), _MOST_BANDS))


def _runs(size: int, count: int) -> list[slice]:
    return [slice(k * size // count, (k + 1) * size // count) for k in range(count)]
