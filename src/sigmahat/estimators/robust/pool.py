"""The random search for good starts, on a pool of at most a few thousand rows.

The scheme is Rousseeuw and Van Driessen's (1999): many subsets of p + 1 rows take
three steps within small groups of rows, and the best take two more on the pool.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack

from sigmahat._kernels.batch import draw_subsets
from sigmahat._support.caching import cached_property
from sigmahat._support.types import BoolArray, Float32Array, FloatArray, IntArray
from sigmahat.estimators.robust.batch import Batch, Step, batch_of
from sigmahat.estimators.robust.ellipsoid import Ellipsoid, lifted, smallest
from sigmahat.estimators.robust.splits import larger_sides
from sigmahat.scale.columns import median_and_mad

Objective = Callable[[Step], FloatArray]

_GROUP_ROWS, _GROUP_ROWS_PER_COLUMN, _MOST_GROUPS = 300, 5, 5
# Starts step together in multiples of 32, in runs whose arrays fit in the cache.
_LANES, _LEAST_RUN, _RUN_CELLS = 32, 128, 2**16
_SURVIVORS = 60
# In standard deviations: midway to a group of about 30%, 20%, 15% and 10% of the rows.
_CUTS = (0.4, 0.7, 1.0, 1.5)
# A direction takes about one quick step per column to turn towards a group.
_QUICK_STEPS, _PLAIN_STEPS = (10, 50), 3
# A row this many MADs out stays out of the frame, which it would flatten.
_GROSS = 100
# Products of float32 coordinates up to this size cannot overflow.
_LARGEST_COORDINATE = 1e6
# A fit whose variance in the frame is below this was not resolved in float32.
_THIN = 1e-4


@dataclass(frozen=True, eq=False)
class Pool:
    """Some rows of a table in random order, and a frame in which they are white.

    Attributes
    ----------
    X : ndarray of shape (m, p)
    rows : ndarray of shape (m,)
        Their positions in the table.
    h : int
        The size of a subset of the pool.
    framed : ndarray of bool
        The rows that have mean 0 and covariance I in the frame.
    white : ndarray of shape (p, m)
        The rows in the frame.
    """

    X: FloatArray
    rows: IntArray
    h: int
    framed: BoolArray
    white: Float32Array

    @classmethod
    def draw(cls, X: FloatArray, h: int, rng: np.random.Generator) -> Self:
        """Draw a pool from a table whose subsets have h rows."""
        n, p = X.shape
        size = min(n, _MOST_GROUPS * _group_size(p))
        rows = rng.choice(n, size, replace=False)
        X = X.take(rows, axis=0)
        medians, mads = median_and_mad(X)
        mads[mads == 0] = np.inf
        ordinary = (np.abs(X - medians) / mads).max(axis=1) <= _GROSS
        if np.count_nonzero(ordinary) <= p:
            ordinary[:] = True
        return cls.in_frame(X, rows, math.ceil(h * size / n), ordinary)

    @classmethod
    def in_frame(cls, X: FloatArray, rows: IntArray, h: int, framed: BoolArray) -> Self:
        """Return the pool of these rows, in the frame of those marked."""
        frame = Ellipsoid.of(X, framed)
        white = frame.whitener @ lifted(X, frame.origin).T
        # Whitening leaves a rotation free. Tying it to the first rows gives the
        # same frame after any affine map, and so the same float32 rounding.
        anchors = white.take(np.resize(framed.nonzero()[0], len(white)), axis=1)
        rotation = lapack.dorgqr(*lapack.dgeqrf(anchors)[:2])[0]
        white = (rotation.T @ white).clip(-_LARGEST_COORDINATE, _LARGEST_COORDINATE)
        return cls(X, rows, h, framed, white.astype(np.float32))

    @cached_property
    def batch(self) -> Batch:
        return batch_of(self.white)

    def split_starts(self, *, quick: bool = False) -> BoolArray:
        """Return masks that each leave out a group of rows, one for each size of group.

        The `quick` search is for one large group. It also looks along the table's own
        axes, which helps with few rows per column, but is not affine equivariant.
        """
        white = self.white.compress(self.framed, axis=1)
        if quick:
            sides = larger_sides(white, 1, self.X.compress(self.framed, axis=0))
        else:
            steps = int(np.clip(len(white), *_QUICK_STEPS)), _PLAIN_STEPS
            sides = larger_sides(white, 1, cuts=_CUTS, steps=steps)
        starts = np.zeros((len(sides), len(self.X)), bool)
        starts[:, self.framed] = sides
        return starts

    def elemental_starts(
        self, size: int, count: int, rng: np.random.Generator
    ) -> Float32Array:
        """Return weights on `count` random subsets of p + 1 of `size` rows."""
        members = np.zeros((size, count), np.float32)
        uniforms = rng.random((count, self.X.shape[1] + 1))
        draw_subsets(uniforms, np.arange(size), members)
        return members

    def extended(self, X: FloatArray, h: int, step: Step) -> BoolArray:
        """Return, for each start, the mask of the h nearest rows of the whole table."""
        subsets = np.zeros((len(step.logdets), len(X)), bool)
        if len(X) == len(self.X):
            nearest = np.argpartition(step.distances.T, h - 1)[:, :h]
            subsets[np.arange(len(subsets))[:, None], self.rows[nearest]] = True
        else:
            for subset, members in zip(subsets, step.members.T, strict=True):
                fit = Ellipsoid.of(self.X, members > 0)
                subset[:] = smallest(fit.squared_distances(X), h)
        return subsets


def explore(
    X: FloatArray,
    h: int,
    n_starts: int,
    rng: np.random.Generator,
    objective: Objective = lambda step: step.logdets,
) -> tuple[Pool, Step]:
    """Return a pool, and its distinct surviving starts with the best first."""
    pool = Pool.draw(X, h, rng)
    step = _survivors(pool, n_starts, rng, objective)
    best = step.members[:, 0] > 0
    if _is_thin(pool.white.compress(best, axis=1)):
        pool = Pool.in_frame(pool.X, pool.rows, pool.h, best)
        step = _survivors(pool, n_starts, rng, objective)
    return pool, step


def ranked(scores: FloatArray) -> IntArray:
    """Return the positions of the distinct scores, least first and NaN last."""
    order = scores.argsort(kind="stable")
    distinct = np.ones(len(order), bool)
    distinct[1:] = scores[order[1:]] > scores[order[:-1]]
    return order[distinct]


def _group_size(p: int) -> int:
    return max(_GROUP_ROWS, _GROUP_ROWS_PER_COLUMN * p)


def _survivors(
    pool: Pool, n_starts: int, rng: np.random.Generator, objective: Objective
) -> Step:
    m, p = pool.X.shape
    n_groups = max(1, m // _group_size(p))
    size = m // n_groups
    longest = max(_LEAST_RUN, _RUN_CELLS // max(size, p * p // 2))
    n_runs = max(math.ceil(n_starts / longest), min(n_groups, n_starts // _LANES))
    kept = max(1, min(_SURVIVORS, n_starts // 8) // n_runs)
    weights = np.zeros((m, len(_CUTS) + kept * n_runs), np.float32)
    weights[:, : len(_CUTS)] = pool.split_starts().T
    for run in range(n_runs):
        rows = slice(run % n_groups * size, (run % n_groups + 1) * size)
        lanes = _LANES * max(1, round(n_starts / n_runs / _LANES))
        group, members = pool.batch.part(rows), pool.elemental_starts(size, lanes, rng)
        for _ in range(3):
            step = group.step(members, math.ceil(pool.h * size / m))
            members = step.members
        best = np.resize(ranked(objective(step)), kept)
        first = len(_CUTS) + run * kept
        weights[rows, first : first + kept] = members.take(best, axis=1)
    for _ in range(2):
        step = pool.batch.step(weights, pool.h)
        weights = step.members
    return step.take(ranked(objective(step)))


def _is_thin(white: Float32Array) -> bool:
    """Tell whether these rows have a variance below `_THIN` in some direction."""
    centred = white - white.mean(axis=1, keepdims=True, dtype=np.float64)
    excess = centred @ centred.T - _THIN * white.shape[1] * np.eye(len(white))
    return bool(lapack.dpotrf(excess)[1])
