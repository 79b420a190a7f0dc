"""The Gaussian likelihood with an l1 penalty on the covariance."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from sigmahat._base import CovarianceEstimator
from sigmahat._checks import check_integer, check_number
from sigmahat._kernels.covariance_lasso import sweep_columns
from sigmahat._kernels.jit import plain
from sigmahat._types import FloatArray
from sigmahat.exceptions import ConvergenceWarning, SingularError
from sigmahat.matrix import Dense, Estimate
from sigmahat.matrix.cholesky import Cholesky
from sigmahat.notes import Note
from sigmahat.pilot import fit_pilot


class PenalizedCovariance(CovarianceEstimator):
    """A sparse covariance that is positive definite by construction.

    Minimises ``log det Σ + tr(inv(Σ) S) + alpha * sum(abs(Σ[i, j]), i != j)``, S
    being the pilot. The problem is not convex: the result is a stationary point,
    no worse than either S or its diagonal. A sweep takes O(p³) time, so beyond a
    few hundred columns use `Thresholded`.

    Parameters
    ----------
    alpha : float
        The penalty; 0 returns the pilot.
    pilot : covariance estimator, default=None
        Must be positive definite; it also handles empty cells. None means
        `Empirical()`, which needs more rows than columns.
    standardize : bool, default=True
        Make S the correlation matrix, so that units never matter.
    tol : float, default=1e-6
        The largest violation of stationarity, relative to the precision's diagonal.
    max_iter : int, default=1000
        The most sweeps over the columns.

    Attributes
    ----------
    objective_ : float
        On the scale of S.
    n_iter_ : int

    References
    ----------
    Bien and Tibshirani (2011), Biometrika 98, 807-820.
    Wang (2014), Statistics and Computing 24, 521-529.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((200, 4))
    >>> X[:, 1] += X[:, 0]
    >>> np.argwhere(np.triu(PenalizedCovariance(0.3).fit(X).covariance_, 1))
    array([[0, 1]])
    """

    def __init__(
        self,
        alpha: float,
        *,
        pilot: Any = None,
        standardize: bool = True,
        tol: float = 1e-6,
        max_iter: int = 1000,
    ) -> None:
        self.alpha = alpha
        self.pilot = pilot
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter

    def _estimate(self, X: FloatArray) -> Estimate:
        alpha = check_number("alpha", self.alpha, 0)
        tol = check_number("tol", self.tol, 0, ends="()")
        max_iter = check_integer("max_iter", self.max_iter, minimum=1)
        pilot = fit_pilot(self.pilot, X)
        scatter, scales = pilot.standardized(self.standardize)
        try:
            scatter.logdet()
        except SingularError as error:
            raise SingularError(
                f"{error.note.template} Here it goes in as pilot=LinearShrinkage(): "
                "with a singular pilot the penalised likelihood has no minimum.",
                columns=error.note.columns,
                **error.note.facts,
            ) from None
        point, n_iter = _descend(plain(scatter.to_dense()), alpha, tol, max_iter)
        notes = []
        if point.violation > tol:
            text = (
                f"Stopped after {n_iter} sweeps, {point.violation:.2g} from stationary "
                f"where tol is {tol:g}. The result is positive definite. Raise "
                "max_iter, or use a better conditioned pilot such as LinearShrinkage()."
            )
            warnings.warn(text, ConvergenceWarning, stacklevel=3)
            notes.append(Note("convergence", text, violation=point.violation))
        return pilot.with_scatter(
            Dense(point.covariance).scaled(scales),
            *notes,
            objective=point.objective,
            n_iter=n_iter,
        )


class _Point(NamedTuple):
    covariance: FloatArray
    precision: FloatArray
    sandwich: FloatArray  # precision @ S @ precision
    objective: float
    violation: float


def _evaluate(covariance: FloatArray, S: FloatArray, alpha: float) -> _Point:
    factor = Cholesky.of(covariance)
    precision = plain(factor.inverse())
    sandwich = precision @ S @ precision
    penalties = alpha * (1 - np.eye(len(S)))
    objective = (
        factor.logdet() + np.vdot(precision, S) + np.vdot(penalties, np.abs(covariance))
    )
    slope = precision - sandwich + penalties * np.sign(covariance)
    excess = np.abs(slope) - penalties * (covariance == 0)
    units = np.sqrt(precision.diagonal())
    violation = (excess / np.outer(units, units)).max()
    return _Point(covariance, precision, sandwich, float(objective), float(violation))


def _descend(
    S: FloatArray, alpha: float, tol: float, max_iter: int
) -> tuple[_Point, int]:
    starts = [_evaluate(start, S, alpha) for start in (S.copy(), np.diag(S.diagonal()))]
    point = min(starts, key=lambda start: start.objective)
    work = np.empty((4, len(S)))
    for n_iter in range(1, max_iter + 1):  # noqa: B007
        sweep_columns(S, alpha, point.covariance, point.precision, point.sandwich, work)
        point = _evaluate(point.covariance, S, alpha)
        if point.violation <= tol:
            break
    return point, n_iter
