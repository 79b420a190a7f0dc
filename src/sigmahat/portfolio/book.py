"""The risk of positions that are given, not optimised."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from sigmahat._data.columns import only
from sigmahat._data.labels import Labels, read_array
from sigmahat._data.returns import per_asset, without_stale
from sigmahat._support.caching import cached_property
from sigmahat._support.checks import check_integer, check_number, positions
from sigmahat._support.notes import Note, counted
from sigmahat._support.types import FloatArray, TableLike
from sigmahat.estimators.given import is_given
from sigmahat.exceptions import EmptyCellsError, InputError
from sigmahat.portfolio.cash import WithCash, is_constant, is_riskless
from sigmahat.portfolio.common import common_share
from sigmahat.portfolio.held_out import CrossValidation
from sigmahat.portfolio.history import History
from sigmahat.portfolio.result import Holdings
from sigmahat.portfolio.risk_model import RiskModel
from sigmahat.portfolio.tails import tail
from sigmahat.portfolio.universe import Universe
from sigmahat.portfolio.walking import Record, Walker, WalkForward, walks

# Six years of days leave 15 beyond the 99% quantile.
_TAIL_ROWS = 1500
# Forecasts from fewer rows say little of later ones.
_WARM_UP_ROWS = 60
# Positions that add up to more than this are money, or percentages.
_MOST_SHARES = 20


@dataclass(frozen=True, eq=False, repr=False)
class Risk(Holdings):
    """What `risk_of` found, in the unit of the weights.

    `risk` and its parts are standard deviations per period, averaged over the horizon.
    `value_at_risk` and `expected_shortfall` are losses over the whole horizon.

    Attributes
    ----------
    horizon : int
    active : Risk or None
        The same figures for the weights less the benchmark's.
    """

    horizon: int
    active: "Risk | None" = None

    @property
    def risk(self) -> float:
        """The volatility ``sqrt(w' S w)``."""
        return self._risk

    @property
    def yearly_risk(self) -> float | None:
        """`risk` at a yearly rate; None unless the rows are dated."""
        return self._yearly(self.risk)

    @property
    def common_risk(self) -> float:
        """The risk from factors. Its square and `specific_risk`'s add up to `risk`'s.

        The factors are a factor model's own, or else those that a factor analysis
        finds in the covariance.
        """
        return self.risk * self._common_share**0.5

    @property
    def specific_risk(self) -> float:
        """The risk that the factors leave."""
        return self.risk * (1 - self._common_share) ** 0.5

    @property
    def tracking_error(self) -> float | None:
        """The risk of the weights less the benchmark's; None without a benchmark."""
        return self.active.risk if self.active else None

    def value_at_risk(self, level: float = 0.99) -> float:
        """Return the loss over the horizon that is exceeded with chance ``1 - level``.

        It is the risk ahead times a quantile of these weights' last 1,500 returns,
        each divided by the risk that was forecast for it. A loss is positive.
        """
        return self._tail(level)[0]

    def expected_shortfall(self, level: float = 0.99) -> float:
        """Return the mean of the losses beyond the `value_at_risk`."""
        return self._tail(level)[1]

    def history(self) -> Any:
        """Return a frame of the past rows behind the value at risk.

        Its ``return`` is what these weights gained over the horizon from each
        ``row``, and its ``risk`` the standard deviation that was forecast for that.
        """
        gains, risks = self._past
        rows, labels = np.flatnonzero(~np.isnan(gains * risks)), self._model.labels
        past = {
            "row": labels.row_names(rows),
            "return": gains[rows],
            "risk": risks[rows],
        }
        return labels.records(past)

    @property
    def notes(self) -> list[Note]:
        """Everything that was dropped, filled, repaired or chosen."""
        notes = self._model.notes + self._history_notes()
        return self._model.labels.on([n for n in notes if n.kind != "no_forecast"])

    def __repr__(self) -> str:
        positions = counted(int(np.count_nonzero(self._held)), "position")
        return f"<Risk of {positions}: {self.risk:.4g} per period>"

    @property
    def _in_money(self) -> bool:
        return bool(np.abs(self._held).sum() > _MOST_SHARES)

    def _tail(self, level: float) -> tuple[float, float]:
        level = check_number("level", level, 0.5, 1, ends="[)")
        bound, mean = tail(np.divide(*self._past), level, self.horizon)
        scale = self.risk * self.horizon**0.5
        return scale * bound, scale * mean

    @cached_property
    def _past(self) -> tuple[FloatArray, FloatArray]:
        """Each row's gain over the horizon, and the risk that was forecast for it."""
        history, validation = self._model.history, self._model.validation
        if history is None or not self.risk:
            return np.empty(0), np.empty(0)
        X, snapshot = history.sample.values, self._model.snapshot
        record, n = Record(without_stale(X)[0], self.horizon), len(X)
        if isinstance(validation, WalkForward) and not validation.steady:
            columns = np.flatnonzero(~is_riskless(X))
            days = range(max(n - _TAIL_ROWS, min(_WARM_UP_ROWS, n // 2), 1), n)
            weights, model = self._weights[columns], clone(validation.estimator)
            # The record is of the model that gave today's risk.
            model._may_be_steady = False
            for row, forecast in model.walk(only(X, columns), days):
                record.hold(range(row, row + 1), columns, weights, forecast.scatter)
        else:  # every row had today's risk
            rows = range(max(n - _TAIL_ROWS, 0), n)
            record.hold(rows, snapshot.assets, self._held, snapshot.scatter)
        gains = record.gains(X if validation is None else validation.without_errors)
        return gains, record.risks

    @cached_property
    def _common_share(self) -> float:
        model, scatter, weights = self._model, self._model.snapshot.scatter, self._held
        if isinstance(scatter, WithCash):
            weights, scatter = weights[scatter.risky.varying], scatter.risky.inner
        if not weights.any():
            return 0.0
        validation = model.validation
        if isinstance(validation, CrossValidation):
            fit = validation.estimate
            if (residual := fit.details.get("residual")) is not None:
                specific = weights @ (residual @ weights)
                return max(0.0, 1 - specific / (weights @ (fit.scatter @ weights)))
        return common_share(scatter, weights)


def risk_of(
    weights: Any,
    returns: TableLike,
    covariance_estimator: Any = None,
    *,
    benchmark: Any = None,
    horizon: int = 1,
    factors: TableLike = None,
) -> Risk:
    """Return the risk ahead of the positions that you hold.

    Parameters
    ----------
    weights : mapping, Series or sequence
        Shares of capital, or amounts of money; they need not sum to 1. Names are
        matched to the columns, and a column that is not named is not held.
    returns : table of shape (n, p)
        Simple returns in time order. NaN means not listed. It may be None when the
        covariance is given.
    covariance_estimator : estimator, matrix or Scatter, optional
        None means `Forecast`, or `FactorModel` if there are `factors`.
    benchmark : mapping, Series, sequence or label, optional
        Its weights, in the unit of `weights`; or the column that holds its returns,
        which is then held in the amount that `weights` sum to.
    horizon : int, default=1
        The number of rows ahead.
    factors : table of shape (n, k), optional
        Observed factors, for a `FactorModel`.

    Returns
    -------
    Risk

    Examples
    --------
    >>> book = risk_of([3, 4], None, np.eye(2), benchmark=[3, 2])
    >>> book.risk, book.tracking_error, book.risk_contributions
    (5.0, 2.0, array([0.36, 0.64]))
    """
    horizon = check_integer("horizon", horizon, minimum=1)
    if is_given(covariance_estimator):
        model = RiskModel.given(returns, covariance_estimator, invertible=False)
        books = _read_books(weights, benchmark, model.labels, model.snapshot.n_columns)
    else:
        history = History.read(returns, factors)
        estimator, X = history.estimator(covariance_estimator), history.sample.values
        books = _read_books(weights, benchmark, history.labels, X.shape[1])
        with history.labels.naming_errors():
            universe = _covering(X, books.any(axis=0))
            if walks(estimator):
                horizon = horizon if horizon > 1 else estimator.horizon
                estimator = clone(estimator).set_params(horizon=horizon)
                walker = Walker(estimator, X)
                walker.advance(len(X))
                model = RiskModel.walked(history, walker, universe)
            else:
                model = RiskModel.fitted(history, estimator, universe)
    held, *active = books[:, model.snapshot.assets]
    return Risk(model, held, horizon, *(Risk(model, w, horizon) for w in active))


def _read_books(weights: Any, benchmark: Any, labels: Labels, p: int) -> FloatArray:
    """Return the weights and, if there is a benchmark, the weights less its own."""
    held = read_weights("weights", weights, labels, p)
    if benchmark is None:
        return held[None]
    if isinstance(benchmark, str | int):
        column = positions("the returns", labels.column_names(range(p)), [benchmark])
        return np.array([held, held - held.sum() * (np.arange(p) == column)])
    return np.array([held, held - read_weights("benchmark", benchmark, labels, p)])


def read_weights(name: str, given: Any, labels: Labels, p: int) -> FloatArray:
    """Return one weight for each column; one that is not named has none."""
    weights = read_array(per_asset(name, given, labels, p, absent=0, strict=True))[0]
    if len(empty := np.flatnonzero(np.isnan(weights))):
        with labels.naming_errors():
            raise InputError(
                f"There is no number in {name} for {{columns}}. Give one, or 0.",
                columns=empty,
            )
    return weights


def _covering(returns: FloatArray, held: Any) -> Universe:
    """Add what is held though no optimiser would buy it: it is a risk all the same."""
    riskless = is_riskless(returns)
    universe = Universe.of(returns, None, riskless)
    X, known = universe.returns, np.r_[universe.risky, universe.cash]
    doubtful = np.setdiff1d(np.flatnonzero(held), known)
    notes = tuple(note for note in universe.notes if note.kind in ("stale", "cash"))
    if len(doubtful):
        some = X[:, doubtful]
        if len(unknown := doubtful[is_constant(some) | np.isnan(some).all(axis=0)]):
            raise EmptyCellsError(
                "A position's risk needs two different returns, and there are not so "
                "many in {columns}. Supply those of a similar asset in their place.",
                columns=unknown,
            )
        text = (
            "The risk of {columns} rests partly on other assets: there are few "
            "returns, or no recent ones."
        )
        idle_cash = "Took {columns} for cash, with no risk, from few or old returns."
        said = [
            Note("doubtful", text, columns=doubtful[~riskless[doubtful]]),
            Note("cash", idle_cash, columns=doubtful[riskless[doubtful]]),
        ]
        notes += tuple(note for note in said if len(note.columns))
    covered = np.union1d(known, doubtful)
    risky, cash = covered[~riskless[covered]], covered[riskless[covered]]
    return replace(universe, risky=risky, cash=cash, notes=notes)
