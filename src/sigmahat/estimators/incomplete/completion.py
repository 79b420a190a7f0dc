"""A complete table that stands in for one with gaps, under a factor model."""

import numpy as np

from sigmahat._support.types import FloatArray
from sigmahat.estimators.incomplete.algorithm import Fit
from sigmahat.matrix import LowRankPlus
from sigmahat.matrix.conditional import expect
from sigmahat.matrix.gaps import by_blocks


def complete_rows(X: FloatArray, weights: FloatArray, fit: Fit) -> FloatArray:
    """Return complete rows whose covariance is about that which X would have had.

    Conditional means alone would make a column with few values look quiet and
    predictable. So what the factors leave of its observed cells is scaled up, until
    it holds the variance that the means lack. Unlike a diagonal added afterwards,
    this keeps the correlations of columns whose gaps coincide.
    """
    assert isinstance(fit.scatter, LowRankPlus)
    found = expect(X, fit.location, fit.scatter, weights, distances=False)
    B, values = fit.scatter.loadings, found.values
    scoring, residuals = fit.scatter.solve(B), np.empty_like(values)

    def sum_squares(rows: slice) -> FloatArray:
        part = np.subtract(values[rows], fit.location, out=residuals[rows])
        part -= part @ scoring @ B.T
        return np.einsum("i,ij,ij->j", weights[rows], part, part)

    squares = np.sum(by_blocks(sum_squares, X), axis=0)
    rounding = 1e-20 * weights.sum() * fit.scatter.diagonal()
    stretch = np.sqrt(1 + found.covariance / (squares + rounding)) - 1
    by_blocks(
        lambda rows: np.add(values[rows], residuals[rows] * stretch, values[rows]), X
    )
    return values
