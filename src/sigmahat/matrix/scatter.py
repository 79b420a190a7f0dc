"""What every form of a symmetric matrix can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.linalg

from sigmahat._support.caching import cached_property
from sigmahat._support.checks import check_memory
from sigmahat._support.types import FloatArray, Index, IntArray
from sigmahat.matrix.cholesky import Cholesky
from sigmahat.matrix.labelled import by_label

EVERY = slice(None)


class Scatter(ABC):
    """A symmetric p x p matrix, kept in whichever form suits it.

    A form supplies its entries. What needs the inverse falls back on one cached
    dense Cholesky factor, unless the form knows a cheaper way, and raises
    `SingularError` when the matrix is not positive definite. What the form
    holds is returned as a view: do not write into it.

    The `scatter_` of a fit to named columns has their `names`. Its ``@`` and `solve`
    match a pandas Series or frame by label, and give a result labelled alike.
    """

    __array_ufunc__ = None  # so that ``array @ scatter`` reaches __rmatmul__
    names: Sequence[Any] | None = None

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of rows and of columns."""

    @abstractmethod
    def diagonal(self) -> FloatArray:
        """Return the variances."""

    @abstractmethod
    def block(self, rows: Index, columns: Index) -> FloatArray:
        """Return the dense submatrix at two slices or arrays of positions."""

    @abstractmethod
    def marginal(self, columns: IntArray) -> "Scatter":
        """Return the scatter of these variables alone."""

    @abstractmethod
    def scaled(self, scales: FloatArray) -> "Scatter":
        """Return the scatter after variable j is multiplied by ``scales[j]``."""

    @abstractmethod
    def __matmul__(self, right: FloatArray) -> FloatArray:
        """Multiply by an array of shape (p,) or (p, k)."""

    def __rmatmul__(self, left: FloatArray) -> FloatArray:
        return (self @ left.T).T

    def __repr__(self) -> str:
        return f"<{type(self).__name__} scatter, {self.size} x {self.size}>"

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    def root(self) -> FloatArray | None:
        """Return the scaled observations Y with ``Y.T @ Y == self``, if it has them."""
        return None

    def wide_root(self) -> FloatArray | None:
        """Return the `root` if it is smaller than the matrix itself."""
        root = self.root()
        return root if root is not None and len(root) < self.size else None

    def to_dense(self) -> FloatArray:
        """Return the whole matrix, if it fits the memory budget."""
        self._check_fits()
        return self.block(EVERY, EVERY)

    def dense_inverse(self) -> FloatArray:
        """Return the whole inverse, if it fits the memory budget."""
        self._check_fits(copies=4)  # the matrix, its factor, and the inverse in halves
        return self._cholesky.inverse()

    @by_label
    def solve(self, right: FloatArray) -> FloatArray:
        """Return ``inv(self) @ right`` for an array of shape (p,) or (p, k)."""
        return self._cholesky.solve(right)

    def logdet(self) -> float:
        """Return the natural logarithm of the determinant."""
        return self._cholesky.logdet()

    def squared_distances(self, centred: FloatArray) -> FloatArray:
        """Return ``x @ inv(self) @ x`` for each complete row x."""
        whitened = self._cholesky.whiten(centred)
        return np.einsum("ij,ij->i", whitened, whitened)

    def spectrum(self, count: int | None = None) -> tuple[FloatArray, FloatArray]:
        """Return the `count` largest eigenvalues, descending, and vectors as columns.

        Without `count`, return all but those that the form knows to be zero.
        """
        return leading_eigenpairs(self.to_dense(), count)

    @cached_property
    def _cholesky(self) -> Cholesky:
        return Cholesky.of(self.to_dense())

    def _check_fits(self, copies: int = 1) -> None:
        check_memory(
            copies * 8 * self.size**2,
            f"A dense {self.size:,} x {self.size:,} matrix",
            "Work through scatter_ (block, solve, @), which stays in parts",
        )


def leading_eigenpairs(
    matrix: FloatArray, count: int | None = None
) -> tuple[FloatArray, FloatArray]:
    """Return a symmetric array's largest eigenvalues, descending, and their vectors."""
    size = len(matrix)
    if count is None or not 0 < count < size // 8:
        values, vectors = np.linalg.eigh(matrix)
    else:
        values, vectors = scipy.linalg.eigh(
            matrix, subset_by_index=(size - count, size - 1), check_finite=False
        )
    return values[::-1][:count], np.ascontiguousarray(vectors[:, ::-1][:, :count])
