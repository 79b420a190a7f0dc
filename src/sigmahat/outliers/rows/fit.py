"""One fit to the rows taken as ordinary, which scores every row as if it were new."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from sigmahat._support.products import elementwise
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.estimators.shrinkage.leave_one_out import free_rows
from sigmahat.matrix import Dense, Diagonal, LowRankPlus, Scatter
from sigmahat.matrix.gaps import by_columns
from sigmahat.outliers.laws import PAIRED_ROWS, NullLaw, matched_law, product_moments
from sigmahat.outliers.leverage import Leverages, inflation

# With this many rows per column, the sample covariance needs no shrinking: it loses
# 0.03 a cell in log-likelihood.
ROWS_PER_COLUMN = 10
# In robust units. Directions with less variance are exact relations between columns.
_LEAST_VARIANCE = 1e-10
# The first six are for near-exact relations, which take two rows per column to show.
_RIDGES = np.logspace(-4.5, 1.5, 19)


@dataclass(frozen=True, eq=False)
class RowFit:
    """A fit to the `kept` rows.

    Attributes
    ----------
    distances : ndarray of shape (n,)
        Left out for kept rows. For the others, ``scatter.squared_distances``.
    law : NullLaw
        Their law for normal rows, had none been trimmed.
    inflations : ndarray of shape (n,)
        The leave-one-out factor on each row's residuals; 1 unless it is kept.
    ridge : float
    """

    kept: BoolArray
    location: FloatArray
    scatter: Scatter
    distances: FloatArray
    law: NullLaw
    inflations: FloatArray
    ridge: float = 0.0


def is_tall(Z: FloatArray) -> bool:
    return len(Z) >= ROWS_PER_COLUMN * Z.shape[1]


def fit_rows(
    Z: FloatArray, kept: BoolArray, nugget: FloatArray, share: float = 1.0
) -> RowFit:
    """Fit the kept rows of a complete table in robust units.

    `nugget` is variance to add: one per column or, for a tall table, a matrix. If
    only a `share` of the cells was observed, the law is still that of a complete row.
    """
    return (classical_fit if is_tall(Z) else ridge_fit)(Z, kept, nugget, share)


def classical_fit(
    Z: FloatArray, kept: BoolArray, nugget: FloatArray, share: float = 1.0
) -> RowFit:
    """Fit by the sample covariance, whose distances have exact F laws."""
    m, p = float(np.count_nonzero(kept)), Z.shape[1]
    location = np.dot(kept, Z) / m
    centred = Z - location
    inside = centred.compress(kept, axis=0)
    covariance = inside.T @ inside / (m - 1)
    if nugget.ndim == 2:
        covariance, nugget = covariance + nugget, np.zeros(p)
    covariance.ravel()[:: p + 1] += nugget + _LEAST_VARIANCE
    lower = lapack.dpotrf(covariance, lower=True, clean=True)[0]
    whitening = lapack.dtrtri(lower, lower=True)[0].T
    whitened = centred @ whitening
    distances = np.vecdot(whitened, whitened)

    # The mean leverage is the rank, less what `nugget` stands in for.
    df = max(float(distances @ kept) / (m - 1), 0.5)
    # A pair of columns rests on the rows that have both.
    m, df = max(m * share**2, df / share + 3) if share < 1 else m, df / share
    centring = m / (m - 1)
    inflations = np.where(kept, inflation(distances / (m - 1), centring), 1.0)
    # A left-out row faces m - 1 rows, not m. This puts it on a new row's scale.
    fewer_rows = (m - 1 - df) / (m - df) * (m + 1) / m
    np.multiply(distances, inflations * fewer_rows, out=distances, where=kept)
    law = NullLaw((m + 1) * (m - 1) / (m * (m - df)), df, m - df)
    return RowFit(kept, location, Dense(covariance), distances, law, inflations)


def ridge_fit(
    Z: FloatArray,
    kept: BoolArray,
    nugget: FloatArray,
    share: float = 1.0,
    ridge: float = 0.0,
) -> RowFit:
    """Fit by a ridge on correlations: unless given, the likeliest for left-out rows."""
    m, p = int(np.count_nonzero(kept)), Z.shape[1]
    location = kept @ Z / m
    rows = Z[kept]
    rows -= location
    variances = np.einsum("ij,ij->j", rows, rows) / (m - 1) + _LEAST_VARIANCE
    rows /= (scales := np.sqrt(variances + nugget))
    spectrum = None
    if not ridge:
        ridge = _likeliest_ridge(spectrum := Leverages.of(rows), p)
    # In these units the same ridge also adds `nugget`, if that is worth adding.
    if (nugget * m > 1e-3 * ridge * variances).any():
        wider, spectrum = np.sqrt(variances + nugget * (m / ridge)), None
        rows *= scales / wider
        scales = wider
    spectrum = spectrum or Leverages.of(rows)

    centring, leverages = m / (m - 1), spectrum.fitted(ridge) + _LEAST_VARIANCE
    inflations = np.ones(len(Z))
    inflations[kept] = inflation(leverages, centring)
    left_out = centring * leverages * inflations[kept]
    mean = float(left_out.mean())
    squares, cubes = product_moments(_left_out_products(spectrum, ridge))
    cubes += 3 * squares**2 / (1 + mean)  # each pair's fit held the third row
    # The column scales saw the row as well. This takes it out of them, to first order.
    weighted = spectrum.scores * (inflations[kept, None] / (spectrum.values + ridge))

    def rescaling(run: slice) -> FloatArray:
        factors = (m - 2) / np.maximum(m - 1 - centring * rows[:, run] ** 2, 1e-3) - 1
        return np.vecdot((weighted @ spectrum.vectors[run].T) ** 2, factors)

    rescaled = left_out + ridge * np.add.reduce(by_columns(rescaling, rows))
    # The products missed that spread, which acts like one more factor.
    missed = rescaled.var() / rescaled.mean() ** 2 - left_out.var() / mean**2
    widening = max(missed, 0) / 2
    second = (squares / mean**2 + widening) * share
    third = (cubes / mean**3 + widening**1.5) * share**2

    # A new row faces m rows, not m - 1. This puts it on a left-out row's scale.
    # From a dozen rows the step is mostly noise, which would only add false alarms.
    step = squares / (mean * (1 + mean)) * max(1 - (12 / m) ** 2, 0)
    divisor = (m - 1) / max(1 - step, 0.5)
    distances = np.empty(len(Z))
    distances[kept] = (m - 1) * rescaled
    distances[~kept] = divisor * spectrum.new((Z[~kept] - location) / scales, ridge)
    law = matched_law(float(distances[kept].mean()) / share, p, m, second, third)

    loadings = elementwise(np.multiply, spectrum.vectors, scales[:, None])
    loadings *= np.sqrt(spectrum.values / divisor)
    scatter = LowRankPlus(loadings, Diagonal(ridge / divisor * scales**2))
    return RowFit(kept, location, scatter, distances, law, inflations, ridge)


def _likeliest_ridge(spectrum: Leverages, p: int) -> float:
    m, rank = spectrum.scores.shape
    ridges, centring = max(m, p) * _RIDGES[6 * (m < 2 * p) :], m / (m - 1)
    if p >= m and free_rows(spectrum.values, m) < m:
        # Copies, or rows centred by group, explain one another under a small ridge.
        ridges = ridges.clip(10 * spectrum.values[rank // 2])
    leverages = spectrum.fitted(ridges) + _LEAST_VARIANCE  # kept rows may all be equal
    inflations = inflation(leverages, centring)
    logdets = np.log(np.add.outer(spectrum.values, ridges)).sum(axis=0)
    logdets += (p - rank) * np.log(ridges) - np.log(inflations).mean(axis=0)
    losses = logdets + p * np.log((leverages * inflations).mean(axis=0))
    return float(ridges[losses.argmin()])


def _left_out_products(spectrum: Leverages, ridge: float) -> FloatArray:
    """Return ``x @ inv(A) @ y``, plus a constant, for pairs left out together."""
    m = len(spectrum.scores)
    hat = spectrum.hat(slice(None, None, 1 + m // PAIRED_ROWS), ridge) + 1 / m
    free = 1 - hat.diagonal()
    np.fill_diagonal(hat, 0.0)
    return hat / np.maximum(np.outer(free, free) - hat**2, 1e-12)
