"""The parts of the blend: a shrunk spectrum, a sparse factor model, and Ledoit-Wolf."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, diags_array

from sigmahat._core.base import estimate_with
from sigmahat._core.sample import Sample
from sigmahat._support.caching import cached_property
from sigmahat._support.products import TILE
from sigmahat._support.types import FloatArray
from sigmahat.estimators.factor.count import MOST_FACTORS, count_factors
from sigmahat.estimators.shrinkage import LinearShrinkage
from sigmahat.estimators.shrinkage.leave_one_out import (
    LEAST_SHARE,
    held_out_eigenvalues,
)
from sigmahat.estimators.shrinkage.spectrum import above_rounding, with_eigenvalues
from sigmahat.estimators.sparse.definite import first_definite
from sigmahat.estimators.sparse.entries import Entries, Scaling, entries_of
from sigmahat.estimators.sparse.rules import RULES
from sigmahat.matrix import Dense, Gram, LowRankPlus, Scatter, Sparse
from sigmahat.matrix.moments import covariance_root
from sigmahat.matrix.subspace import leading_spectrum
from sigmahat.outliers.rows.fit import ROWS_PER_COLUMN

# A column that the factors explain wholly would otherwise outweigh all the others.
_LEAST_UNIQUENESS = 0.01
# Thresholding leaves errors in the correlations that would dominate a smaller one.
_LEAST_RESIDUAL_EIGENVALUE = 0.2


class Residual(NamedTuple):
    """Standard deviations, and correlations that were moved `threshold` towards 0."""

    scales: FloatArray
    threshold: float
    correlation: Sparse


@dataclass(frozen=True, eq=False)
class Parts:
    """A complete sample in units of what factors leave of each column.

    There the noise is as near to spherical as it can be made, which the parts need.

    Attributes
    ----------
    root : ndarray of shape (n, p)
        The root of the sample covariance, divided by `scales`.
    leading : tuple of ndarray
        Its first eigenvalues and eigenvectors.
    n_factors : int
        How many of those stand clear of the rest.
    """

    sample: Sample
    location: FloatArray
    scales: FloatArray
    root: FloatArray
    leading: tuple[FloatArray, FloatArray]
    n_factors: int
    n_jobs: int | None

    @classmethod
    def of(
        cls, sample: Sample, n_jobs: int | None, near: FloatArray | None = None
    ) -> Self:
        """Decompose a sample whose columns vary, from a like one's `directions`."""
        root, location = covariance_root(sample.values, sample.weights)
        scales = np.sqrt(Gram(root).diagonal())
        root /= scales
        near = None if near is None else near * scales[:, None]
        values, vectors = leading_spectrum(root, MOST_FACTORS + 1, near)
        most = count_factors(values, sample.n_effective, len(scales))
        squares = vectors[:, :most] ** 2
        # A column helped to fit the factors, so its residual is short of its leverage.
        freedom = (1 - squares.sum(axis=1)).clip(_LEAST_UNIQUENESS)
        unique = ((1 - squares @ values[:most]) / freedom).clip(
            _LEAST_UNIQUENESS
        ) ** 0.5
        if most:
            root /= unique
            near = vectors * unique[:, None]
            values, vectors = leading_spectrum(root, MOST_FACTORS + 1, near)
        # A smooth spectrum is better left to the threshold, so count to the last gap.
        gaps = np.flatnonzero(values[:most] > 2 * values[1 : most + 1])
        count = int(gaps.max(initial=-1)) + 1
        return cls(
            sample, location, scales * unique, root, (values, vectors), count, n_jobs
        )

    @property
    def is_tall(self) -> bool:
        """Whether the rows are so many that the sample covariance is to be trusted."""
        return self.sample.n_effective >= ROWS_PER_COLUMN * len(self.scales)

    @property
    def directions(self) -> FloatArray:
        """The weights that take a row to its leading components."""
        return self.leading[1] / self.scales[:, None]

    @cached_property
    def covariance(self) -> Scatter:
        """The sample covariance in these units, in the smaller of its two forms."""
        gram = Gram(self.root)
        return gram if len(self.root) <= gram.size else Dense(gram.to_dense())

    def spectral(self) -> Scatter:
        """Return the sample eigenvectors with their held-out variances."""
        values, vectors = self.covariance.spectrum(len(self.root) - 1)
        rank = len(above_rounding(values, len(vectors), len(self.root) - 1))
        values, vectors = values[:rank], vectors[:, :rank]
        shrunk = held_out_eigenvalues(self.root, values, vectors, self.sample.weights)
        # What a factor loses out of sample lies along the true factor, not elsewhere.
        shrunk[: self.n_factors] = values[: self.n_factors]
        if self.is_tall:  # a relation that holds in so many rows is exact
            shrunk[rank:] = 0
        shrunk = shrunk.clip(LEAST_SHARE * shrunk.mean())
        return with_eigenvalues(vectors, shrunk).scaled(self.scales)

    @cached_property
    def thresholded(self) -> Residual:
        """What the factors leave, with its correlations soft-thresholded."""
        count, totals = self.n_factors, self.covariance.diagonal()
        loadings = self.leading[1][:, :count] * np.sqrt(self.leading[0][:count])
        residual = LowRankPlus(loadings, self.covariance, n_negative=count)
        scales = np.sqrt(np.maximum(residual.diagonal(), LEAST_SHARE * totals))
        how = Scaling("correlation", len(scales), has_factors=count > 0)
        entries = entries_of(residual, scales, self.sample.n_effective, how)
        rule, floor = RULES["soft"], _LEAST_RESIDUAL_EIGENVALUE
        found = first_definite(entries, _thresholds(entries), rule, floor, self.n_jobs)
        return Residual(scales, *found)

    def sparse_factor(self) -> LowRankPlus:
        """Return POET: the distinct factors, and the thresholded residual."""
        count, totals = self.n_factors, self.covariance.diagonal()
        values, vectors = self.leading[0][:count], self.leading[1][:, :count]
        # Sample factors absorb some of the noise, which belongs to the residual.
        noise = (totals.sum() - values.sum()) / (len(totals) - count)
        loadings = vectors * np.sqrt((values - noise).clip(0))
        scales, _, correlation = self.thresholded
        left = np.maximum(totals - (loadings**2).sum(axis=1), scales**2)
        residual = correlation.scaled(self.scales * np.sqrt(left))
        return LowRankPlus(loadings * self.scales[:, None], residual)

    def linear(self) -> Scatter:
        """Return Ledoit and Wolf's shrinkage of the correlations towards zero."""
        return estimate_with(LinearShrinkage(), self.sample).scatter


