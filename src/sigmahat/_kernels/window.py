"""The correlation of a window of standardised rows, and its leading directions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sigmahat._kernels.directions import CLIP
from sigmahat._kernels.jit import kernel, reordering_kernel
from sigmahat._support.types import BoolArray, FloatArray, IntArray

_PRIOR_BETA_ROWS = 20.0  # the force of the belief that a young asset is typical


@reordering_kernel
def weighted_root(
    Z: FloatArray, quoted: BoolArray, weights: FloatArray, members: IntArray
) -> tuple[NDArray[Any], FloatArray, float]:
    """Return Y and d, with ``Y.T @ Y + diag(d)`` the members' correlation, and a beta.

    A NaN is from before a column was a member. It is filled from the mean of the
    other columns, by a beta that is pulled towards the typical one, which is returned.
    Y has single precision, whose errors are far below those of a thousand rows.
    """
    n, size, single = len(Z), len(members), np.float32
    root, peers = np.empty((n, size), single), np.zeros(n, single)
    cross, power = np.zeros(size, single), np.zeros(size, single)
    squares, seen = np.zeros(size, single), np.zeros(size, single)
    shares, columns = np.empty(size, single), members.astype(np.uintp)
    zero, clip = single(0), single(CLIP)
    for t in range(n):
        row, total, count, weight = root[t], zero, 0, single(weights[t])
        for j in range(size):
            row[j], shares[j] = Z[t, columns[j]], quoted[t, columns[j]]
        for j in range(size):
            z = row[j]
            z = clip if z > clip else -clip if z < -clip else z
            row[j] = z
            total += zero if np.isnan(z) else z
            count += not np.isnan(z)
        peers[t], per_other = total / max(count, 1), single(1 / max(count - 1, 1))
        for j in range(size):
            share, z = weight * shares[j], zero if np.isnan(row[j]) else row[j]
            others = (total - z) * per_other
            cross[j] += share * z * others
            power[j] += share * others * others
            squares[j] += share * z * z
            seen[j] += share
    tiny = 1e-300  # a lone column has no peers
    typical = cross.sum() / (power.sum() + tiny)
    prior = _PRIOR_BETA_ROWS * weights.max()
    force = prior * power.sum() / seen.sum() + tiny
    betas = ((cross + force * typical) / (power + force)).astype(single)
    scales = np.sqrt((seen + weights.max()) / (squares + weights.max())).astype(single)
    explained = np.zeros(size, single)
    for t in range(n):
        row, weight, peer = root[t], single(np.sqrt(weights[t])), peers[t]
        for j in range(size):
            z = (betas[j] * peer if np.isnan(row[j]) else row[j]) * weight * scales[j]
            row[j] = z
            explained[j] += z * z
    return root, np.maximum(1 - explained.astype(np.float64), 0.0), typical


@kernel
def iterate(
    root: NDArray[Any], diagonal: FloatArray, start: FloatArray, count: int
) -> tuple[FloatArray, FloatArray, NDArray[Any], FloatArray]:
    """Take a step of subspace iteration from the rows of `start`.

    Return `count` eigenvalues, their vectors and scores, and the variance that they
    leave of each column. From Python, each small call would wait for the GIL.
    """
    image = start.astype(root.dtype) @ root.T @ root
    span = np.linalg.qr((image + start * diagonal).T)[0].T.copy()
    scores = (span.astype(root.dtype) @ root.T).astype(np.float64)
    values, turn = np.linalg.eigh(scores @ scores.T + (span * diagonal) @ span.T)
    values, turn = values[::-1][:count].copy(), turn[:, ::-1][:, :count].copy()
    vectors = span.T @ turn
    left = 1 - (vectors * vectors) @ values
    return values, vectors, (scores.T @ turn).astype(root.dtype), left
