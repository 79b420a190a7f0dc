"""The weights of the blend, from how well its parts predict held-out rows."""

import math
from typing import NamedTuple

import numpy as np

from sigmahat._core.folds import Fold, interleaved_folds
from sigmahat._core.sample import Sample
from sigmahat._core.tuning import N_FOLDS
from sigmahat._support.products import TILE
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.auto.parts import Parts
from sigmahat.matrix import Dense, Scatter

# With fewer rows or columns, the noise in tuning costs more than a blend gains.
_LEAST_TO_TUNE = 10
# Linear shrinkage steadies narrow tables, and would triple the work on wider ones.
_WIDEST_FOR_LINEAR = 64
# A fold of a large table says more, so folds are scored up to about this much work.
_TUNING_WORK = 6e6
# Differences in total deviance of about this size are put down to chance.
_TEMPERATURE = 20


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
    splits = splits[: math.ceil(_TUNING_WORK / (n * p * (p + 100)))]
    folds = (Fold.of(whole.sample, split) for split in splits)
    deviances = np.mean([_deviances(fold, whole, candidates) for fold in folds], axis=0)
    # In a very wide table, a slight gain is not worth a full decomposition.
    if p > 2 * TILE and deviances[0] - deviances.min() < TILE / n / 4:
        return Weights(0.0, 1.0)
    # The mean of the candidates that come close is safer than the winner alone.
    shares = np.exp((deviances.min() - deviances) * n / _TEMPERATURE)
    _, sparse, linear = (100 * shares @ candidates / shares.sum()).round().tolist()
    return Weights(max(0, 100 - sparse - linear) / 100, sparse / 100, linear / 100)


def _deviances(fold: Fold, whole: Parts, candidates: FloatArray) -> FloatArray:
    """Return the mean normal deviance of the held-out rows under each candidate."""
    parts = Parts.of(fold.training, whole.n_jobs, whole.directions[fold.columns])
    sparse = parts.sparse_factor()
    scatters = [parts.spectral(), sparse]
    if candidates[:, 2].any():
        scatters.append(parts.linear())
    scored = _neighbours(sparse.residual) if sparse.size > TILE else slice(None)
    centred = (fold.held_out.values - parts.location)[:, scored]
    blocks = np.array([scatter.block(scored, scored).ravel() for scatter in scatters])
    deviances = np.empty(len(candidates))
    for k, shares in enumerate(candidates[:, : len(blocks)]):
        blend = Dense((shares @ blocks).reshape(centred.shape[1], -1))
        distances = blend.squared_distances(centred)
        deviances[k] = blend.logdet() + fold.held_out.mean(distances)
    return deviances


def _neighbours(residual: Scatter, size: int = 5) -> IntArray:
    """Return a tile of columns: evenly spaced ones, with those they are most tied to.

    A likelihood needs a dense factor, so a wide table is scored on these. Columns
    drawn blindly would rarely include both ends of a sparse correlation.
    """
    seeds = np.linspace(0, residual.size - 1, TILE // size, dtype=int)
    ties = np.abs(residual.block(seeds, slice(None))) / np.sqrt(residual.diagonal())
    nearest = np.argpartition(-ties, size, axis=1)[:, :size]
    return np.unique(nearest[np.take_along_axis(ties, nearest, axis=1) > 0])
