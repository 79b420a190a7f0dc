"""Patterns of empty cells, and the work that neighbouring rows can share."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from sigmahat._support.masks import count_by_row, positions
from sigmahat._support.parallel import Result, thread_map
from sigmahat._support.types import BoolArray, FloatArray, IntArray

# A block of rows stays in cache, yet outweighs the sums per column that it returns.
_BLOCK_CELLS, _LEAST_BLOCK_ROWS = 2**18, 512
SECONDS_PER_CELL = 1e-8  # of a few passes over a block, to guess if threads pay

# glibc hands back free memory past twice the largest array freed so far (mallopt(3)).
# Until one this large is, each block pays for fresh pages: a third of a first fit.
np.empty(8 * _BLOCK_CELLS)


def blocks(n: int, p: int) -> list[slice]:
    """Return the runs of rows that are worked on at once."""
    height = max(_BLOCK_CELLS // max(p, 1), _LEAST_BLOCK_ROWS)
    return [slice(first, first + height) for first in range(0, n, height)]


def by_blocks(function: Callable[[slice], Result], X: FloatArray) -> list[Result]:
    """Apply `function` to each run of the rows of X, on the threads allowed."""
    return thread_map(function, blocks(*X.shape), SECONDS_PER_CELL * X.size)


def by_columns(function: Callable[[slice], Result], X: FloatArray) -> list[Result]:
    """Apply `function` to each run of the columns of X, on the threads allowed."""
    n, p = X.shape
    # Eight columns fill a line of the cache, but threads need tasks to share.
    width = max(1 + min(p // 8, 7), _BLOCK_CELLS // max(n, 1))
    runs = [slice(first, first + width) for first in range(0, max(p, 1), width)]
    return thread_map(function, runs, SECONDS_PER_CELL * X.size)


def copied(X: FloatArray, rows: IntArray | None = None) -> FloatArray:
    """Return a copy of X, or of some rows. Threads share the cost of fresh memory."""
    copy = np.empty(X.shape if rows is None else (len(rows), X.shape[1]))

    def fill(run: slice) -> None:
        copy[run] = X[run] if rows is None else X.take(rows[run], axis=0)

    by_blocks(fill, copy)
    return copy


def count_empty(X: FloatArray) -> IntArray:
    """Return the number of empty cells in each column."""
    counts = by_blocks(lambda rows: count_by_row(np.isnan(X[rows]).T), X)
    return sum(counts, np.zeros(X.shape[1], np.intp))


def pattern_keys(empty: BoolArray) -> np.ndarray:
    """Return one sortable value per row, equal where the same cells are empty."""
    packed = np.ascontiguousarray(np.packbits(empty, axis=1))
    return packed.view(f"V{packed.shape[1]}").ravel()


def sharing_order(empty: BoolArray) -> IntArray:
    """Order the rows so that neighbours lack much the same cells.

    A panel in time order does so already, and sorting would only spoil it.
    """
    commonest = np.argsort(-empty.sum(axis=0), kind="stable")
    order = np.argsort(pattern_keys(empty[:, commonest]), kind="stable")
    changes = [np.count_nonzero(np.diff(e, axis=0)) for e in (empty[order], empty)]
    return order if changes[0] < changes[1] else np.arange(len(empty))


class Gaps:
    """Sums over empty cells, at the cost of what changes from one row to the next.

    Attributes
    ----------
    empty : ndarray of bool, shape (n, p)
    runs : index of n rows
        The number of the run of equal patterns that each row lies in.
    """

    def __init__(self, empty: BoolArray) -> None:
        self.empty, self._changes = empty, None
        self.runs: IntArray | slice = slice(None)
        changed = empty[1:] != empty[:-1]
        # BLAS multiplies about ten times as fast as a sparse matrix does, and is done
        # with a small block before one is made. Each row is then a run.
        if 10 * np.count_nonzero(changed) + 2**15 < changed.size:
            new = np.append(True, changed.any(axis=1))
            self.runs, self._firsts = np.cumsum(new) - 1, np.flatnonzero(new)
            changes = np.diff(empty[new].view(np.int8), axis=0, prepend=np.int8(0))
            at = positions(changes != 0)
            self._changes = csr_array((changes[at], at), changes.shape, np.float64)

    def sum_by_run(self, per_column: FloatArray) -> FloatArray:
        """Return ``empty @ per_column``, for the first row of each run."""
        if self._changes is None:
            return self.empty @ per_column
        return np.cumsum(self._changes @ per_column, axis=0)

    def sum_by_column(self, per_row: FloatArray) -> FloatArray:
        """Return ``empty.T @ per_row``, summing by parts."""
        if self._changes is None:
            return (per_row.T @ self.empty).T
        to_the_end = np.cumsum(per_row[::-1], axis=0)[::-1]
        return self._changes.T @ to_the_end[self._firsts]
