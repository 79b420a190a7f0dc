"""Optimal, fully invested weights for a covariance in any form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq

from sigmahat._support.checks import check_number
from sigmahat._support.notes import counted
from sigmahat._support.types import FloatArray
from sigmahat.exceptions import InfeasibleError, SingularError
from sigmahat.matrix import Scatter
from sigmahat.portfolio.descent import descend, nearest
from sigmahat.portfolio.quadratic import Program

# How far weights may miss a constraint, as a share of their gross size.
_TOLERANCE = 1e-9
# Brackets near a guess keep the same bounds binding, so each takes a solve or two.
_WIDENING = np.array([1.02, 1.3, 4.0])


@dataclass(frozen=True)
class Bounds:
    """The least and the greatest weight of an asset."""

    low: float
    high: float

    @classmethod
    def of(cls, long_only: bool, max_weight: float | None) -> Self:
        high = np.inf
        if max_weight is not None:
            high = check_number("max_weight", max_weight, 0, ends="()")
        return cls(0.0 if long_only else -high, high)

    def filled(self, preference: FloatArray, shorting: bool = False) -> FloatArray:
        """Return weights that go to the preferred assets first, up to the cap."""
        p, low = len(preference), self.low if shorting else 0.0
        if p * self.high < 1 - 1e-12:
            raise InfeasibleError(
                f"With at most {self.high:.4g} in each of {counted(p, 'asset')} that "
                f"can be held, the weights cannot sum to 1. Raise max_weight to "
                f"{1 / p:.4g} or more."
            )
        budget = 1 - p * low
        room = min(self.high - low, budget)
        weights = np.empty(p)
        order = np.argsort(-preference, kind="stable")
        weights[order] = low + (budget - room * np.arange(p)).clip(0, room)
        return weights.clip(self.low, self.high)

    def extremes(self, means: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the weights with the least and the most expected return.

        If shorts have no limit, these are just the worst and the best asset.
        """
        shorting = bool(np.isfinite(self.low))
        return self.filled(-means, shorting), self.filled(means, shorting)

    def reach(self, means: FloatArray) -> tuple[float, float]:
        """Return the least and the most expected return that a portfolio can have."""
        if means.min() == means.max():
            return means[0], means[0]
        if np.isinf(self.low):
            return -np.inf, np.inf
        worst, best = self.extremes(means)
        return float(means @ worst), float(means @ best)


def least_risk(scatter: Scatter, bounds: Bounds) -> FloatArray:
    """Return the weights of least variance."""
    start = bounds.filled(-scatter.diagonal())
    if bounds.low < 0:  # few bounds bind, so the first solve is nearly the answer
        return _invested(scatter, bounds, start)
    start = _descended(scatter, bounds, start, scatter.__matmul__)
    return _invested(scatter, bounds, start, near=True)


def least_risk_at(
    scatter: Scatter, means: FloatArray, target: float, bounds: Bounds
) -> FloatArray:
    """Return the weights of least variance with this expected return."""
    low, high = bounds.reach(means)
    rounding = 1e-13 * np.abs(means).max()
    if not low - rounding <= target <= high + rounding:
        raise InfeasibleError(
            f"No {'long-only ' * (bounds.low == 0)}portfolio has an expected return "
            f"of {target:.4g}: those allowed run from {low:.4g} to {high:.4g} per "
            "period. Choose a target in that range."
        )
    if high - low <= rounding:
        return least_risk(scatter, bounds)
    worst, best = bounds.extremes(means)
    surplus = (means - np.clip(target, low, high)) / np.ptp(means)
    start = worst + (best - worst) * (surplus @ worst) / (surplus @ (worst - best))
    return _invested(scatter, bounds, start.clip(bounds.low, bounds.high), surplus)


