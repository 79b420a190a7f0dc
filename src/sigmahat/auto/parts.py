"""The parts of the blend: a shrunk spectrum, a sparse factor model, and Ledoit-Wolf."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from sigmahat._core.sample import Sample
from sigmahat._support.caching import cached_property
from sigmahat._support.products import TILE, elementwise, product
from sigmahat._support.types import FloatArray, Index
from sigmahat.estimators.factor.count import MOST_FACTORS, count_factors
from sigmahat.estimators.shrinkage.leave_one_out import (
    LEAST_SHARE,
    held_out_eigenvalues,
)
from sigmahat.estimators.shrinkage.linear import best_weight
from sigmahat.estimators.shrinkage.spectrum import (
    above_rounding,
    smaller_product,
    with_eigenvalues,
)
from sigmahat.estimators.shrinkage.targets import identity
from sigmahat.estimators.sparse.definite import first_definite
from sigmahat.estimators.sparse.entries import Entries, MatrixEntries, Scaling
from sigmahat.estimators.sparse.rules import RULES
from sigmahat.matrix import Dense, Gram, LowRankPlus, Scatter, Sparse
from sigmahat.matrix.definite import clears
from sigmahat.matrix.moments import covariance_root
from sigmahat.matrix.scatter import EVERY, leading_eigenpairs
from sigmahat.matrix.subspace import leading_spectrum
from sigmahat.outliers.rows.fit import ROWS_PER_COLUMN

# A column that the factors explain wholly would otherwise outweigh all the others.
_LEAST_UNIQUENESS = 0.01
# Thresholding leaves errors in the correlations that would dominate a smaller one.
_LEAST_RESIDUAL_EIGENVALUE = 0.2


@dataclass(frozen=True, eq=False)
class Parts:
    """A complete sample in units of what factors leave of each column.

    There the noise is as near to spherical as it can be made, which the parts need.
    They are all in these units, which ``scaled(scales)`` undoes.

    Attributes
    ----------
    root : ndarray of shape (n, p)
        The root of the sample covariance, divided by `scales`.
    near : ndarray of shape (p, k)
        Vectors that are close to its leading ones.
    most_factors : int
        The factors that set the units.
    """

    sample: Sample
    location: FloatArray
    scales: FloatArray
    root: FloatArray
    near: FloatArray
    most_factors: int

    @classmethod
    def of(cls, sample: Sample, near: FloatArray | None = None) -> Self:
        """Decompose a sample whose columns vary, from a like one's `directions`."""
        root, location = covariance_root(sample.values, sample.weights)
        scales = np.sqrt(Gram(root).diagonal())
        elementwise(np.divide, root, scales, out=root)
        near = None if near is None else near * scales[:, None]
        values, vectors = leading_spectrum(root, MOST_FACTORS + 1, near)
        most = count_factors(values, sample.n_effective, len(scales))
        squares = vectors[:, :most] ** 2
        # A column helped to fit the factors, so its residual is short of its leverage.
        freedom = np.maximum(1 - squares.sum(axis=1), _LEAST_UNIQUENESS)
        unique = np.maximum((1 - squares @ values[:most]) / freedom, _LEAST_UNIQUENESS)
        unique **= 0.5
        elementwise(np.divide, root, unique, out=root)
        near = vectors * unique[:, None]
        return cls(sample, location, scales * unique, root, near, most)

    @property
    def is_tall(self) -> bool:
        """Whether the rows are so many that the sample covariance is to be trusted."""
        return self.sample.n_effective >= ROWS_PER_COLUMN * len(self.scales)

    @property
    def directions(self) -> FloatArray:
        """The weights that take a row to about its leading components."""
        return self.near / self.scales[:, None]

    @cached_property
    def covariance(self) -> Scatter:
        """The sample covariance, in the smaller of its two forms."""
        gram = Gram(self.root)
        return gram if len(self.root) < gram.size else Dense(gram.to_dense())

    @cached_property
    def _spectrum(self) -> tuple[FloatArray, FloatArray]:
        """The nonzero eigenpairs of the smaller cross-product: most of a large fit."""
        n, p = self.root.shape
        values, axes = leading_eigenpairs(smaller_product(self.covariance), n - 1)
        values = above_rounding(values, p, n - 1)
        return values, axes[:, : len(values)]

    def _vectors(self, count: int) -> FloatArray:
        values, axes = (each[..., :count] for each in self._spectrum)
        if len(axes) == len(self.scales):
            return axes
        return product(self.root.T, elementwise(np.divide, axes, np.sqrt(values)))

    def _scores(self) -> FloatArray:
        values, axes = self._spectrum
        if len(axes) == len(self.scales):
            return product(self.root, axes)
        return elementwise(np.multiply, axes, np.sqrt(values))

    @cached_property
    def factors(self) -> tuple[FloatArray, FloatArray]:
        """The leading eigenpairs that stand clear of the rest."""
        if min(self.root.shape) <= TILE:
            values, vectors = self._spectrum[0], self._vectors(self.most_factors)
        else:
            values, vectors = leading_spectrum(self.root, MOST_FACTORS + 1, self.near)
        # A smooth spectrum is better left to the threshold, so count to the last gap.
        first = values[: self.most_factors + 1]
        (gaps,) = (first[:-1] > 2 * first[1:]).nonzero()
        count = gaps[-1] + 1 if len(gaps) else 0
        return values[:count], vectors[:, :count]

    @property
    def n_factors(self) -> int:
        return len(self.factors[0])

    def spectral(self) -> Scatter:
        """Return the sample eigenvectors with their held-out variances."""
        values, weights = self._spectrum[0], self.sample.weights
        shrunk = held_out_eigenvalues(self.root, values, self._scores(), weights)
        # What a factor loses out of sample lies along the true factor, not elsewhere.
        shrunk[: self.n_factors] = values[: self.n_factors]
        if self.is_tall:  # a relation that holds in so many rows is exact
            shrunk[len(values) :] = 0
        least = LEAST_SHARE * shrunk.sum() / len(shrunk)
        return with_eigenvalues(self._vectors(len(values)), np.maximum(shrunk, least))

    @cached_property
    def residual_scales(self) -> FloatArray:
        """The standard deviations of what the factors leave."""
        (values, vectors), totals = self.factors, self._variances
        return np.sqrt(np.maximum(totals - vectors**2 @ values, LEAST_SHARE * totals))

    @cached_property
    def _variances(self) -> FloatArray:
        return self.covariance.diagonal()

    @property
    def _scaling(self) -> Scaling:
        return Scaling("correlation", len(self.scales), self.n_factors > 0)

    def _residual_correlation(self) -> Scatter:
        values, vectors = self.factors
        rest = LowRankPlus(vectors * np.sqrt(values), self.covariance, len(values))
        return rest.scaled(1 / self.residual_scales)

    @cached_property
    def thresholded(self) -> tuple[float, Sparse]:
        """A threshold, and the residual correlations moved that far towards 0."""
        n, correlation = self.sample.n_effective, self._residual_correlation()
        entries = MatrixEntries(self.residual_scales, n, self._scaling, correlation)
        rule, floor = RULES["soft"], _LEAST_RESIDUAL_EIGENVALUE
        return first_definite(entries, _rising(_least_threshold(entries)), rule, floor)

    def sparse_factor(self) -> LowRankPlus:
        """Return POET: the distinct factors, and the thresholded residual."""
        return self._with_factors(self.thresholded[1], EVERY)

    def sparse_factor_like(self, whole: "Parts", columns: Index) -> LowRankPlus:
        """Return a fold's POET on a few columns, from the threshold of its `whole`."""
        rate, n = whole._scaling.rate, whole.sample.n_effective
        least = whole.thresholded[0] * rate(self.sample.n_effective) / rate(n)
        correlation = self._residual_correlation().block(columns, columns)
        for threshold in _rising(least):
            matrix = correlation.clip(-threshold, threshold)
            np.subtract(correlation, matrix, out=matrix)
            np.fill_diagonal(matrix, 1.0)
            if clears(matrix, _LEAST_RESIDUAL_EIGENVALUE):
                break
        return self._with_factors(Dense(matrix), columns)

    def _with_factors(self, correlation: Scatter, columns: Index) -> LowRankPlus:
        (values, vectors), totals = self.factors, self._variances
        # Sample factors absorb some of the noise, which belongs to the residual.
        noise = (totals.sum() - values.sum()) / (len(totals) - len(values))
        common = np.maximum(values - noise, 0)
        left = np.maximum(totals - vectors**2 @ common, self.residual_scales**2)
        residual = correlation.scaled(np.sqrt(left[columns]))
        return LowRankPlus(vectors[columns] * np.sqrt(common), residual)

    def linear(self) -> Scatter:
        """Return Ledoit and Wolf's shrinkage of the correlations towards zero."""
        scales = np.sqrt(self._variances)
        correlation = self.covariance.scaled(1 / scales)
        target, n = identity(correlation), self.sample.n_effective
        weight = best_weight(correlation, target, (self.root, scales), n)
        return target.mixed(correlation, weight).scaled(scales)


