"""Columns whose level does not hold still through a reference."""

import numpy as np
from scipy.special import betainc

from sigmahat._support.extremes import widths
from sigmahat._support.notes import Note
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.matrix import Scatter
from sigmahat.matrix.observed import complete

N_RUNS = 5
# The share of a column's variance that lies between the runs is about 0.15 for 500
# rows of an AR(1) of 0.9, 0.75 for a random walk, and 0.96 for a straight line.
_DRIFTING_SHARE = 0.6
# The chance that any column of a few independent rows reaches that share.
_LEVEL = 0.01
# So many rows, evenly spaced, settle the level of each run.
_MOST_ROWS = 5000


def drift_notes(
    X: FloatArray, location: FloatArray, scatter: Scatter
) -> tuple[Note, ...]:
    """Name the columns that differ more between runs of rows than within them.

    A column counts by its values, or by its residuals given the rest of the row: a
    sensor can drift from its neighbours and yet stay within its range.
    """
    centred = X[:: -(-len(X) // _MOST_ROWS)] - location
    completed = complete(scatter, centred)
    residuals = np.where(np.isnan(centred), np.nan, scatter.solve(completed.T).T)
    varying = widths(centred) > 0
    columns = np.flatnonzero(varying & (_drifts(centred) | _drifts(residuals)))
    if not len(columns):
        return ()
    text = (
        "The reference drifts in {columns}: the level differs more from one fifth of "
        "the rows to another than within them. If the rows are in time order, no limit "
        "can hold. Use changes from row to row there, or fit to a steady period."
    )
    return (Note("drift", text, columns=columns),)


def _drifts(X: FloatArray) -> BoolArray:
    """Compare the runs of each column by a one-way analysis of variance."""
    known = ~np.isnan(X)
    counts = known.sum(axis=0)
    values = np.where(known, X - np.nansum(X, axis=0) / counts.clip(1), 0.0)
    starts = np.arange(N_RUNS) * len(X) // N_RUNS
    sums, sizes = (
        np.add.reduceat(each, starts, dtype=float) for each in (values, known)
    )
    between = (sums**2 / sizes.clip(1)).sum(axis=0)
    shares = (between / (values**2).sum(axis=0).clip(1e-300)).clip(max=1)
    within = (counts - N_RUNS).clip(1)
    pvalues = betainc(within / 2, (N_RUNS - 1) / 2, 1 - shares)
    telling = (pvalues < _LEVEL / X.shape[1]) & (counts > 2 * N_RUNS)
    return telling & (shares > _DRIFTING_SHARE)
