"""The mean and covariance of some rows, and every row's distance from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack

from sigmahat._kernels.jit import plain
from sigmahat._kernels.rows import lift, squared_norms
from sigmahat._support.caching import cached_property
from sigmahat._support.types import BoolArray, FloatArray, IntArray

_BLOCK_CELLS = 2**14  # a block and its product stay in the second-level cache
_LEAST_BLOCK_ROWS = 256


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """A fit to weighted rows, held as their sum of ``z @ z.T``, z = (1, x - origin).

    The origin is one of the rows, so offsets cost no digits. The covariance has
    the total weight as divisor. Where it is singular, distances are taken as if
    the rows had the thickness of rounding: a search can pass through an exact
    fit, and a gross value cannot pass for one. Tables must be `jit.plain`.
    """

    origin: FloatArray
    moments: FloatArray

    @classmethod
    def of(cls, X: FloatArray, weights: BoolArray | FloatArray) -> Self:
        """Fit to the rows of X under a mask, or under weights that are not negative."""
        q = X.shape[1] + 1
        return cls(X[weights.argmax()], np.zeros((q, q))).plus(X, weights)

    @classmethod
    def around(cls, location: FloatArray, covariance: FloatArray) -> Self:
        """Return the fit that has this location and covariance."""
        moments = np.eye(len(location) + 1)
        moments[1:, 1:] = covariance
        return cls(plain(location), moments)

    def plus(self, X: FloatArray, weights: BoolArray | FloatArray) -> Self:
        """Return the fit to these rows together with those already in it."""
        moments, rows = self.moments.copy(), weights.nonzero()[0]
        for part, points in self._blocks(X, rows):
            if weights.dtype != bool:
                points *= np.sqrt(weights[rows[part], None])
            moments += points.T @ points
        return type(self)(self.origin, moments)

    @property
    def location(self) -> FloatArray:
        return self.origin + self.moments[0, 1:] / self.moments[0, 0]

    @property
    def covariance(self) -> FloatArray:
        means = self.moments / self.moments[0, 0]
        return means[1:, 1:] - np.outer(means[0, 1:], means[0, 1:])

    @property
    def logdet(self) -> float:
        """The log-determinant of the covariance."""
        pivots = self.root.diagonal()
        return 2 * float(np.log(pivots / pivots[0]).sum())

    @cached_property
    def root(self) -> FloatArray:
        """The lower Cholesky factor of the moments, with the least ridge that works."""
        lower, failed = lapack.dpotrf(self.moments.T, lower=True, clean=True)
        for digits in range(15, 0, -1):
            if not failed:
                break
            ridge = np.diag(10.0**-digits * self.moments.diagonal() + 1e-300)
            lower, failed = lapack.dpotrf(self.moments + ridge, lower=True, clean=True)
        return lower

    @cached_property
    def whitener(self) -> FloatArray:
        """The p x (p + 1) map from z to coordinates of mean 0 and covariance I."""
        return lapack.dtrtri(self.root, lower=True)[0][1:] * self.root[0, 0]

    def squared_distances(self, X: FloatArray) -> FloatArray:
        """Return each row's squared Mahalanobis distance."""
        distances = np.empty(len(X))
        for part, points in self._blocks(X, np.arange(len(X))):
            squared_norms(self.whitener @ points.T, distances[part])
        return distances

    def _blocks(
        self, X: FloatArray, rows: IntArray
    ) -> Iterator[tuple[slice, FloatArray]]:
        q = len(self.moments)
        size = max(_BLOCK_CELLS // q, _LEAST_BLOCK_ROWS)
        buffer = np.empty((min(size, len(rows)), q))
        for start in range(0, len(rows), size):
            part = slice(start, start + size)
            points = buffer[: len(rows) - start]
            lift(X, rows[part], self.origin, points)
            yield part, points


def lifted(X: FloatArray, origin: FloatArray) -> FloatArray:
    """Return ``(1, x - origin)`` for each row."""
    points = np.empty((len(X), len(origin) + 1))
    lift(X, np.arange(len(X)), origin, points)
    return points


def smallest(values: FloatArray, count: int) -> BoolArray:
    """Mark the `count` smallest values; of equal ones, the first."""
    if count <= 0:
        return np.zeros(len(values), bool)
    limit = np.partition(values, count - 1)[count - 1]
    marked = values <= limit
    if excess := np.count_nonzero(marked) - count:
        marked[np.flatnonzero(values == limit)[-excess:]] = False
    return marked
