"""One streaming pass over the tiles of a correlation matrix that is never held."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sigmahat._core.sample import Sample
from sigmahat._kernels.thresholds import Positions, sum_products
from sigmahat._support.caching import cached_property
from sigmahat._support.checks import check_memory, has_gaps
from sigmahat._support.notes import Note
from sigmahat._support.parallel import parallel_map, thread_map
from sigmahat._support.products import tiles
from sigmahat._support.types import BoolArray, Float32Array, FloatArray, Index
from sigmahat.estimators.sparse.pairs import Pairs
from sigmahat.matrix import Scatter
from sigmahat.matrix.moments import kish

# The pairs, the two triangles of the matrix made from them, and working copies.
_BYTES_PER_PAIR = 80


@dataclass(frozen=True, eq=False)
class Scaling:
    """How a threshold C becomes the threshold of one entry.

    ``"adaptive"`` multiplies it by `rate` and by the standard deviation of the
    products whose mean the entry is; ``"correlation"`` by the two standard
    deviations; ``"universal"`` by nothing.
    """

    kind: str
    n_columns: int
    has_factors: bool = False

    def noise(self, n_rows: Any) -> Any:
        """Return the order of the largest error among a column's correlations."""
        return (math.log(max(2, self.n_columns)) / n_rows) ** 0.5

    def rate(self, n_rows: Any) -> Any:
        """Return the noise, and with estimated factors their error too."""
        return self.noise(n_rows) + self.has_factors / math.sqrt(self.n_columns)


@dataclass(frozen=True, eq=False)
class Observed:
    """Which cells of a table have values: a (p, n) array of 0 and 1."""

    cells: Float32Array
    weights: FloatArray | None = None

    @classmethod
    def of(cls, sample: Sample) -> Self | None:
        """Return the pattern of a sample, or None if no cell is empty."""
        if not has_gaps(sample.values):
            return None
        return cls(
            np.ascontiguousarray(~np.isnan(sample.values.T), np.float32), sample.weights
        )

    def marginal(self, columns: Index) -> Self:
        return replace(self, cells=self.cells[columns])

    def shared(self, rows: slice, columns: slice) -> NDArray[Any]:
        """Return the effective number of rows that each pair of one tile shares."""
        left, right = self.cells[rows], self.cells[columns].T
        if self.weights is None:
            return left @ right
        return kish(left * self.weights @ right, left * self.weights**2 @ right)


@dataclass(frozen=True, eq=False)
class Entries(ABC):
    """A covariance as standard deviations and tiles of correlations."""

    scales: FloatArray
    n_samples: float
    scaling: Scaling

    @property
    def size(self) -> int:
        return len(self.scales)

    @property
    def seconds(self) -> float:
        """A rough guess of the time for a pass over all pairs."""
        return 2e-11 * self.size**2 * self.n_samples

    @abstractmethod
    def marginal(self, columns: Index) -> Self:
        """Return the entries of these columns, at the levels they have in the whole."""

    @abstractmethod
    def block(self, rows: slice, columns: slice) -> tuple[FloatArray, FloatArray]:
        """Return the correlations of one tile, and their levels."""

    @abstractmethod
    def _tile(self, rows: slice, columns: slice, threshold: float) -> Pairs:
        """Return at least the pairs of one tile that survive `threshold`."""

    def surviving(self, threshold: float) -> Pairs:
        """Return the pairs that survive `threshold`, in O(n p²) time."""
        strips = tiles(self.size)
        # The longest strip goes first: it tells at once whether the rest will fit.
        last = _scan_strip(self, threshold, strips[-1])
        check_memory(
            _BYTES_PER_PAIR * len(last.rows) * self._strips_worth(strips[-1]),
            f"Keeping the entries above the threshold {threshold:.3g}",
            "Use a higher threshold, or POET if the columns share factors",
        )
        if len(strips) == 1:
            return last
        others = parallel_map(
            _scan_strip,
            strips[-2::-1],
            self,
            threshold,
            seconds=self.seconds,
        )
        return Pairs.joined([*others[::-1], last])

    def _strips_worth(self, strip: slice) -> float:
        """Return how many times more pairs the matrix has than its last strip."""
        return self.size**2 / (self.size**2 - strip.start**2)


