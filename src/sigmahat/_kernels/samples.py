"""Blocks of samples, the form in which every scale kernel takes its data.

A sample is one row of a block. Its empty cells are NaN, as are the PADDING cells
that end each row, and `counts` holds the number of values in each sample.
"""

import math

import numpy as np

from sigmahat._kernels.jit import kernel
from sigmahat._kernels.vectors import NARROW
from sigmahat._support.types import FloatArray, IntArray

PADDING = NARROW
_ROWS_AT_ONCE = 256


@kernel
def gather_columns(
    X: FloatArray, first: int, samples: FloatArray, counts: IntArray
) -> None:
    """Fill a block with the columns of X from `first` on."""
    n = len(X)
    for k in range(len(samples)):
        counts[k] = 0
        for i in range(n, n + PADDING):
            samples[k, i] = np.nan
    # A few rows at a time, so that each cache line of X is fetched once.
    for start in range(0, n, _ROWS_AT_ONCE):
        stop = min(start + _ROWS_AT_ONCE, n)
        for k in range(len(samples)):
            source, target = X[start:stop, first + k], samples[k, start:stop]
            count = 0
            for i in range(stop - start):
                target[i] = source[i]
                count += not math.isnan(source[i])
            counts[k] += count


@kernel
def combine_pairs(
    columns: FloatArray,
    pairs: IntArray,
    units: FloatArray,
    samples: FloatArray,
    counts: IntArray,
) -> None:
    """Fill a block with each pair's sum, then difference, after scaling by `units`."""
    for k in range(len(pairs)):
        left, right = columns[pairs[k, 0]], columns[pairs[k, 1]]
        left_unit, right_unit, count = units[k, 0], units[k, 1], 0
        for i in range(len(left)):
            x, y = left[i] * left_unit, right[i] * right_unit
            samples[2 * k, i], samples[2 * k + 1, i] = x + y, x - y
            count += not math.isnan(x + y)
        counts[2 * k] = counts[2 * k + 1] = count


@kernel
def share_rows(
    columns: FloatArray, pairs: IntArray, samples: FloatArray, counts: IntArray
) -> None:
    """Fill a block with both samples of each pair, emptied where either is empty."""
    for k in range(len(pairs)):
        left, right, count = columns[pairs[k, 0]], columns[pairs[k, 1]], 0
        for i in range(len(left)):
            x, y = left[i], right[i]
            samples[2 * k, i], samples[2 * k + 1, i] = x + 0 * y, y + 0 * x
            count += not math.isnan(x + y)
        counts[2 * k] = counts[2 * k + 1] = count
