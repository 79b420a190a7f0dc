"""Matrices held as a plain array: whole, or diagonal."""

from dataclasses import dataclass

import numpy as np

from sigmahat._support.caching import cached_property
from sigmahat._support.checks import check_varying
from sigmahat._support.products import elementwise
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray, Index, IntArray
from sigmahat.matrix.cholesky import Cholesky
from sigmahat.matrix.labelled import by_label
from sigmahat.matrix.scatter import Scatter


@stored("dense", matrix="p p")
@dataclass(frozen=True, eq=False, repr=False)
class Dense(Scatter):
    """A symmetric array of shape (p, p)."""

    matrix: FloatArray

    @property
    def size(self) -> int:
        return len(self.matrix)

    def diagonal(self) -> FloatArray:
        return self.matrix.diagonal()

    def block(self, rows: Index, columns: Index) -> FloatArray:
        if isinstance(rows, slice) or isinstance(columns, slice):
            return self.matrix[rows, columns]
        return self.matrix[np.ix_(rows, columns)]

    def marginal(self, columns: IntArray) -> Scatter:
        return Dense(self.block(columns, columns))

    def scaled(self, scales: FloatArray) -> Scatter:
        factors = scales[:, None] * scales
        return Dense(elementwise(np.multiply, self.matrix, factors, out=factors))

    @by_label
    def __matmul__(self, right: FloatArray) -> FloatArray:
        return self.matrix @ right

    def to_dense(self) -> FloatArray:
        return self.matrix.view()

    def is_definite(self) -> bool:
        """Tell whether the matrix is positive definite; solves reuse the work."""
        return self._factor is not None

    @cached_property
    def _factor(self) -> Cholesky | None:
        return Cholesky.attempt(self.matrix)

    @cached_property
    def _cholesky(self) -> Cholesky:
        return self._factor or Cholesky.of(self.matrix)


@stored("diagonal", variances="p")
@dataclass(frozen=True, eq=False, repr=False)
class Diagonal(Scatter):
    """Uncorrelated variables, for O(p) time and memory."""

    variances: FloatArray

    @property
    def size(self) -> int:
        return len(self.variances)

    def diagonal(self) -> FloatArray:
        return self.variances

    def block(self, rows: Index, columns: Index) -> FloatArray:
        positions = np.arange(self.size)
        on_diagonal = positions[rows, None] == positions[columns]
        return on_diagonal * self.variances[columns]

    def marginal(self, columns: IntArray) -> Scatter:
        return Diagonal(self.variances[columns])

    def scaled(self, scales: FloatArray) -> Scatter:
        return Diagonal(self.variances * scales**2)

    @by_label
    def __matmul__(self, right: FloatArray) -> FloatArray:
        return (right.T * self.variances).T

    def to_dense(self) -> FloatArray:
        self._check_fits()
        return np.diag(self.variances)

    def dense_inverse(self) -> FloatArray:
        return Diagonal(self.solve(np.ones(self.size))).to_dense()

    @by_label
    def solve(self, right: FloatArray) -> FloatArray:
        check_varying(self.variances)
        return elementwise(np.divide, right.T, self.variances).T

    def logdet(self) -> float:
        check_varying(self.variances)
        return float(np.log(self.variances).sum())

    def squared_distances(self, centred: FloatArray) -> FloatArray:
        return np.einsum("ij,ji->i", centred, self.solve(centred.T))
