"""Estimators judged in time order: each row by a forecast from earlier rows."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri
from sklearn.base import clone

from sigmahat._core.base import CovarianceEstimator, estimate_with
from sigmahat._data.columns import only, usable_columns
from sigmahat._data.labels import Labels
from sigmahat._data.returns import stale_cells, stale_note
from sigmahat._support.checks import within
from sigmahat._support.notes import Note, counted
from sigmahat._support.parallel import parallel_map
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.exceptions import TooFewRowsError
from sigmahat.forecast.assets import find_splits
from sigmahat.forecast.order import check_order
from sigmahat.matrix import Dense, Estimate
from sigmahat.portfolio.walking import walks
from sigmahat.study.ranking import (
    Comparison,
    Score,
    log_likelihoods,
    marginal,
    rank,
    width_notes,
)
from sigmahat.study.runner import seeded

_FIGURES = ["risk", "bias_equal", "bias_min_variance", "breaches", "seconds"]
_NORMAL_99 = float(ndtri(0.99))
_LEAST_AGE = 60  # values in the window, for a column to be scored
# A score costs a factorisation. Rows are skipped evenly to keep those of an estimator
# within so many operations, about five seconds' worth, while enough rows are left.
_MOST_FLOPS, _ENOUGH_ROWS = 5e10, 100


class _Period(NamedTuple):
    """Rows that are scored after one refit to the `training` rows, on its `columns`."""

    training: IntArray
    columns: IntArray
    rows: IntArray


@dataclass(frozen=True, eq=False)
class _Outcomes:
    """For each scored row, its likelihood and how two portfolios fared.

    The last three arrays have two columns: equal weights, and least variance.
    """

    log_likelihoods: FloatArray
    returns: FloatArray
    means: FloatArray
    deviations: FloatArray
    seconds: float

    @property
    def values_at_risk(self) -> FloatArray:
        return _NORMAL_99 * self.deviations[:, 0] - self.means[:, 0]

    @property
    def by_row(self) -> list[FloatArray]:
        """The likelihoods; then the returns, deviations and risks of equal weights."""
        equal = self.returns[:, 0], self.deviations[:, 0], self.values_at_risk
        return [self.log_likelihoods, *equal]

    def score(self) -> Score:
        biases = np.sqrt((((self.returns - self.means) / self.deviations) ** 2).mean(0))
        breaches = (self.returns[:, 0] < -self.values_at_risk).mean()
        figures = self.returns[:, 1].std(ddof=1), *biases, breaches, self.seconds
        return Score(self.log_likelihoods, figures)


def compare_forward(
    X: FloatArray,
    labels: Labels,
    estimators: dict[str, Any],
    window: int,
    refit_every: int,
    clean: bool,
) -> Comparison:
    """Do the work of ``compare(forward=True)``."""
    check_order(labels)
    scored, notes = _without_errors(X) if clean else (X, [])
    periods = _periods(X, scored, window, refit_every)
    rows = np.concatenate([period.rows for period in periods])
    tasks = [seeded(estimator, 0) for estimator in estimators.values()]
    seconds = len(tasks) * len(rows) * (1e-4 + 1e-10 * X.shape[1] ** 3)
    walked = parallel_map(
        _walk, tasks, X, scored, periods, n_jobs=None, seconds=seconds
    )
    outcomes = dict(zip(estimators, walked, strict=True))
    text = (
        f"Scored {counted(len(rows), 'row')} from {{rows}} on. Estimators that cannot "
        f"be updated were fitted every {counted(refit_every, 'row')} to the last "
        f"{window:,}."
    )
    notes = [Note("forward", text, rows=rows[:1]), *notes, *width_notes(X.shape[1])]
    scores = {
        name: it if isinstance(it, Exception) else it.score()
        for name, it in outcomes.items()
    }
    found = rank(estimators, scores, _FIGURES, labels, notes)
    ranked = {name: outcomes[name] for name in found.table["estimator"]}
    return replace(found, history=_history(ranked, rows, labels))


def _without_errors(X: FloatArray) -> tuple[FloatArray, list[Note]]:
    """Empty what is no return, and leave crashes: they are what must be forecast."""
    splits, stale = np.nonzero(find_splits(X)), stale_cells(X)
    scored = X.copy()
    scored[splits] = scored[stale] = np.nan
    text = f"Did not score {counted(len(splits[0]), 'split')}, in {{cells}}."
    note = Note("not_scored", text, rows=splits[0], columns=splits[1])
    return scored, [*([note] if len(splits[0]) else []), *stale_note(*stale)]


def _periods(
    X: FloatArray, scored: FloatArray, window: int, refit_every: int
) -> list[_Period]:
    n, p = X.shape
    first = min(window, n // 2)
    most = max(_MOST_FLOPS / (p**3 / 3), _ENOUGH_ROWS)
    chosen, periods = np.arange(first, n, math.ceil((n - first) / most)), []
    for start in range(first, n, refit_every):
        training = np.arange(max(start - window, 0), start)
        least = max(min(_LEAST_AGE, len(training) // 2), 2)
        columns = np.flatnonzero(usable_columns(scored[training], least))
        rows = chosen[(chosen >= start) & (chosen < start + refit_every)]
        rows = rows[~np.isnan(scored[np.ix_(rows, columns)]).all(axis=1)]
        if len(rows):
            periods.append(_Period(training, columns, rows))
    if sum(len(period.rows) for period in periods) < 2:
        raise TooFewRowsError(
            "No column has enough varying values before the rows that would be "
            "scored. Supply more rows, oldest first."
        )
    return periods


def _walk(
    X: FloatArray, scored: FloatArray, periods: list[_Period], estimator: Any
) -> _Outcomes | Exception:
    """Score the estimator's forecasts, or return the error that it met."""
    found, seconds, start = [], 0.0, time.perf_counter()
    try:
        for rows, columns, estimate in _forecasts(estimator, X, periods):
            seconds += time.perf_counter() - start
            new = scored[np.ix_(rows, columns)]
            with within(rows, columns):
                # Rows in turn with the same cells share a factorisation.
                changes = np.flatnonzero(np.diff(np.isnan(new), axis=0).any(axis=1))
                found += [
                    _outcomes(estimate, run) for run in np.split(new, changes + 1)
                ]
            start = time.perf_counter()
    except Exception as error:
        return error.with_traceback(None)
    likelihoods, returns, means, deviations = map(
        np.concatenate, zip(*found, strict=True)
    )
    return _Outcomes(likelihoods, returns, means, deviations, seconds)


