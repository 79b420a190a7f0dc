"""The ends of each column, and the rows with no values, fast in a narrow table too."""

from collections.abc import Callable

import numpy as np

from sigmahat._support.parallel import Result, thread_map
from sigmahat._support.types import BoolArray, FloatArray

# So many cells are still in the cache when their second end is sought.
_RUN_CELLS = 2**19


def extremes(X: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each column's least and greatest value; NaN for an empty column."""
    if X.size <= _RUN_CELLS:
        return _extremes(X)
    lows, highs = zip(*_by_runs(_extremes, X), strict=True)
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


def size_bound(X: FloatArray, exact_from: float) -> float:
    """Return a bound on the absolute values in an array of any shape."""

    def in_run(run: FloatArray) -> float:
        # One product clears a run with no empty, infinite or huge cell.
        if (norm := np.sqrt(np.vdot(run, run))) < exact_from:
            return float(norm)
        return max(-np.fmin.reduce(run, initial=0), np.fmax.reduce(run, initial=0))

    return float(max(_by_runs(in_run, X.ravel("K"))))


def widths(X: FloatArray) -> FloatArray:
    """Return the range of each column."""
    low, high = extremes(X)
    return high - low


def empty_rows(X: FloatArray) -> BoolArray:
    """Mark the rows that have no values."""
    return np.concatenate(_by_runs(_empty_rows, X))


def _empty_rows(X: FloatArray) -> BoolArray:
    empty = np.isnan(X[:, 0]) & np.isnan(X[:, -1])
    empty[empty] = np.isnan(X[empty]).all(axis=1)
    return empty


def _by_runs(function: Callable[[FloatArray], Result], X: FloatArray) -> list[Result]:
    if X.size <= _RUN_CELLS:
        return [function(X)]
    runs = np.array_split(X, min(len(X), 1 + X.size // _RUN_CELLS))
    return thread_map(function, runs, 1e-9 * X.size)
