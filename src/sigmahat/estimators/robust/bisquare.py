"""Tukey's bisquare on squared distances: its weights and its tuning at the normal.

A `limit` is the squared distance at which the weight reaches 0: c² in the papers.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtr


def bisquare_weights(distances: NDArray[Any], limit: Any) -> NDArray[Any]:
    """Return ``max(0, 1 - distances / limit)**2``."""
    return (1 - np.minimum(distances, limit) / limit) ** 2


def limit_for_breakdown(p: int, breakdown: float) -> float:
    """Return the limit at which the mean loss of normal rows is `breakdown`."""
    return _solve(lambda limit: _mean_power(p, limit, 3), 1 - breakdown)


def limit_for_efficiency(p: int, efficiency: float) -> float:
    """Return the limit that gives the shape this efficiency at the normal.

    With weights w it is ``E[w d⁴]² / (p (p + 2) E[w² d⁴])``, and the factor d⁴
    turns the law of d² from χ²(p) into χ²(p + 4).
    """

    def shape_efficiency(limit: float) -> float:
        return _mean_power(p + 4, limit, 2) ** 2 / _mean_power(p + 4, limit, 4)

    return _solve(shape_efficiency, efficiency, least=p)


def _mean_power(df: int, limit: float, power: int) -> float:
    """Return ``E max(0, 1 - x / limit)**power`` for a chi-square x, term by term."""
    total, moment = 0.0, 1.0
    for j in range(power + 1):
        total += math.comb(power, j) * moment * float(chdtr(df + 2 * j, limit))
        moment *= -(df + 2 * j) / limit
    return total


def _solve(rising: Callable[[float], float], target: float, least: float = 1) -> float:
    """Find where a rising function meets `target`, by bisecting the logarithm."""
    low, high = least, 1e15
    for _ in range(60):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if rising(middle) < target else (low, middle)
    return high