@dataclass(frozen=True, eq=False)
class SampleEntries(Entries):
    """Entries that are sums over observations, whose spread can be measured.

    `series` has shape (p, n), and rows of length 1.
    """

    series: FloatArray

    def marginal(self, columns: Index) -> Self:
        return replace(self, scales=self.scales[columns], series=self.series[columns])

    @cached_property
    def single(self) -> tuple[Float32Array, Float32Array]:
        """The series and their squares in single precision."""
        series = self.series.astype(np.float32)
        return series, series * series

    def levels(
        self, sums: NDArray[Any], squares: NDArray[Any], n: float
    ) -> NDArray[Any]:
        """Return the levels of sums of `n` products, given their sums of squares."""
        size = sums * sums
        # Products that never vary, as of two equal columns of signs, would give an
        # entry that no threshold removes: their spread counts as a quarter of it.
        variance = (squares * n - size) * (n / max(1, n - 1))
        variance = np.maximum(variance, size / 16 + np.finfo(sums.dtype).tiny)
        return np.sqrt(size / variance) / self.scaling.rate(n)

    def block(self, rows: slice, columns: slice) -> tuple[FloatArray, FloatArray]:
        left, right = self.series[rows], self.series[columns]
        sums = left @ right.T
        return sums, self.levels(sums, left**2 @ right.T**2, self.n_samples)

    def _tile(self, rows: slice, columns: slice, threshold: float) -> Pairs:
        # Single precision, with a margin for its rounding, finds the few pairs
        # that are worth computing again in double.
        series, squared = self.single
        sums = series[rows] @ series[columns].T
        squares = squared[rows] @ squared[columns].T
        sums *= sums
        squares *= self._screen(threshold)
        i, j = below_diagonal(sums >= squares, rows, columns)
        values, exact_squares = np.empty((2, len(i)))
        sum_products(self.series, i, j, values, exact_squares)
        return Pairs(i, j, values, self.levels(values, exact_squares, self.n_samples))

    def _screen(self, threshold: float) -> float:
        """Return a ratio of squared sum to sum of squares that no survivor is below."""
        n = self.n_samples
        cut = min(threshold * self.scaling.rate(n), 1e9) ** 2 * n / max(1, n - 1)
        return n * max(0.0, 0.999 * math.sqrt(cut / (1 + cut)) - 1e-5) ** 2


@dataclass(frozen=True, eq=False)
class MatrixEntries(Entries):
    """Entries of any `correlation`, with the spread that Gaussian data would give.

    `observed` marks the cells that have values, if any lack one.
    The products of columns i and j have ``excess[i] * excess[j]`` more variance.
    """

    correlation: Scatter
    observed: Observed | None = None
    excess: FloatArray | None = None

    def marginal(self, columns: Index) -> Self:
        return replace(
            self,
            scales=self.scales[columns],
            correlation=self.correlation.marginal(np.arange(self.size)[columns]),
            observed=None if self.observed is None else self.observed.marginal(columns),
            excess=None if self.excess is None else self.excess[columns],
        )

    def block(self, rows: slice, columns: slice) -> tuple[FloatArray, FloatArray]:
        values = self.correlation.block(rows, columns)
        levels = np.abs(values)
        if self.scaling.kind == "universal":
            levels *= np.outer(self.scales[rows], self.scales[columns])
        elif self.scaling.kind == "correlation":
            np.minimum(levels, 1.0, out=levels)
        else:
            rate = self.scaling.rate(self.shared_rows(rows, columns))
            variance = 1 + values**2
            if self.excess is not None:
                variance += np.outer(self.excess[rows], self.excess[columns])
            levels /= np.sqrt(variance) * rate
        return values, levels

    def shared_rows(self, rows: slice, columns: slice) -> Any:
        """Return the observations behind each entry of one tile, at least 1."""
        if self.observed is None:
            return self.n_samples
        return np.maximum(self.observed.shared(rows, columns), 1, dtype=np.float64)

    def _tile(self, rows: slice, columns: slice, threshold: float) -> Pairs:
        values, levels = self.block(rows, columns)
        i, j = below_diagonal(levels > threshold, rows, columns)
        within = i - rows.start, j - columns.start
        return Pairs(i, j, values[within], levels[within])


@dataclass(frozen=True, eq=False)
class Components:
    """Loadings on uncorrelated factors of variance 1, and the residual entries."""

    loadings: FloatArray
    residuals: Entries
    notes: tuple[Note, ...] = ()


def without_factors(
    scatter: Scatter, n_samples: float, scaling: str, observed: Observed | None
) -> Components:
    """Return the components of a scatter that is all residual."""
    scales, how = np.sqrt(scatter.diagonal()), Scaling(scaling, scatter.size)
    entries = entries_of(scatter, scales, n_samples, how, observed)
    return Components(np.empty((scatter.size, 0)), entries)


def entries_of(
    scatter: Scatter,
    scales: FloatArray,
    n_samples: float,
    scaling: Scaling,
    observed: Observed | None = None,
    excess: FloatArray | None = None,
) -> Entries:
    """Return the entries of a scatter with standard deviations `scales`.

    `observed` is the pattern of the table behind it, if that has empty cells.
    """
    root = scatter.root()
    if root is not None and scaling.kind == "adaptive":
        series = np.divide(root.T, scales[:, None], order="C")
        return SampleEntries(scales, n_samples, scaling, series)
    correlation = scatter.scaled(1 / scales)
    return MatrixEntries(scales, n_samples, scaling, correlation, observed, excess)


def below_diagonal(
    chosen: BoolArray, rows: slice, columns: slice
) -> tuple[Positions, Positions]:
    """Return the positions, in the whole matrix, of a tile's chosen entries."""
    if rows == columns:
        chosen &= np.tri(len(chosen), k=-1, dtype=bool)
    flat = np.flatnonzero(chosen).astype(np.int32)
    i = flat // chosen.shape[1]
    return i + rows.start, flat - i * chosen.shape[1] + columns.start


def _scan_strip(entries: Entries, threshold: float, rows: slice) -> Pairs:
    strip = [part for part in tiles(entries.size) if part.start <= rows.start]
    found = thread_map(
        lambda columns: entries._tile(rows, columns, threshold).above(threshold),
        strip,
        entries.seconds / len(strip),
    )
    return Pairs.joined(found)
