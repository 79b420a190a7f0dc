"""A few rows that stand for the many which lack the same cells."""

import numpy as np

from sigmahat._support.parallel import thread_map
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.matrix.gaps import SECONDS_PER_CELL, by_blocks

# A pattern of so many columns is one small integer, and such integers sort in one pass.
_WIDEST = 16
# With fewer rows, a pattern costs more to summarise than it saves.
_LEAST_ROWS = 200
# More are summarised in several runs, which stay in the cache.
_MOST_ROWS = 20_000


def summarised(X: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return weighted rows that have the same normal likelihood under every law.

    That rests on each pattern's mean and covariance alone. So a common pattern of k
    values is replaced by the 2k rows that lie √k from its mean along each axis.
    """
    p = X.shape[1]
    if p > _WIDEST or len(X) < 50 * _LEAST_ROWS:
        return X, weights
    bits = np.exp2(np.arange(p), dtype=np.float32)
    keys = np.concatenate(
        by_blocks(lambda rows: (np.isnan(X[rows]) @ bits).astype(np.uint16), X)
    )
    sizes, order = np.bincount(keys), np.argsort(keys, kind="stable")
    ends, common = sizes.cumsum(), sizes >= _LEAST_ROWS

    def stand_ins(rows: IntArray) -> tuple[FloatArray, FloatArray]:
        seen, own = ~np.isnan(X[rows[0]]), weights[rows]
        k, total = int(seen.sum()), own.sum()
        if not (k and total):
            return X[:0], own[:0]
        table = np.full((2 * k, p), np.nan)
        values = X.take(rows, axis=0)
        table[:, seen] = _axes(values if k == p else values[:, seen], own / total)
        return table, np.full(2 * k, total / (2 * k))

    runs = [
        order[first : min(first + _MOST_ROWS, ends[key])]
        for key in np.flatnonzero(common)
        for first in range(ends[key] - sizes[key], ends[key], _MOST_ROWS)
    ]
    rare = np.flatnonzero(~common[keys])
    found = [
        (X[rare], weights[rare]),
        *thread_map(stand_ins, runs, SECONDS_PER_CELL * X.size),
    ]
    tables, shares = zip(*found, strict=True)
    return np.vstack(tables), np.concatenate(shares)


def _axes(values: FloatArray, weights: FloatArray) -> FloatArray:
    mean = values[0] + weights @ (values - values[0])
    values -= mean
    S = (values.T * weights) @ values
    scales = np.sqrt(S.diagonal()) + 1e-300  # so that units cost no digits
    variances, vectors = np.linalg.eigh(S / scales / scales[:, None])
    steps = (vectors * np.sqrt(len(S) * variances.clip(0))).T * scales
    return mean + np.vstack([steps, -steps])
