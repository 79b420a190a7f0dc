"""Estimators that work entry by entry, and so serve as pilots for regularisers."""

from sigmahat.pilot.empirical import Empirical, fit_pilot
from sigmahat.pilot.precomputed import Precomputed

__all__ = ["Empirical", "Precomputed", "fit_pilot"]
