"""A covariance known by its precision matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sigmahat._types import FloatArray, Index, IntArray
from sigmahat.matrix.dense import Dense
from sigmahat.matrix.scatter import Scatter


@dataclass(frozen=True, eq=False, repr=False)
class Inverse(Scatter):
    """The inverse of another form. Solves and distances cost one product."""

    precision: Scatter

    @property
    def size(self) -> int:
        return self.precision.size

    def diagonal(self) -> FloatArray:
        return self._entries.diagonal()

    def block(self, rows: Index, columns: Index) -> FloatArray:
        return self._entries.block(rows, columns)

    def marginal(self, columns: IntArray) -> Scatter:
        return self._entries.marginal(columns)

    def scaled(self, scales: FloatArray) -> Scatter:
        return Inverse(self.precision.scaled(1 / scales))

    def __matmul__(self, right: FloatArray) -> FloatArray:
        return self.precision.solve(right)

    def dense_inverse(self) -> FloatArray:
        return self.precision.to_dense()

    def solve(self, right: FloatArray) -> FloatArray:
        return self.precision @ right

    def logdet(self) -> float:
        return -self.precision.logdet()

    def squared_distances(self, centred: FloatArray) -> FloatArray:
        return np.einsum("ij,ij->i", centred, centred @ self.precision)

    @cached_property
    def _entries(self) -> Scatter:
        return Dense(self.precision.dense_inverse())
