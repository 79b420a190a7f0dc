"""Regression with correlated errors."""

from sigmahat.regression.coefficients import Coefficients

__all__ = ["Coefficients"]
