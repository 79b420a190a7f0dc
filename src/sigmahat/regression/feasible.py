"""Generalised least squares and seemingly unrelated regressions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sigmahat._data.labels import read_array
from sigmahat._support.checks import check_choice
from sigmahat._support.notes import Note, counted
from sigmahat._support.parallel import allowing_threads
from sigmahat._support.types import FloatArray, TableLike
from sigmahat.auto.blend import Blend
from sigmahat.estimators.given import is_given, learns_from_rows
from sigmahat.exceptions import ParameterError
from sigmahat.matrix import Scatter
from sigmahat.outliers.rows.fit import ROWS_PER_COLUMN
from sigmahat.regression.coefficients import Coefficients
from sigmahat.regression.designs import Design, Pooled, Separate, weighted
from sigmahat.regression.system import System
from sigmahat.regression.weighting import Step, held_out_variances


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Coefficients):
    """A table of `Coefficients`, with the fit behind it. Print it for a summary.

    Attributes
    ----------
    residuals : ndarray
        Shaped like y, and NaN where y or a regressor is.
    scatter : Scatter
        The covariance of the errors, from all periods.
    method : {"two_step", "cross_validated"}
    notes : list of Note
    """

    residuals: FloatArray
    scatter: Scatter
    method: str
    notes: list[Note]

    def __repr__(self) -> str:
        count = counted(int((~np.isnan(self.residuals)).sum()), "observation")
        title = f"Generalised least squares ({self.method}) on {count}"
        return "\n".join([title, super().__repr__(), *self.notes])


def sur(
    y: TableLike,
    X: Any,
    covariance_estimator: Any = None,
    *,
    method: str = "auto",
    n_jobs: int | None = None,
) -> Regression:
    """Fit regressions whose errors are correlated within each period.

    Each equation is fitted by least squares, the covariance across equations is
    estimated from the residuals, and all are refitted together with its inverse as
    weights. There may be more equations than periods. With m coefficients in all,
    the cost is O(n m**2 + m**3). No constant is added.

    Parameters
    ----------
    y : table of shape (n, p)
        One column for each equation. Periods are taken to be independent. A cell
        that is NaN, or whose regressors are, is left out.
    X : sequence or mapping of tables of shape (n, k_j), or array of shape (n, p, k)
        Each equation's regressors; a mapping is matched to y's columns by name. One
        table serves every equation, and then nothing is gained on least squares.
    covariance_estimator : estimator, matrix or Scatter, optional
        None means `Auto` without its cleaning. Residuals are first scaled up for the
        degrees of freedom of their equation. A given matrix is known up to a factor.
    method : {"auto", "two_step", "cross_validated"}, default="auto"
        The textbook's two steps take the estimated covariance for the truth.
        The other method reweights once more, and takes standard errors from periods
        that are held out of the weights, for six more fits. "auto" picks it below ten
        periods per equation, unless the covariance is the sample's or is given.
    n_jobs : int, optional

    Returns
    -------
    Regression
        The coefficients run through each equation in turn.

    References
    ----------
    Zellner (1962), Journal of the American Statistical Association 57(298).

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((40, 80, 1))
    >>> errors = rng.standard_normal((40, 1)) + 0.2 * rng.standard_normal((40, 80))
    >>> sur(2 * X[:, :, 0] + errors, X).estimates[:3].round(1)
    array([2., 2., 2.])
    """
    design = Separate(System.read(y, X))
    return _fit(design, covariance_estimator, method, n_jobs)


def gls(
    y: TableLike,
    X: Any,
    covariance_estimator: Any = None,
    *,
    method: str = "auto",
    n_jobs: int | None = None,
) -> Regression:
    """Fit one set of coefficients to observations whose errors are correlated.

    For a panel y of n periods and p units, this is `sur` with the same coefficients
    in every equation, and takes the same arguments. For a vector y with regressors
    of shape (p, k), nothing can be estimated about the p x p covariance, so it must
    be given. The cost is k solves with the covariance per period, in its own form.

    Returns
    -------
    Regression
        The coefficients with their standard errors, the `residuals` and `scatter`.

    Examples
    --------
    >>> fit = gls([1.0, 2.0, 6.0], np.ones(3), np.diag([1.0, 1.0, 4.0]))
    >>> fit.estimates.round(3)
    array([2.])
    """
    if read_array(y)[0].ndim != 1:
        design = Pooled(System.read(y, X))
        return _fit(design, covariance_estimator, method, n_jobs)
    if not is_given(covariance_estimator):
        raise ParameterError(
            "One vector of errors says nothing about their covariance. Pass the "
            "matrix as covariance_estimator, or y as a table of periods by units."
        )
    design = Pooled(System.of_one_period(y, X))
    fit = _fit(design, covariance_estimator, method, n_jobs)
    return replace(fit, residuals=fit.residuals[0])


def _fit(design: Design, estimator: Any, method: str, n_jobs: int | None) -> Regression:
    check_choice("method", method, ["auto", "two_step", "cross_validated"])
    system = design.system
    tuned = estimator is None
    estimator = Blend() if tuned else estimator
    with system.labels.naming_errors(), allowing_threads(n_jobs):
        step = Step.after(design, *design.least_squares(), estimator)
        method, caveats = _choose(method, estimator, step.scatter, system)
        if method == "two_step":
            variances = step.factor.inverse().diagonal()
        else:
            if tuned:  # once is enough, and it takes most of the time
                estimator = Blend(step.details["weights"])
            # With few periods the weights lean towards the fit whose residuals made
            # them. A second round forgets most of the error of least squares.
            variances = held_out_variances(design, step.residuals, estimator)
            step = Step.after(design, step.coefficients, step.residuals, estimator)
        if is_given(estimator):
            squares = np.nansum(step.residuals * weighted(step.scatter, step.residuals))
            variances = variances * squares / (system.counts.sum() - len(variances))
    return Regression(
        names=design.names,
        estimates=step.coefficients,
        standard_errors=np.sqrt(variances),
        dof=design.dof(by_period=method == "cross_validated"),
        residuals=step.residuals,
        scatter=step.scatter,
        method=method,
        notes=system.labels.on(system.notes + step.notes + caveats),
    )


def _choose(
    method: str, estimator: Any, scatter: Scatter, system: System
) -> tuple[str, tuple[Note, ...]]:
    refits = learns_from_rows(estimator)
    if method == "cross_validated" and not refits:
        raise ParameterError(
            "A given covariance cannot be refitted. Pass an estimator, or "
            "method='two_step'."
        )
    short = refits and len(system.responses) < ROWS_PER_COLUMN * scatter.size
    regularised = scatter.root() is None
    if method == "cross_validated" or (method == "auto" and short and regularised):
        return "cross_validated", ()
    caveat = Note(
        "plug_in",
        f"With fewer than {ROWS_PER_COLUMN} periods per equation, two-step standard "
        "errors can be far too small. The default estimator and method allow for "
        "that.",
    )
    return "two_step", (caveat,) if short else ()
