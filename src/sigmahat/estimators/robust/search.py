"""The search for the h rows whose covariance has the least determinant."""

import math

import numpy as np

from sigmahat._kernels.jit import plain
from sigmahat._support.checks import check_random_state
from sigmahat._support.types import BoolArray, FloatArray, IntArray, Seed
from sigmahat.estimators.robust.batch import Step
from sigmahat.estimators.robust.concentration import concentrate
from sigmahat.estimators.robust.ellipsoid import Ellipsoid, smallest
from sigmahat.estimators.robust.pool import Pool, explore

# Finalists compete on a sample of this many rows, and only the winner sees the rest.
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN = 20_000, 100
# Multiplications to spend on finalists that resemble a better one, per full pass.
_SPARE_WORK = 1e6
_SAME_SHARE = 0.8
_MOST_FINALISTS, _MOST_BASINS = 32, 10


def mcd_subset(
    X: FloatArray,
    h: int,
    *,
    n_starts: int = 500,
    exchange: bool = True,
    random_state: Seed = 0,
) -> BoolArray:
    """Return the mask of the h rows of least covariance determinant that were found.

    X is complete, and ``p < h <= n``. Singular data raise nothing: the subset
    then lies on a hyperplane.

    Parameters
    ----------
    n_starts : int
        About this many random subsets of p + 1 rows. 0 is a quick search for one
        thing only, a large distant group, and is not affine equivariant.
    exchange : bool
        False leaves out the exchange steps.
    """
    X, rng = plain(X), check_random_state(random_state)
    if h == len(X):
        return np.ones(h, bool)
    if n_starts == 0:
        pool = Pool.draw(X, h, rng)
        return _extended_descent(
            X, h, pool.X, pool.split_starts(quick=True)[0], exchange
        )
    size = sample_size(X)
    rows = np.sort(rng.choice(len(X), size, replace=False)) if size < len(X) else None
    sample, share = sampled(X, h, rows)
    pool, step = explore(sample, share, n_starts, rng)
    starts = pool.extended(sample, share, _finalists(step, sample))
    return best_subset(X, h, sample, starts, exchange)


def sample_size(X: FloatArray) -> int:
    """Return the number of rows on which finalists compete."""
    size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN * X.shape[1])
    return size if len(X) > 2 * size else len(X)


def sampled(X: FloatArray, h: int, rows: IntArray | None) -> tuple[FloatArray, int]:
    """Return these rows of X (None is all), and the size of their subsets."""
    if rows is None:
        return X, h
    return X.take(rows, axis=0), math.ceil(h * len(rows) / len(X))


def best_subset(
    X: FloatArray, h: int, sample: FloatArray, starts: BoolArray, exchange: bool
) -> BoolArray:
    """Descend from each mask over the sample, and from the winner over all of X."""
    subsets, logdets = concentrate(sample, starts, exchange=exchange)
    best = subsets[logdets.argmin()]
    if len(sample) == len(X):
        return best
    return _extended_descent(X, h, sample, best, exchange)


def _extended_descent(
    X: FloatArray, h: int, sample: FloatArray, subset: BoolArray, exchange: bool
) -> BoolArray:
    start = smallest(Ellipsoid.of(sample, subset).squared_distances(X), h)
    return concentrate(X, start[None], exchange=exchange)[0][0]


def _finalists(step: Step, X: FloatArray) -> Step:
    """Choose among ranked starts: the costlier a descent, the fewer from one basin."""
    spare = min(max(2, int(_SPARE_WORK / X.size / X.shape[1])), _MOST_FINALISTS)
    shared = step.members.T @ step.members
    alike = np.tril(shared > _SAME_SHARE * shared.diagonal(), -1)
    return step.take(
        np.flatnonzero(alike.sum(axis=1) < spare)[: max(spare, _MOST_BASINS)]
    )
