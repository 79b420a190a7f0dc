"""A covariance matrix that the user already has."""

from typing import Any, Self

import numpy as np

from sigmahat._core.base import CovarianceEstimator
from sigmahat._core.sample import Sample
from sigmahat._data.labels import Labels, Table, read_matrix
from sigmahat._data.symmetric import read_symmetric
from sigmahat._support.checks import check_integer
from sigmahat._support.types import TableLike
from sigmahat.exceptions import InputError
from sigmahat.matrix import Dense, Estimate
from sigmahat.matrix.moments import centre
from sigmahat.matrix.repair import repair_estimate


class Precomputed(CovarianceEstimator):
    """A given matrix, as an estimator or as the pilot of a regulariser.

    The table passed to `fit` supplies only the location, and may be left out.
    If both have names for their columns, these must agree, and in order.
    A matrix that is not positive definite is repaired, with a note. Tuning by
    cross-validation makes no sense here, since the matrix cannot be refitted.

    Parameters
    ----------
    matrix : array or frame of shape (p, p)
    n_samples : int
        The number of observations behind it.

    Examples
    --------
    >>> Precomputed([[2.0, 1.0], [1.0, 1.0]], n_samples=50).fit().precision_.round(3)
    array([[ 1., -1.],
           [-1.,  2.]])
    """

    _refits = False

    def __init__(self, matrix: TableLike, n_samples: int) -> None:
        self.matrix = matrix
        self.n_samples = n_samples

    def fit(self, X: Any = None, y: object = None, *more: Any, **side: Any) -> Self:
        """Take the location from `X`; without it the location is 0."""
        if X is None:
            matrix, labels = read_symmetric(self.matrix)
            columns = Labels(None, labels.columns, labels.backend)
            X = Table(np.zeros((2, len(matrix))), columns)
        return super().fit(X, y, *more, **side)

    def _fixed_labels(self) -> Labels:
        return read_matrix(self.matrix, largest=np.inf)[1]

    def _estimate(self, sample: Sample) -> Estimate:
        return repair_estimate(self._entries(sample))

    def _entries(self, sample: Sample) -> Estimate:
        X = sample.values
        matrix = read_symmetric(self.matrix)[0]
        n_samples = check_integer("n_samples", self.n_samples, minimum=2)
        if len(matrix) != X.shape[1]:
            raise InputError(
                f"The matrix is {len(matrix)} x {len(matrix)}, but the table has "
                f"{X.shape[1]} columns. Pass the table that it describes."
            )
        return Estimate(centre(X)[1], Dense(matrix), np.full(len(matrix), n_samples))
