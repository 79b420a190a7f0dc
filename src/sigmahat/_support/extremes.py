"""The ends of each column, and the rows with no values, fast in a narrow table too."""

import numpy as np

from sigmahat._support.parallel import thread_map
from sigmahat._support.types import BoolArray, FloatArray

# So many cells are still in the cache when their second end is sought.
_RUN_CELLS = 2**19


def extremes(X: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each column's least and greatest value; NaN for an empty column."""
    if X.size <= _RUN_CELLS:
        return _extremes(X)
    runs = np.array_split(X, min(len(X), 1 + X.size // _RUN_CELLS))
    lows, highs = zip(*thread_map(_extremes, runs, 1e-9 * X.size), strict=True)
    return np.fmin.reduce(lows), np.fmax.reduce(highs)


def _extremes(X: FloatArray) -> tuple[FloatArray, FloatArray]:
    (n, p), side = X.shape, 1 + 256 // (X.shape[1] + 1)
    if n < 64 * side or side == 1 or not X.flags.c_contiguous:
        return np.fmin.reduce(X), np.fmax.reduce(X)
    # NumPy loops over one row at a time, so short rows are laid side by side.
    long, rest = X[: n - n % side].reshape(n // side, side * p), X[n - n % side :]
    low, high = (
        end.reduce(np.vstack([end.reduce(long).reshape(side, p), rest]))
        for end in (np.fmin, np.fmax)
    )
    return low, high


def largest_size(X: FloatArray) -> float:
    """Return the greatest absolute value in an array of any shape, or 0."""
    cells = X.ravel("K")

    def in_run(first: int) -> float:
        run = cells[first : first + _RUN_CELLS]
        return max(-np.fmin.reduce(run, initial=0), np.fmax.reduce(run, initial=0))

    firsts = range(0, X.size, _RUN_CELLS)
    return float(max(thread_map(in_run, firsts, 1e-9 * X.size), default=0))


def widths(X: FloatArray) -> FloatArray:
    """Return the range of each column."""
    low, high = extremes(X)
    return high - low


def empty_rows(X: FloatArray) -> BoolArray:
    """Mark the rows that have no values."""
    empty = np.isnan(X[:, 0]) & np.isnan(X[:, -1])
    empty[empty] = np.isnan(X[empty]).all(axis=1)
    return empty
