"""One number for the spread of a table, which needs no inverse or determinant."""

from typing import Any

import numpy as np

from sigmahat._core.table import check_fixed_columns
from sigmahat._data.labels import read_matrix
from sigmahat._support.types import TableLike
from sigmahat.estimators.pilot import fit_pilot
from sigmahat.matrix.scatter import EVERY

_BAND_CELLS = 2**22  # 32 MB of a matrix that may never fit in memory whole


def vector_variance(X: TableLike, covariance_estimator: Any = None) -> float:
    """Return Djauhari's vector variance, ``tr(S @ S)``, for a table's covariance S.

    It is the sum of the squared entries of S, and of its squared eigenvalues. Unlike
    the determinant, it tells singular covariances apart, so it serves for wide
    tables. It is in the fourth power of the columns' units, which must therefore be
    comparable. For the sample covariance it takes O(n p min(n, p)) time.

    Parameters
    ----------
    X : table of shape (n, p)
    covariance_estimator : covariance estimator, default=None
        None is the sample covariance, with divisor n - 1. With empty cells, each of
        its correlations comes from the rows that the pair shares, as in `Empirical`,
        and the matrix is not repaired.

    Returns
    -------
    float

    See Also
    --------
    MVV : The half of the rows whose vector variance is least.

    Examples
    --------
    >>> X = [[0, 0], [2, 1], [4, 5]]  # its covariance is [[4, 5], [5, 7]]
    >>> round(vector_variance(X), 6)
    115.0
    """
    values, labels = read_matrix(X)
    check_fixed_columns(covariance_estimator, labels)
    unrepaired = covariance_estimator is None
    with labels.naming_errors():
        scatter = fit_pilot(covariance_estimator, values, entries=unrepaired).scatter
    if (root := scatter.wide_root()) is not None:
        return float(np.square(root @ root.T).sum())
    step = max(1, _BAND_CELLS // scatter.size)
    bands = (slice(first, first + step) for first in range(0, scatter.size, step))
    return float(sum(np.square(scatter.block(band, EVERY)).sum() for band in bands))
