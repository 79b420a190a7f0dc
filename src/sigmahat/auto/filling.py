"""A complete sample to fit in place of one with empty cells.

Expected values alone would make a column with few values look quiet and
predictable, and an optimiser would buy it. Both fills put that variance back.
"""

import math

import numpy as np

from sigmahat._core.sample import Sample
from sigmahat._support.checks import has_gaps
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.auto.parts import Parts
from sigmahat.estimators.incomplete.algorithm import fit_em
from sigmahat.estimators.incomplete.completion import complete_rows
from sigmahat.estimators.incomplete.prior import has_maximum, suits_dense
from sigmahat.matrix import Dense
from sigmahat.matrix.conditional import expect

# An EM step leaves about the empty share of the error. It runs until this is left.
_ERROR_LEFT = 0.002
# The most multiplications that a dense E-step may take for the average row.
_MOST_WORK = 2**19


def fill(sample: Sample) -> tuple[Parts, FloatArray | None]:
    """Return the parts of a completed sample, and any covariance that its rows lack."""
    X = sample.values
    if not has_gaps(X):
        return Parts.of(sample), None
    empty, weights = np.isnan(X), sample.row_weights
    lacking = empty.sum(axis=0)
    share = lacking.sum() / X.size
    steps = _count_steps(share)
    dense = suits_dense(sample) and _dense_work(empty) <= _MOST_WORK
    if dense and has_maximum(sample):
        fit = fit_em(X, weights, tol=noise_tolerance(sample))
    else:
        # Where gaps crowd into some columns, those start with a false factor of their
        # own, which is slow to fade.
        crowding = lacking @ (lacking - 1) / lacking.sum() / len(X)
        most = max(steps, min(2 * _count_steps(max(share, crowding)), 3 * steps) - 2)
        fit = fit_em(X, weights, n_factors="auto", max_steps=most)
    if not dense:
        rows = complete_rows(X, weights, fit)
        return Parts.of(sample.with_values(rows)), None

    # Under the likeliest covariance, the filled cells would repeat its noise.
    shares = weights / (weights.sum() * (1 - 1 / sample.n_effective))
    location, scatter, near = fit.location, Dense(fit.scatter.to_dense()), None
    for left in reversed(range(steps)):
        found = expect(X, location, scatter, shares, distances=False)
        parts = Parts.of(sample.with_values(found.values), near)
        if left:
            location, near = parts.location, parts.directions
            shrunk = parts.spectral().scaled(parts.scales)
            scatter = Dense(shrunk.to_dense() + found.covariance)
    return parts, found.covariance


def _count_steps(empty_share: float) -> int:
    return math.ceil(math.log(_ERROR_LEFT, empty_share))


def _dense_work(empty: BoolArray) -> float:
    changes = np.diff(empty, axis=0, prepend=False).sum(axis=1)
    solves = (changes + 1.0) @ empty.sum(axis=1) ** 2
    return float(empty.shape[1] ** 2 + solves / len(empty))


def noise_tolerance(sample: Sample) -> float:
    """Return the `tol` of `fit_em` at which a step is far below the sampling error."""
    return _ERROR_LEFT * sample.values.shape[1] / sample.n_effective
