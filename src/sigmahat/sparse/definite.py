"""Thresholds that leave a correlation matrix positive definite."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.linalg import lapack

from sigmahat.matrix import Scatter, Sparse
from sigmahat.matrix.iterative import least_eigenpairs
from sigmahat.sparse.entries import TILE, Entries
from sigmahat.sparse.rules import Rule

# Up to this width one Cholesky factorisation costs less than Lanczos' iteration.
_LARGEST_FACTORISED = 700


def exceeds(correlation: Scatter, floor: float) -> bool:
    """Tell whether the least eigenvalue of a correlation matrix is above `floor`."""
    if correlation.size <= _LARGEST_FACTORISED:
        shifted = np.array(correlation.to_dense()).T
        shifted[np.diag_indices_from(shifted)] -= floor
        return not lapack.dpotrf(shifted, lower=True, clean=False, overwrite_a=True)[1]
    for value, error, _ in least_eigenpairs(correlation):
        if value <= floor:
            return False
        if error < min(0.003, (value - floor) / 10):
            break
    return bool(value - error > floor)


def first_definite(
    entries: Entries,
    thresholds: Iterable[float],
    rule: Rule,
    floor: float,
    n_jobs: int | None = None,
) -> tuple[float, Sparse]:
    """Return the first threshold to leave every eigenvalue above `floor` < 1.

    Also return its correlation matrix. `thresholds` must in the end grow without
    bound. One that fails on some of the columns fails on all, so small samples
    go first: they spare the full pass the low thresholds that would fill memory.
    """
    remaining = iter(thresholds)
    threshold = next(remaining)
    for part in _growing_samples(entries):
        scanned = np.inf
        while True:
            if threshold < scanned:
                scanned, pairs = threshold, part.surviving(threshold, n_jobs)
            matrix = pairs.matrix(part.size, threshold, rule)
            if exceeds(matrix, floor):
                break
            threshold = next(remaining)
    return threshold, matrix


def _growing_samples(entries: Entries) -> Iterator[Entries]:
    """Yield the first 1/16 of the columns, the first 1/4, and so on up to all."""
    if entries.size >= 3 * TILE:
        yield from _growing_samples(entries.marginal(slice(entries.size // 4)))
    yield entries
