"""The law of an ordinary row's distance, and false-discovery control."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, fdtri

from sigmahat._types import FloatArray


@dataclass(frozen=True)
class NullLaw:
    """``distance / (scale * df)`` follows ``F(df, nu)``.

    A small `nu` reflects error in the covariance or, if `heavy`, heavy tails.
    A row that observes a `share` of the columns has that share of `df`.
    """

    scale: float
    df: float
    nu: float
    heavy: bool = False

    @property
    def mean(self) -> float:
        return self.scale * self.df * self.nu / max(self.nu - 2, 1)

    def pvalues(
        self, distances: FloatArray, share: FloatArray | float = 1.0
    ) -> FloatArray:
        df = self.df * share
        return fdtrc(df, self.nu, distances / (self.scale * df))

    def critical(self, pvalue: FloatArray | float) -> FloatArray:
        """Return the distance of a complete row that has this p-value."""
        return self.scale * self.df / fdtri(self.nu, self.df, pvalue)

    def times(self, factor: float) -> "NullLaw":
        return NullLaw(self.scale * factor, self.df, self.nu, self.heavy)

    def as_complete(self, distances: FloatArray, share: FloatArray) -> FloatArray:
        """Return the distances that complete rows with the same p-values would have."""
        partial, distances = share < 1, distances.copy()
        pvalues = self.pvalues(distances[partial], share[partial])
        distances[partial] = self.critical(np.maximum(pvalues, 1e-100))
        return distances


def matched_law(mean_distance: float, p: int, excess: float) -> NullLaw:
    """Return the law of ``x @ A @ x`` for normal x, given ``tr(AΣ)`` and dispersion.

    `excess` is half the squared coefficient of variation, ``tr(AΣAΣ) / tr(AΣ)²``,
    which is 1/p if A is the true precision and more otherwise.
    """
    effective = min(1 / excess, 0.999 * p)
    nu = (4 * p + effective * (p - 2)) / (p - effective)
    return NullLaw(mean_distance * (nu - 2) / (nu * p), p, nu)


def discovery_threshold(pvalues: FloatArray, fdr: float, tests: int = 0) -> float:
    """Return the p-value up to which Benjamini and Hochberg's rule rejects.

    With no discovery it is that of a first one, ``fdr / tests``. `pvalues` may
    leave out those above `fdr`, if `tests` gives the whole number.
    """
    tests = tests or max(1, np.count_nonzero(~np.isnan(pvalues)))
    ordered = np.sort(pvalues[pvalues <= fdr])
    passing = np.flatnonzero(ordered * tests <= fdr * np.arange(1, len(ordered) + 1))
    return fdr * (int(passing[-1]) + 1 if len(passing) else 1) / tests
