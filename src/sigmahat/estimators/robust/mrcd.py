"""The minimum regularised covariance determinant estimator."""

import math

import numpy as np

from sigmahat._core.base import CovarianceEstimator, Footprint
from sigmahat._core.ranges import within_range
from sigmahat._core.sample import Sample
from sigmahat._kernels.jit import plain
from sigmahat._support.checks import check_number
from sigmahat._support.notes import Note
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.estimators.robust.concentration import concentrate
from sigmahat.estimators.robust.deterministic import six_starts
from sigmahat.estimators.robust.high_breakdown import rows_in
from sigmahat.estimators.robust.reweighting import consistency_factor
from sigmahat.matrix import Dense, Diagonal, Estimate, LowRankPlus, Scatter
from sigmahat.matrix.moments import centre
from sigmahat.scale.columns import (
    FURTHEST,
    check_scales,
    location_and_scale,
    median_and_mad,
)

# A start that needs more weight on the identity than both this and the median
# start does probably holds outliers.
_USUAL_ODDS = 0.1 / 0.9


class MRCD(CovarianceEstimator):
    """The MCD for tables with nearly as many columns as rows, or more.

    On columns divided by their Qn scales, it is ``ρ I + (1 - ρ) c S``, where S is
    the covariance (divisor h - 1) of the h rows that minimise its determinant, and
    c the MCD's consistency factor. ρ is just large enough to hold the condition
    number to `max_condition`, and is 0 for well-conditioned data. There are no
    random numbers and no refit. Empty cells are refused. With m the smaller of n
    and p, the cost is O(npm), and a wide result takes O(np) memory.

    Parameters
    ----------
    support_fraction : float from 0.5 to 1, default=0.75
        h / n, rounded up. Up to n - h outlying rows are resisted.
    max_condition : float above 1, default=50

    Attributes
    ----------
    support_, raw_support_ : ndarray of bool, shape (n,)
        Both are the h rows.
    raw_location_, raw_covariance_ : ndarray
        The same as `location_` and `covariance_`.
    shrinkage_ : float
        ρ.

    References
    ----------
    Boudt, Rousseeuw, Vanduffel and Verdonck (2020), Statistics and Computing 30,
    113-128.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((40, 100))
    >>> X[:5] += 3
    >>> sorted(MRCD().fit(X).mahalanobis(X).argsort()[-5:].tolist())
    [0, 1, 2, 3, 4]
    """

    _min_rows = 4
    _accepts_gaps = False
    _accepts_huge = True
    _footprint = Footprint(tables=6)

    def __init__(
        self,
        support_fraction: float | None = 0.75,
        *,
        max_condition: float = 50,
    ) -> None:
        self.support_fraction = support_fraction
        self.max_condition = max_condition

    @property
    def raw_covariance_(self) -> FloatArray:
        return self.covariance_

    def _estimate(self, sample: Sample) -> Estimate:
        X = sample.values
        n, p = X.shape
        limit = check_number("max_condition", self.max_condition, 1, 1e10, ends="(]")
        fraction = 0.75 if self.support_fraction is None else self.support_fraction
        h = rows_in(fraction, n)
        medians, scales, notes = _medians_and_scales(X)
        Z = ((X - medians) / scales).clip(-FURTHEST, FURTHEST)
        subset, odds = mrcd_subset(Z, h, limit)
        shrinkage = odds / (1 + odds)
        centred, location = centre(X[subset])
        weight = consistency_factor(p, h / n) / (h - 1) / (1 + odds)
        loadings, floor = centred.T * math.sqrt(weight), shrinkage * scales**2
        scatter: Scatter = (
            LowRankPlus(loadings, Diagonal(floor))
            if p > h
            else Dense(loadings @ loadings.T + np.diag(floor))
        )
        details = {"support": subset, "raw_support": subset, "shrinkage": shrinkage}
        details["raw_location"] = location
        estimate = Estimate(location, scatter, np.full(p, n), notes, details)
        return within_range(estimate, sample)


def mrcd_subset(Z: FloatArray, h: int, max_condition: float) -> tuple[BoolArray, float]:
    """Return the h rows of a standardised table, and the odds ``ρ / (1 - ρ)``."""
    n, p = Z.shape
    factor = consistency_factor(p, h / n) / (h - 1)
    starts = six_starts(Z, h, "qn")
    needs = np.array([_least_odds(Z[rows], factor, max_condition) for rows in starts])
    usable = needs <= max(_USUAL_ODDS, np.median(needs))
    odds = float(needs[usable].max())
    # The identity looks the same from any rotation, so wide rows can be turned
    # into n columns.
    turned = plain(Z @ np.linalg.qr(Z.T).Q if p > n else Z)
    ridge = odds / factor
    # Exchange steps would find a lower determinant, but with this many columns
    # they find it by trading good rows for a tight group of outliers.
    subsets, logdets = concentrate(turned, starts[usable], exchange=False, ridge=ridge)
    subset = subsets[logdets.argmin()]
    return subset, max(odds, _least_odds(Z[subset], factor, max_condition))


def _medians_and_scales(
    X: FloatArray,
) -> tuple[FloatArray, FloatArray, tuple[Note, ...]]:
    """Return medians and Qn scales, or MADs for columns too tied for Qn."""
    medians, scales = location_and_scale(X, "qn")
    tied = np.flatnonzero(scales == 0)
    if not len(tied):
        return medians, scales, ()
    scales[tied] = median_and_mad(X[:, tied])[1]
    check_scales(X, scales, "robust")
    text = "Ties make the Qn scale 0 in {columns}, so the MAD was used there."
    return medians, scales, (Note("tied_scale", text, columns=tied),)


def _least_odds(rows: FloatArray, factor: float, max_condition: float) -> float:
    """Return the least odds on the identity that meet the condition number."""
    centred = rows - rows.mean(axis=0)
    wide = len(rows) <= rows.shape[1]
    values = np.linalg.eigvalsh(centred @ centred.T if wide else centred.T @ centred)
    excess = factor * (values[-1] - max_condition * (0 if wide else values[0]))
    return max(float(excess), 0.0) / (max_condition - 1)