def best_ratio(scatter: Scatter, excess: FloatArray, bounds: Bounds) -> FloatArray:
    """Return the weights with the most excess return per unit of risk."""
    capped = np.isfinite(bounds.high)
    best = bounds.extremes(excess)[1]
    if capped and excess @ best > 0:
        return _capped_ratio(scatter, excess, bounds, best)
    if not capped and excess.max() > 0:
        # The ratio ignores scale: fix the excess return, and rescale afterwards.
        row, nothing = excess[None] / excess.max(), np.zeros(len(excess))
        program = Program(scatter, row, np.ones(1), bounds.low, np.inf, nothing)
        weights = program.solve(best)
        if weights.sum() > 0:
            return _checked(weights / weights.sum(), np.ones_like(row), np.ones(1))
    who = (
        "the minimum-variance portfolio"
        if np.isinf(bounds.low)
        else "any portfolio allowed"
    )
    raise InfeasibleError(
        "There is no tangency portfolio: the risk-free rate is no less than the "
        f"expected return of {who}. Both are per period. Lower the rate, supply "
        "other expected returns, or take the minimum-variance portfolio."
    )


def _capped_ratio(
    scatter: Scatter, excess: FloatArray, bounds: Bounds, best: FloatArray
) -> FloatArray:
    """Find the efficient portfolio whose risk tolerance is its variance over its mean.

    That is where the ratio stops rising along the frontier. The search starts from a
    rough ascent of the ratio, and cannot pass the quotient of the `best` earner, as no
    efficient portfolio is riskier.
    """

    def gradient(weights: FloatArray) -> FloatArray:
        risks, mean = scatter @ weights, excess @ weights
        return risks - (weights @ risks / mean if mean > 0 else np.nan) * excess

    def quotient(weights: FloatArray) -> float:
        return float(weights @ (scatter @ weights) / (excess @ weights))

    start = best
    if bounds.low < 0 and (uncapped := scatter.solve(excess)).sum() > 0:
        start = nearest(uncapped / uncapped.sum(), bounds.low, bounds.high)
    start = start if excess @ start > 0 else best
    rough, found = (
        _descended(scatter, bounds, start, gradient),
        dict[float, FloatArray](),
    )

    def efficient(tolerance: float) -> FloatArray:
        if tolerance not in found:
            closest = min(found, key=lambda it: abs(it - tolerance), default=0.0)
            start, reward = found.get(closest, rough), tolerance * excess
            found[tolerance] = _invested(scatter, bounds, start, None, reward, True)
        return found[tolerance]

    def gap(tolerance: float) -> float:
        weights = efficient(tolerance)
        return float(weights @ (scatter @ weights - tolerance * excess))

    guess = quotient(rough)
    if rises := gap(guess) > 0:
        ends = [*guess * _WIDENING, 2 * quotient(best)]
    else:
        ends = [*guess / _WIDENING, 0.0]
    end = next((end for end in ends if (gap(end) > 0) != rises), ends[-1])
    return efficient(brentq(gap, guess, end, xtol=1e-300, rtol=1e-12, maxiter=500))


def _descended(
    scatter: Scatter,
    bounds: Bounds,
    start: FloatArray,
    gradient: Callable[[FloatArray], FloatArray],
) -> FloatArray:
    step = 1 / scatter.diagonal().mean()
    return descend(gradient, start, bounds.low, bounds.high, step)


def _invested(
    scatter: Scatter,
    bounds: Bounds,
    start: FloatArray,
    surplus: FloatArray | None = None,
    reward: FloatArray | None = None,
    near: bool = False,
) -> FloatArray:
    """Solve for weights that sum to 1 and, if it is given, leave no `surplus`."""
    ones = np.ones(len(start))
    rows = np.array([ones] if surplus is None else [ones, surplus])
    sums = np.array([1.0, 0.0])[: len(rows)]
    reward = 0 * ones if reward is None else reward
    program = Program(scatter, rows, sums, bounds.low, bounds.high, reward)
    return _checked(program.solve(start, near), rows, sums)


def _checked(weights: FloatArray, rows: FloatArray, sums: FloatArray) -> FloatArray:
    """Return the weights if they meet their sums; the solver clips them to bounds."""
    sizes = np.abs(weights).sum() * np.abs(rows).max(axis=1)
    if not (
        np.abs(rows @ weights - sums) <= np.minimum(_TOLERANCE * sizes, 1e-4)
    ).all():
        raise SingularError(
            "The covariance is so nearly singular that rounding breaks the weights' "
            "constraints. Drop assets that copy others, or set max_weight."
        )
    return weights
