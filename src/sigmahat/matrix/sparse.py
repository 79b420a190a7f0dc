"""A matrix that is mostly zeros."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sigmahat._types import FloatArray, Index, IntArray
from sigmahat.matrix.scatter import Scatter


@dataclass(frozen=True, eq=False, repr=False)
class Sparse(Scatter):
    """A symmetric SciPy CSR array, with both triangles stored."""

    matrix: csr_array

    @property
    def size(self) -> int:
        return self.matrix.shape[0]

    def diagonal(self) -> FloatArray:
        return self.matrix.diagonal()

    def block(self, rows: Index, columns: Index) -> FloatArray:
        return self.matrix[rows][:, columns].toarray()

    def marginal(self, columns: IntArray) -> Scatter:
        return Sparse(self.matrix[columns][:, columns])

    def scaled(self, scales: FloatArray) -> Scatter:
        S = self.matrix
        factors = np.repeat(scales, np.diff(S.indptr)) * scales[S.indices]
        return Sparse(csr_array((S.data * factors, S.indices, S.indptr), S.shape))

    def __matmul__(self, right: FloatArray) -> FloatArray:
        return self.matrix @ right
