"""A reconstruction of Obafemi and Oyeyemi's estimator from its description."""

import itertools
import math

import numpy as np

from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.estimators.robust.concentration import concentrate
from sigmahat.estimators.robust.ellipsoid import Ellipsoid, smallest
from sigmahat.estimators.robust.high_breakdown import (
    HighBreakdownEstimator,
    fit_to_median,
)
from sigmahat.estimators.robust.reweighting import SubsetFit
from sigmahat.matrix.cholesky import Cholesky
from sigmahat.scale.columns import standardize_leniently

# Growing by single rows all the way would take time quadratic in n. Larger strides
# take fewer refits to settle in, which concentration steps at the end make up for.
_SINGLY_UP_TO, _GROWTH = 200, 1.25


class ObafemiOyeyemi(HighBreakdownEstimator):
    """An estimator after Obafemi and Oyeyemi, which grows three tight subsets.

    This is a reconstruction: Obafemi (2019) names three optimality criteria on
    eigenvalues, and the paper that defines them could not be obtained. Among
    subsets of p + 1 rows, those with the least arithmetic, harmonic and geometric
    mean eigenvalue are each grown to h rows, by taking the rows nearest to the
    current fit. The one of least determinant wins. It resists large groups of
    outliers less well than `MCD`, which is the one to use.

    Columns are first divided by their MADs, so units do not matter. The raw
    covariance is scaled to put the median squared distance at that of a normal,
    and the refit is on the rows within its 97.5% ellipsoid. Empty cells are
    refused. The cost is O(np² log n).

    Parameters
    ----------
    support_fraction : float from 0.5 to 1, default=None
        h / n, rounded up, but h is never below the default, ``(n + p + 1) // 2``.
    random_state : int, Generator or None, default=0
    n_starts : int, default=None
        How many subsets of p + 1 rows to draw. If there are no more, all are used.
        None is as for `MCD`.

    Attributes
    ----------
    support_, raw_location_, raw_covariance_, raw_support_, objective_, exact_fit_
        As for `MCD`.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((200, 3))
    >>> X[:20] += 10
    >>> int(ObafemiOyeyemi().fit(X).support_[:20].sum())
    0
    """

    def _search(
        self, X: FloatArray, h: int, rng: np.random.Generator
    ) -> tuple[SubsetFit, float]:
        (n, p), count = X.shape, self._count_starts(X)
        if math.comb(n, p + 1) <= count:
            starts = np.array(list(itertools.combinations(range(n), p + 1)))
        else:
            starts = np.array([rng.choice(n, p + 1, False) for _ in range(count)])
        Z = standardize_leniently(X, "mad")
        criteria = np.array([_mean_eigenvalues(Z[rows]) for rows in starts])
        grown = [
            _grow(X, rows, h) for rows in starts[np.unique(criteria.argmin(axis=0))]
        ]
        logdets = [Ellipsoid.of(X, subset).logdet for subset in grown]
        return fit_to_median(X, grown[np.argmin(logdets)]), min(logdets)


def _mean_eigenvalues(rows: FloatArray) -> tuple[float, float, float]:
    """Return what ranks the arithmetic, harmonic and geometric means; inf if flat."""
    centred = rows - rows.sum(axis=0) / len(rows)
    scatter = centred.T @ centred
    factor = Cholesky.attempt(scatter)
    if factor is None:
        return math.inf, math.inf, math.inf
    return scatter.trace(), -factor.inverse().trace(), factor.logdet()


def _grow(X: FloatArray, rows: IntArray, h: int) -> BoolArray:
    """Refit to ever more of the nearest rows, until there are h."""
    subset, size = np.zeros(len(X), bool), len(rows)
    subset[rows] = True
    while size < h:
        size = size + 1 if size < _SINGLY_UP_TO else min(h, int(size * _GROWTH))
        subset = smallest(Ellipsoid.of(X, subset).squared_distances(X), size)
    if h <= _SINGLY_UP_TO:
        return subset
    return concentrate(X, subset[None], exchange=False)[0][0]
