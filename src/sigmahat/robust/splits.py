"""Starts that cut off a distant group of rows, however large it is.

A random start of p + 1 rows is clean with probability ``(1 - share)**(p + 1)``:
one in 45,000 for a 40% group in 20 columns. But such a group is what a projection
of the whitened rows shows best, and it can be found by turning a direction
towards the rows beyond a cut, as in two-means clustering.
"""

import math

import numpy as np

from sigmahat._types import Float32Array

# In standard deviations: between the two groups for any share from 10% to 50%.
_CUT = 0.4
# Normal rows pull a direction along itself by the density at the cut. Taking most
# of that away, as FastICA does, turns it in a few steps instead of hundreds.
_NORMAL_PULL = 0.85 * math.exp(-(_CUT**2) / 2) / math.sqrt(2 * math.pi)
_STEPS = 10


def split_starts(
    white: Float32Array, directions: Float32Array, count: int
) -> Float32Array:
    """Return weights, shape (n, count), on the near side of the cleanest cuts found.

    The rows are the columns of `white`, with mean 0 and covariance I, and the
    first directions are the columns of `directions`.
    """
    n = white.shape[1]
    averaging = white / n
    for _ in range(_STEPS):
        lengths = np.sqrt(np.einsum("ij,ij->j", directions, directions)) + 1e-20
        beyond = (white.T @ directions > _CUT * lengths).astype(np.float32)
        pulls = averaging @ beyond
        directions = pulls - directions * (_NORMAL_PULL / lengths)
    shares = beyond.sum(axis=0) / n
    explained = np.einsum("ij,ij->j", pulls, pulls) / (shares * (1 - shares) + 1e-20)
    return 1 - beyond.take(np.argsort(-explained, kind="stable")[:count], axis=1)
