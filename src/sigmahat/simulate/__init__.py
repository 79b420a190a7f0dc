"""Seeded, simulated data for examples and studies."""

from sigmahat.simulate.market import market

__all__ = ["market"]
