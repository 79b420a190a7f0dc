"""The covariance of standardised rows: a slow basis, and fast variances along it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigmahat._kernels.directions import (
    CORRELATION_HALF_LIVES,
    PRIOR_WEIGHT,
    Recent,
    correlation_ahead,
    move_to_level,
    solve_linked,
    track,
)
from sigmahat._kernels.jit import plain
from sigmahat._support.stored import stored
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.forecast.basis import WIDEST_FULL, Basis
from sigmahat.forecast.variances import Variances, lasting
from sigmahat.matrix import Dense, Diagonal, LowRankPlus, Scatter, Sparse

_PRIOR_ROWS = 20.0  # the force of the belief that the basis has the variances right
# In rows. A single series teaches its weights slowly, and the assets' own forecasts
# have met the same shock already, so its news counts as it would over a month.
_LEAST_FADING = 21
_LEAST_LONG_RUN_SHARE = 0.1  # of a direction's variance, whatever the lags cancel
_LEAST_OWN_SHARE = 0.3  # of the variance of a column that is known only by its peers


@stored("forecast_correlations", specific="p", products="half_lives k k", basis="k")
@dataclass(eq=False)
class Correlations:
    """How the rows have varied along a basis that was chosen before each of them.

    Variances are multiples of what the basis expects. Being out of sample, they undo
    the bias of its eigenvalues, with no formula that assumes a law.

    Attributes
    ----------
    basis : Basis or None
    market, trailing, safe, specific : Variances
        Along the first direction, along the others, of the safest portfolio, and of
        what is left of each column. Each kind moves in its own way.
    products, weights, normal_equations : ndarray
        The moving averages of the products of unit scores, and their regression.
    """

    basis: Basis | None
    market: Variances
    trailing: Variances
    safe: Variances
    specific: Variances
    products: FloatArray
    weights: FloatArray
    normal_equations: FloatArray

    @classmethod
    def start(cls, p: int) -> Self:
        count = len(CORRELATION_HALF_LIVES)
        return cls(
            None,
            Variances.start(1, _PRIOR_ROWS),
            Variances.start(WIDEST_FULL - 1, _PRIOR_ROWS),
            Variances.start(1, _PRIOR_ROWS),
            Variances.start(p, _PRIOR_ROWS),
            np.empty((count, 0, 0)),
            np.full(count, PRIOR_WEIGHT),
            np.zeros((count, count + 1)),
        )

    @property
    def _recent(self) -> Recent:
        return self.products, self.weights, self.normal_equations

    def track(self, Z: FloatArray, quoted: BoolArray, unseen: FloatArray) -> None:
        """Learn from standardised rows, whose gaps the basis has filled."""
        if self.basis is not None:
            states = self.market.state, self.trailing.state, self.safe.state
            learners = *states, self.specific.state, self._recent
            track(Z, quoted, unseen, self.basis.directions, *learners)

    def rebase(self, basis: Basis, deviations: FloatArray | None) -> None:
        """Go on in a new basis. Given the `deviations`, track its safest portfolio."""
        turn = np.empty((len(basis.values), 0))
        if self.basis is not None:
            turn = basis.vectors.T @ self.basis.vectors_on(basis.members)
        new = np.diag((1 - (turn**2).sum(axis=1)).clip(0))
        self.products, self.basis = turn @ self.products @ turn.T + new, basis
        if deviations is not None:
            budget = 1 / deviations[basis.members]
            safest = _solve(*self._parts(basis, 1, 1), budget)
            basis.safest[:] = safest / np.sqrt(safest @ budget)

    def covariance(self, deviations: FloatArray, horizon: int, fading: int) -> Scatter:
        """Return the covariance of all the columns, which have these deviations.

        Lags count as in the sum of `horizon` rows, and news fades over `fading` rows.
        """
        basis, p = self.basis, len(deviations)
        if basis is None:
            return Diagonal(deviations**2)
        loadings, residual = self._parts(basis, horizon, fading)
        safest = basis.safest
        needed = self.safe.ahead(max(fading, _LEAST_FADING))[0]
        needed -= safest @ (residual @ safest) if residual else 0.0
        level = move_to_level(loadings, deviations[basis.members], safest, needed)
        if len(basis.members) < p:
            own = residual.diagonal() if residual else 0.0
            loadings, own = with_others(loadings, own, basis.members, basis.beta, p)
            links = basis.links_on(np.arange(p))
            residual = (
                Diagonal(own) if links is None else Sparse(links).scaled(own**0.5)
            )
        factors = np.full((p, loadings.shape[1] + 1), level)
        np.multiply(loadings, deviations[:, None], out=factors[:, 1:])
        return _joined(factors, residual and residual.scaled(deviations))

    def _parts(
        self, basis: Basis, horizon: int, fading: int
    ) -> tuple[FloatArray, Scatter | None]:
        """Return the members' loadings, and the covariance of what those leave."""
        vectors = basis.vectors
        ratios = (
            self.market.ahead(max(fading, _LEAST_FADING)),
            self.trailing.ahead(fading),
        )
        variances = np.concatenate(ratios)[: len(basis.values)] * basis.values
        residual = None
        if basis.links is not None:
            # The directions took their share of the noise, which goes back to it.
            freedom = np.maximum(1 - np.einsum("ij,ij->i", vectors, vectors), 0.1)
            specific = self.specific.ahead(fading)[basis.members] * basis.residuals
            residual = Sparse(basis.links).scaled(np.sqrt(specific / freedom))
            noise = np.einsum("ij,ij->j", vectors, residual @ vectors)
            variances = np.maximum(variances - noise, 0)
        shares = lasting(tuple(CORRELATION_HALF_LIVES), fading)
        root = np.linalg.cholesky(correlation_ahead(self._recent, shares))
        if horizon > 1 and len(basis.late):
            # Of the pairs of rows in a horizon, so many for each row are neighbours.
            values, turn = np.linalg.eigh(
                root @ root.T + (1 - 1 / horizon) * basis.lags
            )
            root = turn * np.sqrt(values.clip(_LEAST_LONG_RUN_SHARE))
        return vectors @ (np.sqrt(variances)[:, None] * root), residual


def with_others(
    loadings: FloatArray,
    own: FloatArray | float,
    members: IntArray,
    beta: float,
    p: int,
) -> tuple[FloatArray, FloatArray]:
    """Extend the members' loadings and own variances to p columns, as typical assets.

    These have a variance of about 1, and this `beta` on the mean of the members.
    """
    typical = beta * loadings.mean(axis=0)
    all_loadings = np.tile(typical, (p, 1))
    all_own = np.full(p, max(1 - typical @ typical, _LEAST_OWN_SHARE))
    all_loadings[members], all_own[members] = loadings, own
    return all_loadings, all_own


def _solve(
    loadings: FloatArray, residual: Scatter | None, right: FloatArray
) -> FloatArray:
    if not isinstance(residual, Sparse):
        return _joined(loadings, residual).solve(right)
    S = residual.matrix
    compressed = S.data, plain(S.indices, np.intp), plain(S.indptr, np.intp)
    return solve_linked(loadings, compressed, residual.diagonal(), right)


def _joined(loadings: FloatArray, residual: Scatter | None) -> Scatter:
    """Return the sum: in parts if it is wide, and else dense."""
    if isinstance(residual, Sparse):
        return LowRankPlus(loadings, residual)
    matrix = loadings @ loadings.T
    return Dense(matrix + residual.to_dense() if residual else matrix)
