"""From a pilot to its eigenvalues and back, never p x p when p exceeds n."""

from typing import Any

import numpy as np

from sigmahat._core.sample import Sample
from sigmahat._support.notes import Note
from sigmahat._support.products import cross_product, elementwise
from sigmahat._support.types import FloatArray
from sigmahat.estimators.pilot.empirical import fit_pilot, rows_are_costly
from sigmahat.matrix import Dense, Diagonal, Estimate, Gram, LowRankPlus, Scatter
from sigmahat.matrix.definite import clears
from sigmahat.matrix.repair import repair_estimate

_LEAST_SHARE_KEPT = 0.01


def fit_sample_like(
    estimator: Any, sample: Sample, *, needs_rows: bool = False
) -> tuple[Estimate, int]:
    """Return a pilot with no more rank than its degrees of freedom, and those.

    Formulas for the sample covariance rely on that. A wide pairwise matrix has
    further eigenvalues of both signs, which are noise. Whole rows are left as they
    are, though with weights they outnumber the degrees of freedom.
    """
    entries = needs_rows or not rows_are_costly(sample.values)
    pilot = fit_pilot(estimator, sample, entries=entries)
    dof = max(1, round(pilot.n_effective) - 1)
    if pilot.scatter.root() is not None:
        return pilot, dof
    if pilot.scatter.size <= dof:
        # The formulas allow for the collinear columns of a summed table.
        sound = not entries and clears(pilot.scatter.to_dense(), -1e-10)
        return pilot if sound else repair_estimate(pilot), dof
    correlation, scales = pilot.standardized()
    values, vectors = correlation.spectrum(dof)
    root = (vectors * np.sqrt(values.clip(0))).T
    shares = Gram(root).diagonal()
    if shares.min() < _LEAST_SHARE_KEPT:  # what would be cut is no noise
        return repair_estimate(pilot), dof
    root *= scales / np.sqrt(shares)
    text = f"Cut the pilot to rank {dof}, that of a sample covariance of its rows."
    return pilot.with_scatter(Gram(root), Note("rank", text, rank=dof)), dof


def smaller_product(scatter: Scatter) -> FloatArray:
    """Return the matrix, or its n x n twin, which has the same nonzero eigenvalues."""
    root = scatter.wide_root()
    return scatter.to_dense() if root is None else cross_product(root.T)


def above_rounding(eigenvalues: FloatArray, size: int, dof: int) -> FloatArray:
    """Return those of the descending eigenvalues that are positive beyond rounding."""
    rounding = max(size, dof + 1) * np.finfo(float).eps * eigenvalues[0]
    return eigenvalues[eigenvalues > rounding]


def with_eigenvalues(vectors: FloatArray, values: FloatArray) -> Scatter:
    """Return the matrix with these p eigenvalues; those without a vector are equal."""
    size, rank = vectors.shape
    values, rest = values[:rank], values[-1]
    if rank == size:
        return Dense(cross_product(elementwise(np.multiply, vectors, values**0.5).T))
    loadings = elementwise(np.multiply, vectors, np.abs(values - rest) ** 0.5)
    n_negative = int(np.count_nonzero(values < rest))
    if n_negative:
        loadings = loadings[:, np.argsort(values < rest, kind="stable")]
    return LowRankPlus(loadings, Diagonal(np.full(size, rest)), n_negative)
