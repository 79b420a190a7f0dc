"""The normal equations of a system, without the Kronecker product."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from sigmahat._caching import cached_property
from sigmahat._checks import check_memory
from sigmahat._types import FloatArray, IntArray
from sigmahat.exceptions import InputError, SingularError, TooFewRowsError
from sigmahat.matrix import Scatter
from sigmahat.matrix.cholesky import LEAST_PIVOT, Cholesky
from sigmahat.matrix.observed import complete, patterns
from sigmahat.regression.system import System


def weighted(scatter: Scatter, rows: FloatArray) -> FloatArray:
    """Multiply each row by the inverse covariance of its observed cells; else 0."""
    return np.where(np.isnan(rows), 0, scatter.solve(complete(scatter, rows).T).T)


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
        return (self.system.observed.sum(axis=0) - self.spent)[self._equations]

    def least_squares(self) -> FloatArray:
        system, X = self.system, self.system.regressors
        short = system.observed.sum(axis=0) < self.spent + 2
        if short.any():
            raise TooFewRowsError(
                "There are too few periods for {columns} of y: an equation needs two "
                "more than it has regressors. Leave such equations out.",
                columns=np.flatnonzero(short),
            )
        normals = X.transpose(0, 2, 1) @ X
        np.einsum("jaa->ja", normals)[~system.used] = 1
        collinear = [j for j, A in enumerate(normals) if Cholesky.attempt(A) is None]
        if collinear:
            raise SingularError(
                "The regressors for {columns} of y are collinear. Drop the redundant "
                "ones.",
                columns=collinear,
            )
        moments = np.einsum("jta,tj->ja", X, system.responses)
        coefficients = np.linalg.solve(normals, moments[:, :, None])[:, :, 0]
        left = np.nansum(system.residuals(coefficients) ** 2, axis=0)
        exact = left <= LEAST_PIVOT**2 * (system.responses**2).sum(axis=0)
        if exact.any():
            raise SingularError(
                "The regressors explain {columns} of y exactly, so there is no error "
                "to weigh. Leave identities out.",
                columns=np.flatnonzero(exact),
            )
        return coefficients[system.used]

    def residuals(self, coefficients: FloatArray) -> FloatArray:
        padded = np.zeros(self.system.used.shape)
        padded[self.system.used] = coefficients
        return self.system.residuals(padded)

    def normal(self, scatter: Scatter) -> FloatArray:
        """Return the regressors' cross-products, each times its pair's precision."""
        total = np.zeros((self._stacked.shape[1],) * 2)
        for rows, columns in patterns(~self.system.observed):
            whole = len(columns) == scatter.size
            marginal = scatter if whole else scatter.marginal(columns)
            precision = marginal.dense_inverse()
            # An unobserved equation's regressors are 0, so any entry serves for it.
            places = np.searchsorted(columns[:-1], self._equations)
            Z = self._stacked[rows]
            total += Z.T @ Z * precision.take(places, axis=1).take(places, axis=0)
        return total

    def scores(self, weights: FloatArray, rows: IntArray) -> FloatArray:
        """Return each of these periods' terms in the normal equations."""
        return self._stacked[rows] * weights[:, self._equations]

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
        return self.system.regressors.transpose(1, 0, 2)[:, self.system.used]


@dataclass(frozen=True, eq=False)
class Pooled:
    """All equations have the same coefficients."""

    system: System

    @property
    def names(self) -> list[Any]:
        return self.system.names[0]

    @property
    def spent(self) -> FloatArray:
        counts = self.system.observed.sum(axis=0)
        return counts * len(self.names) / counts.sum()

    def dof(self, by_period: bool) -> FloatArray:
        observed, k = self.system.observed, len(self.names)
        free = observed.any(axis=1).sum() - 1 if by_period else observed.sum() - k
        return np.full(k, float(free))

    def least_squares(self) -> FloatArray:
        system, k = self.system, len(self.names)
        if any(names != self.names for names in system.names):
            raise InputError(
                "gls pools the equations, so each needs the same regressors in the "
                "same order. For different ones, use sur."
            )
        if system.observed.sum() <= k:
            raise TooFewRowsError(f"{k} regressors need more than {k} observations.")
        X = system.regressors.reshape(-1, k)
        factor = Cholesky.attempt(X.T @ X)
        if factor is None:
            raise SingularError(
                "The regressors are collinear. Drop the redundant ones."
            )
        return factor.solve(system.responses.T.ravel() @ X)

    def residuals(self, coefficients: FloatArray) -> FloatArray:
        return self.system.residuals(coefficients[None])

    def normal(self, scatter: Scatter) -> FloatArray:
        X = self.system.regressors.T
        seen = np.where(self.system.observed, X, np.nan).reshape(-1, scatter.size)
        return weighted(scatter, seen).reshape(len(X), -1) @ X.reshape(len(X), -1).T

    def scores(self, weights: FloatArray, rows: IntArray) -> FloatArray:
        return np.einsum("jta,tj->ta", self.system.regressors[:, rows], weights)


Design: TypeAlias = Separate | Pooled
