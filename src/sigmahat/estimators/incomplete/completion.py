"""A complete table that stands in for one with gaps, under a factor model."""

import numpy as np

from sigmahat._support.types import FloatArray
from sigmahat.estimators.incomplete.algorithm import Fit
from sigmahat.matrix import LowRankPlus
from sigmahat.matrix.conditional import expect
from sigmahat.matrix.gaps import blocks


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
    scoring, residuals = fit.scatter.solve(B), values - fit.location
    for rows in blocks(*X.shape):
        residuals[rows] -= residuals[rows] @ scoring @ B.T
    squares = np.einsum("i,ij,ij->j", weights, residuals, residuals)
    rounding = 1e-20 * weights.sum() * fit.scatter.diagonal()
    residuals *= np.sqrt(1 + found.covariance / (squares + rounding)) - 1
    values += residuals
    return values
