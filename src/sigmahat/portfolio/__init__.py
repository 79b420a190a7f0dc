"""Optimal portfolios, with a forecast of their risk that allows for the optimising."""

from sigmahat.portfolio.optimal import (
    Portfolio,
    frontier,
    mean_variance,
    min_variance,
    tangency,
)
from sigmahat.portfolio.rolling import Backtest, backtest

__all__ = [
    "Backtest",
    "Portfolio",
    "backtest",
    "frontier",
    "mean_variance",
    "min_variance",
    "tangency",
]
