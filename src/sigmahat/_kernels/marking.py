"""Marking the cells of a row that its other cells contradict.

Taking a cell out of a row is one step of a Cholesky factorisation of the precision
matrix, pivoted at that cell. It updates the other cells' slopes, ``precision @ row``,
and their precisions, for O(p) times the number of cells that are already out.
"""

import math

from sigmahat._kernels.jit import reordering_kernel
from sigmahat._kernels.products import dot
from sigmahat._support.types import BoolArray, FloatArray, IntArray

# A cell counts for at most this square in the scale of its row.
_CLIPPED_SQUARE = 9.0
_PASSES = 3


@reordering_kernel
def mark_rows(
    values: FloatArray,
    rows: FloatArray,
    slopes: FloatArray,
    precision: FloatArray,
    pulls: FloatArray,
    columns: FloatArray,
    nu: float,
    marked: BoolArray,
    expected: FloatArray,
    residuals: FloatArray,
    remainders: FloatArray,
    out: IntArray,
    work: FloatArray,
) -> None:
    """Mark cells, and give each its expected value and residual given the unmarked.

    A row starts without its empty cells and those far out in their columns. Its worst
    cell is then taken out while any is past its limit, and those that turn out to fit
    are put back. Residuals are in units of the row's own scale under a t law.

    Parameters
    ----------
    values, rows : ndarray of shape (n, p)
        Centred: as they came, and clipped and completed. `slopes` are of the latter.
    precision : ndarray of shape (p, p)
        If it has no elements, or a row has more cells to take out than `out` holds,
        each cell is judged as if the others were right.
    pulls : ndarray of shape (n, p), or (1, p) for all rows
        A row's own precision is ``precision + outer(pull, pull)``.
    columns : ndarray of shape (5, p)
        The precision's diagonal; the standard deviations; the factors that make
        residuals standard; the limits of residuals; and those of values.
    remainders : ndarray of shape (n,)
        Receives the squared distances on the unmarked cells.
    out, work : ndarray of shapes (k,) and (2k + 3, max(p, k))
        Scratch.
    """
    p, k = values.shape[1], len(out)
    slope, diagonal = work[2 * k], work[2 * k + 1]
    for i in range(len(values)):
        value, row, mark = values[i], rows[i], marked[i]
        pull = pulls[min(i, len(pulls) - 1)]
        n_observed = _mark_far_values(value, columns, nu, mark)
        whole = dot(row, slopes[i], p)
        for _ in range(_PASSES):
            for j in range(p):
                slope[j], diagonal[j] = slopes[i, j], columns[0, j] + pull[j] ** 2
            distance, count = whole, _list_absent(value, mark, out)
            exact = precision.size > 0 and count <= k
            n_left = p - count if exact else n_observed
            count = count if exact else 0
            for a in range(count):
                distance -= take_out(precision, pull, out, a, work)
            while exact and count < k and 2 * n_left > n_observed:
                worst = _worst_cell(slope, diagonal, columns, nu, distance, n_left)
                if worst < 0:
                    break
                mark[worst], out[count] = True, worst
                distance -= take_out(precision, pull, out, count, work)
                count, n_left = count + 1, n_left - 1
            remainders[i] = distance = max(distance, 0.0)

            mean, residual = expected[i], residuals[i]
            for j in range(p):
                mean[j] = row[j] - slope[j] / diagonal[j]
            for j in range(p):
                rest = distance - slope[j] ** 2 / diagonal[j]
                residual[j] = math.sqrt(diagonal[j] / _variance(nu, rest, n_left - 1))
            scale = _variance(nu, distance, n_left)
            expect_jointly(row, out, count, scale, mean, residual, work)
            for j in range(p):
                residual[j] *= (value[j] - mean[j]) * columns[2, j]
            if not _remark(residual, columns[3], exact, mark):
                break


@reordering_kernel
def _variance(nu: float, distance: float, count: float) -> float:
    """Return a row's variance under a t law, given its distance on `count` cells."""
    return 1 + (max(distance, 0.0) - count) * (1 / (nu + count))


@reordering_kernel
def _mark_far_values(
    value: FloatArray, columns: FloatArray, nu: float, mark: BoolArray
) -> int:
    """Mark the values past their columns' limits, and count the row's values."""
    total, count = 0.0, 0
    for j in range(len(value)):
        square, observed = (value[j] / columns[1, j]) ** 2, not math.isnan(value[j])
        total += square if square < _CLIPPED_SQUARE else _CLIPPED_SQUARE * observed
        count += observed
    scale = math.sqrt(max(_variance(nu, total, count), 1.0))
    for j in range(len(value)):
        mark[j] = abs(value[j]) > columns[4, j] * scale
    return count


