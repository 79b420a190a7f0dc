"""The weights that a strategy chooses at each date of a backtest."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sigmahat._core.tuning import N_FOLDS
from sigmahat._data.columns import only
from sigmahat._data.labels import Labels
from sigmahat._data.returns import without_stale
from sigmahat._support.checks import within
from sigmahat._support.notes import Note
from sigmahat._support.parallel import parallel_map
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.estimators.given import fit_seconds
from sigmahat.exceptions import EmptyCellsError, InfeasibleError, ParameterError
from sigmahat.portfolio.book import read_weights
from sigmahat.portfolio.cash import is_riskless
from sigmahat.portfolio.history import History
from sigmahat.portfolio.optimal import mean_variance, min_variance, tangency
from sigmahat.portfolio.result import Portfolio
from sigmahat.portfolio.risk_model import RiskModel
from sigmahat.portfolio.universe import Universe
from sigmahat.portfolio.walking import (
    Record,
    Walker,
    checked_risk,
    first_scored_row,
    walks,
)


@dataclass(frozen=True, eq=False)
class Choice:
    """A weight for each column of the table, and what was said of them."""

    weights: FloatArray
    in_sample_risk: float | None = None
    risk: float | None = None
    leverage: tuple[Note, ...] = ()


@dataclass(frozen=True)
class Rule:
    """A strategy with its settings."""

    strategy: Callable[..., Any]
    estimator: Any
    limits: dict[str, Any]
    window: int
    hold: int
    min_periods: int | None
    forecast: bool

    def follow(
        self, history: History, n_jobs: int | None
    ) -> tuple[list[Choice], tuple[Note, ...]]:
        """Return the choice at each rebalancing, and notes on the returns."""
        X = history.sample.values
        notes = without_stale(X)[1]
        if self._is_ours and walks(self.estimator):
            walker = Walker(self.estimator, X)
            return self._walk(history, walker), notes + walker.split_notes
        starts = list(range(self.window, len(X), self.hold))
        fits = len(starts) * (1 + N_FOLDS * self.forecast)
        seconds = fits * fit_seconds(self.window, X.shape[1])
        shared = self, history, is_riskless(X)
        choices = parallel_map(_choose, starts, *shared, n_jobs=n_jobs, seconds=seconds)
        return choices, notes

    def _walk(self, history: History, walker: Walker) -> list[Choice]:
        """Choose from one pass, which starts early so that risks have a record."""
        X, horizon = history.sample.values, self.estimator.horizon
        early = (self.window - first_scored_row(self.window)) // self.hold
        first = self.window - early * self.hold * self.forecast
        record, choices, cash = Record(X, horizon), {}, walker.riskless
        labels = Labels(None, history.labels.columns)
        for start in range(first, len(X), self.hold):
            walker.advance(start)
            universe = Universe.of(walker.returns[:start], self.min_periods, cash)
            try:
                with within(None, None, _preface(0, start)):
                    universe.check()
                    snapshot = walker.snapshot(universe)
                    best = self._optimise(RiskModel(snapshot, labels))
            except (EmptyCellsError, InfeasibleError):
                if start >= self.window:
                    raise
                continue
            rows = range(start, min(start + self.hold, len(X)))
            record.hold(rows, snapshot.assets, best._held, snapshot.scatter)
            if start >= self.window:
                choices[start] = best._weights, best.in_sample_risk, best._leverage
        walker.advance(len(X))
        past = record.gains(walker.returns), record.risks
        return [
            Choice(
                weights,
                risk,
                checked_risk(risk, *past, start, horizon) if self.forecast else None,
                leverage,
            )
            for start, (weights, risk, leverage) in choices.items()
        ]

    @property
    def _is_ours(self) -> bool:
        """Whether the strategy is one of our optimisers, which take a fitted model."""
        function = getattr(self.strategy, "func", self.strategy)
        return function in (min_variance, mean_variance, tangency)

    def _optimise(self, model: RiskModel) -> Portfolio:
        fitted = replace(model, warns=False)
        return self.strategy(None, covariance_estimator=fitted, **self._limits_set)

    def _call(self, past: FloatArray, factors: FloatArray | None) -> Any:
        """Call the user's own strategy, with the options that it takes."""
        wanted = self._limits_set | ({} if factors is None else {"factors": factors})
        options = {"covariance_estimator": self.estimator, "long_only": False}
        options |= {"n_jobs": 1, **wanted}
        taken = inspect.signature(self.strategy).parameters
        if not any(each.kind is each.VAR_KEYWORD for each in taken.values()):
            if ignored := wanted.keys() - taken.keys():
                raise ParameterError(
                    f"The strategy takes no {' or '.join(sorted(ignored))}. Leave "
                    "that out, or give the strategy such an argument."
                )
            options = {name: options[name] for name in options.keys() & taken.keys()}
        return self.strategy(past, **options)

    @property
    def _limits_set(self) -> dict[str, Any]:
        return {
            k: v for k, v in self.limits.items() if v is not None and v is not False
        }


def _choose(rule: Rule, history: History, cash: BoolArray, start: int) -> Choice:
    """Choose the weights to hold from row `start`, from the window before it."""
    first = start - rule.window
    past = history.window(slice(first, start))
    universe = Universe.of(past.sample.values, rule.min_periods, cash)
    with within(np.arange(first, start), None, _preface(first, start)):
        if rule._is_ours:
            best = rule._optimise(RiskModel.fitted(past, rule.estimator, universe))
            risk = best.risk if rule.forecast else None
            return Choice(best._weights, best.in_sample_risk, risk, best._leverage)
        universe.check()
        assets, p = np.union1d(universe.risky, universe.cash), len(cash)
        weights = np.zeros(p)
        with within(None, assets):
            chosen = rule._call(
                only(universe.returns, assets).copy(), past.sample.factors
            )
            if isinstance(chosen, Portfolio):
                weights[assets] = chosen._weights
                risk = chosen.risk if rule.forecast else None
                return Choice(weights, chosen.in_sample_risk, risk)
        named = hasattr(chosen, "items") and past.labels.columns
        if not named and np.shape(chosen) == assets.shape:
            weights[assets] = chosen
            chosen = weights
        return Choice(read_weights("the strategy's weights", chosen, past.labels, p))


def _preface(first: int, start: int) -> str:
    return f"The window of rows {first} to {start - 1} failed."
