"""Whether the least eigenvalue of a matrix is above a floor."""

import numpy as np
from scipy.linalg import lapack

from sigmahat._support.types import FloatArray
from sigmahat.matrix.cholesky import LEAST_PIVOT
from sigmahat.matrix.iterative import least_eigenpair
from sigmahat.matrix.scatter import Scatter

# Up to this width one Cholesky factorisation costs less than Lanczos' iteration.
_LARGEST_FACTORISED = 700
# Up to this width it settles what that iteration leaves open.
_LARGEST_SETTLED = 6000

# An eigenvalue of a correlation matrix below this is rounding.
ROUNDING = 1e-10


def clears(matrix: FloatArray, floor: float) -> bool:
    """Tell whether all eigenvalues, on the correlation scale, are above `floor`."""
    shifted = np.array(matrix).T
    np.fill_diagonal(shifted, (1 - floor) * matrix.diagonal())
    lower, failed = lapack.dpotrf(shifted, lower=True, clean=False, overwrite_a=True)
    pivots = lower.diagonal() ** 2
    return not failed and bool((pivots > LEAST_PIVOT * matrix.diagonal()).all())


def exceeds(correlation: Scatter, floor: float) -> bool:
    """Like `clears`, for a correlation matrix in any form and of any width."""
    if correlation.size > _LARGEST_FACTORISED:
        value, error, _ = least_eigenpair(correlation, floor)
        settled = value <= floor or value - error > floor
        if settled or correlation.size > _LARGEST_SETTLED:
            return value - error > floor
    return clears(correlation.to_dense(), floor)
