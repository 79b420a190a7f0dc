"""A sample covariance kept as the data themselves."""

from dataclasses import dataclass

import numpy as np

from sigmahat._support.caching import cached_property
from sigmahat._support.checks import check_varying
from sigmahat._support.products import cross_product, elementwise, product
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray, Index, IntArray
from sigmahat.exceptions import SingularError
from sigmahat.matrix.cholesky import USE_A_REGULARISER, Cholesky
from sigmahat.matrix.labelled import by_label
from sigmahat.matrix.scatter import Scatter, leading_eigenpairs


@stored("gram", observations="n p")
@dataclass(frozen=True, eq=False, repr=False)
class Gram(Scatter):
    """The matrix ``Y.T @ Y``; Y has one row per centred, scaled observation."""

    observations: FloatArray

    @property
    def size(self) -> int:
        return self.observations.shape[1]

    def root(self) -> FloatArray:
        return self.observations

    def diagonal(self) -> FloatArray:
        return np.einsum("ij,ij->j", self.observations, self.observations)

    def block(self, rows: Index, columns: Index) -> FloatArray:
        return self.observations[:, rows].T @ self.observations[:, columns]

    def to_dense(self) -> FloatArray:
        self._check_fits()
        return cross_product(self.observations)

    def marginal(self, columns: IntArray) -> Scatter:
        return Gram(self.observations[:, columns])

    def scaled(self, scales: FloatArray) -> Scatter:
        return Gram(elementwise(np.multiply, self.observations, scales))

    @by_label
    def __matmul__(self, right: FloatArray) -> FloatArray:
        return product(self.observations.T, product(self.observations, right))

    def spectrum(self, count: int | None = None) -> tuple[FloatArray, FloatArray]:
        """Return the nonzero eigenpairs only, from the smaller cross-product."""
        values, vectors, _ = self._decomposed(count)
        return values, vectors

    def components(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the whole `spectrum`, and the observations times its vectors."""
        values, vectors, axes = self._decomposed(None)
        if axes is vectors:
            return values, vectors, product(self.observations, vectors)
        return values, vectors, axes * np.sqrt(values)

    def _decomposed(
        self, count: int | None
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        Y = self.observations
        wide = len(Y) < self.size
        values, vectors = leading_eigenpairs(cross_product(Y.T if wide else Y), count)
        rounding = max(Y.shape) * np.finfo(float).eps * values.max(initial=0)
        rank = np.count_nonzero(values > rounding)
        values, axes = values[:rank], vectors[:, :rank]
        return values, product(Y.T, axes / np.sqrt(values)) if wide else axes, axes

    @cached_property
    def _cholesky(self) -> Cholesky:
        n, p = self.observations.shape
        if n > p:
            return Cholesky.of(self.to_dense())
        check_varying(self.diagonal())
        rank = len(self.scaled(self.diagonal() ** -0.5).spectrum()[0])
        raise SingularError(
            f"The sample covariance of {n} rows is singular, with rank {rank} of {p}. "
            f"With no more rows than columns, {USE_A_REGULARISER}.",
            rank=rank,
        )
