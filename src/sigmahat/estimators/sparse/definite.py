"""Thresholds that leave a correlation matrix positive definite."""

from collections.abc import Iterable, Iterator

import numpy as np

from sigmahat._support.products import TILE
from sigmahat._support.types import FloatArray
from sigmahat.estimators.sparse.entries import Entries
from sigmahat.estimators.sparse.pairs import Pairs
from sigmahat.estimators.sparse.rules import Rule
from sigmahat.matrix import Sparse
from sigmahat.matrix.definite import ROUNDING, exceeds
from sigmahat.matrix.iterative import least_eigenpair


def eigenvalue_floor(entries: Entries) -> float:
    """Return the least eigenvalue that a chosen threshold should leave.

    One below the noise in the entries would dominate the inverse, unless there
    are enough rows to show that the correlations truly have so small a one.
    """
    floor = min(0.2, entries.scaling.noise(entries.n_samples))
    if entries.size > min(entries.n_samples / 2, 4 * TILE):
        return floor
    every = slice(0, entries.size)
    values = np.linalg.eigvalsh(entries.block(every, every)[0])
    # Factors and duplicates leave zeros; a negative eigenvalue measures noise.
    return float(min(floor, max(-values[0], values[values > 1e-6].min(initial=1) / 2)))


def first_definite(
    entries: Entries,
    thresholds: Iterable[float],
    rule: Rule,
    floor: float,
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
                scanned, pairs = threshold, part.surviving(threshold)
            matrix = pairs.matrix(part.size, threshold, rule)
            if exceeds(matrix, floor):
                break
            threshold = next(remaining)
    return threshold, matrix


def smallest_definite(entries: Entries, rule: Rule, typical: float) -> float:
    """Return where the matrix turns definite, at most ``typical / 1000`` too high.

    `typical` is a threshold that removes most of the noise.
    """
    low = 0.0
    for part in _growing_samples(entries):
        # A sample has only to supply a lower bound. Four times the columns take
        # about a quarter more, and the steps are cheap where few entries survive.
        tolerance = typical / (1000 if part is entries else 20)
        low, high = _bracket(part, rule, low, low + 0.3 * typical, tolerance)
    return high


def _bracket(
    entries: Entries,
    rule: Rule,
    low: float,
    threshold: float,
    tolerance: float,
) -> tuple[float, float]:
    """Close in on the zero of the least eigenvalue above `low`, by Newton steps."""
    high, scanned, vector = np.inf, np.inf, None
    while high - low > tolerance:
        if threshold < scanned:
            scanned = max(low, 0.85 * threshold)
            pairs = entries.surviving(scanned)
        kept = pairs.above(threshold)
        matrix = kept.matrix(entries.size, threshold, rule)
        value, error, vector = least_eigenpair(matrix, 0.0, vector)
        if value > error + ROUNDING:
            high = threshold
        else:
            low, pairs, scanned = threshold, kept, threshold
        slope = _slope(kept, vector, threshold, rule)
        step = -value / slope if slope > 0 else np.inf
        if abs(step) < tolerance:  # just past the zero, which closes the bracket
            step = 0.99 * tolerance * (-1 if threshold == high else 1)
        bounded = low < threshold + step < min(high, 2 * threshold)
        threshold = (
            threshold + step if bounded else min((low + high) / 2, 2 * threshold)
        )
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
