"""From a pilot to its eigenvalues and back, never p x p when p exceeds n."""

import numpy as np

from sigmahat._types import FloatArray
from sigmahat.matrix import Dense, Diagonal, LowRankPlus, Scatter


def wide_root(scatter: Scatter) -> FloatArray | None:
    """Return the scaled observations if they are smaller than the matrix itself."""
    root = scatter.root()
    return root if root is not None and len(root) < scatter.size else None


def smaller_product(scatter: Scatter) -> FloatArray:
    """Return the matrix, or its n x n twin, which has the same nonzero eigenvalues."""
    root = wide_root(scatter)
    return scatter.to_dense() if root is None else root @ root.T


def above_rounding(eigenvalues: FloatArray, size: int, dof: int) -> FloatArray:
    """Return those of the descending eigenvalues that are positive beyond rounding."""
    rounding = max(size, dof + 1) * np.finfo(float).eps * eigenvalues[0]
    return eigenvalues[eigenvalues > rounding]


def with_eigenvalues(vectors: FloatArray, values: FloatArray) -> Scatter:
    """Return the matrix with these p eigenvalues; those without a vector are equal."""
    size, rank = vectors.shape
    values, rest = values[:rank], values[-1]
    if rank == size:
        half = vectors * np.sqrt(values)
        return Dense(half @ half.T)
    order = np.argsort(values < rest, kind="stable")
    loadings = vectors[:, order] * np.sqrt(np.abs(values[order] - rest))
    n_negative = int(np.count_nonzero(values < rest))
    return LowRankPlus(loadings, Diagonal(np.full(size, rest)), n_negative)
