"""The part of a portfolio's variance that is due to common factors."""

import numpy as np

from sigmahat._support.types import FloatArray
from sigmahat.estimators.factor.count import MOST_FACTORS, marchenko_pastur
from sigmahat.matrix import Scatter
from sigmahat.matrix.leading import leading
from sigmahat.matrix.scatter import leading_eigenpairs

# A factor must stand clear of the noise in a year of days.
_ROWS = 250
# The share of common variance settles to a percentage point well before this.
_PASSES = 30
# Factor analysis may otherwise make a factor of one asset (a Heywood case).
_LEAST_SPECIFIC = 0.005


def common_share(scatter: Scatter, weights: FloatArray) -> float:
    """Return the share of ``w' S w`` that a factor analysis of S explains.

    This is Lawley's iteration for the maximum likelihood: the loadings are the
    leading eigenvectors once each asset is divided by its specific risk. A pass takes
    them one step of subspace iteration further, so it costs only products with S.
    """
    p, scales = scatter.size, np.sqrt(scatter.diagonal())
    correlation, exposures = scatter.scaled(1 / scales), weights * scales
    values, vectors = leading(correlation, MOST_FACTORS + 1)
    # Unequal specific risks spread the spectrum too, but never past 1 (Guttman).
    k = min(marchenko_pastur(values, p, _ROWS, p), int((values > 1).sum()))
    if not k:
        return 0.0
    noise = (p - values[:k].sum()) / (p - k)
    loadings = vectors[:, :k] * np.sqrt(values[:k] - noise)
    for _ in range(_PASSES):
        specific = np.maximum(1 - (loadings**2).sum(axis=1), _LEAST_SPECIFIC)[:, None]
        roots = np.sqrt(specific)
        basis = np.linalg.qr(correlation @ (loadings / specific) / roots)[0] / roots
        values, turn = leading_eigenpairs(basis.T @ (correlation @ basis))
        loadings = specific * basis @ turn * np.sqrt(np.maximum(values - 1, 0))
    common = ((exposures @ loadings) ** 2).sum()
    return float(min(common / (exposures @ (correlation @ exposures)), 1))
