"""Robust locations and scales of the columns of a checked array. NaN is skipped."""

import numpy as np

from sigmahat._checks import check_choice
from sigmahat._kernels.jit import plain
from sigmahat._kernels.samples import PADDING, gather_columns
from sigmahat._types import FloatArray
from sigmahat.exceptions import ZeroScaleError
from sigmahat.scale.measures import MEASURES, Measure

# A block of this many cells stays in the second-level cache.
BLOCK_CELLS = 25_000
_CACHE_LINE_CELLS = 8


def median_and_mad(X: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each column's median and normal-consistent MAD, which may be 0."""
    return measure_columns(X, MEASURES["mad"])


def location_and_scale(X: FloatArray, scale: str) -> tuple[FloatArray, FloatArray]:
    """Return each column's location and the named scale, which may be 0.

    The location is the median, but tau has its own. Scales are normal-consistent,
    with their small-sample factors.
    """
    return measure_columns(X, MEASURES[check_choice("scale", scale, MEASURES)])


def measure_columns(X: FloatArray, measure: Measure) -> tuple[FloatArray, FloatArray]:
    """Apply a measure to the columns, a block at a time, in O(n) extra memory."""
    X = plain(X)
    n, p = X.shape
    size = min(p, max(_CACHE_LINE_CELLS, BLOCK_CELLS // (n + PADDING)))
    samples, counts = np.empty((size, n + PADDING)), np.empty(size, np.intp)
    parts = []
    for first in range(0, p, size):
        if first + size > p:
            samples, counts = samples[: p - first], counts[: p - first]
        gather_columns(X, first, samples, counts)
        parts.append(measure(samples, counts))
    out = parts[0] if len(parts) == 1 else np.hstack(parts)
    return out[0], out[1]


def check_scales(X: FloatArray, scales: FloatArray, name: str) -> None:
    """Refuse columns whose scale, called `name` in the message, is zero."""
    if scales.all():
        return
    columns = np.flatnonzero(scales == 0)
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
    raise ZeroScaleError(
        f"The {name} scale is 0 in {{columns}}: {cause}. {way_out}.",
        columns=columns,
        tied_share=tied / total,
    )
