"""Least squares for each column of a table, on the rows in which it has values."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sigmahat._support.checks import has_gaps
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.matrix.cholesky import LEAST_PIVOT
from sigmahat.matrix.conditional import outer_rows


@dataclass(frozen=True, eq=False)
class ColumnRegressions:
    """The normal equations of p columns on one design of k regressors.

    Attributes
    ----------
    moments : ndarray of shape (p, k, k)
        The design's cross-product over each column's rows. If no cell is empty
        there is one for all, which broadcasts.
    exposures : ndarray of shape (p, k)
    """

    moments: FloatArray
    exposures: FloatArray

    @classmethod
    def of(
        cls, X: FloatArray, design: FloatArray, weights: FloatArray | None = None
    ) -> Self:
        """Sum over the rows, in O(n p k²) time, or O(n p k) without empty cells."""
        weighted = design if weights is None else design * weights[:, None]
        if not has_gaps(X):
            return cls((weighted.T @ design)[None], X.T @ weighted)
        observed = ~np.isnan(X)
        shares = observed.T if weights is None else observed.T * weights
        moments = observed_cross_products(design, shares)
        return cls(moments, np.where(observed, X, 0.0).T @ weighted)

    def flat(self) -> BoolArray:
        """Tell on which columns' rows regressors of about unit size are collinear."""
        values = np.linalg.eigvalsh(self.moments)
        flat = values[:, 0] <= LEAST_PIVOT * values[:, -1]
        return np.broadcast_to(flat, len(self.exposures))

    def solve(self, ridge: FloatArray | None = None) -> FloatArray:
        """Return the coefficients (p, k), with `ridge` added to the `moments`."""
        moments = self.moments if ridge is None else self.moments + ridge
        if len(moments) == 1:
            return np.asarray(np.linalg.solve(moments[0], self.exposures.T).T, float)
        return np.asarray(
            np.linalg.solve(moments, self.exposures[..., None])[..., 0], float
        )


def observed_cross_products(design: FloatArray, observed: NDArray[Any]) -> FloatArray:
    """Return ``design.T @ diag(w) @ design`` for each row w of `observed`."""
    k, outer = design.shape[1], outer_rows(design, design)
    return (np.asarray(observed, np.float64) @ outer).reshape(len(observed), k, k)
