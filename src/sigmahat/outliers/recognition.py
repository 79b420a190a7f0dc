"""Telling whether a row was in the fitted table, without keeping the table."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sigmahat._types import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class RowIndex:
    """The sorted 64-bit hashes of a table's rows, and the row that each came from."""

    hashes: NDArray[np.uint64]
    positions: IntArray

    @classmethod
    def of(cls, X: FloatArray) -> Self:
        hashes = _hash_rows(X)
        order = np.argsort(hashes, kind="stable")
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
        same_length = len(X) == len(self.hashes)
        return same_length and np.array_equal(
            _hash_rows(X)[self.positions], self.hashes
        )


def _hash_rows(X: FloatArray) -> NDArray[np.uint64]:
    """Hash each row as a polynomial, modulo 2**64, in its cells' folded bits."""
    bits = np.where(np.isnan(X), np.inf, X).view(np.uint64)  # NaN has many patterns
    bits ^= bits >> np.uint64(32)
    return bits @ np.cumprod(np.full(X.shape[1], 0x9E3779B97F4A7C15, np.uint64))
