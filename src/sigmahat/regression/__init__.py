"""Regression with errors that are correlated across many equations."""

from sigmahat.regression.coefficients import Coefficients
from sigmahat.regression.feasible import Regression, gls, sur

__all__ = ["Coefficients", "Regression", "gls", "sur"]
