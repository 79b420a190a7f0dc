"""What each cell is expected to be given the rest of its row, and which are suspect."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from sigmahat._kernels.jit import plain
from sigmahat._kernels.marking import mark_rows
from sigmahat._support.caching import cached_property
from sigmahat._support.checks import has_gaps
from sigmahat._support.masks import count_by_row
from sigmahat._support.parallel import thread_map
from sigmahat._support.products import cross_product, elementwise, product, tiles
from sigmahat._support.stored import stored
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.matrix import Estimate, LowRankPlus, Scatter
from sigmahat.matrix.observed import complete
from sigmahat.outliers.rows.model import CLIP, completed

# In a wider row one cell barely affects another, and so many are never out together.
_MOST_COLUMNS, _MOST_TAKEN_OUT = 1000, 128
# Rows are marked in runs that fit the cache, yet repay reading a large precision.
_RUN_CELLS, _LEAST_RUN = 2**17, 64


def few_cells(X: FloatArray) -> IntArray:
    """Return how many cells of each row can be errors: beyond a quarter, the row is."""
    return np.maximum(1, count_by_row(~np.isnan(X)) // 4)


def most_cells(counts: IntArray) -> float:
    """Return how many bad cells a row may hold by chance, given each row's count."""
    usual = float(np.median(counts)) + 0.5
    return usual + 3 * usual**0.5  # three standard deviations of a Poisson count


class Precision(NamedTuple):
    """An inverse: `whole` if it is small, and else ``diag(base) - root @ root.T``."""

    whole: FloatArray
    diagonal: FloatArray
    base: FloatArray = np.empty(0)
    root: FloatArray = np.empty((0, 0))

    @classmethod
    def of(cls, scatter: Scatter) -> Self:
        if not isinstance(scatter, LowRankPlus):
            whole = plain(scatter.dense_inverse())
            return cls(whole, whole.diagonal())
        base = 1 / scatter.residual.diagonal()
        weighted = elementwise(np.multiply, scatter.loadings, base[:, None])
        inner = np.eye(weighted.shape[1]) + product(scatter.loadings.T, weighted)
        root = product(weighted, np.linalg.inv(np.linalg.cholesky(inner)).T)
        diagonal = base - np.vecdot(root, root)
        if scatter.size > _MOST_COLUMNS:
            return cls(np.empty((0, 0)), diagonal, base, root)
        whole = -cross_product(root.T)
        np.fill_diagonal(whole, diagonal)
        return cls(whole, diagonal)

    def times(self, rows: FloatArray) -> FloatArray:
        if self.whole.size:
            return product(rows, self.whole)
        common = product(product(rows, self.root), self.root.T)
        return np.subtract(rows * self.base, common, out=common)

    def pulls(self, centred: FloatArray, inflations: FloatArray) -> FloatArray:
        """Return each fitted row's u: without it, the precision gains u times u'."""
        slopes = self.times(centred)
        sizes = np.vecdot(centred, slopes).clip(1e-300)
        slopes *= np.sqrt((inflations - 1) / sizes)[:, None]
        return slopes


class Marks(NamedTuple):
    """The cells of some rows, in robust units.

    Attributes
    ----------
    marked : ndarray of bool, shape (n, p)
    expected, residuals : ndarray of shape (n, p)
        Given the row's unmarked cells. Residuals are standardised, and NaN if empty.
    rows, slopes : ndarray of shape (n, p)
        Centred, clipped and completed; and times the precision.
    distances, remainders : ndarray of shape (n,)
        Squared: of those rows, and on their unmarked cells.
    """

    marked: BoolArray
    expected: FloatArray
    residuals: FloatArray
    rows: FloatArray
    slopes: FloatArray
    distances: FloatArray
    remainders: FloatArray


@stored("cell_model", fit="p", imputer="p", spreads="p", limits="p", value_limits="p")
@dataclass(frozen=True, eq=False)
class CellModel:
    """A t law of the rows, with `nu` degrees of freedom, and limits for its cells.

    Attributes
    ----------
    fit : Estimate
    imputer : Estimate or None
    nu : float
    spreads : ndarray of shape (p,)
        The scales that the residuals were seen to have; 1 if the law is right.
    limits : ndarray of shape (p,)
        A residual of more spreads than this is suspect.
    value_limits : ndarray of shape (p,)
        A value further than this from the location is suspect until its row shows
        otherwise. Columns that move together could not hide each other then.
    """

    fit: Estimate
    imputer: Estimate | None
    nu: float
    spreads: FloatArray
    limits: FloatArray
    value_limits: FloatArray

    @cached_property
    def precision(self) -> Precision:
        return Precision.of(self.fit.scatter)

    @cached_property
    def deviations(self) -> FloatArray:
        return np.sqrt(self.fit.scatter.diagonal())

    def with_limits(
        self, spreads: FloatArray, limits: FloatArray, value_limits: FloatArray
    ) -> Self:
        model = replace(self, spreads=spreads, limits=limits, value_limits=value_limits)
        vars(model)["precision"] = self.precision
        return model

    def mark(self, Z: FloatArray, pulls: FloatArray | None = None) -> Marks:
        """Judge the cells of rows in robust units. Fitted rows bring their `pulls`."""
        n, p = Z.shape
        marks = Marks(np.empty((n, p), bool), *np.empty((4, n, p)), *np.empty((2, n)))
        columns = self.precision.diagonal, self.deviations, 1 / self.spreads
        figures = np.array([*columns, self.limits, self.value_limits])

        def fill(run: slice) -> None:
            own = None if pulls is None else plain(pulls[run])
            self._fill(Marks._make(part[run] for part in marks), Z[run], own, figures)

        thread_map(fill, tiles(n, max(_RUN_CELLS // p + 1, _LEAST_RUN)), 3e-8 * Z.size)
        return marks

    def _fill(
        self, marks: Marks, Z: FloatArray, pulls: FloatArray | None, figures: FloatArray
    ) -> None:
        marked, expected, residuals, rows, slopes, distances, remainders = marks
        location, p = self.fit.location, Z.shape[1]
        np.subtract(Z.clip(-CLIP, CLIP), location, out=rows)
        if has_gaps(rows):
            rows[:] = (
                completed(Z.clip(-CLIP, CLIP), self.imputer) - location
                if self.imputer
                else complete(self.fit.scatter, rows)
            )
        slopes[:] = self.precision.times(rows)
        if pulls is None:
            pulls = np.zeros((1, p))
        else:
            slopes += pulls * np.vecdot(pulls, rows)[:, None]
        k = min(p, _MOST_TAKEN_OUT) if self.precision.whole.size else 1
        given = plain(Z - location), rows, slopes, self.precision.whole, pulls, figures
        scratch = np.empty(k, np.intp), np.empty((2 * k + 3, p))
        outputs = marked, expected, residuals, remainders
        mark_rows(*given, float(self.nu), *outputs, *scratch)
        expected += location
        np.vecdot(rows, slopes).clip(0, out=distances)
