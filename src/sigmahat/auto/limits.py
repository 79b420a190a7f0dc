"""Limits that the sample sets to how far shrinkage may move a covariance."""

import numpy as np

from sigmahat._support.types import FloatArray
from sigmahat.auto.parts import Parts, weighted_sum
from sigmahat.estimators.shrinkage.leave_one_out import LEAST_SHARE
from sigmahat.matrix import Dense, Scatter
from sigmahat.matrix.cholesky import to_correlation
from sigmahat.matrix.definite import clears

# The fourth root of the mean fourth power of normal errors is 1.32, and this is a
# little more.
_MOST_DISCREPANCY = 1.5


def held_near_sample(blend: Scatter, parts: Parts) -> tuple[Scatter, float]:
    """Mix in the least share of the sample that brings the blend within its noise.

    Held-out rows would shrink away what a few rare values or a crash contribute,
    though that belongs to the covariance. So the noise is that of a normal sample.
    """
    sample = made_definite(parts.covariance.to_dense())
    correlation, scales = to_correlation(sample.matrix)
    n, moves = (
        parts.sample.n_effective,
        blend.scaled(1 / scales).to_dense() - correlation,
    )
    of_pairs = (moves / (1 - correlation**2 + 1 / n))[np.triu_indices(blend.size, 1)]
    discrepancy = np.sqrt(n) * max(
        np.mean(scores**4) ** 0.25
        for scores in [of_pairs, moves.diagonal() / np.sqrt(2)]
        if len(scores)
    )
    if discrepancy <= _MOST_DISCREPANCY:
        return blend, 0.0
    share = float(1 - _MOST_DISCREPANCY / discrepancy)
    return weighted_sum([(1 - share, blend), (share, sample)]), share


def made_definite(matrix: FloatArray) -> Dense:
    """Return a sample covariance, with a little added if its columns are collinear."""
    if clears(to_correlation(matrix)[0], LEAST_SHARE):
        return Dense(matrix)
    return Dense(matrix + np.diag(LEAST_SHARE * matrix.diagonal()))
