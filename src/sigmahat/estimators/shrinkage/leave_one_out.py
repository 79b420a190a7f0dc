"""The variance of each row along the eigenvectors of all the other rows.

With ``G = inv(S - z I)`` and ``q = y @ G @ y``, leaving out the row y turns q
into ``q / (1 - q)``. For complex z, the imaginary part of ``z / (λ - z)`` is a
bump in log λ around ``|z|``. So one decomposition gives, near any eigenvalue,
the held-out variance summed over all n refits, and the number of eigenvectors
that it was summed over. Their ratio needs no assumption on the tails.
"""

from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from sigmahat._support.products import tiles
from sigmahat._support.types import FloatArray, Index, IntArray

_GRID = np.linspace(0, 1, 32)
# The eigenvalue of rank j from the bottom rests on about |n - p| + 2j degrees of
# freedom. Those with fewer than this are pooled.
_LEAST_FREEDOM = 40
# Exact collinearity keeps this share of the mean eigenvalue, so that the inverse
# is good to about nine digits.
LEAST_SHARE = 1e-6
_RELATION_GAP = 10


def held_out_eigenvalues(
    root: FloatArray,
    sample: FloatArray,
    scores: FloatArray,
    weights: FloatArray | None = None,
) -> FloatArray:
    """Return p shrunk eigenvalues, descending, with the same sum as the sample's.

    `root` is the `covariance_root` of rows with these `weights`, `sample` the nonzero
    eigenvalues of ``root.T @ root``, and `scores` the rows along their vectors,
    which are overwritten.
    """
    size, rank = root.shape[1], len(sample)
    firsts, copies = _distinct_rows(root, rank, weights)
    # Light rows leave gaps in a spectrum too, which are no relations.
    related = weights is None and size >= len(root)
    free = free_rows(sample, len(copies)) if related else len(copies)
    if free < len(copies):
        rank, sample = free - 1, sample[: free - 1]
        squares = _remixed_squares(scores[:, :rank], sample)
    else:
        squares = _squared_scores(scores[firsts], copies, weights)
    dof = len(squares) - 1
    shares = np.ones(dof + 1) if weights is None else weights
    shares = shares / shares.sum()
    # Collinear columns make a table effectively narrower.
    spanned = size if rank == dof else rank
    squareness = min(spanned, dof + 1) / max(spanned, dof + 1)
    lacking = max(0, _LEAST_FREEDOM - abs(dof - spanned)) // 2
    pooled = min(lacking, int(rank // 3 * squareness))

    centres = _thinned(sample[: rank - pooled][::-1])
    # The constant and the powers were chosen by simulation.
    width = 1.5 * squareness**0.5 / spanned**0.35
    found = _held_out_variances(squares, shares, sample, centres, width)
    values = np.zeros(size)
    values[:rank] = np.exp(np.interp(np.log(sample), np.log(centres), np.log(found)))
    if rank < size:
        outside = _variance_outside(squares, sample) / (size - rank + 1)
        values[rank:] = found[0] if pooled and rank == dof else outside
    values = isotonic_regression(values, increasing=False).x
    total = sample.sum()
    return np.maximum(values * (total / values.sum()), LEAST_SHARE * total / size)


def _distinct_rows(
    root: FloatArray, rank: int, weights: FloatArray | None
) -> tuple[Index, IntArray]:
    """Return the rows to leave out in turn, and how many copies go with each."""
    n, size = root.shape
    if weights is None and rank < n - 1 < size:  # a copy would explain its row fully
        return np.unique(root, return_index=True, return_counts=True, axis=0)[1:]
    return slice(None), np.ones(n, np.intp)


def _squared_scores(
    scores: FloatArray, copies: IntArray, weights: FloatArray | None
) -> FloatArray:
    """Turn scores into what each row adds, its pull on the mean included."""
    shares = copies / copies.sum() if weights is None else weights / weights.sum()
    scores *= scores
    scores *= (copies / (1 - shares))[:, None]
    return scores


def free_rows(sample: FloatArray, n: int) -> int:
    """Return how many independent rows a wide table of n distinct rows is worth.

    Rows that were centred by group, or are residuals, explain one another. Each
    such relation leaves an eigenvalue at zero, or after rounding far below the rest.
    """
    padded = np.append(sample, np.zeros(n))[: n - 1]
    (gaps,) = (padded[:-1] > _RELATION_GAP * padded[1:]).nonzero()
    gaps = gaps[gaps >= n // 2]
    return int(gaps[0]) + 2 if len(gaps) else n


def _remixed_squares(scores: FloatArray, sample: FloatArray) -> FloatArray:
    """Return `_squared_scores` of independent mixtures with the same cross-product."""
    n, rank = scores.shape
    mixing = np.random.default_rng(0).standard_normal((rank + 1, n))
    mixed = (mixing - mixing.mean(axis=0)) @ (scores / np.sqrt(sample))
    left, _, right = np.linalg.svd(mixed, full_matrices=False)
    return (left @ right) ** 2 * sample * (rank + 1) / rank


def _thinned(ascending: FloatArray) -> FloatArray:
    """Return the eigenvalues on either side of each point of an even grid in log λ."""
    if len(ascending) <= len(_GRID):
        return ascending
    grid = ascending[0] * (ascending[-1] / ascending[0]) ** _GRID
    above = np.searchsorted(ascending, grid).clip(1, len(ascending) - 1)
    chosen = np.zeros(len(ascending), bool)
    chosen[above - 1] = chosen[above] = True
    return ascending[chosen]


def _held_out_variances(
    squares: FloatArray,
    shares: FloatArray,
    sample: FloatArray,
    centres: FloatArray,
    width: float,
) -> FloatArray:
    """Return the mean held-out variance in a bump around each centre.

    Leaving a row out moves an eigenvalue by a few parts in n. One that stands
    alone would slip from under a bump of the usual `width`, and so gets a wider.
    """
    logs = np.log(sample[::-1])
    ranks = np.searchsorted(sample[::-1], centres)
    room = (logs[ranks] - logs[np.maximum(ranks - 3, 0)]) / 4
    widths = np.maximum(width, np.minimum(room, min(0.7, 25 * float(shares @ shares))))
    wider = widths > width
    # Far from its centre a bump has the same shape at any width. Taking off one
    # twice as wide keeps the many small eigenvalues out of a widened one.
    z = centres * np.exp(1j * widths)
    sums = _bump_sums(squares, shares, sample, np.append(z, (z * z / centres)[wider]))
    variance, count = sums[:, : len(z)]
    variance[wider] -= sums[0, len(z) :]
    count[wider] -= sums[1, len(z) :]
    # Both are positive, except for rounding where a row alone spans a direction.
    return np.maximum(variance / count, np.finfo(float).eps * centres)


def _bump_sums(
    squares: FloatArray, shares: FloatArray, sample: FloatArray, z: Any
) -> FloatArray:
    """Return the held-out variance and the count of eigenvectors under each bump."""
    from sigmahat._kernels.resolvents import add_left_out  # Numba loads slowly

    resolvent = 1 / (sample[:, None] - z)
    powers = np.concatenate([resolvent, resolvent**2], axis=1)
    # With their parts side by side, complex numbers need only a real matrix product.
    powers, parts = np.hstack([powers.real, powers.imag]), np.zeros((4, len(z)))
    for rows in tiles(len(squares)):
        forms = (squares[rows] @ powers).reshape(-1, 4, len(z))
        add_left_out(forms, shares[rows], parts)
    sums = parts[:2] + 1j * parts[2:]
    sums[1] += resolvent.sum(axis=0)
    return (z * sums).imag * (np.abs(z) / z.imag)


def _variance_outside(squares: FloatArray, sample: FloatArray) -> float:
    """Sum the squared distances of the rows from the span of the others."""
    alone = squares @ (1 / sample) > 1 - 1e-4
    return float((1 / (squares @ sample**-2.0)[alone]).sum())
