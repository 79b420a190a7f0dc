"""Each scale, measured on a block of samples (see `_kernels.samples`).

A measure may reorder its samples. It returns an array of shape (2, samples):
the locations that go with the scale, and the scales, consistent at the normal.
"""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import TypeAlias

import numpy as np

from sigmahat._kernels import deviations
from sigmahat._types import FloatArray, IntArray

Measure: TypeAlias = Callable[[FloatArray, IntArray], FloatArray]

NORMAL = NormalDist()
QUARTILE = NORMAL.inv_cdf(0.75)


def clipped_normal_square(limit: float) -> float:
    """Return ``E min(Z**2, limit**2)`` for a standard normal Z."""
    tails = 2 * NORMAL.cdf(-limit)
    return 1 - 2 * limit * NORMAL.pdf(limit) + (limit**2 - 1) * tails


_TAU_AT_NORMAL = math.sqrt(clipped_normal_square(deviations.TAU_CLIP * QUARTILE))


def mad(samples: FloatArray, counts: IntArray) -> FloatArray:
    out = _medians_and_raw_mads(samples, counts)
    out[1] /= QUARTILE
    return out


def tau(samples: FloatArray, counts: IntArray) -> FloatArray:
    out = _medians_and_raw_mads(samples, counts)
    deviations.refine_to_tau(samples, counts, out)
    out[1] /= _TAU_AT_NORMAL
    return out


def _medians_and_raw_mads(samples: FloatArray, counts: IntArray) -> FloatArray:
    out = np.empty((2, len(samples)))
    deviations.medians_and_mads(samples, counts, np.empty(samples.shape[1]), out)
    return out


MEASURES: dict[str, Measure] = {"mad": mad, "tau": tau}
