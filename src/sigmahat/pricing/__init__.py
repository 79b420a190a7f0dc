"""Tests of asset pricing on panels in which assets list and delist."""

from sigmahat.pricing.apt import APTResult, apt_test
from sigmahat.pricing.capm import CAPMResult, capm_test
from sigmahat.pricing.ratio import RatioResult, mean_sd_ratio

__all__ = [
    "APTResult",
    "CAPMResult",
    "RatioResult",
    "apt_test",
    "capm_test",
    "mean_sd_ratio",
]
