"""Starts that cut off a distant group of rows, however large it is.

A random start of p + 1 rows is clean with probability ``(1 - share)**(p + 1)``:
one in 45,000 for a 40% group in 20 columns. But such a group is what a projection
of the whitened rows shows best, and it can be found by turning a direction
towards the rows beyond a cut, as in two-means clustering.
"""

import math

import numpy as np

from sigmahat._kernels.batch import mark_beyond, turn
from sigmahat._types import BoolArray, Float32Array, FloatArray

# In standard deviations: between the two groups for any share from 10% to 50%.
_CUT = 0.4
# Normal rows pull a direction along itself by the density at the cut. Taking most
# of that away, as FastICA does, turns it in a few steps instead of hundreds.
_NORMAL_PULL = 0.85 / math.sqrt(2 * math.pi)
_DIRECTIONS, _STEPS = 32, 10


def larger_sides(
    white: Float32Array, count: int, axes: FloatArray | None = None, cut: float = _CUT
) -> BoolArray:
    """Return masks of the rows on the larger side of the `count` cleanest cuts found.

    The rows are the columns of `white`, in random order, with mean 0 and covariance
    I. Directions start at the first rows, and along each column of `axes`, which
    holds the same rows in other coordinates.
    """
    n = white.shape[1]
    pulls = white.take(np.arange(_DIRECTIONS), axis=1, mode="wrap")
    if axes is not None:
        along = white @ (axes - axes[0])
        along /= np.abs(along).max(axis=0) + 1e-300
        pulls = np.concatenate([pulls, along, -along], axis=1, dtype=np.float32)
    directions, averaging = np.zeros_like(pulls), white / n
    for _ in range(_STEPS):
        turn(directions, pulls, _NORMAL_PULL * math.exp(-(cut**2) / 2))
        beyond = white.T @ directions
        mark_beyond(beyond, cut)
        pulls = averaging @ beyond
    shares = np.full(n, 1 / n, np.float32) @ beyond
    explained = (pulls * pulls).sum(axis=0) / (shares * (1 - shares) + 1e-20)
    best = np.argsort(-explained, kind="stable")[:count]
    return beyond.T[best] == (shares[best, None] > 0.5)