@reordering_kernel
def _list_absent(value: FloatArray, mark: BoolArray, out: IntArray) -> int:
    """Count the empty and the marked cells, and list them if `out` has room."""
    count, listed, j = 0, 0, 0
    for each in range(len(value)):
        count += mark[each] | math.isnan(value[each])
    while listed < count <= len(out):  # with no branch to mispredict
        out[listed] = j
        listed, j = listed + (mark[j] | math.isnan(value[j])), j + 1
    return count


@reordering_kernel
def _worst_cell(
    slope: FloatArray,
    diagonal: FloatArray,
    columns: FloatArray,
    nu: float,
    distance: float,
    count: int,
) -> int:
    """Return the cell that adds most to the distance, of those past their limits."""
    n_past, worst, most = 0, -1, 0.0
    for j in range(len(slope)):  # most rows have none, and counting vectorises
        gain = slope[j] ** 2 / diagonal[j]
        n_past += _is_past(gain, columns, j, _variance(nu, distance - gain, count - 1))
    for j in range(len(slope) if n_past else 0):
        gain = slope[j] ** 2 / diagonal[j]
        variance = _variance(nu, distance - gain, count - 1)
        if gain > most and _is_past(gain, columns, j, variance):
            worst, most = j, gain
    return worst


@reordering_kernel
def _is_past(gain: float, columns: FloatArray, j: int, variance: float) -> bool:
    return gain * columns[2, j] ** 2 > columns[3, j] ** 2 * variance


@reordering_kernel
def _remark(
    residual: FloatArray, limits: FloatArray, exact: bool, mark: BoolArray
) -> bool:
    """Unmark the cells that fit after all; tell whether the row must be done again."""
    changes = 0
    for j in range(len(mark)):
        past = abs(residual[j]) > limits[j]
        changes += mark[j] & (not past)
        mark[j] = past & (mark[j] | (not exact))
    return exact and changes > 0


@reordering_kernel
def take_out(
    precision: FloatArray, pull: FloatArray, out: IntArray, a: int, work: FloatArray
) -> float:
    """Take out the cell ``out[a]``, and return what it added to the distance."""
    p, k, cell = len(precision), len(out), out[a]
    factor, slope, diagonal = work[a], work[2 * k], work[2 * k + 1]
    for j in range(p):
        factor[j] = precision[cell, j] + pull[cell] * pull[j]
    weights = work[k + a]  # row a of the triangular factor, left of its diagonal
    for b in range(a):
        weights[b] = work[b, cell]
    _subtract_rows(work, weights, a, factor[:p])
    root = math.sqrt(diagonal[cell])
    work[2 * k + 2, a] = score = slope[cell] / root
    for j in range(p):
        factor[j] *= 1 / root
        slope[j] -= factor[j] * score
    for j in range(p):
        diagonal[j] = max(diagonal[j] - factor[j] ** 2, 1e-13 * diagonal[j])
    for b in range(a + 1):
        slope[out[b]], diagonal[out[b]] = 0.0, 1.0
    return score**2


@reordering_kernel
def _subtract_rows(A: FloatArray, w: FloatArray, count: int, out: FloatArray) -> None:
    """Take ``w[:count] @ A[:count]`` off `out`, four rows to a pass where it can."""
    for b in range(count % 4):
        for j in range(len(out)):
            out[j] -= w[b] * A[b, j]
    for b in range(count % 4, count, 4):
        r, s, t, u = w[b], w[b + 1], w[b + 2], w[b + 3]
        four = A[b : b + 4]
        for j in range(len(out)):
            out[j] -= r * four[0, j] + s * four[1, j] + t * four[2, j] + u * four[3, j]


@reordering_kernel
def expect_jointly(
    row: FloatArray,
    out: IntArray,
    count: int,
    scale: float,
    expected: FloatArray,
    inverse_sds: FloatArray,
    work: FloatArray,
) -> None:
    """Give the cells that are out their conditional means and inverse deviations.

    The inverse of the factor goes in the triangle that `take_out` left free.
    """
    k = len(out)
    for a in range(count):
        inverse, error, variance = work[k + a], 0.0, 0.0
        for b in range(a, count):  # column a of the inverse of the triangular factor
            total = (b == a) - dot(inverse[a:], work[k + b, a:], b - a)
            inverse[b] = total * (1 / work[b, out[b]])
            error += inverse[b] * work[2 * k + 2, b]
            variance += inverse[b] ** 2
        expected[out[a]] = row[out[a]] - error
        inverse_sds[out[a]] = 1 / math.sqrt(variance * scale)