def _thresholds(entries: Entries) -> Iterator[float]:
    """Yield rising thresholds, from one at which a wide result is really sparse."""
    least = 0.75 * entries.scaling.rate(entries.n_samples)
    if entries.size > 2 * TILE:
        some = entries.marginal(slice(None, None, entries.size // TILE))
        levels = np.sort(some.surviving(least).levels)[::-1]
        allowed = 50 * some.size**2 // entries.size  # 100 neighbours for each column
        least = levels[allowed] if allowed < len(levels) else least
    return (float(least * 1.2**step) for step in itertools.count())


def weighted_sum(terms: list[tuple[float, Scatter]]) -> Scatter:
    """Add weighted matrices, in parts if each is low rank plus diagonal or sparse."""
    low_rank = [(weight, S) for weight, S in terms if isinstance(S, LowRankPlus)]
    if len(low_rank) < len(terms):
        return Dense(reduce(np.add, (weight * S.to_dense() for weight, S in terms)))
    if len(terms) == 1:
        return terms[0][1]  # whose weight is 1, and whose diagonal solves faster
    loadings = np.hstack([np.sqrt(weight) * S.loadings for weight, S in low_rank])
    residual = sum(weight * sparse_entries(S.residual) for weight, S in low_rank)
    return LowRankPlus(loadings, Sparse(csr_array(residual)))


def sparse_entries(residual: Scatter) -> csr_array:
    """Return a sparse or diagonal scatter as a sparse array."""
    if isinstance(residual, Sparse):
        return residual.matrix
    return diags_array(residual.diagonal(), format="csr")
