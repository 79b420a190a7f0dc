"""The E-step: the normal law of each row's empty cells, given those that it has."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sigmahat._support.masks import count_by_row
from sigmahat._support.parallel import parallel_stream
from sigmahat._support.types import FloatArray
from sigmahat.matrix.dense import Dense, Diagonal
from sigmahat.matrix.gaps import SECONDS_PER_CELL, Gaps, blocks, sharing_order
from sigmahat.matrix.low_rank import LowRankPlus
from sigmahat.matrix.scatter import Scatter

# With fewer empty cells in a row, a factorisation costs less than sharing it.
_WORTH_SORTING = 10


@dataclass(frozen=True, eq=False)
class Conditional:
    """Rows completed under a normal law. What was not asked for has no elements.

    Attributes
    ----------
    values : ndarray of shape (n, p)
        The rows, with each empty cell at its conditional mean.
    distances, logdets : ndarray of shape (n,)
        The squared Mahalanobis distance, and the log-determinant of the scatter, on
        each row's observed cells. Both are 0 for an empty row.
    covariance : ndarray of shape (p, p), or (p,) in the factor form
        The weighted sum of the rows' conditional covariances, or its diagonal.
    variances : ndarray of shape (n, p)
        Each cell's conditional variance: 0 where it was observed.
    draws : ndarray of shape (n, p)
        The rows, with their empty cells drawn jointly from the conditional law.
    """

    values: FloatArray
    distances: FloatArray
    logdets: FloatArray
    covariance: FloatArray
    variances: FloatArray
    draws: FloatArray


class Wanted(NamedTuple):
    """The optional parts of a `Conditional`."""

    distances: bool = True
    covariance: bool = True
    variances: bool = False


def expect(
    X: FloatArray,
    location: FloatArray | float,
    scatter: Scatter,
    weights: FloatArray | None = None,
    *,
    distances: bool = True,
    covariance: bool = True,
    variances: bool = False,
    seed: int | None = None,
) -> Conditional:
    """Condition each row's empty cells on the rest. Observed cells keep their bits.

    `weights` multiply the conditional covariances as they are; None means ones. A
    `seed` asks for draws. Factors plus a diagonal cost O(pk + k³) a row, and O(pk²)
    memory. Any other scatter is inverted. A row that lacks m cells then costs O(mp),
    and O(m²) for each that its neighbours do not lack. Its distance costs O(p²).
    """
    wanted, spans = Wanted(distances, covariance, variances), blocks(*X.shape)
    weights = np.ones(len(X)) if weights is None else weights
    shared = X, location, law_of(scatter), weights, wanted, seed
    seconds = SECONDS_PER_CELL * X.size
    parts = parallel_stream(_block, spans, *shared, seconds=seconds)
    if len(spans) == 1:
        (only,) = parts
        return only
    whole: dict[str, FloatArray] = {}
    for rows, part in zip(spans, parts, strict=True):
        for name, array in vars(part).items():
            if name == "covariance" or not array.size:
                whole[name] = whole[name] + array if name in whole else array
                continue
            if name not in whole:
                whole[name] = np.empty((len(X), *array.shape[1:]))
            whole[name][rows] = array
    return Conditional(**whole)


def has_factor_form(scatter: Scatter) -> bool:
    """Tell whether a scatter is a few factors plus a positive diagonal."""
    return (
        isinstance(scatter, LowRankPlus)
        and isinstance(scatter.residual, Diagonal)
        and not scatter.n_negative
        and bool(scatter.residual.variances.min() > 0)
    )


def law_of(scatter: Scatter) -> "DenseLaw | FactorLaw":
    """Return the scatter, prepared for conditioning."""
    if isinstance(scatter, Diagonal):
        scatter = LowRankPlus(np.zeros((scatter.size, 1)), scatter)
    if isinstance(scatter, LowRankPlus) and has_factor_form(scatter):
        return FactorLaw(scatter.loadings, scatter.residual.diagonal())
    return DenseLaw(scatter)


class DenseLaw:
    """A normal law of mean zero, known by its precision matrix."""

    def __init__(self, scatter: Scatter) -> None:
        self.scatter, self.logdet = scatter, scatter.logdet()
        self.precision = np.ascontiguousarray(scatter.dense_inverse())

    def condition(
        self,
        centred: FloatArray,
        weights: FloatArray,
        wanted: Wanted,
        rng: np.random.Generator | None = None,
    ) -> Conditional:
        """Condition a block of rows, which may be overwritten."""
        from sigmahat._kernels.conditional import condition_rows  # Numba loads slowly
        from sigmahat._kernels.jit import plain

        (n, p), empty = centred.shape, np.isnan(centred)
        counts = count_by_row(empty)
        most = int(counts.max(initial=0))
        crowded = bool(counts @ counts > n * _WORTH_SORTING**2)
        order = sharing_order(empty) if crowded else slice(None)
        back = np.argsort(order) if isinstance(order, np.ndarray) else order
        rows, logdets = plain(centred[order]), np.empty(n)
        half = np.zeros((p * wanted.covariance, p))
        variances = np.zeros((n * wanted.variances, p))
        draws = np.zeros((0 if rng is None else n, p))
        if rng is not None:
            draws[empty[order]] = rng.standard_normal(np.count_nonzero(empty))
        scratch = np.zeros((3, p), np.intp), np.empty((most + 3, most + 1))
        outputs = logdets, half, variances, draws
        given = rows, plain(weights[order]), self.precision, crowded
        condition_rows(*given, *outputs, *scratch)
        rows = rows[back]
        return Conditional(
            rows,
            # The conditional mean is the completion that adds nothing to the distance.
            self._distances(rows) if wanted.distances else np.empty(0),
            self.logdet + logdets[back],
            half + half.T if half.size else half,
            variances[back] if variances.size else variances,
            rows + draws[back] if draws.size else draws,
        )

    def _distances(self, rows: FloatArray) -> FloatArray:
        if isinstance(self.scatter, Dense):
            return self.scatter.squared_distances(rows)
        return np.einsum("ij,ij->i", rows @ self.precision, rows)


class Posterior(NamedTuple):
    """The mean and covariance of the factors given each row.

    Also the row's log det, and what the factors take off its squared distance.
    """

    scores: FloatArray
    covariances: FloatArray
    logdets: FloatArray
    explained: FloatArray


class FactorLaw:
    """A normal law of mean zero and covariance ``B @ B.T + diag(noise)``."""

    def __init__(self, loadings: FloatArray, noise: FloatArray) -> None:
        self.loadings, self.noise = loadings, noise
        self.weighted = loadings / noise[:, None]
        # What each observed cell adds to the factors' precision and to the log det.
        information = outer_rows(self.weighted, loadings)
        self._terms = np.column_stack([information, np.log(noise)])
        self._total = self._terms.sum(axis=0)

    def posterior(self, known: FloatArray, gaps: Gaps) -> Posterior:
        """Infer the factors from centred rows that have zeros in their gaps."""
        k, sums = self.loadings.shape[1], self._total - gaps.sum_by_run(self._terms)
        precisions = sums[:, :-1].reshape(-1, k, k) + np.eye(k)
        logdets = sums[:, -1] + np.linalg.slogdet(precisions)[1]
        covariances = np.linalg.inv(precisions)[gaps.runs]
        exposures = known @ self.weighted
        scores = np.einsum("ikl,il->ik", covariances, exposures)
        explained = np.einsum("ik,ik->i", scores, exposures)
        return Posterior(scores, covariances, logdets[gaps.runs], explained)

    def condition(
        self,
        centred: FloatArray,
        weights: FloatArray,
        wanted: Wanted,
        rng: np.random.Generator | None = None,
    ) -> Conditional:
        """Condition a block of rows, which may be overwritten."""
        B, gaps = self.loadings, Gaps(empty := np.isnan(centred))
        np.copyto(centred, 0.0, where=empty)
        scores, covariances, logdets, _ = self.posterior(centred, gaps)
        fitted = scores @ B.T
        np.copyto(centred, fitted, where=empty)
        distances = covariance = variances = draws = np.empty(0)
        if wanted.distances:
            # Woodbury's formula would subtract two large numbers; this adds two small.
            residuals = np.square(centred - fitted, out=fitted)
            distances = (scores**2).sum(axis=1) + residuals @ (1 / self.noise)
        # A cell's conditional variance is the product of these two rows.
        by_row = with_ones(covariances.reshape(len(empty), -1))
        by_column = np.column_stack([self.noise, outer_rows(B, B)])
        if wanted.covariance:
            sums = gaps.sum_by_column(by_row * weights[:, None])
            covariance = np.einsum("jk,jk->j", sums, by_column).clip(0)
        if wanted.variances:
            variances = (by_row @ by_column.T) * empty
        if rng is not None:
            shocks = rng.standard_normal(scores.shape)
            shocks = np.einsum("ikl,il->ik", np.linalg.cholesky(covariances), shocks)
            own = rng.standard_normal(empty.shape) * np.sqrt(self.noise)
            draws = centred + empty * (shocks @ B.T + own)
        return Conditional(centred, distances, logdets, covariance, variances, draws)


def with_ones(table: FloatArray) -> FloatArray:
    """Return the table with a first column of ones."""
    return np.concatenate([np.ones((len(table), 1)), table], axis=1)


def outer_rows(left: FloatArray, right: FloatArray) -> FloatArray:
    """Return the outer product of each pair of rows, flattened."""
    return np.einsum("ik,il->ikl", left, right).reshape(len(left), -1)


def _block(
    X: FloatArray,
    location: FloatArray | float,
    law: DenseLaw | FactorLaw,
    weights: FloatArray,
    wanted: Wanted,
    seed: int | None,
    rows: slice,
) -> Conditional:
    rng = None if seed is None else np.random.default_rng([seed, rows.start])
    if not np.any(location):
        return law.condition(X[rows].copy(), weights[rows], wanted, rng)
    part = law.condition(X[rows] - location, weights[rows], wanted, rng)
    empty = np.isnan(X[rows])
    values, draws = (
        np.where(empty, table + location, X[rows]) if table.size else table
        for table in (part.values, part.draws)
    )
    return replace(part, values=values, draws=draws)
