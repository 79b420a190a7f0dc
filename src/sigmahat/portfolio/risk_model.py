"""The covariance behind a portfolio, and the forecast of optimised weights' risk."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sigmahat._base import estimate_with
from sigmahat._caching import cached_property
from sigmahat._checks import check_integer, check_observed, check_rows, has_gaps
from sigmahat._labels import Labels, read_array
from sigmahat._parallel import parallel_map
from sigmahat._refitting import (
    fit_seconds,
    in_context,
    is_given,
    learns_from_rows,
    read_covariance,
)
from sigmahat._returns import per_asset, read_returns, usable_assets
from sigmahat._tuning import contiguous_folds
from sigmahat._types import FloatArray, IntArray, TableLike
from sigmahat.auto.estimator import Auto
from sigmahat.exceptions import (
    InputError,
    ParameterError,
    SigmahatError,
    TooFewRowsError,
)
from sigmahat.matrix import Estimate, Scatter
from sigmahat.matrix.estimate import count_observed
from sigmahat.matrix.moments import centre
from sigmahat.matrix.observed import complete
from sigmahat.notes import Note
from sigmahat.portfolio.weights import least_risk, least_risk_at

_NO_FORECAST = (
    "A given covariance cannot be refitted, so there is no forecast of risk, and "
    "in_sample_risk is too low if the matrix was estimated. For a forecast, pass "
    "the returns and an estimator."
)
_ENOUGH_RETURNS = 10
_RECENT_PERIODS = 5
_MUCH_RISKIER = 3


@dataclass(frozen=True, eq=False)
class Refit:
    """The fit without one fold, on the `assets` that still have enough returns."""

    assets: IntArray
    scatter: Scatter
    held_out: FloatArray


@dataclass(frozen=True, eq=False)
class RiskModel:
    """A covariance of named assets, with what it takes to fit it again."""

    scatter: Scatter
    labels: Labels
    notes: tuple[Note, ...]
    means: FloatArray | None
    refitter: "Refitter | None"

    @classmethod
    def of(
        cls, returns: TableLike, estimator: Any, n_folds: int, n_jobs: int | None
    ) -> Self:
        """Fit `estimator` to `returns`, or take it as the covariance if it is one."""
        check_integer("n_folds", n_folds, minimum=2)
        if is_given(estimator):
            return cls._given(returns, estimator)
        if returns is None:
            raise InputError("Pass returns, or a matrix as covariance_estimator.")
        X, labels, notes = read_returns(returns)
        if estimator is None:
            estimator = Auto(n_jobs=n_jobs)
        with labels.naming_errors():
            check_observed(X)
            estimate = estimate_with(estimator, X)
        notes += estimate.notes + _delisting_notes(X)
        if not learns_from_rows(estimator):
            notes += (Note("no_forecast", _NO_FORECAST),)
            return cls(estimate.scatter, labels, notes, estimate.location, None)
        refitter = Refitter(estimator, X.copy(), estimate, n_folds, n_jobs)
        return cls(estimate.scatter, labels, notes, estimate.location, refitter)

    @classmethod
    def _given(cls, returns: TableLike, covariance: Any) -> Self:
        caveat = Note("no_forecast", _NO_FORECAST)
        if returns is None:
            scatter, labels, notes = read_covariance(covariance, Labels(), None)
            return cls(scatter, labels, (*notes, caveat), None, None)
        X, labels, doubts = read_returns(returns)
        scatter, labels, notes = read_covariance(covariance, labels, X.shape[1])
        with labels.naming_errors():
            check_observed(X)
        return cls(scatter, labels, (*doubts, *notes, caveat), centre(X)[1], None)

    def expecting(self, expected_returns: Any) -> tuple[Self, FloatArray]:
        """Return the model with these means, if any are given, and its means."""
        if expected_returns is None:
            if self.means is None:
                raise InputError("Pass returns, or expected_returns.")
            return self, self.means
        size, name = self.scatter.size, "expected_returns"
        means = read_array(per_asset(name, expected_returns, self.labels, size))[0]
        if has_gaps(means):
            with self.labels.naming_errors():
                raise InputError(
                    "No expected return is given for {columns}.",
                    columns=np.flatnonzero(np.isnan(means)),
                )
        return replace(self, means=means.copy()), means

    def forecast(self, target: float | None, long_only: bool) -> float:
        """Return the standard deviation, on held-out rows, of the optimal portfolio."""
        if self.refitter is None:
            raise ParameterError(_NO_FORECAST)
        with self.labels.naming_errors():
            outcomes = [
                _tracked_returns(refit, self._reoptimise(refit, target, long_only))
                for refit in self.refitter.refits
            ]
        returns, sizes = np.hstack(outcomes)
        n = np.count_nonzero(sizes)
        if n < 2:
            raise TooFewRowsError(
                "The held-out rows observe too little of the portfolio to forecast "
                "its risk. Supply more rows."
            )
        return float(np.sqrt(returns @ returns / (sizes @ sizes) * n / (n - 1)))

    def doubts(self, weights: FloatArray, risk: float) -> tuple[Note, ...]:
        """Note if the weights were far riskier on the rows as given than as fitted."""
        if self.refitter is None:
            return ()
        gains = np.nan_to_num(self.refitter.returns) * weights
        history = gains.sum(axis=1)
        if history.std() < _MUCH_RISKIER * risk:
            return ()
        row = np.abs(history - np.median(history)).argmax()
        text = (
            f"On the returns as given these weights had a risk of {history.std():.3g}, "
            "most of all through {cells}. The risk figures treat such returns as "
            "errors: if they are real, the portfolio is that much riskier."
        )
        column = np.abs(gains[row]).argmax()
        return (Note("riskier_history", text, rows=[row], columns=[column]),)

    def _reoptimise(
        self, refit: Refit, target: float | None, long_only: bool
    ) -> FloatArray:
        if target is None or self.means is None:
            return least_risk(refit.scatter, long_only)
        means = self.means[refit.assets]
        if long_only or means.min() == means.max():
            target = float(np.clip(target, means.min(), means.max()))
        return least_risk_at(refit.scatter, means, target, long_only)


@dataclass(frozen=True, eq=False)
class Refitter:
    """The fits without each fold, made when first needed."""

    estimator: Any
    returns: FloatArray
    estimate: Estimate
    n_folds: int
    n_jobs: int | None

    @cached_property
    def refits(self) -> list[Refit]:
        estimator, X = self.estimator, self.returns
        if hasattr(estimator, "_for_refits"):
            # A recording error among the held-out returns is no risk of the portfolio.
            estimator, X = estimator._for_refits(X, self.estimate)
        check_rows(X, 2 * self.n_folds, f"A forecast from {self.n_folds} folds")
        return parallel_map(
            _refit,
            contiguous_folds(len(X), self.n_folds),
            estimator,
            X,
            centre(X)[1],
            n_jobs=self.n_jobs,
            seconds=self.n_folds * fit_seconds(*X.shape),
        )


def delisted(X: FloatArray) -> IntArray:
    """Return the columns that have no value in the last few rows."""
    return np.flatnonzero(np.isnan(X[-_RECENT_PERIODS:]).all(axis=0))


def _delisting_notes(X: FloatArray) -> tuple[Note, ...]:
    gone = delisted(X)
    if not len(gone):
        return ()
    text = (
        f"There is no return for {{columns}} in the last {_RECENT_PERIODS} rows. "
        "Leave out what is delisted, or the portfolio may hold it."
    )
    return (Note("delisted", text, columns=gone),)


def _refit(
    estimator: Any, X: FloatArray, means: FloatArray, split: tuple[IntArray, IntArray]
) -> Refit:
    training = X[split[0]]
    enough = np.minimum(_ENOUGH_RETURNS, count_observed(X) // 2)
    assets = np.flatnonzero(usable_assets(training, enough))
    try:
        if not len(assets):
            raise TooFewRowsError("No asset has enough returns. Supply more rows.")
        scatter = estimate_with(estimator, training.take(assets, axis=1)).scatter
        scatter.solve(np.ones(len(assets)))  # factorises here, on this thread
    except SigmahatError as error:
        context = f"The forecast failed to refit on {len(training)} of {len(X)} rows."
        raise in_context(error, context, split[0], assets) from None
    return Refit(assets, scatter, (X[split[1]] - means).take(assets, axis=1))


def _tracked_returns(
    refit: Refit, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the held-out returns, and the size of the position that earned each.

    Where a holding has no return, the row is scored by the mix of observed holdings
    that tracks the portfolio best, whose size is its beta on the portfolio. For
    minimum variance, return over size is that of the row's own safest portfolio.
    With fewer assets that errs towards more risk, even under a poor covariance.
    """
    held = np.flatnonzero(weights)
    X, weights = refit.held_out.take(held, axis=1), weights[held]
    if not has_gaps(X):
        return X @ weights, np.ones(len(X))
    scatter = refit.scatter.marginal(held)
    covariances = scatter @ weights
    seen = np.where(np.isnan(X), np.nan, covariances)
    returns, variances = np.split(complete(scatter, np.vstack([X, seen])) @ weights, 2)
    return returns, variances / (covariances @ weights)
