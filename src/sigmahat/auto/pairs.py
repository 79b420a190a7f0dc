"""Close pairs of columns, such as two share classes, which shrinkage would part.

A wide table cannot tell the small variance of their difference from noise. So one of
each pair is replaced by what the other leaves of it, which is a column like any other.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array

from sigmahat._core.sample import Sample
from sigmahat._support.notes import Note
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.auto.parts import Parts, sparse_entries
from sigmahat.estimators.shrinkage.leave_one_out import LEAST_SHARE
from sigmahat.matrix import Dense, Estimate, LowRankPlus, Scatter, Sparse
from sigmahat.matrix.moments import centre, variances
from sigmahat.matrix.sparse import entry_rows

# A pair is close if, beyond the factors, its correlation is surely above this.
_CLOSE = 0.7


@dataclass(frozen=True, eq=False)
class Pairing:
    """A table as ``reduced.values @ mixing.T + offsets``, plus `noise` in copies."""

    pairs: IntArray
    reduced: Sample
    mixing: csr_array
    offsets: FloatArray
    noise: FloatArray

    @classmethod
    def of(cls, sample: Sample, pairs: IntArray) -> Self:
        """Regress the second of each pair on the first, over the rows they share."""
        X, p, (leaders, followers) = sample.values, sample.values.shape[1], pairs.T
        weights = sample.row_weights
        apart = np.isnan(X[:, leaders] + X[:, followers])
        x, x_means = centre(np.where(apart, np.nan, X[:, leaders]), sample.weights)
        y, y_means = centre(np.where(apart, np.nan, X[:, followers]), sample.weights)
        squares = weights @ np.nan_to_num(x * x)
        slopes = weights @ np.nan_to_num(x * y) / np.where(squares > 0, squares, 1)
        values, offsets, noise = X.copy(), np.zeros(p), np.zeros(p)
        values[:, followers], offsets[followers] = (
            y - slopes * x,
            y_means - slopes * x_means,
        )
        least = LEAST_SHARE * variances(centre(X, sample.weights)[0], sample.weights)
        copies = pairs[
            variances(values[:, followers], sample.weights) < least[followers]
        ]
        noise[copies] = least[copies]
        mixing = eye_array(p) + csr_array((slopes, (followers, leaders)), shape=(p, p))
        kept = np.setdiff1d(np.arange(p), copies[:, 1])
        reduced = sample.with_values(values).columns(kept)
        return cls(pairs, reduced, csr_array(mixing)[:, kept], offsets, noise)

    def restore(self, estimate: Estimate) -> Estimate:
        """Turn an estimate of the reduced table into one of the table."""
        text = "Kept the close correlation of {pairs} as the rows show it."
        return replace(
            estimate,
            location=self.mixing @ estimate.location + self.offsets,
            scatter=self._mixed(estimate.scatter),
            notes=(Note("close_pairs", text, columns=self.pairs), *estimate.notes),
        )

    def _mixed(self, S: Scatter) -> Scatter:
        A = self.mixing
        if not isinstance(S, LowRankPlus):
            matrix = A @ (A @ S.to_dense()).T
            return Dense((matrix + matrix.T) / 2 + np.diag(self.noise))
        residual = A @ sparse_entries(S.residual) @ A.T + diags_array(self.noise)
        residual = csr_array((residual + residual.T) / 2)
        return LowRankPlus(A @ S.loadings, Sparse(residual), S.n_negative)


def close_pairs(sample: Sample, parts: Parts) -> IntArray:
    """Return (leader, follower) for each column that is close to a fuller one.

    No leader follows another, which keeps the mixing as sparse as the pairs.
    """
    scales, (threshold, correlation) = parts.residual_scales, parts.thresholded
    # Among equally full columns, the one that the factors explain best leads.
    ranks = np.argsort(np.lexsort([scales, -sample.counts]))
    rows, columns = entry_rows(correlation.matrix), correlation.matrix.indices
    sizes, own = np.abs(correlation.matrix.data) + threshold, np.arange(len(scales))
    # Filling halves the correlation of a column that is only a quarter as long.
    (links,) = np.nonzero((sizes > _CLOSE / 2) & (ranks[columns] < ranks[rows]))
    links = links[np.argsort(-sizes[links])]
    followers, closest = np.unique(rows[links], return_index=True)
    pairs = np.column_stack([columns[links[closest]], followers])
    pairs = pairs[_are_close(sample, parts, pairs)]

    leaders = own.copy()
    leaders[pairs[:, 1]] = pairs[:, 0]
    while (leaders[leaders] != leaders).any():
        leaders = leaders[leaders]
    pairs = np.column_stack([leaders, own])[leaders != own]
    return pairs[_are_close(sample, parts, pairs)]


def _are_close(sample: Sample, parts: Parts, pairs: IntArray) -> BoolArray:
    """Judge each pair by what the factors leave of it, in the rows that it shares."""
    if not len(pairs):
        return np.zeros(0, bool)
    vectors = parts.factors[1]
    scores, observed = parts.root @ vectors, ~np.isnan(sample.values[:, pairs.T])
    shared = observed.all(axis=1)
    x, y = ((parts.root[:, j] - scores @ vectors[j].T) * shared for j in pairs.T)
    xy, xx, yy = (np.einsum("ij,ij->j", a, b) for a, b in [(x, y), (x, x), (y, y)])
    counts = shared.sum(axis=0)
    dof = counts * sample.n_effective / len(sample) - parts.n_factors - 3
    # Fisher's z has the variance 1 / dof, and the largest of p² errors is about this.
    margins = np.sqrt(4 * math.log(len(vectors)) / dof.clip(1))
    least = np.tanh(math.atanh(_CLOSE) + margins)
    # The follower's values in the other rows go unused, so they must be the fewer.
    overlap = 2 * counts > observed[:, 1].sum(axis=0)
    return overlap & (dof >= 1) & (xy**2 > least**2 * xx * yy)
