"""Means, moments and sizes that survive large offsets, empty cells and weights."""

import numpy as np

from sigmahat._support.checks import has_gaps
from sigmahat._support.products import elementwise
from sigmahat._support.types import FloatArray
from sigmahat.matrix.gaps import count_empty

_CACHED_CELLS = 2**15


def row_blocks(X: FloatArray) -> list[FloatArray]:
    """Return runs of rows that stay in cache, yet outweigh their p x p product."""
    height = max(_CACHED_CELLS // X.shape[1], 4 * X.shape[1])
    return [X[first : first + height] for first in range(0, len(X), height)]


def sums_of_squares(X: FloatArray) -> FloatArray:
    """Return each column's sum of squares, over its observed cells."""
    sums = np.einsum("ij,ij->j", X, X)
    return np.nansum(X**2, axis=0) if has_gaps(sums) else sums


def centre(
    X: FloatArray, weights: FloatArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """Return a copy of X less its column means, and the means. NaN stays NaN.

    A constant column comes out as exact zeros.
    """
    shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
    means = shares @ X
    # One pass will do unless a cell is empty, or an offset may dwarf the spread.
    heaviest = 0 if weights is None else weights.argmax()
    if (np.abs(X[heaviest] - means) > 1e-4 * np.abs(means)).all():
        return elementwise(np.subtract, X, means), means
    # Subtracting one of a column's own values is exact for values near it, so
    # the mean is then taken of small numbers.
    if has_gaps(X):
        observed = ~np.isnan(X)
        anchor = X[observed.argmax(axis=0), np.arange(X.shape[1])]
        centred = X - anchor
        totals = observed.sum(axis=0) / len(X) if weights is None else shares @ observed
        shift = shares @ np.where(observed, centred, 0.0) / totals
    else:
        anchor = X[heaviest]
        centred = elementwise(np.subtract, X, anchor)
        shift = shares @ centred
    centred -= shift
    return centred, anchor + shift


def covariance_root(
    X: FloatArray, weights: FloatArray | None = None, ddof: int = 1
) -> tuple[FloatArray, FloatArray]:
    """Return Y such that ``Y.T @ Y`` is the covariance of complete rows, and the means.

    It is that of ``np.cov(X.T, aweights=weights, ddof=ddof)``.
    """
    centred, means = centre(X, weights)
    if weights is None:
        centred *= (len(X) - ddof) ** -0.5
    else:
        divisor = weights.sum() * (1 - ddof / effective_size(weights))
        centred *= np.sqrt(weights / divisor)[:, None]
    return centred, means


def variances(centred: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """Return the unbiased variance of each centred column, over its observed cells."""
    counts = effective_counts(centred, weights)
    if weights is None:
        return sums_of_squares(centred) / (counts - 1)
    empty = np.isnan(centred)
    squares = weights @ np.where(empty, 0.0, centred**2)
    return squares / (weights @ ~empty * (1 - 1 / counts))


def effective_size(weights: FloatArray) -> float:
    """Return Kish's effective number of rows, ``sum(w)² / sum(w²)``."""
    return float(weights.sum() ** 2 / (weights @ weights))


def effective_counts(X: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """Return the effective number of rows in which each column has a value."""
    if not has_gaps(X):
        size = len(X) if weights is None else effective_size(weights)
        return np.full(X.shape[1], float(size))
    if weights is None:
        return len(X) - count_empty(X).astype(np.float64)
    observed = 1.0 - np.isnan(X)
    return kish(weights @ observed, weights**2 @ observed)


def kish(sums: FloatArray, squares: FloatArray) -> FloatArray:
    """Return effective sizes from sums of weights and of their squares; 0 for none."""
    return np.divide(sums**2, squares, out=np.zeros_like(sums), where=squares > 0)
