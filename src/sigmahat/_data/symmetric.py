"""A covariance matrix that a user supplies."""

import numpy as np

from sigmahat._data.labels import Labels, read_matrix
from sigmahat._support.types import FloatArray, TableLike
from sigmahat.exceptions import InputError


def read_symmetric(matrix: TableLike) -> tuple[FloatArray, Labels]:
    """Check a user's covariance matrix; return an exactly symmetric copy and labels."""
    S, labels = read_matrix(matrix, largest=np.inf)
    if S.shape[0] != S.shape[1]:
        raise InputError(
            f"A covariance matrix is square, but this has shape {S.shape}. "
            "If these are observations, fit an estimator to them."
        )
    scales = np.sqrt(np.abs(S.diagonal()))
    with labels.naming_errors():
        for fault, wrong in [
            ("is empty (NaN)", np.isnan(S)),
            ("has a negative variance", np.diag(S.diagonal() < 0)),
            ("is not symmetric", np.abs(S - S.T) > 1e-6 * np.outer(scales, scales)),
        ]:
            if wrong.any():
                rows, columns = np.nonzero(wrong)
                raise InputError(
                    f"The matrix {fault} at {{cells}}. Pass a covariance matrix.",
                    rows=rows,
                    columns=columns,
                )
    return (S + S.T) / 2, labels
