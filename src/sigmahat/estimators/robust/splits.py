"""Starts that cut off a distant group of rows, which random starts seldom avoid.

A random start of p + 1 rows is clean with probability ``(1 - share)**(p + 1)``:
one in 45,000 for a 40% group in 20 columns. But such a group is what a projection
of the whitened rows shows best, and it can be found by turning a direction
towards the rows beyond a cut, as in two-means clustering.
"""

import math

import numpy as np

from sigmahat._kernels.projections import mark_beyond
from sigmahat._support.types import BoolArray, Float32Array, FloatArray

# In standard deviations: between the two groups for any share from 10% to 50%.
_CUT = 0.4
# Normal rows pull a direction along itself by the density at the cut. Taking most
# of that away, as FastICA does, turns it in a few steps instead of hundreds.
_NORMAL_PULL = 0.85 / math.sqrt(2 * math.pi)
_DIRECTIONS = 32


def larger_sides(
    white: Float32Array,
    count: int,
    axes: FloatArray | None = None,
    cuts: tuple[float, ...] = (_CUT,),
    steps: tuple[int, int] = (10, 0),
) -> BoolArray:
    """Return masks of the rows on the larger side of the `count` cleanest cuts found.

    The rows are the columns of `white`, in random order, with mean 0 and covariance
    I. Directions start at the first rows, and along each column of `axes`, which
    holds the same rows in other coordinates. Each of `cuts` gives `count` masks.

    `steps` counts the quick steps, then the plain ones. Quick ones circle around a
    clean cut, which has no rows near it to pull; plain ones settle on it.
    """
    n, rows = white.shape[1], np.ascontiguousarray(white.T)
    starts = [rows.take(np.arange(_DIRECTIONS), axis=0, mode="wrap")]
    if axes is not None:
        along = (axes - axes[0]).T @ rows
        along /= np.abs(along).max(axis=1, keepdims=True) + 1e-300
        starts += [along, -along]
    pulls = np.concatenate(starts * len(cuts), dtype=np.float32)
    limits = np.array(cuts, np.float32).repeat(len(pulls) // len(cuts))
    discounts = _NORMAL_PULL * np.exp(-0.5 * limits[:, None] ** 2)
    directions, averaging = np.zeros(pulls.shape, np.float32), rows / n
    for discount in [discounts] * steps[0] + [0] * steps[1]:
        directions = pulls - discount * directions
        directions /= np.sqrt(np.vecdot(directions, directions) + 1e-30)[:, None]
        beyond = np.dot(directions, white)
        mark_beyond(beyond, limits)
        pulls = np.dot(beyond, averaging)
    shares = beyond @ np.full(n, 1 / n, np.float32)
    explained = np.einsum("ij,ij->i", pulls, pulls) / (shares * (1 - shares) + 1e-20)
    ranks = (-explained).reshape(len(cuts), -1).argsort(kind="stable")[:, :count]
    best = (ranks + np.arange(0, len(pulls), len(pulls) // len(cuts))[:, None]).ravel()
    return beyond[best] == (shares[best, None] > 0.5)
