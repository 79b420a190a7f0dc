"""Nearly optimal weights within bounds, which show the exact solver which ones bind."""

from collections.abc import Callable

import numpy as np

from sigmahat._support.types import FloatArray

# On 450 stocks so many leave the exact solver a handful of solves, in place of dozens.
_STEPS = 20


def descend(
    gradient: Callable[[FloatArray], FloatArray],
    weights: FloatArray,
    low: float,
    high: float,
    step: float,
) -> FloatArray:
    """Take a few projected gradient steps from weights that sum to 1, within bounds.

    After the first, each `step` has the length of Barzilai and Borwein (1988). The
    descent stops before a point whose `gradient` is NaN.
    """
    high, slope = min(high, 1 - (len(weights) - 1) * low), gradient(weights)
    for _ in range(_STEPS):
        moved = nearest(weights - step * slope, low, high)
        change, new_slope = moved - weights, gradient(moved)
        curvature = change @ (new_slope - slope)
        # Beside a riskless asset a step can be so long that rounding breaks the sum.
        if not (curvature > 0 and abs(moved.sum() - 1) < 1e-12):
            break
        weights, slope, step = moved, new_slope, float(change @ change / curvature)
    return weights


def nearest(point: FloatArray, low: float, high: float) -> FloatArray:
    """Shift and clip to weights that sum to 1. The sum is linear between `knots`."""
    knots = np.concatenate([low - point, high - point])
    order = knots.argsort()
    knots, n_free = knots[order], np.where(order < len(point), 1, -1).cumsum()
    sums = len(point) * low + np.append(0, (n_free[:-1] * np.diff(knots)).cumsum())
    return (point + np.interp(1, sums, knots)).clip(low, high)
