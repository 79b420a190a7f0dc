"""The weights of the blend, from how well its parts predict held-out rows."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from sigmahat._core.folds import Fold, Split, interleaved_folds
from sigmahat._core.sample import Sample
from sigmahat._core.tuning import N_FOLDS
from sigmahat._support.products import TILE, product
from sigmahat._support.types import FloatArray, Index, IntArray
from sigmahat.auto.parts import Parts
from sigmahat.estimators.shrinkage.leave_one_out import LEAST_SHARE
from sigmahat.matrix import Gram
from sigmahat.matrix.scatter import EVERY

# With fewer rows or columns, the noise in tuning costs more than a blend gains.
_LEAST_TO_TUNE = 10
# Linear shrinkage steadies narrow tables, and would triple the work on wider ones.
_WIDEST_FOR_LINEAR = 64
# A fold of a large table says more, so folds are scored up to about this much work.
_TUNING_WORK = 6e6
# Differences in total deviance of about this size are put down to chance.
_TEMPERATURE = 14
# The parts agree if no weights move a column's total deviance by this much, which is a
# quarter of what it costs to estimate its mean and variance.
_AGREEMENT = 0.5


class Weights(NamedTuple):
    """The share of each part."""

    spectral: float = 1.0
    sparse_factor: float = 0.0
    linear: float = 0.0


def can_tune(sample: Sample) -> bool:
    """Tell whether a sample is large enough for more than the spectral part."""
    return min(sample.n_effective, sample.values.shape[1]) >= _LEAST_TO_TUNE


def tune_weights(whole: Parts) -> Weights:
    """Return the exponentially weighted mean of a grid of weights, in whole percent."""
    n, p = whole.sample.n_effective, len(whole.scales)
    if not can_tune(whole.sample):
        return Weights()
    candidates = np.array(
        [
            [(1 - linear) * (1 - sparse), (1 - linear) * sparse, linear]
            for linear in ([0, 0.25, 0.5] if p <= _WIDEST_FOR_LINEAR else [0])
            for sparse in [1, 0.75, 0.5, 0.25, 0]
        ]
    )
    # Every fifth row, so that a column that starts late has rows on both sides.
    splits = interleaved_folds(len(whole.sample), N_FOLDS)
    splits = splits[: math.ceil(_TUNING_WORK / (n * p * (p + 100) + p**3))]
    deviances = np.mean([_deviances(whole, candidates, each) for each in splits], 0)
    # Of parts that agree beyond chance, take the smallest to hold and quickest to fit.
    if n * np.ptp(deviances) < _AGREEMENT * min(p, TILE) - 2 * min(p, TILE) ** 0.5:
        return Weights(0.0, 1.0)
    # The mean of the candidates that come close is safer than the winner alone.
    shares = np.exp((deviances.min() - deviances) * n / _TEMPERATURE)
    _, sparse, linear = (100 * shares @ candidates / shares.sum()).round().tolist()
    return Weights(max(0, 100 - sparse - linear) / 100, sparse / 100, linear / 100)


def _deviances(whole: Parts, candidates: FloatArray, split: Split) -> FloatArray:
    """Return the held-out rows' mean normal deviances, but for a common term."""
    fold, columns, scored = _fold(whole, split)
    parts = Parts.of(fold.training, whole.directions[columns])
    size = len(columns[scored])
    blocks = np.empty((2 + candidates[:, 2].any(), size, size))
    blocks[0] = parts.spectral().block(scored, scored)
    blocks[1] = parts.sparse_factor_like(whole, scored).to_dense()
    if len(blocks) > 2:
        blocks[2] = parts.linear().to_dense()
    rows = ((fold.held_out.values - parts.location) / parts.scales)[:, scored]
    rows *= np.sqrt(fold.held_out.row_weights / fold.held_out.total_weight)[:, None]
    return mixed_deviances(blocks, candidates[:, : len(blocks)], rows)


def mixed_deviances(
    matrices: FloatArray, candidates: FloatArray, rows: FloatArray
) -> FloatArray:
    """Return ``log det S + tr(rows @ inv(S) @ rows.T)`` for each mixture S."""
    p, rows = rows.shape[1], np.asfortranarray(rows)
    entries = matrices.reshape(len(matrices), -1)
    pivots, squares = np.ones((len(candidates), p)), np.full(len(candidates), np.inf)
    # These are most of the factorisations in a fit, so they go to LAPACK directly.
    for k, shares in enumerate(candidates):
        mixture = np.dot(shares, entries).reshape(p, p).T
        lower, failed = lapack.dpotrf(mixture, lower=1, clean=0, overwrite_a=1)
        if not failed:
            whitened = blas.dtrsm(1, lower, rows, side=1, lower=1, trans_a=1).ravel("K")
            pivots[k], squares[k] = lower.diagonal(), np.dot(whitened, whitened)
    return 2 * np.log(pivots).sum(axis=1) + squares


def _fold(whole: Parts, split: Split) -> tuple[Fold, IntArray, Index]:
    """Return a fold, its columns in the whole, and those of its own to score.

    A likelihood needs a dense factor, so a wide table is scored on a tile of columns.
    """
    p = len(whole.scales)
    if p <= TILE:
        fold = Fold.of(whole.sample, split)
        return fold, fold.columns, EVERY
    tile = _neighbours(whole, split[0])
    # Alone, those would show the spectral part that their chance correlations recur.
    columns = np.union1d(tile, np.arange(0, p, 8))
    fold = Fold.of(whole.sample.columns(columns), split)
    columns = columns[fold.columns]
    return fold, columns, np.flatnonzero(np.isin(columns, tile))


def _neighbours(whole: Parts, rows: IntArray, size: int = 5) -> IntArray:
    """Return evenly spaced columns, and those whose residuals in `rows` are most alike.

    Columns drawn blindly would rarely include both ends of a sparse correlation.
    """
    root, kept = whole.root, np.isin(np.arange(len(whole.root)), rows) * 1.0
    # The other rows get no say even in a mean or a scale, or they would favour a part.
    design = np.column_stack([whole.sample.row_weights**0.5, root @ whole.factors[1]])
    basis = np.linalg.qr(design * kept[:, None])[0]
    fitted = basis.T @ root
    squares = np.einsum("i,ij,ij->j", kept, root, root) - Gram(fitted).diagonal()
    seeds = np.linspace(0, len(squares) - 1, TILE // size, dtype=int)
    ties = product(root[:, seeds].T * kept, root) - fitted[:, seeds].T @ fitted
    ties = ties**2 / squares.clip(LEAST_SHARE)
    return np.unique(np.argpartition(-ties, size, axis=1)[:, :size])
