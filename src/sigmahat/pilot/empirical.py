"""The sample covariance, pairwise-complete where cells are empty."""

from typing import Any

import numpy as np

from sigmahat._base import CovarianceEstimator, estimate_with
from sigmahat._checks import check_integer, check_memory, has_gaps
from sigmahat._types import FloatArray
from sigmahat.matrix import Dense, Estimate, Gram
from sigmahat.matrix.estimate import count_observed
from sigmahat.matrix.moments import centre
from sigmahat.matrix.repair import repair_estimate
from sigmahat.pilot.overlap import fill_thin_pairs


class Empirical(CovarianceEstimator):
    """The sample covariance.

    With empty cells, each variance uses all of its column, and each correlation
    the rows that the pair shares, as pandas' ``corr`` does. A pair with too few
    shared rows gets the mean correlation, and an indefinite result is repaired;
    `notes_` records both. Complete data are kept as they are, for O(np) memory,
    and have no `precision_` unless n > p.

    Parameters
    ----------
    ddof : int, default=1
        Sums of squares are divided by the count less `ddof`. scikit-learn uses 0.

    Examples
    --------
    >>> Empirical().fit([[0, 1], [2, 5], [4, 3]]).covariance_.round(3)
    array([[4., 2.],
           [2., 4.]])
    """

    def __init__(self, ddof: int = 1) -> None:
        self.ddof = ddof

    def _estimate(self, X: FloatArray) -> Estimate:
        estimate = self._entries(X)
        return repair_estimate(estimate) if has_gaps(X) else estimate

    def _entries(self, X: FloatArray) -> Estimate:
        counts = count_observed(X)
        ddof = check_integer("ddof", self.ddof, minimum=0, maximum=counts.min() - 1)
        centred, means = centre(X)
        if counts.min() == len(X):
            centred /= np.sqrt(len(X) - ddof)
            return Estimate(means, Gram(centred), counts)
        scales = np.sqrt(np.nansum(centred**2, axis=0) / (counts - ddof))
        correlation, shared = _shared_row_correlations(centred)
        notes = fill_thin_pairs(correlation, shared, len(X), scales > 0)
        covariance = correlation * np.outer(scales, scales)
        return Estimate(means, Dense(covariance), counts, notes)


def fit_pilot(pilot: Any, X: FloatArray, *, entries: bool = False) -> Estimate:
    """Fit a regulariser's pilot, as `estimate_with` does; None means `Empirical()`."""
    return estimate_with(Empirical() if pilot is None else pilot, X, entries=entries)


def _shared_row_correlations(centred: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return Pearson's correlations (NaN where undefined) and the shared row counts."""
    p = centred.shape[1]
    check_memory(
        6 * 8 * p**2,
        f"A pairwise-complete covariance of {p:,} columns",
        "Use Auto or IncompletePCA",
    )
    observed = (~np.isnan(centred)).astype(np.float64)
    Y = np.nan_to_num(centred)
    shared, sums, squares = observed.T @ observed, Y.T @ observed, (Y**2).T @ observed
    with np.errstate(divide="ignore", invalid="ignore"):
        variation = squares - sums**2 / shared
        # What is left of a column that is constant on the shared rows is rounding.
        spread = np.sqrt(np.where(variation > 1e-12 * squares, variation, np.nan))
        correlation = (Y.T @ Y - sums * sums.T / shared) / (spread * spread.T)
    return correlation.clip(-1, 1), shared
