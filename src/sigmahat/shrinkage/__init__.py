"""Regularisers that pull a pilot's eigenvalues together."""

from sigmahat.shrinkage.linear import LinearShrinkage
from sigmahat.shrinkage.nonlinear import NonlinearShrinkage
from sigmahat.shrinkage.ridge import RidgePrecision

__all__ = ["LinearShrinkage", "NonlinearShrinkage", "RidgePrecision"]
