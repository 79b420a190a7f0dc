"""The normal and Student t laws, fitted to the observed cells by maximum likelihood."""

import math
import warnings
from functools import partial
from typing import Literal

import numpy as np

from sigmahat._core.base import CovarianceEstimator, Footprint
from sigmahat._core.ranges import within_range
from sigmahat._core.sample import Sample
from sigmahat._support.checks import (
    check_choice,
    check_integer,
    check_number,
    check_varying,
    has_gaps,
)
from sigmahat._support.extremes import widths
from sigmahat._support.notes import Note, counted
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.estimators.incomplete.algorithm import Fit, fit_em
from sigmahat.estimators.incomplete.prior import has_maximum, steadied
from sigmahat.estimators.incomplete.student import LEAST_DF
from sigmahat.estimators.pilot.overlap import note_thin_pairs
from sigmahat.exceptions import ConvergenceWarning, ZeroScaleError
from sigmahat.matrix import Dense, Estimate, Gram
from sigmahat.matrix.moments import covariance_root

# A t law that has shrunk to this share of a typical squared deviation has collapsed.
_COLLAPSED = 1e-10


class _Likelihood(CovarianceEstimator):
    """What `EM` and `StudentT` share. They differ in their degrees of freedom."""

    _accepts_weights = True
    _footprint = Footprint(tables=4, squares=20)
    max_iter: int
    tol: float

    def _df(self) -> float | Literal["auto"]:
        raise NotImplementedError

    def _estimate(self, sample: Sample) -> Estimate:
        return self._maximise(sample, definite=True)

    def _entries(self, sample: Sample) -> Estimate:
        return self._maximise(sample, definite=False)

    def _maximise(self, sample: Sample, definite: bool) -> Estimate:
        X, df = sample.values, self._df()
        check_varying(widths(X))
        least = 0.0 if df == math.inf else _COLLAPSED * _typical_squares(X)
        run = partial(
            fit_em,
            df=df,
            nugget=least / 100,
            max_steps=check_integer("max_iter", self.max_iter, minimum=1),
            tol=check_number("tol", self.tol, 0, ends="(]"),
        )
        if not has_maximum(sample):
            fit, notes = steadied(sample, run, definite)
        elif df == math.inf and not has_gaps(X):
            root, location = covariance_root(X, sample.weights, ddof=0)
            scatter = Dense(root.T @ root) if definite else Gram(root)
            fit, notes = Fit(location, scatter, converged=True), ()
        else:
            fit, notes = run(X, sample.weights), ()
        _check_collapse(fit.scatter.diagonal() < least)
        notes += note_thin_pairs(X)
        if not fit.converged:
            text = (
                f"{type(self).__name__} stopped after {counted(fit.n_steps, 'step')}, "
                "before the likelihood had settled. Raise max_iter."
            )
            warnings.warn(text, ConvergenceWarning, stacklevel=2)
            notes += (Note("convergence", text),)
        details = {"n_iter": fit.n_steps}
        estimate = Estimate(fit.location, fit.scatter, sample.counts, notes, details)
        if df != math.inf:
            estimate = _with_tails(estimate, fit.df, df)
        return within_range(estimate, sample)


