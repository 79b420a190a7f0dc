"""Tests of asset pricing on panels in which assets list and delist."""

from sigmahat.pricing.apt import APTResult, apt_test
from sigmahat.pricing.ratio import RatioResult, mean_sd_ratio

__all__ = ["APTResult", "RatioResult", "apt_test", "mean_sd_ratio"]
