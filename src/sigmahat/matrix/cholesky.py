"""Cholesky factors on the correlation scale, and the reason when there is none."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack

from sigmahat._support.checks import check_varying
from sigmahat._support.types import FloatArray
from sigmahat.exceptions import IndefiniteError, SingularError

# A column with less than this share of its variance left, given the columns
# before it, is their linear combination up to rounding.
LEAST_PIVOT = 1e-12

USE_A_REGULARISER = "use a regularised estimator such as Auto or LinearShrinkage"


@dataclass(frozen=True, eq=False)
class Cholesky:
    """The factor L of ``S = L @ L.T``. Rank is judged free of the columns' units."""

    lower: FloatArray

    @classmethod
    def attempt(cls, matrix: FloatArray) -> Self | None:
        """Factorise `matrix`, or return None unless it is positive definite."""
        lower, failed = lapack.dpotrf(matrix.T, lower=True, clean=True)
        if (
            failed
            or not (lower.diagonal() ** 2 > LEAST_PIVOT * matrix.diagonal()).all()
        ):
            return None
        return cls(lower)

    @classmethod
    def of(cls, matrix: FloatArray) -> Self:
        """Factorise `matrix`, or raise an error that says why it cannot be."""
        factor = cls.attempt(matrix)
        if factor is None:
            raise _diagnose(matrix)
        return factor

    def solve(self, right: FloatArray) -> FloatArray:
        return lapack.dpotrs(self.lower, right, lower=True)[0]

    def whiten(self, rows: FloatArray) -> FloatArray:
        """Return ``rows @ inv(L).T``, whose covariance is the identity."""
        if len(rows) > 4 * len(self.lower):  # twice as fast, and it frees the GIL
            return rows @ lapack.dtrtri(self.lower, lower=True)[0].T
        return blas.dtrsm(1.0, self.lower, rows.T, lower=True).T

    def logdet(self) -> float:
        return 2 * float(np.log(self.lower.diagonal()).sum())

    def inverse(self) -> FloatArray:
        half = lapack.dpotri(self.lower, lower=True)[0]
        whole = half + half.T
        np.fill_diagonal(whole, half.diagonal())
        return whole


def to_correlation(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Split a covariance into its correlation matrix and standard deviations."""
    check_varying(matrix.diagonal())
    scales = np.sqrt(matrix.diagonal())
    correlation = matrix / np.outer(scales, scales)
    np.fill_diagonal(correlation, 1.0)
    return correlation, scales


def _diagnose(matrix: FloatArray) -> SingularError:
    values, vectors = np.linalg.eigh(to_correlation(matrix)[0])
    size, rounding = len(values), 1e-8
    if values[0] < -rounding:
        return IndefiniteError(
            "The matrix is indefinite: on the correlation scale its least eigenvalue "
            f"is {values[0]:.3g}. Repair it with sigmahat.matrix.repair.",
            least_eigenvalue=float(values[0]),
        )
    nullity = max(1, int((values < size * LEAST_PIVOT).sum()))
    involved = np.linalg.norm(vectors[:, :nullity], axis=1) > 1e-5
    return SingularError(
        f"The covariance is singular, with rank {size - nullity} of {size}: "
        f"{{columns}} are collinear. Drop the redundant ones, or {USE_A_REGULARISER}.",
        columns=np.flatnonzero(involved),
        rank=size - nullity,
    )