class EM(_Likelihood):
    """The normal maximum-likelihood mean and covariance of a table with empty cells.

    Unlike a pairwise estimate, it is unbiased when cells are empty for a reason that
    other columns show (missing at random), and it is never indefinite. It serves as
    the `pilot` of any regulariser. On a tall, complete table it is the sample
    covariance with ``ddof=0``.

    With few complete rows the likelihood has no sound maximum. Unless the table is
    very tall, a factor model then steadies the result, and `notes_` says so. With
    up to 3p rows that model also fills the gaps, and a step costs O(np), not O(np²).

    Parameters
    ----------
    max_iter : int, default=500
        The most steps, each one pass over the incomplete rows.
    tol : float, default=1e-10
        Stop when a step moves -2 log-likelihood by less than this, per cell. The
        estimates then move by about its square root, in standard deviations.
    n_jobs : int, default=None
        Threads for large tables. None uses every core where that pays.

    Attributes
    ----------
    n_iter_ : int
        The steps taken.

    References
    ----------
    Dempster, Laird and Rubin (1977), Journal of the Royal Statistical Society B 39.

    Examples
    --------
    The second column is empty wherever the first is positive, yet its mean is found.

    >>> import numpy as np
    >>> X = np.random.RandomState(0).randn(4000, 2) @ [[1, 0.9], [0, 0.4]] + [0, 5]
    >>> X[X[:, 0] > 0, 1] = np.nan
    >>> print(np.nanmean(X[:, 1]).round(1), EM().fit(X).location_[1].round(1))
    4.3 5.0
    """

    def __init__(
        self, *, max_iter: int = 500, tol: float = 1e-10, n_jobs: int | None = None
    ) -> None:
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs

    def _df(self) -> float:
        return math.inf


class StudentT(_Likelihood):
    """The maximum-likelihood fit of a multivariate t law, for heavy tails.

    A far row is weighted down, so under such tails the correlations are much more
    accurate than the sample's. `covariance_` is the law's covariance: its scale
    matrix times ``df / (df - 2)``. Empty cells and wide tables are treated as in `EM`.

    Parameters
    ----------
    df : float or "auto", default="auto"
        The degrees of freedom, above 2. "auto" finds the likeliest from 2.1 up.
    max_iter, tol, n_jobs
        As in `EM`.

    Attributes
    ----------
    df_ : float
        The degrees of freedom. Thousands mean that the tails are not heavy.
    n_iter_ : int
        The steps taken.

    References
    ----------
    Liu and Rubin (1995), Statistica Sinica 5.

    Examples
    --------
    >>> import numpy as np
    >>> state = np.random.RandomState(0)
    >>> X = state.randn(5000, 3) / np.sqrt(state.chisquare(4, (5000, 1)) / 4)
    >>> model = StudentT().fit(X)
    >>> round(model.df_), model.covariance_.diagonal().round()
    (4, array([2., 2., 2.]))
    """

    def __init__(
        self,
        df: float | Literal["auto"] = "auto",
        *,
        max_iter: int = 500,
        tol: float = 1e-10,
        n_jobs: int | None = None,
    ) -> None:
        self.df = df
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs

    def _df(self) -> float | Literal["auto"]:
        if isinstance(self.df, str):
            check_choice("df", self.df, ["auto"])
            return "auto"
        return check_number("df", self.df, 2, ends="(]")


def _typical_squares(X: FloatArray) -> FloatArray:
    """Return each column's median squared deviation, among those that are not 0."""
    squares = (X - np.nanmedian(X, axis=0)) ** 2
    return np.nanmedian(np.where(squares > 0, squares, np.nan), axis=0)


def _check_collapse(collapsed: BoolArray) -> None:
    if collapsed.any():
        raise ZeroScaleError(
            "Most values are equal in {columns}, so a t law takes the others for "
            "its tail and leaves no variance. Use EM or Auto, or a larger df.",
            columns=np.flatnonzero(collapsed),
        )


def _with_tails(estimate: Estimate, df: float, asked: float | str) -> Estimate:
    """Turn the estimate of a t law's scale matrix into that of its covariance."""
    notes = []
    if asked == "auto" and df == LEAST_DF:
        text = (
            "The tails are too heavy for a covariance to exist, so the degrees of "
            f"freedom were held at {LEAST_DF}. Trust only the correlations."
        )
        notes.append(Note("heavy_tails", text))
    scales = np.full(estimate.scatter.size, math.sqrt(df / (df - 2)))
    scatter = estimate.scatter.scaled(scales)
    return estimate.with_scatter(scatter, *notes, df=df, **estimate.details)
