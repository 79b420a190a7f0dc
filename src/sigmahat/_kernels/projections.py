"""Loops over many one-dimensional projections of the rows, one projection per row."""

import numpy as np

from sigmahat._kernels.jit import kernel
from sigmahat._support.types import Float32Array, FloatArray


@kernel
def mark_beyond(projections: Float32Array, cuts: Float32Array) -> None:
    """Replace each value by 1 if it is past its projection's cut, else by 0."""
    for s in range(len(projections)):
        values, cut = projections[s], cuts[s]
        for i in range(len(values)):
            values[i] = values[i] > cut


@kernel
def largest_outlyingness(
    projections: FloatArray, ordered: FloatArray, covered: int, out: FloatArray
) -> None:
    """Raise `out` to each row's distance from the densest part of each projection.

    That part is the shortest interval that holds `covered` values; the distance is
    from its midpoint, in units of its width. `ordered` is `projections`, sorted.
    """
    for start in range(len(projections)):
        values, width, middle = ordered[start], np.inf, 0.0
        for low in range(len(values) - covered + 1):
            span = values[low + covered - 1] - values[low]
            if span < width:
                width, middle = span, values[low] + span / 2
        per_width = 1 / (width + 1e-9 * (values[-1] - values[0]))
        for i in range(len(out)):
            out[i] = max(out[i], abs(projections[start, i] - middle) * per_width)
