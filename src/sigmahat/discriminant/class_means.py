"""The centres of classes, and two ways to take the noise out of their differences."""

import numpy as np

from sigmahat._support.notes import Note
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.matrix import Scatter
from sigmahat.matrix.estimate import count_observed
from sigmahat.matrix.moments import centre
from sigmahat.matrix.observed import observed_distances
from sigmahat.scale.columns import median_and_mad

# Noise that makes less than this share of the distance between the means is let be.
_SLIGHT = 0.2
_ENOUGH_ROWS = 100  # to measure a row's mean distance from its class


def class_means(
    X: FloatArray, members: IntArray
) -> tuple[FloatArray, IntArray, tuple[Note, ...]]:
    """Return each class's means and counts. A class with no value gets the rest's."""
    groups = [X[members == c] for c in range(members.max() + 1)]
    counts = np.array([count_observed(rows) for rows in groups])
    with np.errstate(invalid="ignore"):
        means = np.array([centre(rows)[1] for rows in groups])
        if counts.all():
            return means, counts, ()
        means = np.where(counts > 0, means, centre(X)[1])
    text = "Some class has no value in {columns}, and takes the overall mean there."
    columns = np.flatnonzero(~counts.all(axis=0))
    return means, counts, (Note("filled", text, columns=columns),)


def class_medians(X: FloatArray, members: IntArray, counts: IntArray) -> FloatArray:
    """Return each class's medians, or 0 where it has no value."""
    groups = (np.where(count > 0, X[members == c], 0) for c, count in enumerate(counts))
    return np.array([median_and_mad(rows)[0] for rows in groups])


def thresholded(
    means: FloatArray, counts: IntArray, scatter: Scatter, threshold: float
) -> FloatArray:
    """Give all classes one mean in the columns where none stands out."""
    counts = np.maximum(counts, 1)
    overall = np.average(means, axis=0, weights=counts)
    variances = scatter.diagonal() * (1 / counts - 1 / counts.sum(axis=0))
    differs = ((means - overall) ** 2 > threshold**2 * variances).any(axis=0)
    return np.where(differs, means, overall)


def shrunk(
    means: FloatArray, members: IntArray, residuals: FloatArray, scatter: Scatter
) -> tuple[FloatArray, tuple[Note, ...]]:
    """Return the posterior means when classes are random effects, with a note.

    Noise adds about p / n to the squared distance from a mean of n rows. With many
    columns, that makes every score too sure, and turns rows away from small classes.
    """
    sizes, (n, p), dof = np.bincount(members), residuals.shape, len(means) - 1
    some = residuals[:: 1 + n // _ENOUGH_ROWS]
    within = observed_distances(scatter, some).mean() * n / (n - len(means))
    between = sizes @ scatter.squared_distances(means - sizes @ means / n)
    if dof * within <= _SLIGHT * between:
        return means, ()
    # No signal is taken to be under its standard error, so that the means stay apart.
    signal = max(between / within - dof, np.sqrt(2 * dof / p))
    spread = signal / (n - sizes @ sizes / n)
    kept = spread / (spread + 1 / sizes)
    overall = np.average(means, axis=0, weights=kept)
    text = (
        f"Moved the class means up to {1 - kept.min():.0%} of the way to their "
        "centre, since that much of their differences is noise."
    )
    return overall + kept[:, None] * (means - overall), (Note("shrunk_means", text),)
