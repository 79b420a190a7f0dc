"""Which cells of a panel are observed, and sums over them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from sigmahat._core.sample import Sample
from sigmahat._kernels import panel as kernels
from sigmahat._kernels.jit import plain
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.matrix.moments import centre, variances

# Sums over runs are differences of running totals, which would lose lighter rows.
_LEAST_WEIGHT = 1e-8


@dataclass(frozen=True, eq=False)
class Pattern:
    """The observed cells of each column, as runs of consecutive rows.

    Column j owns ``bounds[offsets[j]:offsets[j + 1]]``, each a (first, stop) pair.
    """

    n_rows: int
    offsets: IntArray
    bounds: IntArray

    @classmethod
    def of(cls, empty: BoolArray) -> Self:
        """Find the runs in a mask of shape (columns, rows)."""
        p, n = empty.shape
        fenced = np.ones((p, n + 1), bool)
        fenced[:, 1:] = empty
        flat = np.append(fenced, True)
        columns, edges = np.divmod(np.flatnonzero(flat[1:] != flat[:-1]), n + 1)
        offsets = np.searchsorted(columns[::2], np.arange(p + 1))
        return cls(n, offsets, edges.reshape(-1, 2))

    @property
    def n_columns(self) -> int:
        return len(self.offsets) - 1

    @property
    def firsts(self) -> IntArray:
        return self.bounds[self.offsets[:-1], 0]

    @property
    def stops(self) -> IntArray:
        return self.bounds[self.offsets[1:] - 1, 1]

    def by_column(self, left: FloatArray, right: FloatArray) -> FloatArray:
        """Sum outer products of per-row vectors: (a, n) and (b, n) give (a, b, p)."""
        return self._sums(kernels.outer_sums_by_column, left, right, self.n_columns)

    def by_row(self, left: FloatArray, right: FloatArray) -> FloatArray:
        """Sum outer products of per-column vectors: (a, p), (b, p) give (a, b, n)."""
        return self._sums(kernels.outer_sums_by_row, left, right, self.n_rows)

    def count_by_column(self, rows: BoolArray) -> IntArray:
        """Return how many of the chosen rows each column observes."""
        chosen = plain(rows[None])
        return self.by_column(chosen, chosen)[0, 0].astype(np.intp)

    def count_by_row(self, columns: BoolArray) -> IntArray:
        """Return how many of the chosen columns each row observes."""
        chosen = plain(columns[None])
        return self.by_row(chosen, chosen)[0, 0].astype(np.intp)

    def _sums(
        self, add: Callable[..., None], left: FloatArray, right: FloatArray, size: int
    ) -> FloatArray:
        width = len(left) * len(right)
        scratch, sums = np.zeros((self.n_rows + 1, width)), np.empty((width, size))
        add(left, right, self.offsets, self.bounds, scratch, sums)
        return sums.reshape(len(left), len(right), size)


@dataclass(frozen=True, eq=False)
class Panel:
    """Standardised columns, one to a row of `series`, and where they are observed.

    Weights are scaled to add up to the effective number of rows. Each row of the table
    is multiplied by the root of its weight, and so is the `constant` regressor.
    `counts` are the columns' effective rows, and `squares` their sums of squares.
    """

    series: FloatArray
    pattern: Pattern
    counts: FloatArray
    means: FloatArray
    scales: FloatArray
    squares: FloatArray
    constant: FloatArray
    n_effective: float

    @classmethod
    def of(cls, sample: Sample) -> Self:
        """Standardise a sample, whose columns must have two values or more."""
        series = sample.values.T.copy()
        pattern, n = Pattern.of(np.isnan(series)), len(sample)
        if sample.weights is not None:
            weights = np.maximum(sample.weights, _LEAST_WEIGHT * sample.weights.max())
            return cls._weighted(Sample(sample.values, weights), weights, pattern)
        counts = pattern.count_by_column(np.ones(n, bool))
        means, scales = np.empty((2, len(series)))
        anchors = series[np.arange(len(series)), pattern.firsts]
        kernels.standardize_series(series, anchors, counts, means, scales)
        sizes = counts.astype(np.float64)
        return cls(series, pattern, sizes, means, scales, sizes - 1, np.ones(n), n)

    @classmethod
    def _weighted(cls, sample: Sample, weights: FloatArray, pattern: Pattern) -> Self:
        centred, means = centre(sample.values, weights)
        scales, n = np.sqrt(variances(centred, weights)), sample.n_effective
        constant = np.sqrt(weights * (n / weights.sum()))
        series = plain(
            np.nan_to_num(centred / np.where(scales > 0, scales, 1)).T * constant
        )
        squares = np.einsum("jt,jt->j", series, series)
        return cls(series, pattern, sample.counts, means, scales, squares, constant, n)

    def regress(
        self, design: FloatArray, inverses: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Regress each column on the constant and the other rows of `design`.

        Return the coefficients, the explained sums of squares, and the slopes times
        `series`.
        """
        (m, n), p = design.shape, len(self.series)
        runs = self.pattern.offsets, self.pattern.bounds
        results = np.empty((m, p)), np.zeros(p), np.zeros((m - 1, n))
        kernels.regress_series(self.series, *runs, design, inverses, *results)
        return results


def inverted(matrices: FloatArray, ridge: FloatArray | float) -> FloatArray:
    """Return the inverses of a positive definite stack (m, m, n), plus a ridge."""
    inverses = matrices.copy()
    kernels.invert_each(inverses, np.zeros(len(matrices)) + ridge)
    return inverses


def times(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    """Multiply each matrix of a stack (a, b, n) by its vector in (b, n)."""
    return np.einsum("abi,bi->ai", matrices, vectors)
