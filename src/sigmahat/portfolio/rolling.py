"""A backtest, which knows only the past at every date."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigmahat._data.labels import Labels
from sigmahat._support.checks import check_integer, check_number, check_rows
from sigmahat._support.notes import Note, counted
from sigmahat._support.parallel import allowing_threads
from sigmahat._support.types import FloatArray, IntArray, TableLike
from sigmahat.estimators.given import learns_from_rows
from sigmahat.exceptions import InputError, ParameterError
from sigmahat.portfolio.history import History
from sigmahat.portfolio.optimal import min_variance, warn_of
from sigmahat.portfolio.rebalancing import Rule


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """What `backtest` found. Risks are standard deviations per period.

    Attributes
    ----------
    returns : Series or ndarray
        The portfolio's return in each period after the first window, less costs.
    weights : frame or ndarray of shape (rebalancings, p)
    starts : ndarray of int
        The first row for which each set of weights was held.
    volatility : float
        The standard deviation of `returns`.
    turnover : float
        The mean, over rebalancings after the first, of the summed absolute changes
        in weight.
    forecasts, in_sample_risks : ndarray or None
        Each rebalancing's `Portfolio.risk` (None with ``forecast=False``) and
        `Portfolio.in_sample_risk`. A strategy that gives plain weights has neither.
    forecast_ratio, in_sample_ratio : float or None
        Their root mean square over `volatility`. An honest forecast gives 1.
    notes : list of Note
    """

    returns: Any
    weights: Any
    starts: IntArray
    volatility: float
    turnover: float
    forecasts: FloatArray | None
    in_sample_risks: FloatArray | None
    forecast_ratio: float | None
    in_sample_ratio: float | None
    notes: list[Note]

    def __repr__(self) -> str:
        ratios = {"Forecast": self.forecast_ratio, "In-sample": self.in_sample_ratio}
        lines = [
            f"Backtest of {counted(len(self.returns), 'period')}, with "
            f"{counted(len(self.starts), 'rebalancing')}",
            f"Mean return: {np.asarray(self.returns).mean():.4g} per period",
            f"Volatility: {self.volatility:.4g} per period",
            f"Turnover: {self.turnover:.3g} per rebalancing",
            *(f"{k} over realised risk: {v:.2f}" for k, v in ratios.items() if v),
        ]
        return "\n".join([*lines, *self.notes])


def backtest(
    returns: TableLike,
    covariance_estimator: Any = None,
    long_only: bool = False,
    *,
    window: int = 252,
    hold: int = 21,
    strategy: Callable[..., Any] = min_variance,
    max_weight: float | None = None,
    cost: float = 0.0,
    min_periods: int | None = None,
    realized: TableLike = None,
    forecast: bool = True,
    factors: TableLike = None,
    n_jobs: int | None = None,
) -> Backtest:
    """Choose weights from the rows so far, keep them for `hold` rows, and repeat.

    The assets that can be held are those that `min_variance` would buy at that date.
    Whether they will survive is not asked: a held asset earns 0 in a period without
    a return. Weights stay constant between rebalancings. `Forecast` passes once
    through the table; any other estimator is fitted six times per rebalancing, or
    once without the forecast of risk.

    Parameters
    ----------
    returns, covariance_estimator, long_only, max_weight, factors
        As for `min_variance`. A given matrix is refused, since it knows the future.
    window : int, default=252
        The rows before the first rebalancing, and the rows that each fit sees. Only
        `Forecast`, which weighs rows by their age itself, sees all the earlier ones.
    hold : int, default=21
    strategy : callable, default=min_variance
        Such as `tangency`, or ``functools.partial(mean_variance, target=0.001)``.
        A function of your own is given the window as an array of the assets that can
        be held, and those of the options above that it takes. It returns a
        `Portfolio`, or weights: by name, for its own columns, or for all.
    cost : float, default=0
        Per unit of turnover, charged at each rebalancing after the first: 0.001 is
        ten basis points of what is bought or sold.
    min_periods : int, optional
        The returns that an asset needs: 21, or half those of a short window.
    realized : table of shape (n, p), optional
        The returns that were earned, if those that are fitted hold recording errors.
    forecast : bool, default=True
        Whether to find `Portfolio.risk` at every rebalancing.
    n_jobs : int, optional

    Returns
    -------
    Backtest

    Examples
    --------
    >>> from sigmahat import LinearShrinkage, simulate
    >>> result = backtest(simulate.market(n_bad_cells=0), LinearShrinkage())
    >>> result.in_sample_ratio < result.forecast_ratio
    True
    """
    history = History.read(returns, factors)
    X, labels = history.sample.values, history.labels
    window = check_integer("window", window, minimum=4)
    hold = check_integer("hold", hold, minimum=1)
    cost = check_number("cost", cost, 0)
    if min_periods is not None:
        check_integer("min_periods", min_periods, minimum=2, maximum=window)
    check_rows(X, window + 2, f"A window of {window}", "Choose a shorter window.")
    if not learns_from_rows(covariance_estimator):
        raise ParameterError(
            "A backtest refits in every window, and a given covariance would know "
            "the future. Pass an estimator."
        )
    earned = X if realized is None else _read_realized(realized, X, labels)

    limits = {"long_only": long_only, "max_weight": max_weight}
    estimator = history.estimator(covariance_estimator)
    rule = Rule(strategy, estimator, limits, window, hold, min_periods, forecast)
    with labels.naming_errors(), allowing_threads(n_jobs):
        choices, notes = rule.follow(history, n_jobs)
    weights = np.array([choice.weights for choice in choices])
    trades = np.abs(np.diff(weights, axis=0)).sum(axis=1)
    in_force = np.arange(len(X) - window) // hold
    outcome, unpaid = _earn(weights[in_force], earned[window:], window)
    outcome[hold::hold] -= cost * trades
    volatility = float(outcome.std(ddof=1))
    leverage = choices[np.abs(weights).sum(axis=1).argmax()].leverage
    warn_of(labels.on(leverage))

    def with_ratio(risks: list[Any]) -> tuple[FloatArray | None, float | None]:
        if None in risks:
            return None, None
        typical = np.sqrt((np.array(risks)[in_force] ** 2).mean())
        return np.array(risks), float(typical / volatility) if volatility else None

    forecasts, forecast_ratio = with_ratio([choice.risk for choice in choices])
    in_sample, in_sample_ratio = with_ratio([c.in_sample_risk for c in choices])
    dates = labels.row_names(np.arange(window, len(X)))
    dated = Labels(dates, labels.columns, labels.backend)
    return Backtest(
        returns=dated.per_row(outcome),
        weights=labels.frame(weights, dates[::hold]) if labels.backend else weights,
        starts=np.arange(window, len(X), hold),
        volatility=volatility,
        turnover=float(trades.sum() / max(len(trades), 1)),
        forecasts=forecasts,
        in_sample_risks=in_sample,
        forecast_ratio=forecast_ratio,
        in_sample_ratio=in_sample_ratio,
        notes=labels.on([*history.notes, *unpaid, *notes, *leverage]),
    )


def _earn(
    weights: FloatArray, returns: FloatArray, first_row: int
) -> tuple[FloatArray, list[Note]]:
    """Return the portfolio's returns, and a note on holdings that had none."""
    empty = np.isnan(returns)
    rows, columns = np.nonzero(empty & (weights != 0))
    note = Note(
        "no_return",
        "Counted a return of 0 for holdings that had none, in {cells}. "
        "Losses on delisting count only if the table has them.",
        rows=rows + first_row,
        columns=columns,
    )
    outcome = np.einsum("tj,tj->t", weights, np.where(empty, 0, returns))
    return outcome, [note] if len(rows) else []


def _read_realized(realized: TableLike, X: FloatArray, labels: Labels) -> FloatArray:
    history = History.read(realized)
    earned = history.sample.values
    history.labels.check_columns(labels)
    if earned.shape != X.shape:
        raise InputError(
            f"realized has shape {earned.shape}, but returns has {X.shape}. "
            "Pass the same periods and assets."
        )
    return earned
