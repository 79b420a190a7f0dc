"""Small-sample factors, which make a scale unbiased at the normal."""

from dataclasses import dataclass

import numpy as np

from sigmahat._support.types import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Correction:
    """A table for n = 2, 3, ..., and beyond it ``1 / (1 + a/n + b/n**2 + ...)``.

    Ranks are rounded, so the coefficients take turns: n picks ``n % len(series)``.
    """

    table: tuple[float, ...]
    series: tuple[tuple[float, ...], ...]

    def factors(self, counts: IntArray) -> FloatArray:
        """Return the factor for each sample size."""
        sizes, which = np.unique(counts, return_inverse=True)
        return np.array([self._factor(n) for n in sizes.tolist()])[which]

    def _factor(self, n: int) -> float:
        if n - 2 < len(self.table):
            return self.table[max(n - 2, 0)]
        series = self.series[n % len(self.series)]
        return 1 / (1 + sum(a / n**power for power, a in enumerate(series, 1)))


# fmt: off
# The factors of Qn and Sn are those of robustbase 0.99.
QN = Correction(
    (0.399356, 0.99365, 0.51321, 0.84401, 0.6122, 0.85877, 0.66993, 0.87344,
     0.72014, 0.88906, 0.75743),
    ((3.67561, 1.9654, 6.987, -77.0), (1.60188, -2.1284, -5.172)),
)
SN = Correction((0.743, 1.851, 0.954, 1.351, 0.993, 1.198, 1.005, 1.131), ((), (-0.9,)))

# The rest are simulated. Pn needs three values, and its factors hold for tau = 0.5.
PN = Correction(
    (np.nan, 1.1270, 1.3037, 1.1085, 1.0632, 1.1655, 1.1023, 1.0863, 1.1051, 1.0468,
     1.0628, 1.0574, 1.0404, 1.0610, 1.0459, 1.0429, 1.0482, 1.0313, 1.0363, 1.0346,
     1.0278, 1.0363, 1.0302, 1.0286, 1.0311, 1.0232, 1.0255, 1.0247, 1.0213, 1.0259,
     1.0223, 1.0214, 1.0230, 1.0185, 1.0197, 1.0193, 1.0171, 1.0197, 1.0177),
    ((-0.7,),),
)
MAD = Correction(
    (1.196, 1.486, 1.361, 1.216, 1.190, 1.137, 1.128, 1.102, 1.095, 1.079, 1.076),
    ((-0.76, -1.01), (-0.8, 0.1)),
)
TAU = Correction(
    (1.704, 1.685, 1.385, 1.323, 1.236, 1.210, 1.170, 1.156, 1.132, 1.123, 1.108),
    ((-1.19,),),
)
IQR = Correction(
    (1.196, 0.797, 1.017, 1.362, 1.050, 0.890, 1.019, 1.180, 1.028, 0.925, 1.014),
    ((-0.25, 1.31), (-1.42, 0.53), (-0.23, -0.6), (0.9, -0.1)),
)
WINSORIZED_VARIANCE = Correction(
    (0.607, 0.607, 0.709, 0.767, 0.780, 0.849, 0.900, 0.906, 0.903, 0.894, 0.911),
    ((0.92, 2.71),),
)
# fmt: on
