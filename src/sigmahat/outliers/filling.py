"""Stand-ins for empty cells, for fitting only: rows are scored on what they hold."""

from dataclasses import dataclass

import numpy as np

from sigmahat._types import BoolArray, FloatArray
from sigmahat.matrix import Dense, Diagonal, Gram, LowRankPlus, Scatter
from sigmahat.matrix.observed import complete, condition
from sigmahat.outliers.bulk import is_tall

_EM_STEPS, _FACTOR_STEPS = 8, 3
_MOST_FACTORS = 10
_MOST_FITTED_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Filling:
    """A table completed by conditional means, and the variance that they lack.

    `blur` is that variance as a mean over rows: a matrix, or one per column.
    """

    values: FloatArray
    blur: FloatArray
    scatter: Scatter

    def with_noise(self, empty: BoolArray) -> FloatArray:
        """Return the table with draws in place of means, so that it looks complete."""
        draws = np.random.default_rng(0).standard_normal(empty.shape)
        if self.blur.ndim == 1:
            variances = self.blur / np.maximum(empty.mean(axis=0), 1 / len(empty))
            return self.values + empty * draws * np.sqrt(variances)
        draws = draws @ np.linalg.cholesky(self.scatter.to_dense()).T
        explained = complete(self.scatter, np.where(empty, np.nan, draws))
        return self.values + draws - explained


def fill(Z: FloatArray, kept: BoolArray, blur: FloatArray) -> Filling:
    """Complete every row of a table in robust units, by a model of the kept rows."""
    rows = np.flatnonzero(kept)
    if len(rows) > _MOST_FITTED_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_FITTED_ROWS, False))
    model = _full_model if is_tall(Z) else _factor_model
    location, scatter, missing = model(Z[rows], blur)
    return Filling(location + complete(scatter, Z - location), missing, scatter)


def _full_model(
    Z: FloatArray, blur: FloatArray
) -> tuple[FloatArray, Scatter, FloatArray]:
    """Fit a mean and covariance by the EM algorithm."""
    m, p = Z.shape
    location, scatter = np.zeros(p), Dense(np.eye(p))
    for _ in range(_EM_STEPS):
        centred, _, spread = condition(scatter, Z - location, with_spread=True)
        shift = centred.mean(axis=0)
        location, centred = location + shift, centred - shift
        missing = (spread + spread.T) / (2 * m)
        scatter = Dense(centred.T @ centred / m + missing + np.diag(blur + 1e-8))
    return location, scatter, missing + np.diag(blur)


def _factor_model(
    Z: FloatArray, blur: FloatArray
) -> tuple[FloatArray, Scatter, FloatArray]:
    """Fit a few principal components and a diagonal, refilling in between."""
    (m, p), observed = Z.shape, ~np.isnan(Z)
    counts = observed.sum(axis=0)
    location = np.where(observed, Z, 0.0).sum(axis=0) / np.maximum(counts, 1)
    centred = np.where(observed, Z - location, 0.0)
    for step in range(_FACTOR_STEPS):
        count = max(1, min(_MOST_FACTORS, m // 10, p // 3))
        values, vectors = Gram(centred).spectrum(count)
        residuals = (centred - centred @ vectors @ vectors.T) * observed
        # One imagined row of unit variance steadies a column with few values.
        variances = ((residuals**2).sum(axis=0) + 1) / (counts + 1)
        scatter = LowRankPlus(vectors * np.sqrt(values / m), Diagonal(variances + blur))
        if step < _FACTOR_STEPS - 1:
            centred = complete(scatter, Z - location)
    return location, scatter, variances * (1 - counts / m) + blur
