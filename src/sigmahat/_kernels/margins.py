"""What one sort tells of a column: its centre, scale, ties, tails and normality.

Each row of `ordered` is a column of the table, ascending, with NaN last.
"""

import math

import numpy as np
from scipy.special import log_ndtr

from sigmahat._kernels.interpolation import cubic
from sigmahat._kernels.jit import kernel
from sigmahat._support.types import FloatArray

_MAD_FACTOR = 1.482602218505602
# A gap is real at this ratio, and at its square above tied values. The excess over 2
# keeps a count of 2 above a count of 1 from depending on rounding.
GAP = 2.001
# The share of a column whose values are large; Hill's index rests on the next 7/8.
LARGE_SHARE = 0.015
# Hill's index of a normal tail is about this, at the ranks that tables have.
_LEAST_INDEX = 0.2
# Fewer rows than this are no population.
LEAST_POPULATION = 20
# The log of the normal distribution function, out to 8 standard deviations.
_STEPS, _MIDDLE = 128, 1024
_LOG_CDF = log_ndtr(np.arange(-_MIDDLE, _MIDDLE + 1) / _STEPS)


@kernel
def describe(ordered: FloatArray, out: FloatArray) -> None:
    """Write each column's median, scale, ties, resolution and number of repeats.

    A column is tied, 1 or 0, if a quarter of it holds one value, or half if it is
    merely rounded. Its scale is then its median step from the median, and otherwise
    the MAD. Last comes a unit: the scale, widened if need be so that four fifths of the
    values lie within five of it.
    """
    for j in range(len(ordered)):
        x = _observed(ordered[j])
        n = len(x)
        if not n:
            out[1, j] = out[5, j] = 0.0
            continue
        centre = x[(n - 1) // 2] / 2 + x[n // 2] / 2
        resolution, distinct = _steps(x)
        scale = (_size(x, centre, (n + 1) // 2) + _size(x, centre, n // 2 + 1)) / 2
        # A rounded measurement has many values, and its commonest is a little inside.
        rounded = distinct > 7 and x[0] < x[n // 4] and x[n - 1 - n // 4] < x[-1]
        longest = max(3, (n - 1) // (2 if rounded else 4))
        tied = scale == 0 or (n - distinct >= longest and _has_run_over(x, longest))
        if tied:
            scale = _size(x, centre, (_count(x, centre) + n + 1) // 2) / _MAD_FACTOR
        out[0, j], out[1, j], out[2, j] = centre, scale * _MAD_FACTOR, tied
        out[3, j], out[4, j] = resolution, n - distinct
        out[5, j] = max(out[1, j], _size(x, centre, n - n // 5) / 5)


@kernel
def fit_tails(
    ordered: FloatArray, centres: FloatArray, scales: FloatArray, out: FloatArray
) -> None:
    """Describe each column's lower and upper tail, in ``out[:, side, column]``.

    In units of `scales`, the four figures are: the size past which values lie beyond a
    gap; the size of a large value; and the threshold and the index of a
    Pareto tail. The last three leave out what lies beyond a gap.
    """
    for j in range(len(ordered)):
        x, centre, scale = _observed(ordered[j]), centres[j], scales[j]
        if not scale:
            continue
        n, sides, varying = len(x), (x[::1], x[::-1]), len(x) - _count(x, centre)
        beyond = _count_beyond_gap(sides[0], centre, scale, -1.0, varying)
        above = _count_beyond_gap(sides[1], centre, scale, 1.0, varying)
        m = max(3, int(LARGE_SHARE * n))
        inner = x[beyond : n - above]
        large = max(scale, _size(inner, centre, max(1, len(inner) - m)))
        for side in range(2):
            y, sign = sides[side], 2.0 * side - 1
            first = above if side else beyond
            edge = max(sign * (y[first] - centre), scale) / scale
            out[0, side, j] = GAP * edge if first else np.inf
            out[1, side, j] = large / scale
            threshold = max(sign * (y[min(first + m, n - 1)] - centre), large / 2)
            out[2, side, j] = threshold / scale
            out[3, side, j] = _hill(y[first:], m, sign / scale, centre)


@kernel
def anderson_darling(ordered: FloatArray, out: FloatArray) -> None:
    """Write each column's distance from the nearest normal law, as Stephens's A*."""
    for j in range(len(ordered)):
        x = _observed(ordered[j])
        n, total = len(x), 0.0
        if n < 3 or x[0] == x[-1]:
            out[j] = np.inf if n >= 3 else 0.0
            continue
        mean, steps = x.mean(), _STEPS / (x.std() * math.sqrt(n / (n - 1)))
        for i in range(n):
            z = min(max((x[i] - mean) * steps, 2.0 - _MIDDLE), _MIDDLE - 2.0)
            total += (2 * i + 1) * cubic(_LOG_CDF, _MIDDLE + z)
            total += (2 * (n - i) - 1) * cubic(_LOG_CDF, _MIDDLE - z)
        out[j] = (-n - total / n) * (1 + 0.75 / n + 2.25 / n**2)


@kernel
def standardise(
    X: FloatArray, centres: FloatArray, scales: FloatArray, out: FloatArray
) -> None:
    """Put the rows of a table in these units, clipped so that squares stay finite."""
    for i in range(len(X)):
        for j in range(len(centres)):
            z = (X[i, j] - centres[j]) / scales[j]
            out[i, j] = math.copysign(1e100, z) if abs(z) > 1e100 else z


@kernel
def _observed(x: FloatArray) -> FloatArray:
    return x[: _count_below(x, np.inf)]


@kernel
def _count_below(x: FloatArray, value: float) -> int:
    low, high = 0, len(x)
    while low < high:  # `np.searchsorted` takes a second to compile
        middle = (low + high) // 2
        low, high = (middle + 1, high) if x[middle] < value else (low, middle)
    return low


@kernel
def _count(x: FloatArray, value: float) -> int:
    return _count_below(x, np.nextafter(value, np.inf)) - _count_below(x, value)


@kernel
def _steps(x: FloatArray) -> tuple[float, int]:
    """Return the least step between values, and how many are distinct."""
    least, distinct, after = np.inf, 1, x[1:]
    for i in range(len(after)):
        step = after[i] - x[i]
        distinct += step > 0
        least = min(least, step if step > 0 else np.inf)
    return least, distinct


@kernel
def _has_run_over(x: FloatArray, length: int) -> bool:
    found, later = False, x[length:]
    for i in range(len(later)):
        found |= x[i] == later[i]
    return found


@kernel
def _size(x: FloatArray, centre: float, rank: int) -> float:
    """Return the `rank`-th smallest of ``abs(x - centre)``, counting from 1."""
    low, high = 0, len(x) - rank
    while low < high:  # bisect for the run of `rank` values nearest to the centre
        middle = (low + high) // 2
        if centre - x[middle] > x[middle + rank] - centre:
            low = middle + 1
        else:
            high = middle
    return max(abs(centre - x[low]), abs(x[low + rank - 1] - centre))


@kernel
def _count_beyond_gap(
    y: FloatArray, centre: float, scale: float, sign: float, varying: int
) -> int:
    """Count the values, furthest first, that a Pareto tail would not leave so alone.

    They are at most a tenth of the column, or a handful in a short one; or under half
    if all are one code, far further out. Zero is not a code. So many values as are
    `varying` lie off the centre.
    """
    n, found = len(y), 0
    most = max(n // 10 + 1, min(n // 4, LEAST_POPULATION - 1))
    for j in range(1, (n + 1) // 2):
        outer = sign * (y[j - 1] - centre)
        if outer <= GAP**2 * scale or (j > most and (y[j - 1] != y[0] or not y[0])):
            break
        inner = max(sign * (y[j] - centre), scale)
        tied = inner == scale or y[j] == y[min(j + 1, n - 1)]
        if outer > inner * GAP ** (4 if j > most else 2 if tied else 1):
            # Each j log(y[j - 1] / y[j]) is exponential, and their ratio follows F.
            count = min(max(2 * j, min(50, n // 4)), (varying - j) // 2)
            rest = _spacings(y, j + 1, j + 1 + count, sign / scale, centre, 1.0)
            rest = max(rest, _LEAST_INDEX * count)
            if count > 2 and (1 + j * math.log(outer / inner) / rest) ** -count < 0.01:
                found = j
    return found


@kernel
def _hill(y: FloatArray, m: int, factor: float, centre: float) -> float:
    """Return Hill's index from ranks m to 8m, or 1 if the tail has too few values."""
    last = min(8 * m, len(y) // 4)
    while last >= m + 10 and factor * (y[2 * last - 1] - centre) <= 0:
        last -= 1 + last // 8
    if last < m + 10:
        return 1.0
    return _spacings(y, m + 1, last + 1, factor, centre, 0.0) / (last - m)


@kernel
def _spacings(
    y: FloatArray, first: int, stop: int, factor: float, centre: float, floor: float
) -> float:
    """Sum j log(size of rank j / size of the next), with no size below `floor`."""
    last = max(factor * (y[stop - 1] - centre), floor)
    total = 1e-12 + first * math.log(
        max(factor * (y[first - 1] - centre), floor) / last
    )
    product = 1.0  # the sum telescopes, and one logarithm serves many ratios
    for j in range(first, stop):
        product *= max(factor * (y[j] - centre), floor) / last
        if product > 1e30:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)
