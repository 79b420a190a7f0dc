"""Principal components and what they leave: POET, on arrays."""

import itertools

import numpy as np

from sigmahat._checks import check_choice, check_integer
from sigmahat._types import BoolArray, FloatArray
from sigmahat.exceptions import ParameterError
from sigmahat.factor.count import CRITERIA, MOST_FACTORS
from sigmahat.matrix import Gram, LowRankPlus, Scatter
from sigmahat.notes import Note, counted
from sigmahat.sparse.definite import first_definite
from sigmahat.sparse.entries import Components, Scaling, entries_of
from sigmahat.sparse.rules import RULES

Spectrum = tuple[FloatArray, FloatArray]

# The least share of a column's variance that is left to its residual. From
# observations only rounding can take more. An indefinite pilot can take over 100%.
_LEAST_SHARE_OF_SAMPLE = 1e-8
_LEAST_SHARE_OF_MATRIX = 0.005


def poet(
    root: FloatArray,
    *,
    n_factors: int | str = "auto",
    threshold: float = 0.5,
    floor: float = 0.2,
    spectrum: Spectrum | None = None,
    n_jobs: int | None = None,
) -> tuple[LowRankPlus, float]:
    """Return POET of the sample covariance ``root.T @ root``, and its threshold.

    The adaptive soft threshold rises from `threshold` in steps of 0.1 until the
    least eigenvalue of the residual correlations is above `floor` < 1.
    `spectrum` is ``Gram(root).spectrum()``, if the caller has it.
    """
    parts = split_components(Gram(root), len(root), n_factors, spectrum=spectrum)
    rising = (round(threshold + step / 10, 12) for step in itertools.count())
    threshold, correlation = first_definite(
        parts.residuals, rising, RULES["soft"], floor, n_jobs
    )
    residual = correlation.scaled(parts.residuals.scales)
    return LowRankPlus(parts.loadings, residual), threshold


def split_components(
    scatter: Scatter,
    n_samples: float,
    n_factors: int | str,
    scaling: str = "adaptive",
    *,
    empty: BoolArray | None = None,
    spectrum: Spectrum | None = None,
) -> Components:
    """Take the leading principal components out of a scatter."""
    variances = scatter.diagonal()
    values, vectors = _leading(scatter, variances.sum(), n_samples, n_factors, spectrum)
    # The sign of an eigenvector is arbitrary; this makes a market factor positive.
    vectors = vectors * np.where(vectors.sum(axis=0) < 0, -1.0, 1.0)
    loadings = vectors * np.sqrt(values)
    residual, root = scatter, scatter.root()
    least = _LEAST_SHARE_OF_MATRIX if root is None else _LEAST_SHARE_OF_SAMPLE
    explained = (loadings**2).sum(axis=1) / variances
    exhausted = np.flatnonzero(explained > 1 - least)
    loadings[exhausted] *= np.sqrt((1 - least) / explained[exhausted, None])
    if len(values) and root is None:
        residual = LowRankPlus(loadings, scatter, n_negative=len(values))
    elif len(values) and root is not None:
        common = vectors @ (root @ vectors).T
        residual = Gram(np.subtract(root.T, common, out=common).T)
    scales = np.sqrt(np.maximum(residual.diagonal(), least * variances))
    how = Scaling(scaling, scatter.size, has_factors=len(values) > 0)
    note = Note(
        "residual_floor",
        f"The factors explain all or nearly all of {{columns}}. A share of {least:g} "
        "of the variance was left to the residual, so that there is an inverse.",
        columns=exhausted,
        share=least,
    )
    residuals = entries_of(residual, scales, n_samples, how, empty)
    return Components(loadings, residuals, (note,) if len(exhausted) else ())


def _leading(
    scatter: Scatter,
    trace: float,
    n_samples: float,
    n_factors: int | str,
    spectrum: Spectrum | None,
) -> Spectrum:
    """Return the eigenpairs of the factors, counting them if need be."""
    if isinstance(n_factors, str):
        criterion = CRITERIA[check_choice("n_factors", n_factors, CRITERIA)]
        values, vectors = spectrum or scatter.spectrum(MOST_FACTORS + 1)
        count = criterion(values[values > 0], trace, n_samples, scatter.size)
        return values[:count], vectors[:, :count]
    count = check_integer("n_factors", n_factors, minimum=0)
    if count == 0:
        return np.empty(0), np.empty((scatter.size, 0))
    values, vectors = spectrum or scatter.spectrum(min(count + 1, scatter.size))
    rank = int(np.count_nonzero(values > 0))
    if count >= rank:
        raise ParameterError(
            f"With {counted(count, 'factor')} no residual is left: the covariance of "
            f"{counted(scatter.size, 'column')} (n_features = {scatter.size}) has "
            f"rank {rank}. Use fewer factors, or n_factors='auto'."
        )
    return values[:count], vectors[:, :count]
