"""From a scatter to its eigenvalues and back, never p x p when p exceeds n."""

import numpy as np

from sigmahat._support.products import cross_product, elementwise
from sigmahat._support.types import FloatArray
from sigmahat.matrix import Dense, Diagonal, LowRankPlus, Scatter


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
