"""The search for the h rows whose covariance has the least determinant."""

import math

import numpy as np

from sigmahat._checks import check_random_state
from sigmahat._kernels.jit import plain
from sigmahat._types import BoolArray, FloatArray, IntArray, Seed
from sigmahat.robust.batch import Step
from sigmahat.robust.concentration import concentrate
from sigmahat.robust.ellipsoid import Ellipsoid, smallest
from sigmahat.robust.pool import explore

# Finalists compete on a sample of this many rows, and only the winner sees the rest.
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN = 20_000, 100
# Multiplications to spend on finalists that resemble a better one, per full pass.
_SPARE_WORK = 1e6
_SAME_SHARE = 0.8


def mcd_subset(
    X: FloatArray,
    h: int,
    *,
    n_starts: int = 500,
    n_finalists: int = 32,
    equivariant: bool = True,
    exchange: bool = True,
    random_state: Seed = 0,
) -> BoolArray:
    """Return the mask of the h rows of least covariance determinant that were found.

    X is complete, and ``p < h <= n``. Singular data raise nothing: the subset
    then lies on a hyperplane.

    Parameters
    ----------
    n_starts : int
        About this many random subsets of p + 1 rows. It may be 0, which leaves
        the starts that cut off a distant group.
    n_finalists : int
        At most this many of the best starts descend to a local minimum.
    equivariant : bool
        False also looks for a group along each column. That finds more of them
        when there are few rows per column, but depends on the coordinates.
    exchange : bool
        False leaves out the exchange steps.
    """
    X, rng = plain(X), check_random_state(random_state)
    if h == len(X):
        return np.ones(h, bool)
    size = sample_size(X)
    rows = np.sort(rng.choice(len(X), size, replace=False)) if size < len(X) else None
    sample, share = sampled(X, h, rows)
    pool, step = explore(sample, share, n_starts, rng, equivariant=equivariant)
    spare = max(2, int(_SPARE_WORK / sample.size / X.shape[1]))
    step = step.take(finalists(step, n_finalists, spare))
    return best_subset(X, h, sample, pool.extended(sample, share, step), exchange)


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
    start = smallest(Ellipsoid.of(sample, best).squared_distances(X), h)
    return concentrate(X, start[None], exchange=exchange)[0][0]


def finalists(step: Step, count: int, spare: int) -> IntArray:
    """Choose `count` of the ranked starts, at most `spare` of them from one basin."""
    count = min(count, len(step.logdets))
    if spare >= count:
        return np.arange(count)
    shared = step.members.T @ step.members
    alike = np.tril(shared > _SAME_SHARE * shared.diagonal(), -1)
    return np.flatnonzero(alike.sum(axis=1) < spare)[: min(count, max(spare, 10))]
