"""Thresholds that leave a correlation matrix positive definite."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.linalg import lapack

from sigmahat._types import FloatArray
from sigmahat.matrix import Scatter, Sparse
from sigmahat.matrix.iterative import least_eigenpairs
from sigmahat.sparse.entries import TILE, Entries
from sigmahat.sparse.pairs import Pairs
from sigmahat.sparse.rules import Rule

# Up to this width one Cholesky factorisation costs less than Lanczos' iteration.
_LARGEST_FACTORISED = 700
# Up to this width it settles what that iteration leaves open.
_LARGEST_SETTLED = 6000
# Lanczos' estimate clears a floor by this many times its error before it is
# believed. By then a lower eigenvalue would have grown out of the random start.
_CLEARANCE = 30

# An eigenvalue of a correlation matrix below this is rounding.
ROUNDING = 1e-10


def exceeds(matrix: Scatter, floor: float) -> bool:
    """Tell whether the least eigenvalue of `matrix` is above `floor`."""
    if matrix.size > _LARGEST_FACTORISED:
        for value, error, _ in least_eigenpairs(matrix):
            if value <= floor or value - floor > _CLEARANCE * error:
                return value > floor
        if matrix.size > _LARGEST_SETTLED:
            return False
    shifted = np.array(matrix.to_dense()).T
    shifted[np.diag_indices_from(shifted)] -= floor
    return not lapack.dpotrf(shifted, lower=True, clean=False, overwrite_a=True)[1]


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


def smallest_definite(
    entries: Entries, rule: Rule, tolerance: float, n_jobs: int | None = None
) -> float:
    """Return where the matrix turns definite, at most `tolerance` too high."""
    low = 0.0
    for part in _growing_samples(entries):
        pairs = part.surviving(low, n_jobs)
        # A sample only has to supply a start for the next.
        slack = tolerance if part is entries else 50 * tolerance
        low, high = _bracket(pairs, part.size, rule, low, slack)
    return high


def _bracket(
    pairs: Pairs, size: int, rule: Rule, low: float, tolerance: float
) -> tuple[float, float]:
    """Close in on the zero of the least eigenvalue above `low`, by Newton steps."""
    threshold, high, vector = low, float(pairs.levels.max(initial=low)), None
    reach = 200 * tolerance
    while high - low > tolerance:
        matrix = pairs.matrix(size, threshold, rule)
        for value, error, found in least_eigenpairs(matrix, vector):  # noqa: B007
            if value < -error or value > _CLEARANCE * error:
                break
        vector = found
        if value > error + ROUNDING:
            high = threshold
        else:
            low, pairs = threshold, pairs.above(threshold)
        slope = _slope(pairs.above(threshold), vector, threshold, rule)
        # Aiming just past the zero makes the next threshold close the bracket.
        step = -value / slope if slope > 0 else np.inf
        if abs(step) < tolerance:
            step = 0.99 * tolerance * (-1 if threshold == high else 1)
        threshold += step
        if not low < threshold < min(high, low + reach):
            threshold, reach = min((low + high) / 2, low + reach), 2 * reach
    return low, high


def _slope(pairs: Pairs, vector: FloatArray, threshold: float, rule: Rule) -> float:
    """Return the derivative in the threshold of the quadratic form in `vector`."""
    terms = pairs.values / pairs.levels * rule.slope(threshold / pairs.levels)
    return 2 * float((vector.take(pairs.rows) * vector.take(pairs.columns)) @ terms)


def _growing_samples(entries: Entries) -> Iterator[Entries]:
    """Yield the first 1/16 of the columns, the first 1/4, and so on up to all."""
    if entries.size >= 3 * TILE:
        yield from _growing_samples(entries.marginal(slice(entries.size // 4)))
    yield entries
