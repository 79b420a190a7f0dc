"""A few factors plus a residual matrix of any form."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from sigmahat._support.caching import cached_property
from sigmahat._support.products import cross_product, elementwise, product
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray, Index, IntArray
from sigmahat.exceptions import SingularError
from sigmahat.matrix.band import check_factor_fits
from sigmahat.matrix.dense import Dense, Diagonal
from sigmahat.matrix.iterative import (
    conjugate_gradients,
    iterated_distances,
    iteration_pays,
)
from sigmahat.matrix.labelled import by_label
from sigmahat.matrix.scatter import Scatter
from sigmahat.matrix.sparse import Sparse


@stored("low_rank_plus", loadings="p k", residual="p p")
@dataclass(frozen=True, eq=False, repr=False)
class LowRankPlus(Scatter):
    """The matrix ``B @ B.T + R``, kept in parts; B has shape (p, k).

    The last `n_negative` columns of B are subtracted instead, which a shrunk
    spectrum needs where an eigenvalue falls below that of its null space.

    Solves go by Woodbury's formula where R is cheap to solve with, and by
    conjugate gradients where it is large and sparse. Otherwise, or when only the
    sum is positive definite, they use a dense factor of the sum.
    """

    loadings: FloatArray
    residual: Scatter
    n_negative: int = 0

    @property
    def size(self) -> int:
        return self.residual.size

    def diagonal(self) -> FloatArray:
        return self.loadings**2 @ self._signs + self.residual.diagonal()

    def block(self, rows: Index, columns: Index) -> FloatArray:
        left, right = self.loadings[rows], self.loadings[columns]
        entries = left @ (right * self._signs if self.n_negative else right).T
        entries += self.residual.block(rows, columns)
        return entries

    def to_dense(self) -> FloatArray:
        self._check_fits()
        k = self.loadings.shape[1] - self.n_negative
        entries = cross_product(self.loadings[:, :k].T)
        if self.n_negative:
            entries -= cross_product(self.loadings[:, k:].T)
        entries += self.residual.to_dense()
        return entries

    def marginal(self, columns: IntArray) -> Scatter:
        residual = self.residual.marginal(columns)
        return LowRankPlus(self.loadings[columns], residual, self.n_negative)

    def scaled(self, scales: FloatArray) -> Scatter:
        loadings = elementwise(np.multiply, self.loadings, scales[:, None])
        return LowRankPlus(loadings, self.residual.scaled(scales), self.n_negative)

    @by_label
    def __matmul__(self, right: FloatArray) -> FloatArray:
        exposures = (right.T @ self.loadings * self._signs).T
        return self.loadings @ exposures + self.residual @ right

    def dense_inverse(self) -> FloatArray:
        if 3 * self.loadings.shape[1] > self.size or not self._splits:
            return super().dense_inverse()
        weighted = self._woodbury[0]
        values, vectors = np.linalg.eigh(self._capacitance(weighted))
        loadings = weighted @ (vectors / np.sqrt(np.abs(values)))
        rest = Dense(self.residual.dense_inverse())
        return LowRankPlus(loadings, rest, int((values > 0).sum())).to_dense()

    @by_label
    def solve(self, right: FloatArray) -> FloatArray:
        if self._iterates(right):
            return conjugate_gradients(self, self._strict, right)
        if not self._splits:
            return super().solve(right)
        return self.residual.solve(right - product(self.loadings, self._scores(right)))

    def logdet(self) -> float:
        if not self._splits:
            check_factor_fits(2 * self.size**2, self.size)
            return super().logdet()
        pivots = np.abs(self._woodbury[1][0].diagonal())
        return self.residual.logdet() + float(np.log(pivots).sum())

    def squared_distances(self, centred: FloatArray) -> FloatArray:
        if self._iterates(centred.T):
            return iterated_distances(self, self._strict, centred)
        if not self._splits:
            return super().squared_distances(centred)
        # Woodbury's formula subtracts two large numbers when the factors dominate.
        # Adding the factor and residual parts gives the same value without that loss.
        scores = self._scores(centred.T).T
        unexplained = centred - product(scores, self.loadings.T)
        return scores**2 @ self._signs + self.residual.squared_distances(unexplained)

    def _iterates(self, right: FloatArray) -> bool:
        R = self.residual
        return isinstance(R, Sparse) and iteration_pays(
            R.factor_flops, R.matrix.nnz + self.loadings.size // 5, right
        )

    @cached_property
    def _strict(self) -> Scatter:
        """The added factors with uncorrelated residuals: always positive definite."""
        added = np.ascontiguousarray(self.loadings[:, self._signs > 0])
        return LowRankPlus(added, Diagonal(self.residual.diagonal()))

    @cached_property
    def _splits(self) -> bool:
        """Whether Woodbury's formula applies, and beats a dense factor of the sum."""
        if isinstance(self.residual, Sparse) and not self.residual.is_narrow:
            return False
        try:
            return bool(self._woodbury)
        except SingularError:
            return False

    def _capacitance(self, weighted: FloatArray) -> FloatArray:
        return np.diag(self._signs) + product(self.loadings.T, weighted)

    def _scores(self, columns: FloatArray) -> FloatArray:
        """Return the factor scores that best explain each column vector."""
        weighted, capacitance = self._woodbury
        exposures = product(weighted.T, columns)
        return scipy.linalg.lu_solve(capacitance, exposures, check_finite=False)

    @cached_property
    def _signs(self) -> FloatArray:
        k = self.loadings.shape[1]
        return np.where(np.arange(k) < k - self.n_negative, 1.0, -1.0)

    @cached_property
    def _woodbury(self) -> tuple[FloatArray, tuple[FloatArray, IntArray]]:
        weighted = self.residual.solve(self.loadings)
        capacitance = self._capacitance(weighted)
        return weighted, scipy.linalg.lu_factor(capacitance, check_finite=False)
