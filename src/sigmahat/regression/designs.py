"""The normal equations of a system, without the Kronecker product."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from sigmahat._support.caching import cached_property
from sigmahat._support.checks import check_memory, has_gaps
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.exceptions import InputError, SingularError, TooFewRowsError
from sigmahat.matrix import Scatter
from sigmahat.matrix.cholesky import LEAST_PIVOT, Cholesky
from sigmahat.matrix.moments import sums_of_squares
from sigmahat.matrix.observed import complete, patterns
from sigmahat.regression.system import System

_MANY_ROWS = 4  # per column, from which one inverse and a product beat the solves


def weighted(scatter: Scatter, rows: FloatArray) -> FloatArray:
    """Multiply each row by the inverse covariance of its observed cells; else 0."""
    if has_gaps(rows):
        return np.where(np.isnan(rows), 0, weighted(scatter, complete(scatter, rows)))
    if len(rows) > _MANY_ROWS * scatter.size:
        return rows @ scatter.dense_inverse()
    return scatter.solve(rows.T).T


@dataclass(frozen=True, eq=False)
class Separate:
    """Each equation has coefficients of its own."""

    system: System

    @property
    def names(self) -> list[Any]:
        equations = self.system.labels.column_names(range(len(self.system.names)))
        pairs = zip(equations, self.system.names, strict=True)
        return [f"{equation}: {name}" for equation, names in pairs for name in names]

    @cached_property
    def spent(self) -> FloatArray:
        """The degrees of freedom that the fit takes from each equation."""
        return self.system.used.sum(axis=1).astype(np.float64)

    def dof(self, by_period: bool) -> FloatArray:
        return (self.system.counts - self.spent)[self._equations]

    def least_squares(self) -> tuple[FloatArray, FloatArray]:
        """Return the coefficients and the residuals of each equation alone."""
        system, X = self.system, self.system.regressors
        short = system.counts < self.spent + 2
        if short.any():
            raise TooFewRowsError(
                "There are too few periods for {columns} of y: an equation needs two "
                "more than it has regressors. Leave such equations out.",
                columns=np.flatnonzero(short),
            )
        normals = np.einsum("taj,tbj->jab", X, X)
        np.einsum("jaa->ja", normals)[~system.used] = 1
        collinear = _singular(normals)
        if collinear.any():
            raise SingularError(
                "The regressors for {columns} of y are collinear. Drop the redundant "
                "ones.",
                columns=np.flatnonzero(collinear),
            )
        moments = np.einsum("taj,tj->ja", X, system.responses)
        coefficients = np.linalg.solve(normals, moments[:, :, None])[:, :, 0]
        residuals = self.residuals(coefficients[system.used])
        explained = (coefficients * moments).sum(axis=1)
        exact = sums_of_squares(residuals) <= LEAST_PIVOT**2 * explained
        if exact.any():
            raise SingularError(
                "The regressors explain {columns} of y exactly, so there is no error "
                "to weigh. Leave identities out.",
                columns=np.flatnonzero(exact),
            )
        return coefficients[system.used], residuals

    def residuals(self, coefficients: FloatArray) -> FloatArray:
        padded = np.zeros(self.system.used.shape)
        padded[self.system.used] = coefficients
        X, by_regressor = self.system.regressors, padded.T.copy()
        return self.system.residuals(np.einsum("taj,aj->tj", X, by_regressor))

    def normal(self, scatter: Scatter) -> FloatArray:
        """Return the regressors' cross-products, each times its pair's precision."""
        if self.system.complete:
            return self._gram * _spread(scatter.dense_inverse(), self._equations)
        total = np.zeros((self._stacked.shape[1],) * 2)
        for rows, columns in patterns(~self.system.observed):
            # An unobserved equation's regressors are 0, so any entry serves for it.
            places = np.searchsorted(columns[:-1], self._equations)
            Z = self._stacked[rows]
            precision = scatter.marginal(columns).dense_inverse()
            total += Z.T @ Z * _spread(precision, places)
        return total

    def scores(self, weights: FloatArray, rows: IntArray) -> FloatArray:
        """Return each of these periods' terms in the normal equations."""
        return self._stacked[rows] * weights[:, self._equations]

    def total_score(self, weights: FloatArray) -> FloatArray:
        """Return the sum of every period's `scores`."""
        sums = np.einsum("taj,tj->ja", self.system.regressors, weights)
        return sums[self.system.used]

    @cached_property
    def _gram(self) -> FloatArray:
        return self._stacked.T @ self._stacked

    @cached_property
    def _equations(self) -> IntArray:
        return np.nonzero(self.system.used)[0]

    @cached_property
    def _stacked(self) -> FloatArray:
        m = len(self._equations)
        check_memory(
            5 * 8 * m**2,
            f"A system of {m:,} coefficients",
            "Fit groups of equations apart",
        )
        X, (equations, places) = self.system.regressors, np.nonzero(self.system.used)
        return X.reshape(len(X), -1).take(places * X.shape[2] + equations, axis=1)


