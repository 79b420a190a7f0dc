"""Sums over the observed cells of a panel, and small matrices in bulk.

The observed cells of column j are the runs of rows ``bounds[r, 0]:bounds[r, 1]``
for r in ``offsets[j]:offsets[j + 1]``. A sum over a run is a difference of two
running totals, so it costs the same however long the run is.

Stacks of vectors and matrices have the long axis last, where loops vectorise.
"""

import numpy as np

from sigmahat._kernels.jit import kernel, reordering_kernel
from sigmahat._support.types import FloatArray, IntArray

# The compiled loops take this many values at a time, and any remainder one by one.
_STRIDE = 16


@reordering_kernel
def standardize_series(
    series: FloatArray,
    anchors: FloatArray,
    counts: IntArray,
    means: FloatArray,
    scales: FloatArray,
) -> None:
    """Standardise each row of `series` in place, with zeros for NaN.

    An anchor is one of the row's values, so a constant row has a scale of exactly 0.
    """
    for j in range(len(series)):
        values, anchor = series[j], anchors[j]
        total = 0.0
        for t in range(len(values)):
            values[t] -= anchor
        for t in range(len(values)):
            total += 0.0 if np.isnan(values[t]) else values[t]
        shift = total / counts[j]
        squares = 0.0
        for t in range(len(values)):
            values[t] = 0.0 if np.isnan(values[t]) else values[t] - shift
            squares += values[t] * values[t]
        means[j], scales[j] = anchor + shift, np.sqrt(squares / (counts[j] - 1))
        factor = 1 / scales[j]
        for t in range(len(values)):
            values[t] *= factor


@reordering_kernel
def regress_series(
    series: FloatArray,
    offsets: IntArray,
    bounds: IntArray,
    design: FloatArray,
    inverses: FloatArray,
    coefficients: FloatArray,
    explained: FloatArray,
    by_row: FloatArray,
) -> None:
    """Regress each centred series on `design`, whose first row is the constant.

    `inverses` are those of the normal matrices. While a series is in cache, it is
    also added to `by_row`, times each slope, so that the data are read once.
    """
    m, n = design.shape
    moments = np.zeros(m)
    for j in range(len(series)):
        first, stop = bounds[offsets[j], 0], bounds[offsets[j + 1] - 1, 1]
        length = min(n, stop - first + (first - stop) % _STRIDE)
        start = np.uintp(min(first, n - length))
        span = range(start, start + np.uintp(length))
        for a in range(1, m, 2):  # two at a time, to load each value half as often
            b = min(a + 1, m - 1)
            one = other = 0.0
            for t in span:
                one += series[j, t] * design[a, t]
                other += series[j, t] * design[b, t]
            moments[a], moments[b] = one, other
        for a in range(m):
            slope = 0.0
            for b in range(1, m):
                slope += inverses[a, b, j] * moments[b]
            coefficients[a, j] = slope
            explained[j] += slope * moments[a]
        for a in range(1, m):
            slope = coefficients[a, j]
            for t in span:
                by_row[a - 1, t] += slope * series[j, t]


@kernel
def outer_sums_by_column(
    left: FloatArray,
    right: FloatArray,
    offsets: IntArray,
    bounds: IntArray,
    running: FloatArray,
    sums: FloatArray,
) -> None:
    """Sum ``outer(left[:, t], right[:, t])``, flat, over each column's rows t.

    `running` is zeroed scratch space with one row more than the panel.
    """
    for a in range(len(left)):
        for b in range(len(right)):
            total = 0.0
            for t in range(left.shape[1]):
                total += left[a, t] * right[b, t]
                running[t + 1, a * len(right) + b] = total
    totals = np.zeros(len(sums))
    for j in range(sums.shape[1]):
        for r in range(offsets[j], offsets[j + 1]):
            before, after = running[bounds[r, 0]], running[bounds[r, 1]]
            for i in range(len(totals)):
                totals[i] += after[i] - before[i]
        for i in range(len(totals)):
            sums[i, j], totals[i] = totals[i], 0.0


@kernel
def outer_sums_by_row(
    left: FloatArray,
    right: FloatArray,
    offsets: IntArray,
    bounds: IntArray,
    changes: FloatArray,
    sums: FloatArray,
) -> None:
    """Sum ``outer(left[:, j], right[:, j])``, flat, over each row's columns j.

    `changes` is zeroed scratch space with one row more than the panel.
    """
    outer = np.empty(len(sums))
    for j in range(left.shape[1]):
        for a in range(len(left)):
            for b in range(len(right)):
                outer[np.uintp(a * len(right) + b)] = left[a, j] * right[b, j]
        for r in range(offsets[j], offsets[j + 1]):
            entry, exit_ = changes[bounds[r, 0]], changes[bounds[r, 1]]
            for i in range(len(outer)):
                entry[i] += outer[i]
            for i in range(len(outer)):
                exit_[i] -= outer[i]
    for i in range(len(sums)):
        total = 0.0
        for t in range(sums.shape[1]):
            total += changes[t, i]
            sums[i, t] = total


@kernel
def invert_each(matrices: FloatArray, ridge: FloatArray) -> None:
    """Add `ridge` to each diagonal and invert in place, by Gauss and Jordan."""
    m, n = len(matrices), matrices.shape[2]
    factors = np.empty(n)
    for pivot in range(m):
        for i in range(n):
            factors[i] = 1 / (matrices[pivot, pivot, i] + ridge[pivot])
            matrices[pivot, pivot, i] = 1.0
        for b in range(m):
            for i in range(n):
                matrices[pivot, b, i] *= factors[i]
        for a in range(m):
            if a == pivot:
                continue
            for i in range(n):
                factors[i], matrices[a, pivot, i] = matrices[a, pivot, i], 0.0
            for b in range(m):
                target, source = matrices[a, b], matrices[pivot, b]
                for i in range(n):
                    target[i] -= factors[i] * source[i]
