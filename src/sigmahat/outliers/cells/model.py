"""What each cell is expected to be given the rest of its row, and which are suspect."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from sigmahat._kernels.jit import plain
from sigmahat._kernels.marking import mark_rows
from sigmahat._support.caching import cached_property
from sigmahat._support.checks import has_gaps
from sigmahat._support.masks import count_by_row
from sigmahat._support.stored import stored
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.matrix import Estimate, LowRankPlus
from sigmahat.matrix.observed import complete
from sigmahat.outliers.rows.model import CLIP, completed

# In a wider row one cell barely affects another, and so many are never out together.
_MOST_COLUMNS, _MOST_TAKEN_OUT = 1000, 128


def few_cells(X: FloatArray) -> IntArray:
    """Return how many cells of each row can be errors: beyond a quarter, the row is."""
    return np.maximum(1, count_by_row(~np.isnan(X)) // 4)


def most_cells(counts: IntArray) -> float:
    """Return how many bad cells a row may hold by chance, given each row's count."""
    usual = float(np.median(counts)) + 0.5
    return usual + 3 * usual**0.5  # three standard deviations of a Poisson count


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
    def precision(self) -> tuple[FloatArray, FloatArray]:
        """The inverse of the scatter, if it is small, and its diagonal."""
        scatter = self.fit.scatter
        if not isinstance(scatter, LowRankPlus):
            whole = plain(scatter.dense_inverse())
            return whole, whole.diagonal()
        weighted = scatter.residual.solve(scatter.loadings)
        inner = np.eye(weighted.shape[1]) + scatter.loadings.T @ weighted
        root = weighted @ np.linalg.inv(np.linalg.cholesky(inner)).T
        diagonal = 1 / scatter.residual.diagonal() - np.vecdot(root, root)
        if scatter.size > _MOST_COLUMNS:
            return np.empty((0, 0)), diagonal
        whole = -(root @ root.T)
        np.fill_diagonal(whole, diagonal)
        return whole, diagonal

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
        location, (precision, diagonal) = self.fit.location, self.precision
        rows, values = Z.clip(-CLIP, CLIP), plain(Z - location)
        if self.imputer and has_gaps(rows):
            rows = completed(rows, self.imputer)
        rows = plain(complete(self.fit.scatter, rows - location))
        slopes = (
            rows @ precision if precision.size else self.fit.scatter.solve(rows.T).T
        )
        if pulls is None:
            pulls = np.zeros((1, Z.shape[1]))
        else:
            slopes += pulls * np.vecdot(pulls, rows)[:, None]

        (n, p), k = Z.shape, min(Z.shape[1], _MOST_TAKEN_OUT)
        marked, (expected, residuals) = np.empty((n, p), bool), np.empty((2, n, p))
        columns = diagonal, self.deviations, 1 / self.spreads, self.limits
        figures = np.array([*columns, self.value_limits])
        remainders, scratch = (
            np.empty(n),
            (np.empty(k, np.intp), np.empty((2 * k + 3, p))),
        )
        given = values, rows, plain(slopes), precision, plain(pulls), figures
        mark_rows(
            *given, float(self.nu), marked, expected, residuals, remainders, *scratch
        )
        expected += location
        distances = np.vecdot(rows, slopes).clip(0)
        return Marks(marked, expected, residuals, rows, slopes, distances, remainders)