def _forecasts(
    estimator: Any, X: FloatArray, periods: list[_Period]
) -> Iterator[tuple[IntArray, IntArray, Estimate]]:
    """Yield rows and columns, with their forecast from earlier rows alone."""
    ours = isinstance(estimator, CovarianceEstimator)
    if not (walks(estimator) if ours else hasattr(estimator, "partial_fit")):
        for training, columns, rows in periods:
            with within(training, columns):
                estimate = estimate_with(estimator, only(X[training], columns))
            yield rows, columns, estimate
        return
    model, fed, zeros = clone(estimator, safe=False), 0, np.zeros(X.shape[1])
    for _, columns, rows in periods:
        for row in rows:
            model.partial_fit(X[fed:row].copy())
            fed = row
            if ours:
                estimate = model.estimate_
            else:
                location = np.asarray(getattr(model, "location_", zeros), float)
                estimate = Estimate(location, Dense(np.array(model.covariance_)), zeros)
            yield row[None], columns, marginal(estimate, columns)


def _outcomes(estimate: Estimate, X: FloatArray) -> tuple[FloatArray, ...]:
    """Return the arrays of `_Outcomes` for rows that have the same cells."""
    live = np.flatnonzero(~np.isnan(X[0]))
    estimate, X, ones = marginal(estimate, live), only(X, live), np.ones(len(live))
    weights = np.column_stack([ones, estimate.scatter.solve(ones)])
    weights /= weights.sum(axis=0)
    deviations = np.sqrt((weights * (estimate.scatter @ weights)).sum(axis=0))
    means, each = estimate.location @ weights, np.ones((len(X), 1))
    return log_likelihoods(estimate, X), X @ weights, each * means, each * deviations


def _history(
    outcomes: dict[str, _Outcomes | Exception], rows: IntArray, labels: Labels
) -> Any:
    walked = {name: it for name, it in outcomes.items() if isinstance(it, _Outcomes)}
    if not walked:
        return None
    figures = np.hstack([it.by_row for it in walked.values()])
    keys = ["log_likelihood", "return", "volatility", "value_at_risk"]
    return labels.records(
        {
            "estimator": [name for name in walked for _ in rows],
            "row": np.tile(rows, len(walked)),
            "label": labels.row_names(rows) * len(walked),
            **dict(zip(keys, figures, strict=True)),
        }
    )
