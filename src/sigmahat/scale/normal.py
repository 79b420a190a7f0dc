"""What each raw statistic tends to at the standard normal."""

import math
from statistics import NormalDist

from sigmahat._kernels.deviations import TAU_CLIP

NORMAL = NormalDist()


def clipped_square(limit: float) -> float:
    """Return ``E min(Z**2, limit**2)`` for a standard normal Z."""
    tails = 2 * NORMAL.cdf(-limit)
    return 1 - 2 * limit * NORMAL.pdf(limit) + (limit**2 - 1) * tails


def difference_quantile(level: float) -> float:
    """Return a quantile of ``abs(Z1 - Z2)``."""
    return math.sqrt(2) * NORMAL.inv_cdf((1 + level) / 2)


MAD = NORMAL.inv_cdf(0.75)
IQR = 2 * MAD
QN = difference_quantile(0.25)
SN = 1 / 1.1926  # as published, and as everyone uses it
TAU = math.sqrt(clipped_square(TAU_CLIP * MAD))
WINSORIZED = math.sqrt(2 * clipped_square(difference_quantile(0.75) / math.sqrt(2)))
