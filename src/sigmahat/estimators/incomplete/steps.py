"""One step of the EM algorithm: for any covariance, or for factors plus a diagonal."""

import math
from typing import NamedTuple

import numpy as np

from sigmahat._support.parallel import parallel_stream
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.estimators.incomplete.student import precision_weights
from sigmahat.matrix import Dense, Diagonal, LowRankPlus, Scatter
from sigmahat.matrix.conditional import (
    DenseLaw,
    FactorLaw,
    Wanted,
    outer_rows,
    with_ones,
)
from sigmahat.matrix.gaps import SECONDS_PER_CELL, Gaps, blocks, by_blocks

# This share of each variance joins the nugget, so that collinear columns have a law
# whose inverse keeps half of its digits.
_LEAST_NUGGET = 1e-8


class Step(NamedTuple):
    """New parameters, and how well the old ones fitted.

    `deviance` is the mean of -2 log-likelihood, less constants. Under a t law it
    lacks the term that `distances` decide.
    """

    location: FloatArray
    scatter: Scatter
    deviance: float
    distances: FloatArray


class Moments(NamedTuple):
    """Weighted sums of 1, x and xx', and of the log-determinants, over some rows."""

    weight: float
    first: FloatArray
    second: FloatArray
    logdet: float

    def shifted(self, shift: FloatArray) -> "Moments":
        """Return the moments of x + shift."""
        cross = np.outer(self.first + self.weight * shift / 2, shift)
        first, second = self.first + self.weight * shift, self.second + cross + cross.T
        return self._replace(first=first, second=second)

    def plus(self, other: "Moments") -> "Moments":
        return Moments(*(a + b for a, b in zip(self, other, strict=True)))  # type: ignore[operator]


class DenseSteps:
    """The steps of Dempster, Laird and Rubin (1977), on rows whose weights sum to 1.

    Under a normal law the complete rows are summed once, about `origin`. Under a t
    law the sums are divided by the rows' total precision, which has the same fixed
    point and is much faster (Kent, Tyler and Vardi, 1994).
    """

    def __init__(
        self,
        X: FloatArray,
        weights: FloatArray,
        origin: FloatArray,
        nugget: FloatArray,
        normal: bool,
    ) -> None:
        self.origin, self.nugget = origin, nugget
        p = X.shape[1]
        self.complete = Moments(0.0, np.zeros(p), np.zeros((p, p)), 0.0)
        sums = np.concatenate(by_blocks(lambda rows: X[rows] @ np.ones(p), X))
        whole = ~np.isnan(sums)
        # To set a few rows apart is not worth a copy of the others.
        whole &= normal and 4 * np.count_nonzero(whole) > len(X)
        for moments in parallel_stream(
            _complete_sums,
            blocks(*X.shape) if whole.any() else [],
            *(X, weights, origin, whole),
            seconds=SECONDS_PER_CELL * p * np.count_nonzero(whole),
        ):
            self.complete = self.complete.plus(moments)
        rest = ~whole if whole.any() else slice(None)
        self.X: FloatArray = X[rest]
        self.weights: FloatArray = weights[rest]

    def __call__(self, location: FloatArray, scatter: Scatter, df: float) -> Step:
        law, distances = DenseLaw(scatter), [np.empty(0)]
        sums = self.complete.shifted(self.origin - location)
        sums = sums._replace(logdet=sums.weight * law.logdet)
        lacking = np.zeros(scatter.shape)
        for moments, covariance, found in parallel_stream(
            _dense_sums,
            blocks(*self.X.shape),
            *(self.X, self.weights, location, law, df),
            seconds=SECONDS_PER_CELL * self.X.size,
        ):
            sums, lacking = sums.plus(moments), lacking + covariance
            distances.append(found)
        # The nugget is a penalty of tr(precision @ nugget) on the likelihood.
        nugget = self.nugget + _LEAST_NUGGET * scatter.diagonal()
        deviance = sums.logdet + law.precision.diagonal() @ nugget
        if df == math.inf:
            deviance += np.vdot(law.precision, sums.second)
        shift = sums.first / sums.weight
        matrix = (sums.second + lacking) / sums.weight - np.outer(shift, shift)
        matrix = (matrix + matrix.T) / 2 + np.diag(nugget)
        return Step(
            location + shift, Dense(matrix), float(deviance), np.hstack(distances)
        )


def _moments(centred: FloatArray, weights: FloatArray, logdet: float = 0.0) -> Moments:
    first = weights @ centred
    centred *= np.sqrt(weights)[:, None]
    return Moments(weights.sum(), first, centred.T @ centred, logdet)


def _complete_sums(
    X: FloatArray,
    weights: FloatArray,
    origin: FloatArray,
    whole: BoolArray,
    rows: slice,
) -> Moments:
    kept = slice(None) if whole[rows].all() else whole[rows]
    return _moments(X[rows][kept] - origin, weights[rows][kept])


def _dense_sums(
    X: FloatArray,
    weights: FloatArray,
    location: FloatArray,
    law: DenseLaw,
    df: float,
    rows: slice,
) -> tuple[Moments, FloatArray, FloatArray]:
    weights = weights[rows]
    part = law.condition(X[rows] - location, weights, Wanted(distances=df < math.inf))
    logdet = float(weights @ part.logdets)
    if df < math.inf:
        sizes = X.shape[1] - np.isnan(X[rows]).sum(axis=1)
        weights = weights * precision_weights(part.distances, sizes, df)
    return _moments(part.values, weights, logdet), part.covariance, part.distances