@dataclass(frozen=True, eq=False)
class Pooled:
    """All equations have the same coefficients."""

    system: System

    @property
    def names(self) -> list[Any]:
        return self.system.names[0]

    @property
    def spent(self) -> FloatArray:
        counts = self.system.counts
        return counts * len(self.names) / counts.sum()

    def dof(self, by_period: bool) -> FloatArray:
        observed, k = self.system.observed, len(self.names)
        free = observed.any(axis=1).sum() - 1 if by_period else observed.sum() - k
        return np.full(k, float(free))

    def least_squares(self) -> tuple[FloatArray, FloatArray]:
        system, k = self.system, len(self.names)
        if any(names != self.names for names in system.names):
            raise InputError(
                "gls pools the equations, so each needs the same regressors in the "
                "same order. For different ones, use sur."
            )
        if system.counts.sum() <= k:
            raise TooFewRowsError(f"{k} regressors need more than {k} observations.")
        X = system.regressors
        factor = Cholesky.attempt(_cross_products(X, X))
        if factor is None:
            raise SingularError(
                "The regressors are collinear. Drop the redundant ones."
            )
        coefficients = factor.solve(self.total_score(system.responses))
        return coefficients, self.residuals(coefficients)

    def residuals(self, coefficients: FloatArray) -> FloatArray:
        return self.system.residuals(coefficients @ self.system.regressors)

    def normal(self, scatter: Scatter) -> FloatArray:
        X, observed = self.system.regressors, self.system.observed
        seen = X if self.system.complete else np.where(observed[:, None], X, np.nan)
        weights = weighted(scatter, seen.reshape(-1, scatter.size))
        return _cross_products(X, weights.reshape(X.shape))

    def scores(self, weights: FloatArray, rows: IntArray) -> FloatArray:
        return np.einsum("taj,tj->ta", self.system.regressors[rows], weights)

    def total_score(self, weights: FloatArray) -> FloatArray:
        return _cross_products(self.system.regressors, weights[:, None])[:, 0]


Design: TypeAlias = Separate | Pooled


def _cross_products(left: FloatArray, right: FloatArray) -> FloatArray:
    """Sum over periods and equations: (n, a, p) and (n, b, p) give (a, b)."""
    return (left @ right.transpose(0, 2, 1)).sum(axis=0)


def _singular(matrices: FloatArray) -> BoolArray:
    """Tell which of a stack have no inverse, whatever the units."""
    scales = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
    scales = np.where(scales > 0, scales, 1)
    correlations = matrices / scales[:, None] / scales[:, :, None]
    return np.linalg.eigvalsh(correlations)[:, 0] < LEAST_PIVOT / 2


def _spread(matrix: FloatArray, places: IntArray) -> FloatArray:
    return matrix.take(places, axis=1).take(places, axis=0)
