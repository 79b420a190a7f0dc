"""Reading between the entries of a table of smooth curves."""

import numpy as np

from sigmahat._kernels.jit import kernel
from sigmahat._support.types import FloatArray


@kernel
def interpolate(
    curves: FloatArray,
    names: FloatArray,
    chosen: FloatArray,
    places: FloatArray,
    out: FloatArray,
) -> None:
    """Write the `cubic` of the chosen curve at each place.

    Row k of `curves` serves where `chosen` equals ``names[k]``, and names ascend. A
    place with no curve, or without two entries on either side, gets NaN.
    """
    for i in range(len(out)):
        k, place, out[i] = 0, places[i], np.nan
        for name in names[:-1]:
            k += name < chosen[i]
        if names[k] == chosen[i] and 1 <= place < curves.shape[1] - 2:
            out[i] = cubic(curves[k], place)


@kernel
def cubic(curve: FloatArray, place: float) -> float:
    """Return Lagrange's cubic through the four entries nearest to `place`."""
    y, t = curve[int(place) - 1 :], place - int(place)
    outer = t * (t - 1) * (y[3] * (t + 1) - y[0] * (t - 2)) * (1 / 6)
    return outer + (t + 1) * (t - 2) * (y[1] * (t - 1) - y[2] * t) / 2