class FactorSteps:
    """Steps of factor analysis in which only the factors are latent, not the gaps.

    Each column is regressed on the factors over its own rows, so one with few values
    converges as fast as the others. The factors' mean and covariance are then folded
    into the parameters (Liu, Rubin and Wu, 1998).
    """

    def __init__(
        self,
        X: FloatArray,
        weights: FloatArray,
        nugget: FloatArray,
    ) -> None:
        self.X, self.weights, self.nugget = X, weights, nugget
        self.blocks = [(rows, Gaps(np.isnan(X[rows]))) for rows in blocks(*X.shape)]
        powers = np.column_stack([weights, weights**2])
        lacking = sum(gaps.sum_by_column(powers[rows]) for rows, gaps in self.blocks)
        self.shares, squares = (powers.sum(axis=0) - lacking).clip(1e-15).T
        self.counts = (self.shares**2 / squares).clip(1, len(X))

    def __call__(self, location: FloatArray, scatter: Scatter, df: float) -> Step:
        assert isinstance(scatter, LowRankPlus)
        law = FactorLaw(scatter.loadings, scatter.residual.diagonal())
        totals: list[FloatArray | float] = [0.0] * 5
        distances = []
        for *sums, found in parallel_stream(
            _factor_sums,
            self.blocks,
            *(self.X, self.weights, location, law, df),
            seconds=SECONDS_PER_CELL * self.X.size,
        ):
            totals = [total + each for total, each in zip(totals, sums, strict=True)]
            distances.append(found)
        moments, lacking, products, squares, deviance = map(np.asarray, totals)
        size = products.shape[1]
        grams = (moments - lacking).reshape(-1, size, size)
        variances = scatter.diagonal()
        coefficients, noise = self._regress(grams, products, squares, law, variances)

        moments = moments.reshape(size, size)
        mean = moments[0] / moments[0, 0]
        spread = (moments / moments[0, 0] - np.outer(mean, mean))[1:, 1:]
        # Along these axes the factors are uncorrelated and the loadings orthogonal.
        loadings = coefficients[:, 1:] @ np.linalg.cholesky(spread)
        axes = np.linalg.eigh(loadings.T @ (loadings / variances[:, None]))[1]
        noise = noise / moments[0, 0] + self.nugget + _LEAST_NUGGET * variances
        scatter = LowRankPlus(loadings @ axes[:, ::-1], Diagonal(noise))
        location = location + coefficients @ mean
        return Step(location, scatter, float(deviance), np.hstack(distances))

    def _regress(
        self,
        grams: FloatArray,
        products: FloatArray,
        squares: FloatArray,
        law: FactorLaw,
        variances: FloatArray,
    ) -> tuple[FloatArray, FloatArray]:
        """Return each column's intercept and loadings, and its residual variance.

        A factor's loadings have the normal prior that fits them over all columns,
        which steadies a column with few values and fades for the others.
        """
        prior = (law.loadings**2 / variances[:, None]).mean(axis=0) + 1e-12
        one_row = self.shares / self.counts
        ridges = np.outer(one_row * law.noise / variances, np.append(0, 1 / prior))
        penalised = grams + ridges[:, :, None] * np.eye(ridges.shape[1])
        coefficients = np.linalg.solve(penalised, products[..., None])[..., 0]
        explained = (coefficients * (products + ridges * coefficients)).sum(axis=1)
        fitted = np.einsum("jkk->jk", grams) / np.einsum("jkk->jk", penalised)
        residual = (squares - explained).clip(0) / one_row
        dof = (self.counts - fitted.sum(axis=1)).clip(0)
        # One imagined residual of the usual size keeps a variance off zero.
        usual = (residual / variances).sum() / max(1, dof.sum())
        return coefficients, (residual + usual * variances) / (dof + 1)


def _factor_sums(
    X: FloatArray,
    weights: FloatArray,
    location: FloatArray,
    law: FactorLaw,
    df: float,
    block: tuple[slice, Gaps],
) -> tuple[FloatArray | float, ...]:
    """Return a block's terms of the normal equations, its deviance and distances."""
    rows, gaps = block
    known, weights = X[rows] - location, weights[rows]
    np.copyto(known, 0.0, where=gaps.empty)
    scores, covariances, logdets, explained = law.posterior(known, gaps)
    squares = known**2
    distances = squares @ (1 / law.noise) - explained
    uncertain, deviance = covariances * weights[:, None, None], weights @ logdets
    if df < math.inf:
        sizes = X.shape[1] - gaps.empty.sum(axis=1)
        weights = weights * precision_weights(distances, sizes, df)
    else:
        deviance += weights @ distances
    design = with_ones(scores)
    weighted, size = design * weights[:, None], design.shape[1]
    moments = outer_rows(weighted, design)
    moments.reshape(-1, size, size)[:, 1:, 1:] += uncertain
    sums = moments.sum(axis=0), gaps.sum_by_column(moments), (weighted.T @ known).T
    return *sums, weights @ squares, deviance, distances
