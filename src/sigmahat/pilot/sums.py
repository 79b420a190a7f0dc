"""Sums over the rows that each pair of columns shares, which add up across parts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigmahat._caching import cached_property
from sigmahat._checks import check_memory, has_gaps
from sigmahat._types import FloatArray


@dataclass(frozen=True, eq=False)
class PairSums:
    """With ``y = x - origin``, entry (i, j) sums over the rows that have both cells.

    `shared` sums 1, `sums` y[i], `squares` y[i]² and `products` y[i] y[j]. While no
    cell is empty, the first three are kept as one column, which broadcasts.
    """

    n_rows: int
    origin: FloatArray
    shared: FloatArray
    sums: FloatArray
    squares: FloatArray
    products: FloatArray

    @classmethod
    def of(cls, X: FloatArray) -> Self:
        """Sum the rows of X, whose columns may be empty."""
        n, p = X.shape
        check_memory(
            8 * 8 * p**2,
            f"Summing over the pairs of {p:,} columns",
            "Use Auto or IncompletePCA",
        )
        # Subtracting one of a column's own values is exact for values near it.
        if not has_gaps(X):
            origin = X[0] + (X - X[0]).mean(axis=0)
            Y = X - origin
            products, sums = Y.T @ Y, Y.sum(axis=0)[:, None]
            squares = products.diagonal()[:, None]
            return cls(n, origin, np.full((1, 1), float(n)), sums, squares, products)
        seen = ~np.isnan(X)
        anchor = np.nan_to_num(X[seen.argmax(axis=0), np.arange(p)])
        origin = anchor + np.nansum(X - anchor, axis=0) / seen.sum(axis=0).clip(1)
        Y, observed = np.where(seen, X - origin, 0.0), seen.astype(np.float64)
        sums, squares = Y.T @ observed, (Y**2).T @ observed
        return cls(n, origin, observed.T @ observed, sums, squares, Y.T @ Y)

    def __add__(self, other: Self) -> Self:
        # Sums about the pooled mean lose no digits, however far the parts lie apart.
        weight = other.counts / (self.counts + other.counts).clip(1)
        origin = self.origin + weight * (other.origin - self.origin)
        sums = map(np.add, self._about(origin), other._about(origin))
        return type(self)(self.n_rows + other.n_rows, origin, *sums)

    @property
    def counts(self) -> FloatArray:
        return self._diagonal(self.shared)

    def means(self) -> FloatArray:
        return self.origin + self._diagonal(self.sums) / self.counts

    @cached_property
    def centred(self) -> FloatArray:
        """The sums of products about each pair's own means; NaN without rows."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.products - self.sums * self.sums.T / self.shared

    def correlations(self) -> FloatArray:
        """Return Pearson's correlations, NaN where they are undefined."""
        with np.errstate(divide="ignore", invalid="ignore"):
            variation = self.squares - self.sums**2 / self.shared
        # What is left of a column that is constant on the shared rows is rounding.
        spread = np.sqrt(np.where(variation > 1e-12 * self.squares, variation, np.nan))
        return (self.centred / (spread * spread.T)).clip(-1, 1)

    def _about(self, origin: FloatArray) -> tuple[FloatArray, ...]:
        move = (self.origin - origin)[:, None]
        halfway = self.sums + move * self.shared / 2
        cross = halfway * move.T
        sums = self.sums + move * self.shared
        squares = self.squares + 2 * move * halfway
        return self.shared, sums, squares, self.products + (cross + cross.T)

    def _diagonal(self, sums: FloatArray) -> FloatArray:
        return np.broadcast_to(sums, self.products.shape).diagonal()
