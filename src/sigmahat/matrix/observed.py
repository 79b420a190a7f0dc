"""Distances and determinants of rows with empty cells, each on what it observes."""

from collections.abc import Iterator

import numpy as np

from sigmahat._checks import has_gaps
from sigmahat._types import BoolArray, FloatArray, IntArray
from sigmahat.matrix.scatter import Scatter


def observed_distances(scatter: Scatter, centred: FloatArray) -> FloatArray:
    """Return squared distances under each row's marginal; 0 for an empty row."""
    if not has_gaps(centred):
        return scatter.squared_distances(centred)
    distances = np.zeros(len(centred))
    for rows, columns in _patterns(np.isnan(centred)):
        observed = centred[np.ix_(rows, columns)]
        distances[rows] = scatter.marginal(columns).squared_distances(observed)
    return distances


def observed_logdets(scatter: Scatter, empty: BoolArray) -> FloatArray:
    """Return the log-determinant of each row's marginal; 0 for an empty row."""
    logdets = np.zeros(len(empty))
    for rows, columns in _patterns(empty):
        logdets[rows] = scatter.marginal(columns).logdet()
    return logdets


def _patterns(empty: BoolArray) -> Iterator[tuple[IntArray, IntArray]]:
    """Yield the rows that share each pattern, and the columns that they observe."""
    packed = np.ascontiguousarray(np.packbits(empty, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    order = np.argsort(keys, kind="stable")
    changes = np.flatnonzero(keys[order[1:]] != keys[order[:-1]]) + 1
    for rows in np.split(order, changes):
        columns = np.flatnonzero(~empty[rows[0]])
        if len(columns):
            yield rows, columns
