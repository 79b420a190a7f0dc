"""The covariance behind a portfolio: fitted or given, with its means and notes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from sigmahat._core.base import estimate_with
from sigmahat._core.table import check_fixed_columns
from sigmahat._core.tuning import N_FOLDS
from sigmahat._data.labels import Labels, read_array
from sigmahat._data.returns import per_asset
from sigmahat._support.checks import check_integer, check_observed, within
from sigmahat._support.notes import Note
from sigmahat._support.parallel import allowing_threads
from sigmahat._support.types import FloatArray, TableLike
from sigmahat.estimators.given import is_given, learns_from_rows, read_covariance
from sigmahat.exceptions import InputError, LabelError, ParameterError
from sigmahat.matrix.moments import centre
from sigmahat.portfolio.held_out import CrossValidation
from sigmahat.portfolio.history import History
from sigmahat.portfolio.universe import Snapshot, Universe
from sigmahat.portfolio.walking import Walker, WalkForward, walks
from sigmahat.portfolio.weights import Bounds, least_risk, least_risk_at

_NO_FORECAST = Note(
    "no_forecast",
    "A given covariance cannot be refitted, so there is no forecast of risk, and "
    "in_sample_risk is too low if the matrix was estimated. For a forecast, pass "
    "the returns and an estimator.",
)


@dataclass(frozen=True, eq=False)
class RiskModel:
    """The covariance of the assets that can be held, and a way to check its risks."""

    snapshot: Snapshot
    labels: Labels
    history: History | None = None
    validation: CrossValidation | WalkForward | None = None
    # A backtest warns once, not at every rebalancing.
    warns: bool = True
    n_jobs: int | None = None  # for the refits, which are made late

    @classmethod
    def of(
        cls,
        returns: TableLike,
        estimator: Any,
        factors: TableLike = None,
        n_folds: int = N_FOLDS,
        n_jobs: int | None = None,
    ) -> Self:
        """Fit `estimator` to `returns`, or take it as the covariance if it is one."""
        check_integer("n_folds", n_folds, minimum=2)
        if isinstance(estimator, cls):  # from a backtest, which has made the fit
            return estimator
        if is_given(estimator):
            return cls.given(returns, estimator)
        history = History.read(returns, factors)
        estimator, X = history.estimator(estimator), history.sample.values
        with history.labels.naming_errors(), allowing_threads(n_jobs):
            if not walks(estimator):
                model = cls.fitted(history, estimator, Universe.of(X), n_folds)
            else:
                walker = Walker(estimator, X)
                walker.advance(len(X))
                universe = Universe.of(walker.returns, None, walker.riskless)
                model = cls.walked(history, walker, universe)
        return replace(model, n_jobs=n_jobs)

    @classmethod
    def walked(cls, history: History, walker: Walker, universe: Universe) -> Self:
        """Take the forecast of a `walker` that has passed through the history."""
        universe.check()
        snapshot, X = walker.snapshot(universe), history.sample.values
        estimator = clone(walker.model)
        steady = any(note.kind == "steady" for note in snapshot.notes)
        validation = WalkForward(estimator, X, walker.returns, snapshot.assets, steady)
        return cls(snapshot, history.labels, history, validation)

    @classmethod
    def fitted(
        cls,
        history: History,
        estimator: Any,
        universe: Universe,
        n_folds: int = N_FOLDS,
    ) -> Self:
        """Fit an estimator that ignores time to the risky assets of a universe."""
        p = history.sample.values.shape[1]
        if not learns_from_rows(estimator):
            check_fixed_columns(estimator, history.labels)
            estimate = estimate_with(estimator, history.sample)
            notes = (*estimate.notes, _NO_FORECAST)
            whole = np.arange(p), p, estimate.scatter, estimate.location
            return cls(Snapshot(*whole, notes), history.labels, history)
        universe.check()
        if not len(universe.risky):
            return cls(universe.snapshot(None), history.labels, history)
        sample = history.sample.with_values(universe.returns).columns(universe.risky)
        with within(None, universe.risky):
            estimate = estimate_with(estimator, sample)
        scatter, pulled = universe.pulled_to_peers(estimate.scatter)
        snapshot = universe.snapshot(scatter, estimate.location)
        fitting = tuple(note.within(None, universe.risky) for note in estimate.notes)
        return cls(
            replace(snapshot, notes=snapshot.notes + fitting + pulled),
            history.labels,
            history,
            CrossValidation(estimator, universe, sample, estimate, n_folds),
        )

    @classmethod
    def given(
        cls, returns: TableLike, covariance: Any, invertible: bool = True
    ) -> Self:
        """Take a matrix as it is, for all the columns of any `returns`."""
        history, labels, means = None, Labels(), None
        if returns is not None:
            history = History.read(returns)
            labels = history.labels
            with labels.naming_errors():
                check_observed(history.sample.values)
            means = centre(history.sample.values)[1]
        size = None if means is None else len(means)
        scatter, labels, notes = read_covariance(covariance, labels, size, invertible)
        p, notes = scatter.size, (*notes, _NO_FORECAST)
        return cls(Snapshot(np.arange(p), p, scatter, means, notes), labels, history)

    @property
    def notes(self) -> tuple[Note, ...]:
        return (self.history.notes if self.history else ()) + self.snapshot.notes

    def expecting(self, expected_returns: Any) -> tuple[Self, FloatArray]:
        """Return the model with these means, if any are given, and its means."""
        snapshot = self.snapshot
        if expected_returns is None:
            if snapshot.means is None:
                raise InputError("Pass returns, or expected_returns.")
            return self, snapshot.means
        name, p = "expected_returns", snapshot.n_columns
        given = per_asset(name, expected_returns, self.labels, p, absent=np.nan)
        means = read_array(given)[0][snapshot.assets]
        if len(lacking := snapshot.assets[np.isnan(means)]):
            with self.labels.naming_errors():
                raise LabelError(
                    "No expected return is given for {columns}.", columns=lacking
                )
        return replace(self, snapshot=replace(snapshot, means=means)), means

    def forecast(self, target: float | None, bounds: Bounds, seeming: float) -> float:
        """Return the risk to expect of optimal weights, given their `seeming` risk."""
        if _NO_FORECAST in self.snapshot.notes:
            raise ParameterError(_NO_FORECAST)
        if self.validation is None or not seeming:  # only cash is held
            return seeming
        with self.labels.naming_errors(), allowing_threads(self.n_jobs):
            optimise = partial(self._reoptimise, target, bounds)
            return self.validation.risk(optimise, seeming)

    def _reoptimise(
        self, target: float | None, bounds: Bounds, other: Snapshot
    ) -> FloatArray:
        """Seek the same goal under another fit, or the nearest that it allows."""
        bounds = replace(bounds, high=max(bounds.high, 1 / len(other.assets)))
        with within(None, other.assets):
            if target is None or self.snapshot.means is None:
                return least_risk(other.scatter, bounds)
            means = self.snapshot.spread(self.snapshot.means)[other.assets]
            target = float(np.clip(target, *bounds.reach(means)))
            return least_risk_at(other.scatter, means, target, bounds)