def _least_threshold(entries: Entries) -> float:
    """Return the threshold to try first, at which a wide result is really sparse."""
    least = 0.75 * entries.scaling.rate(entries.n_samples)
    if entries.size > 2 * TILE:
        some = entries.marginal(slice(None, None, entries.size // TILE))
        levels = np.sort(some.surviving(least).levels)[::-1]
        allowed = 50 * some.size**2 // entries.size  # 100 neighbours for each column
        least = levels[allowed] if allowed < len(levels) else least
    return float(least)


def _rising(threshold: float) -> Iterator[float]:
    return (threshold * 1.2**step for step in itertools.count())


def weighted_sum(terms: list[tuple[float, Scatter]]) -> Scatter:
    """Add weighted matrices, in parts if each is low rank plus diagonal or sparse."""
    low_rank = [(weight, S) for weight, S in terms if isinstance(S, LowRankPlus)]
    if len(low_rank) < len(terms):
        return Dense(reduce(np.add, (weight * S.to_dense() for weight, S in terms)))
    if len(terms) == 1:
        return terms[0][1]  # whose weight is 1, and whose diagonal solves faster
    loadings = np.hstack([S.loadings for _, S in low_rank])
    loadings *= np.hstack([np.full(S.loadings.shape[1], w**0.5) for w, S in low_rank])
    residual = sum(weight * sparse_entries(S.residual) for weight, S in low_rank)
    return LowRankPlus(loadings, Sparse(csr_array(residual)))


def sparse_entries(residual: Scatter) -> csr_array:
    """Return a sparse or diagonal scatter as a sparse array."""
    if isinstance(residual, Sparse):
        return residual.matrix
    places = np.arange(residual.size + 1, dtype=np.int32)
    return csr_array((residual.diagonal(), places[:-1], places), residual.shape)
