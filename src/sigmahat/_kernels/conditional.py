"""The normal law of each row's empty cells, given the rest, from a precision matrix.

With K the precision and M a row's empty cells, their covariance is ``inv(K[M, M])``,
kept as ``U.T @ U`` with U lower triangular. Row a of U depends only on the first a
cells, so the cells form a stack: those that stay empty through many rows lie at the
bottom, and are factorised once for all of them.
"""

import math

from sigmahat._kernels.jit import reordering_kernel
from sigmahat._support.types import FloatArray, IntArray


@reordering_kernel
def condition_rows(
    rows: FloatArray,
    weights: FloatArray,
    precision: FloatArray,
    sharing: bool,
    logdets: FloatArray,
    half: FloatArray,
    variances: FloatArray,
    draws: FloatArray,
    stack: IntArray,
    work: FloatArray,
) -> None:
    """Replace each NaN in the centred `rows` by its conditional mean.

    `logdets` gets log det K[M, M]. ``half + half.T`` gains the weighted conditional
    covariances. `variances` gets their diagonals, cell by cell, and standard normal
    `draws` at the empty cells become draws from them. Each of these three is skipped
    if it has no elements. `stack` and `work` are scratch of shapes (3, p) and
    (m + 3, m + 1), for the most cells m that a row lacks; `stack` starts as zeros.
    Without `sharing`, each row is factorised by itself.
    """
    cells, ends, stacked_until = stack[0], stack[1], stack[2]
    left, right, running = work[-1], work[-2], work[-3]
    depth, running[0] = 0, 0.0
    for i in range(len(rows)):
        while depth and ends[depth - 1] <= i:
            depth -= 1
        shared = depth
        if sharing:
            depth = _stack_cells(rows, i, cells, ends, stacked_until, depth)
        else:
            depth = _list_cells(rows, i, cells, ends)
        for a in range(shared, depth):
            running[a + 1] = running[a] + _extend(
                precision, cells, a, work, left, right
            )
            if half.size:
                weight = 0.0
                for row in range(i, ends[a]):
                    weight += weights[row]
                _add_outer(work, cells, a, weight, half)
        logdets[i] = running[depth]

        for a in range(depth):
            rows[i, cells[a]] = 0.0
        for a in range(depth):
            j, total = cells[a], 0.0
            for k in range(rows.shape[1]):
                total += precision[j, k] * rows[i, k]
            left[a] = -total
        _solve(work, left, depth, right)
        for a in range(depth):
            rows[i, cells[a]] = right[a]

        if variances.size:
            for a in range(depth):
                for b in range(a + 1):
                    variances[i, cells[b]] += work[a, b] ** 2
        if draws.size:
            for a in range(depth):
                right[a] = draws[i, cells[a]]
            _combine(work, right, depth, left)
            for a in range(depth):
                draws[i, cells[a]] = left[a]


@reordering_kernel
def _list_cells(rows: FloatArray, i: int, cells: IntArray, ends: IntArray) -> int:
    """Stack row i's empty cells for that row alone, with no branch to mispredict."""
    depth = 0
    for j in range(rows.shape[1]):
        cells[depth], ends[depth] = j, i + 1
        depth += math.isnan(rows[i, j])
    return depth


@reordering_kernel
def _stack_cells(
    rows: FloatArray,
    i: int,
    cells: IntArray,
    ends: IntArray,
    stacked_until: IntArray,
    depth: int,
) -> int:
    """Push row i's other empty cells, the longest lived first; return the depth."""
    for j in range(rows.shape[1]):
        if math.isnan(rows[i, j]) and stacked_until[j] <= i:
            end = stacked_until[j] = _end_of_span(rows, i, j)
            a, depth = depth, depth + 1
            while a and ends[a - 1] < end:
                cells[a], ends[a] = cells[a - 1], ends[a - 1]
                a -= 1
            cells[a], ends[a] = j, end
    return depth


@reordering_kernel
def _end_of_span(rows: FloatArray, i: int, j: int) -> int:
    """Return the end of the longest empty span from row i that is a binary interval.

    Spans of 2^k rows that start at multiples of 2^k nest, as a stack needs, and any
    run of empty cells is made of O(log n) of them.
    """
    size = 1
    while not i & size and i + size < len(rows):
        for row in range(i + size, min(i + 2 * size, len(rows))):
            if not math.isnan(rows[row, j]):
                return i + size
        size *= 2
    return min(i + size, len(rows))


@reordering_kernel
def _extend(
    precision: FloatArray,
    cells: IntArray,
    a: int,
    U: FloatArray,
    left: FloatArray,
    right: FloatArray,
) -> float:
    """Write row a of U; return the log of its pivot."""
    j = cells[a]
    for b in range(a):
        left[b] = precision[j, cells[b]]
    whole = precision[j, j]
    pivot = max(whole - _solve(U, left, a, right), 1e-16 * whole)  # despite rounding
    U[a, a] = scale = 1 / math.sqrt(pivot)
    for b in range(a):
        U[a, b] = -scale * right[b]
    return math.log(pivot)


@reordering_kernel
def _solve(U: FloatArray, vector: FloatArray, count: int, out: FloatArray) -> float:
    """Set `out` to ``U.T @ U @ vector`` on `count` cells; return ``vector @ out``."""
    square = 0.0
    for a in range(count):
        total = out[a] = 0.0
        for b in range(a + 1):
            total += U[a, b] * vector[b]
        for b in range(a + 1):
            out[b] += total * U[a, b]
        square += total**2
    return square


@reordering_kernel
def _combine(U: FloatArray, weights: FloatArray, count: int, out: FloatArray) -> None:
    """Set ``out[:count]`` to ``weights @ U``, on the first `count` rows of U."""
    for a in range(count):
        weight, out[a] = weights[a], 0.0
        for b in range(a + 1):
            out[b] += weight * U[a, b]


@reordering_kernel
def _add_outer(
    U: FloatArray, cells: IntArray, row: int, weight: float, half: FloatArray
) -> None:
    for a in range(row + 1):
        j, scaled = cells[a], weight * U[row, a]
        for b in range(a):
            half[j, cells[b]] += scaled * U[row, b]
        half[j, j] += scaled * U[row, a] / 2
