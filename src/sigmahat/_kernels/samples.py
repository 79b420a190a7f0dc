"""Blocks of samples, the form in which every scale kernel takes its data.

A sample is one row of a block. Its empty cells are NaN, as are the PADDING cells
that end each row, and `counts` holds the number of values in each sample.
"""

import math

import numpy as np

from sigmahat._kernels.jit import kernel
from sigmahat._kernels.vectors import NARROW
from sigmahat._types import FloatArray, IntArray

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
    left: IntArray,
    right: IntArray,
    samples: FloatArray,
    counts: IntArray,
) -> None:
    """Fill a block with the sum, then the difference, of each pair of samples."""
    for k in range(len(left)):
        a, b, count = np.uintp(left[k]), np.uintp(right[k]), 0
        for i in range(columns.shape[1]):
            x, y = columns[a, i], columns[b, i]
            samples[2 * k, i] = x + y
            samples[2 * k + 1, i] = x - y
            count += not math.isnan(x + y)
        counts[2 * k] = counts[2 * k + 1] = count
