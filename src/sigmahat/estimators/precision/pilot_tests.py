"""Tests of any pilot's partial correlations, whose variances come from refits."""

import math
from typing import Any

import numpy as np

from sigmahat._core.base import can_refit
from sigmahat._core.sample import Sample
from sigmahat._support.checks import within
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.estimators.pilot import fit_pilot
from sigmahat.estimators.pilot.overlap import shared_rows
from sigmahat.estimators.precision.discoveries import PairTests
from sigmahat.estimators.precision.regressions import Regressions, regress
from sigmahat.exceptions import SigmahatError
from sigmahat.matrix import Dense, Estimate, Scatter
from sigmahat.matrix.cholesky import to_correlation

# So many differences between halves give a column's variance to within 10%.
_DIFFERENCES, _MOST_SPLITS = 200, 30


def pilot_tests(pilot: Any, sample: Sample) -> tuple[Estimate, FloatArray, PairTests]:
    """Return a pilot's entries, their factors' loadings, and tests.

    How far the pilot is from normal theory is measured, for each column, by its
    differences between random halves of the rows.
    """
    p = sample.values.shape[1]
    entries = fit_pilot(pilot, sample, entries=True)
    estimate = entries.with_scatter(Dense(entries.scatter.to_dense()))
    R, scales = to_correlation(estimate.scatter.to_dense())
    rough = (
        entries.scatter.scaled(1 / scales)
        if entries.scatter.root() is not None
        else Dense(R)
    )
    if can_refit(pilot) and p > 1:
        fits, scarcity = _regress_with_errors(R, rough, sample, _errors(pilot, sample))
    else:
        scarcity = np.ones((1, p))
        fits = regress(R, entries.n_effective, np.zeros(p), scarcity, rough)
    tests = fits.tests(np.zeros((p, p), np.float32), 1.0, scarcity)
    return estimate, fits.loadings * scales[:, None], tests


def _regress_with_errors(
    R: FloatArray, rough: Scatter, sample: Sample, errors: list[FloatArray]
) -> tuple[Regressions, FloatArray]:
    """Return the regressions, and each pair's variance over that of normal theory."""
    n, shared = sample.n_effective, shared_rows(sample.values, sample.weights).clip(1)
    coverage = shared.diagonal() / n
    apart = np.outer(coverage, coverage) * n / shared
    noise = (_inflations(errors, apart / n) - 1).clip(0)
    fits = regress(R, n, noise, apart.clip(1), rough)
    seen = fits.variances
    latent = seen - fits.contrasts**2 @ noise
    residual_errors = [fits.residuals(fits.residuals(each).T) for each in errors]
    inflations = _inflations(residual_errors, apart * np.outer(seen, seen) / n)
    inflations = np.maximum(inflations, latent / seen / coverage)  # normal theory's
    return fits, apart * np.outer(inflations, inflations)


def _errors(pilot: Any, sample: Sample) -> list[FloatArray]:
    """Return matrices that vary about 0 as the pilot's correlations vary."""
    (n, p), generator = sample.values.shape, np.random.default_rng(0)
    errors: list[FloatArray] = []
    for left in reversed(range(min(math.ceil(_DIFFERENCES / p), _MOST_SPLITS))):
        halves = np.array_split(generator.permutation(n), 2)
        try:
            first, second = (_correlations(pilot, sample, rows) for rows in halves)
            errors.append((first - second) / 2)
        except SigmahatError:  # another split may keep a rare value in both halves
            if not (errors or left):
                raise
    return errors


def _correlations(pilot: Any, sample: Sample, rows: IntArray) -> FloatArray:
    with within(rows, None, "The pilot could not be refitted to half of the rows."):
        half = fit_pilot(pilot, sample.rows(rows), entries=True)
        return half.standardized()[0].to_dense()


def _inflations(errors: list[FloatArray], expected: FloatArray) -> FloatArray:
    """Return a factor per column, by which a pair's variance exceeds the `expected`."""
    ratios = np.mean(np.square(errors), axis=0) / expected
    np.fill_diagonal(ratios, 0)
    means = ratios.sum(axis=1) / (len(ratios) - 1)
    return means / math.sqrt(max(means.mean(), 1e-12))
