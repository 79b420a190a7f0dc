"""What the estimators that search for a majority of good rows have in common."""

import math
from dataclasses import replace

import numpy as np

from sigmahat._core.base import CovarianceEstimator, Footprint
from sigmahat._core.ranges import within_range
from sigmahat._core.sample import Sample
from sigmahat._kernels.jit import plain
from sigmahat._support.checks import (
    check_integer,
    check_number,
    check_random_state,
    check_rows,
)
from sigmahat._support.notes import Note
from sigmahat._support.types import BoolArray, FloatArray, Seed
from sigmahat.estimators.robust.ellipsoid import Ellipsoid
from sigmahat.estimators.robust.exact_fit import check_ties, exact_fit
from sigmahat.estimators.robust.reweighting import (
    SubsetFit,
    fit_subset,
    match_median,
    raw_and_final,
    reweight,
)
from sigmahat.matrix import Dense, Estimate
from sigmahat.matrix.cholesky import Cholesky

FOR_FEW_ROWS = "MRCD and Auto are robust, and work with more columns than rows."


class HighBreakdownEstimator(CovarianceEstimator):
    """A raw fit that a subclass searches for, then a refit on the rows near it.

    Attributes
    ----------
    support_ : ndarray of bool, shape (n,)
        The rows that `location_` and `covariance_` rest on.
    raw_location_, raw_covariance_, raw_support_ : ndarray
        The same before the refit. The covariance is consistent at the normal.
    objective_ : float or None
        What the search minimised; None for an exact fit.
    exact_fit_ : ExactFit or None
        The hyperplane, if the raw fit is singular, with the rows on it.
    """

    _accepts_gaps = False
    _accepts_huge = True
    _footprint = Footprint(tables=3)

    def __init__(
        self,
        support_fraction: float | None = None,
        random_state: Seed = 0,
        *,
        n_starts: int | None = None,
    ) -> None:
        self.support_fraction = support_fraction
        self.random_state = random_state
        self.n_starts = n_starts

    def _search(
        self, X: FloatArray, h: int, rng: np.random.Generator
    ) -> tuple[SubsetFit, float]:
        """Return the raw fit, which may be singular, and its objective."""
        raise NotImplementedError

    def _refit(self, X: FloatArray, raw: SubsetFit) -> SubsetFit:
        return reweight(X, distances_from(raw, X))

    def _subset_size(self, X: FloatArray) -> int:
        n, p = X.shape
        return max((n + p + 1) // 2, rows_in(self.support_fraction, n))

    def _count_starts(self, X: FloatArray) -> int:
        if self.n_starts is not None:
            return check_integer("n_starts", self.n_starts, minimum=1)
        # Among 100 columns, even a tenth of outliers leaves one random start in 40,000
        # clean, and each costs O(p³). The starts that cut off groups do the work.
        return round(np.clip(500 * (100 / X.shape[1]) ** 3, 64, 500))

    def _check_table(self, X: FloatArray) -> None:
        check_rows(X, X.shape[1] + 2, type(self).__name__, FOR_FEW_ROWS)
        super()._check_table(X)

    def _estimate(self, sample: Sample) -> Estimate:
        X, who = plain(sample.values), type(self).__name__
        (n, p), h = X.shape, self._subset_size(X)
        self._count_starts(X)  # checked even if the search draws none
        check_ties(X, h, who)
        raw, objective = self._search(X, h, check_random_state(self.random_state))
        if Cholesky.attempt(raw.covariance) is None:
            return exact_fit(X, raw.support, who)
        final, notes = self._refit(X, raw), _note_few_rows(n, p)
        if Cholesky.attempt(final.covariance) is None:
            notes += (_note_flat_refit(final.support),)
            final = raw
        details = raw_and_final(raw, final) | {
            "objective": objective,
            "exact_fit": None,
        }
        counts = np.full(p, n)
        estimate = Estimate(
            final.location, Dense(final.covariance), counts, notes, details
        )
        return within_range(estimate, sample)


def rows_in(support_fraction: float | None, n: int) -> int:
    """Return the least count that is at least this fraction of n; 0 for None."""
    if support_fraction is None:
        return 0
    fraction = check_number("support_fraction", support_fraction, 0.5, 1)
    return math.ceil(fraction * n * (1 - 1e-14))  # so that h / n gives h back


def distances_from(fit: SubsetFit, X: FloatArray) -> FloatArray:
    """Return each row's squared distance from a fit."""
    return Ellipsoid.around(fit.location, fit.covariance).squared_distances(X)


def fit_to_median(X: FloatArray, subset: BoolArray) -> SubsetFit:
    """Fit to a subset, scaled so that the median distance is that of a normal."""
    fit = fit_subset(X, subset)
    factor = match_median(distances_from(fit, X), X.shape[1])
    return replace(fit, covariance=fit.covariance * factor)


def _note_few_rows(n: int, p: int) -> tuple[Note, ...]:
    if n >= 2 * p:
        return ()
    text = (
        f"With {n} rows of {p} columns, fewer than two per column, the estimate is "
        f"very noisy and resists at most {(n - p - 1) // 2} outlying rows. "
    )
    return (Note("few_rows", text + FOR_FEW_ROWS),)


def _note_flat_refit(support: BoolArray) -> Note:
    return Note(
        "not_reweighted",
        f"Kept the raw estimate: the {np.count_nonzero(support):,} rows near it lie "
        "on a hyperplane, though they are too few for an exact fit.",
        rows=np.flatnonzero(support),
    )
