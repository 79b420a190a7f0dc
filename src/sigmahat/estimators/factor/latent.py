"""Principal components and what they leave: POET, on arrays."""

import numpy as np

from sigmahat._support.checks import check_choice, check_integer
from sigmahat._support.notes import Note, counted
from sigmahat._support.types import FloatArray
from sigmahat.estimators.factor.count import CRITERIA, MOST_FACTORS
from sigmahat.estimators.sparse.entries import (
    Components,
    Observed,
    Scaling,
    entries_of,
    without_factors,
)
from sigmahat.exceptions import ParameterError
from sigmahat.matrix import Dense, Gram, LowRankPlus, Scatter

# The least share of a column's variance that is left to its residual. From
# observations only rounding can take more. An indefinite pilot can take over 100%.
_LEAST_SHARE_OF_SAMPLE = 1e-8
_LEAST_SHARE_OF_MATRIX = 0.005


def split_components(
    scatter: Scatter,
    n_samples: float,
    n_factors: int | str,
    scaling: str,
    observed: Observed | None,
) -> Components:
    """Take the leading principal components out of a scatter."""
    if isinstance(n_factors, str):
        check_choice("n_factors", n_factors, CRITERIA)
    elif check_integer("n_factors", n_factors, minimum=0) == 0:
        return without_factors(scatter, n_samples, scaling, observed)
    variances, root = scatter.diagonal(), scatter.root()
    if root is None:
        # The spectrum needs every entry, and a pilot's may be costly to compute twice.
        scatter = Dense(scatter.to_dense())
        values, vectors = scatter.spectrum()
        trace, noise = np.abs(values).sum(), _entry_noise(values)
        least = min(0.5, max(_LEAST_SHARE_OF_MATRIX, 2 * noise))
    else:
        most = MOST_FACTORS if isinstance(n_factors, str) else n_factors
        values, vectors = scatter.spectrum(min(most + 1, scatter.size))
        trace, noise, least = variances.sum(), 0.0, _LEAST_SHARE_OF_SAMPLE
    count = _count(n_factors, values[values > 0], trace, n_samples, scatter.size)
    if count == 0:
        return without_factors(scatter, n_samples, scaling, observed)
    # The sign of an eigenvector is arbitrary; this makes a market factor positive.
    vectors = vectors[:, :count] * np.where(vectors[:, :count].sum(axis=0) < 0, -1, 1)
    loadings, notes = _leaving(vectors * np.sqrt(values[:count]), variances, least)
    residual: Scatter = LowRankPlus(loadings, scatter, n_negative=count)
    if root is not None:
        common = vectors @ (root @ vectors).T
        residual = Gram(np.subtract(root.T, common, out=common).T)
    left = np.maximum(residual.diagonal(), least * variances)
    excess = noise * np.sqrt(n_samples) * variances / left if noise else None
    how = Scaling(scaling, scatter.size, has_factors=True)
    entries = entries_of(residual, np.sqrt(left), n_samples, how, observed, excess)
    return Components(loadings, entries, notes)


def _entry_noise(values: FloatArray) -> float:
    """Return the errors in a pilot's correlations that make it indefinite.

    A sample covariance's errors mostly go out with the factors. A pairwise
    pilot's stay in the residual. Independent ones of size s would alone reach
    the eigenvalue -2 s sqrt(p); the true residual takes back about half of that.
    """
    return float(max(0, -values[-1] / values.mean()) / np.sqrt(len(values)))


def _count(
    n_factors: int | str, values: FloatArray, trace: float, n: float, p: int
) -> int:
    """Return the number of factors, given the leading positive eigenvalues."""
    if isinstance(n_factors, str):
        return CRITERIA[n_factors](values, trace, n, p)
    rank = int(min(n - 1, p))
    if n_factors >= rank or n_factors > len(values):
        raise ParameterError(
            f"With {counted(n_factors, 'factor')} no residual is left: the covariance "
            f"of {counted(p, 'column')} (n_features = {p}) has rank "
            f"{min(rank, len(values))}. Use fewer factors, or n_factors='auto'."
        )
    return n_factors


def _leaving(
    loadings: FloatArray, variances: FloatArray, share: float
) -> tuple[FloatArray, tuple[Note, ...]]:
    """Shrink the loadings that leave less than `share` of a column's variance."""
    explained = (loadings**2).sum(axis=1) / variances
    exhausted = np.flatnonzero(explained > 1 - share)
    if not len(exhausted):
        return loadings, ()
    note = Note(
        "residual_floor",
        f"The factors explain all or nearly all of {{columns}}. A share of {share:.2g} "
        "of the variance was left to the residual, so that the inverse is sound.",
        columns=exhausted,
        share=share,
    )
    shrink = np.sqrt((1 - share) / np.maximum(explained, 1 - share))
    return loadings * shrink[:, None], (note,)
