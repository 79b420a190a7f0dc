"""Which columns of a table a fit can use, and the table of those alone."""

import numpy as np

from sigmahat._support.extremes import extremes
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.matrix.estimate import count_observed


def usable_columns(X: FloatArray, least: IntArray | int) -> BoolArray:
    """Tell which columns have `least` values or more, and not all equal."""
    usable = np.less(*extremes(some_rows(X)))
    if not usable.all():
        usable[~usable] = np.less(*extremes(X[:, ~usable]))
    return usable & (count_observed(X) >= least)


def only(X: FloatArray, columns: IntArray) -> FloatArray:
    """Return these columns, which are in order; X itself if they are all."""
    return X if len(columns) == X.shape[1] else X.take(columns, axis=1)


def some_rows(X: FloatArray) -> FloatArray:
    """Return a few evenly spaced rows, which settle most questions of most tables."""
    return X[:: 1 + len(X) // 16]
