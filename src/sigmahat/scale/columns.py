"""Robust locations and scales of the columns of a checked array. NaN is skipped."""

from collections.abc import Callable

import numpy as np

from sigmahat._kernels.jit import plain
from sigmahat._kernels.samples import PADDING, gather_columns
from sigmahat._support.checks import check_observed, check_rows
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.exceptions import InputError, ZeroScaleError
from sigmahat.matrix.estimate import count_observed
from sigmahat.scale.measures import Measure, Scale, find_scale, mad

# A block of this many cells stays in the cache, yet outlasts the calls around it.
BLOCK_CELLS = 200_000
_CACHE_LINE_CELLS = 8
_SMALLEST = 1e-153
# Sums of squares of standardised values up to this do not overflow.
FURTHEST = 1e100


def median_and_mad(X: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each column's median and normal-consistent MAD, which may be 0."""
    out = measure_columns(X, mad)[0]
    return out[0], out[1]


def location_and_scale(
    X: FloatArray, scale: str | Callable[[FloatArray], float] | Scale
) -> tuple[FloatArray, FloatArray]:
    """Return each column's location and the named scale, which may be 0.

    The location is the median, but tau has its own. The scales are those of
    `sigmahat.scale`, with their defaults.
    """
    scale = scale if isinstance(scale, Scale) else find_scale(scale)
    check_rows(X, scale.least, f"The {scale.label} scale")
    check_observed(X, scale.least)
    out = measure_columns(X, scale.measure)[0]
    return out[0], out[1]


def measure_columns(X: FloatArray, measure: Measure) -> tuple[FloatArray, IntArray]:
    """Return a measure of the columns, and their counts, in O(n) extra memory."""
    X = plain(X)
    n, p = X.shape
    size = max(_CACHE_LINE_CELLS, BLOCK_CELLS // (n + PADDING))
    samples = np.empty((min(p, size), n + PADDING))
    out, counts = np.empty((2, p)), np.empty(p, np.intp)
    for first in range(0, p, size):
        columns, block = slice(first, first + size), samples[: p - first]
        gather_columns(X, first, block, counts[columns])
        out[:, columns] = measure(block, counts[columns])
    return out, counts


def standardize(
    X: FloatArray, scale: Scale
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return X centred and scaled, the locations and the scales; or refuse its ties.

    Pn outlasts a majority of equal values, but then it measures their share more
    than the spread, so such a column is refused whatever the scale.
    """
    locations, scales = location_and_scale(X, scale)
    check_scales(X, scales, scale.label)
    if scales.min() < _SMALLEST:
        raise InputError(
            f"The {scale.label} scale is below {_SMALLEST:g} in {{columns}}, and its "
            "square would underflow. Use smaller units.",
            columns=np.flatnonzero(scales < _SMALLEST),
        )
    # A majority is always at the median. Tau, which centres elsewhere, is 0 by then.
    centred = X - locations
    tied = np.flatnonzero(2 * (centred == 0).sum(axis=0) > count_observed(X))
    if len(tied):
        raise _ties_error(X, tied, f"Ties swamp the {scale.label} scale")
    centred /= scales
    return centred, locations, scales


def standardize_leniently(X: FloatArray, scale: str) -> FloatArray:
    """Return X less its medians, over the scale or, where that is 0, the usual step."""
    centred = X - median_and_mad(X)[0]
    scales = location_and_scale(X, scale)[1]
    if (tied := scales == 0).any():
        scales[tied] = usual_steps(centred[:, tied])
    return (centred / scales).clip(-FURTHEST, FURTHEST)


def usual_steps(departures: FloatArray) -> FloatArray:
    """Return the median size of each column's values that are not 0; 1 if none is."""
    sizes = np.where(departures == 0, np.nan, abs(departures))
    sizes[0, np.isnan(sizes).all(axis=0)] = 1.0
    return np.nanmedian(sizes, axis=0)


def check_scales(X: FloatArray, scales: FloatArray, name: str) -> None:
    """Refuse columns whose scale, called `name` in the message, is zero."""
    if not scales.all():
        raise _ties_error(X, np.flatnonzero(scales == 0), f"The {name} scale is 0")


def _ties_error(X: FloatArray, columns: IntArray, fault: str) -> ZeroScaleError:
    column = X[:, columns[0]]
    sizes = np.unique(column[~np.isnan(column)], return_counts=True)[1]
    tied, total = int(sizes.max()), int(sizes.sum())
    where = "its" if len(columns) == 1 else "the first one's"
    if tied == total:
        cause = f"all {total:,} of {where} values are equal, so it is constant"
        way_out = "Leave constant columns out"
    else:
        cause = f"{tied:,} of {where} {total:,} values ({tied / total:.0%}) are equal"
        way_out = (
            "Leave such columns out, or use Auto or OutlierDetector, which accept ties"
        )
    return ZeroScaleError(
        f"{fault} in {{columns}}: {cause}. {way_out}.",
        columns=columns,
        tied_share=tied / total,
    )
