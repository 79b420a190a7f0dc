"""Each scale, measured on a block of samples (see `_kernels.samples`).

A measure may overwrite its samples. It returns an array of shape (2, samples):
the locations that go with the scale, and the scales, consistent at the normal.
A sample that is too small for its scale gets NaN.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from sigmahat._kernels import deviations, sorted_scales
from sigmahat._kernels.pair_select import workspace
from sigmahat._kernels.samples import PADDING
from sigmahat._support.checks import check_choice
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.exceptions import ParameterError
from sigmahat.scale import corrections, normal

Measure: TypeAlias = Callable[[FloatArray, IntArray], FloatArray]


def mad(samples: FloatArray, counts: IntArray, corrected: bool = False) -> FloatArray:
    out = _medians_and_raw_mads(samples, counts)
    return _calibrate(out, normal.MAD, corrections.MAD, counts, corrected)


def tau(samples: FloatArray, counts: IntArray, corrected: bool = False) -> FloatArray:
    out = _medians_and_raw_mads(samples, counts)
    deviations.refine_to_tau(samples, counts, out)
    return _calibrate(out, normal.TAU, corrections.TAU, counts, corrected)


def qn(samples: FloatArray, counts: IntArray, corrected: bool = True) -> FloatArray:
    out = _sorted(sorted_scales.qn_statistics, samples, counts, *workspace(samples))
    return _calibrate(out, normal.QN, corrections.QN, counts, corrected)


def sn(samples: FloatArray, counts: IntArray, corrected: bool = True) -> FloatArray:
    work = np.empty(samples.shape[1])
    out = _sorted(sorted_scales.sn_statistics, samples, counts, work)
    return _calibrate(out, normal.SN, corrections.SN, counts, corrected)


def iqr(
    samples: FloatArray,
    counts: IntArray,
    corrected: bool = False,
    unsigned: bool = False,
) -> FloatArray:
    out = np.empty((2, len(samples)))
    sorted_scales.iqr_statistics(samples, counts, unsigned, out)
    return _calibrate(out, normal.IQR, corrections.IQR, counts, corrected)


def pn(
    samples: FloatArray,
    counts: IntArray,
    corrected: bool = True,
    unsigned: bool = False,
    share: float = 0.5,
) -> FloatArray:
    work = np.empty(samples.shape[1]), *workspace(samples)
    out = _sorted(sorted_scales.pn_statistics, samples, counts, share, unsigned, *work)
    at_normal = normal.difference_quantile(share)
    return _calibrate(
        out, at_normal, corrections.PN, counts, corrected and share == 0.5
    )


def trimmed_pn(
    samples: FloatArray, counts: IntArray, trim: float = 5.0, **options: Any
) -> FloatArray:
    out = mad(samples, counts)
    with np.errstate(over="ignore"):
        far = np.abs(samples - out[0, :, None]) > trim * out[1, :, None]
    samples[far] = np.nan
    kept = counts - np.count_nonzero(far, axis=1)
    scales = pn(samples, kept, **options)[1]
    # Where trimming leaves too few for Pn, the MAD that trimmed them stands in.
    out[1] = np.where((kept < 3) & (counts >= 3), out[1], scales)
    return out


def winsorized(samples: FloatArray, counts: IntArray) -> FloatArray:
    statistics = sorted_scales.winsorized_statistics
    out = _sorted(statistics, samples, counts, *workspace(samples))
    out[1] /= normal.WINSORIZED
    return out


def each(
    function: Callable[[FloatArray], float], samples: FloatArray, counts: IntArray
) -> FloatArray:
    """Measure by a function of one sample's values, which come in their own order."""
    out = _medians_and_raw_mads(samples, counts)
    for k, sample in enumerate(samples):
        out[1, k] = function(sample[~np.isnan(sample)]) if counts[k] > 1 else np.nan
    return out


@dataclass(frozen=True)
class Scale:
    """A measure, with its name in messages and its efficiency at the normal.

    It needs `least` values, and takes about `seconds` for each.
    """

    label: str
    measure: Measure
    efficiency: float
    least: int = 2
    seconds: float = 2e-8
    signed: bool = False

    def unsigned(self) -> "Scale":
        """Return the scale averaged over x and -x, which rounded ranks can set apart.

        A matrix estimator needs this to be indifferent to the order of columns.
        """
        if not self.signed:
            return self
        measure: Callable[..., FloatArray] = self.measure
        return replace(self, measure=partial(measure, unsigned=True), signed=False)


SCALES = {
    "pn": Scale("Pn", pn, 0.86, least=3, signed=True),
    "trimmed_pn": Scale("trimmed Pn", trimmed_pn, 0.86, least=3, signed=True),
    "qn": Scale("Qn", qn, 0.82),
    "sn": Scale("Sn", sn, 0.58),
    "mad": Scale("MAD", mad, 0.37, seconds=4e-9),
    "tau": Scale("tau", tau, 0.83, seconds=4e-9),
    "iqr": Scale("IQR", iqr, 0.37, seconds=8e-9, signed=True),
    "winsorized": Scale("winsorized", winsorized, 0.92),
}


def find_scale(scale: str | Callable[[FloatArray], float]) -> Scale:
    """Return the scale of this name, or wrap a user's function of a 1-D array."""
    if callable(scale):
        return Scale("given", partial(each, partial(_checked, scale)), 1.0, least=3)
    return SCALES[check_choice("scale", scale, SCALES)]


def _checked(function: Callable[[FloatArray], float], values: FloatArray) -> float:
    scale = np.asarray(function(values))
    if scale.shape or scale.dtype.kind not in "iuf" or not 0 <= scale < np.inf:
        raise ParameterError(
            f"A scale function must return one finite number from 0 up, not {scale}."
        )
    return float(scale)


def _medians_and_raw_mads(samples: FloatArray, counts: IntArray) -> FloatArray:
    out = np.empty((2, len(samples)))
    deviations.medians_and_mads(samples, counts, np.empty(samples.shape[1]), out)
    return out


def _sorted(
    statistics: Callable[..., None], samples: FloatArray, counts: IntArray, *rest: Any
) -> FloatArray:
    samples[:, :-PADDING].sort()
    out = np.empty((2, len(samples)))
    statistics(samples, counts, *rest, out)
    return out


def _calibrate(
    out: FloatArray,
    at_normal: float,
    correction: corrections.Correction,
    counts: IntArray,
    corrected: bool,
) -> FloatArray:
    out[1] *= (correction.factors(counts) if corrected else 1.0) / at_normal
    return out
