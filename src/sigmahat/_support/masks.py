"""Masks of cells. NumPy's own ways take up to six times as long on short rows."""

import numpy as np

from sigmahat._support.types import BoolArray, FloatArray, IntArray


def count_by_row(mask: BoolArray) -> IntArray:
    """Return ``mask.sum(axis=1)``."""
    return (mask @ np.ones(mask.shape[1], np.float32)).astype(np.intp)


def positions(mask: BoolArray) -> tuple[IntArray, IntArray]:
    """Return ``np.nonzero(mask)``."""
    return np.divmod(np.flatnonzero(mask), mask.shape[1])


def zero_filled(X: FloatArray) -> FloatArray:
    """Return X with 0 for NaN."""
    return np.where(np.isnan(X), 0.0, X)
