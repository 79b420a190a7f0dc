"""The largest eigenvalues of a matrix in any form. A wide one stays in parts."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from sigmahat._support.types import FloatArray
from sigmahat.matrix.dense import Dense
from sigmahat.matrix.scatter import Scatter

# Up to this many columns, a dense eigendecomposition takes milliseconds.
_ALWAYS_DENSE = 300


def leading(scatter: Scatter, count: int) -> tuple[FloatArray, FloatArray]:
    """Return up to `count` eigenvalues that are not zero, descending, and vectors."""
    p, count = scatter.size, min(count, scatter.size)
    whole = isinstance(scatter, Dense) or scatter.root() is not None
    if whole or p <= max(_ALWAYS_DENSE, 4 * count):
        values, vectors = scatter.spectrum(count)
    else:
        operator = LinearOperator(scatter.shape, scatter.__matmul__, dtype=float)
        start = np.random.default_rng(0).standard_normal(p)
        values, vectors = eigsh(operator, count, which="LA", v0=start, tol=1e-10)
        values, vectors = values[::-1], vectors[:, ::-1]
    rank = np.count_nonzero(values > p * np.finfo(float).eps * values[0])
    return values[:rank], vectors[:, :rank]
