"""Rows that are the same: copies within a table, and rows that were fitted before."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.matrix.gaps import by_blocks
from sigmahat.outliers.margins import Margins

# No outlier can be told among fewer distinct rows.
LEAST_ROWS = 8


@stored("row_index", hashes="n", positions="n < n")
@dataclass(frozen=True, eq=False)
class RowIndex:
    """The sorted 64-bit hashes of a table's rows, and the row that each came from."""

    hashes: NDArray[np.uint64]
    positions: IntArray

    @classmethod
    def of(cls, X: FloatArray) -> Self:
        hashes = _hash_rows(X)
        order = hashes.argsort()
        return cls(hashes[order], order)

    def find(self, X: FloatArray) -> IntArray:
        """Return each row's position in the table, or -1.

        Given the table itself, rows that are repeated in it keep their own.
        """
        if self.is_of(X):
            return np.arange(len(X))
        hashes = _hash_rows(X)
        at = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        return np.where(self.hashes[at] == hashes, self.positions[at], -1)

    def is_of(self, X: FloatArray) -> bool:
        """Tell whether X is the table itself."""
        if len(X) != len(self.hashes):
            return False
        return np.array_equal(_hash_rows(X)[self.positions], self.hashes)

    def originals(self) -> IntArray:
        """Return for each row the first that is the same as it."""
        starts = np.append(True, self.hashes[1:] != self.hashes[:-1])
        firsts = np.minimum.reduceat(self.positions, np.flatnonzero(starts))
        originals = np.empty_like(self.positions)
        originals[self.positions] = firsts[starts.cumsum() - 1]
        return originals


def without_copies(X: FloatArray, margins: Margins) -> tuple[Margins, IntArray | None]:
    """Return the margins of the distinct rows, and the first that each row equals.

    In a table of counts or answers rows repeat by chance, and those are no copies.
    """
    if 2 * np.count_nonzero(margins.repeating) <= X.shape[1]:
        return margins, None
    originals = RowIndex.of(X).originals()
    counts = np.bincount(originals, minlength=len(X))
    if not LEAST_ROWS <= np.count_nonzero(counts) < len(X):
        return margins, None
    others, commonest = originals != counts.argmax(), X[counts.argmax()]
    shares = np.equal(X, commonest)[others].mean(axis=0)[~np.isnan(commonest)]
    # Columns depend on each other, so each counts for half in the chance of that row.
    if counts.max() < 10 * len(X) * np.sqrt(shares).prod():
        return margins, None
    return Margins.of(X[counts > 0]), originals


def _hash_rows(X: FloatArray) -> NDArray[np.uint64]:
    """Hash each row as a polynomial, modulo 2**64, in its cells' folded bits."""
    powers = np.full(X.shape[1], 0x9E3779B97F4A7C15, np.uint64).cumprod()

    def hashes(rows: slice) -> NDArray[np.uint64]:
        # The least of NaN and infinity is infinity, whatever bits the NaN has.
        bits = np.fmin(X[rows], np.inf).view(np.uint64)
        bits ^= bits >> 32
        return np.einsum("ij,j->i", bits, powers)

    return np.concatenate([powers[:0], *by_blocks(hashes, X)])
