"""The law of an ordinary row's distance, and false-discovery control."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv, chdtr, chdtrc, chdtri, fdtrc, ndtr

from sigmahat._kernels.interpolation import interpolate
from sigmahat._kernels.jit import plain
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray
from sigmahat.matrix.gaps import by_blocks
from sigmahat.outliers.conformal import Conformal

# The pairs of so many rows settle the moments of a law.
PAIRED_ROWS = 300
# Past so many rows p-values are interpolated, to five digits, between these knots.
_MANY, _KNOTS = 20_000, 320


@stored("null_law")
@dataclass(frozen=True)
class NullLaw:
    """``distance / (scale * df)`` follows ``F(df, nu)``.

    A small `nu` reflects error in the covariance or, if `heavy`, heavy tails.
    A row that observes a `share` of the columns has that share of `df`.

    In very wide data a few factors skew the distances more than any F law can.
    A positive `skew` then asks for the shifted chi-square law that has it, and
    the F law's mean and variance.

    Where the rows contradict the law, `tail` ranks their own distances, and the
    larger of the two p-values stands.
    """

    scale: float
    df: float
    nu: float
    heavy: bool = False
    skew: float = 0.0
    tail: Conformal | None = None

    @property
    def mean(self) -> float:
        return self.scale * self.df * self.nu / max(self.nu - 2, 1)

    def pvalues(
        self, distances: FloatArray, share: FloatArray | float = 1.0
    ) -> FloatArray:
        if self.tail:
            ranks = self.tail.pvalues(distances / share)
            return np.maximum(replace(self, tail=None).pvalues(distances, share), ranks)
        df = self.df * share
        if not self.skew:
            many = np.size(distances) > _MANY
            return (self._interpolated if many else self._f_tail)(distances, share)
        standard = (distances / (self.mean * share) - 1) / self._variation(df)
        return skewed_tail(standard, self.skew)

    def critical(self, pvalue: FloatArray | float) -> FloatArray:
        """Return the distance of a complete row that has this p-value."""
        if self.tail:
            by_law = replace(self, tail=None).critical(pvalue)
            return np.maximum(by_law, self.tail.critical(pvalue))
        if not self.skew:
            beta = betaincinv(self.nu / 2, self.df / 2, pvalue)
            return self.scale * self.nu * (1 / beta - 1)
        degrees = 8 / self.skew**2
        standard = (chdtri(degrees, pvalue) - degrees) * self.skew / 4
        return self.mean * (1 + standard * self._variation(self.df))

    def discovery_threshold(
        self, distances: FloatArray, shares: FloatArray, fdr: float
    ) -> float:
        """Return that of these rows' p-values, of which only the small are needed."""
        far = distances > self.critical(fdr) * shares
        pvalues = self.pvalues(distances[far], shares[far])
        return discovery_threshold(pvalues, fdr, int(np.sum(shares > 0)))

    def times(self, factor: float) -> "NullLaw":
        return NullLaw(self.scale * factor, self.df, self.nu, self.heavy, self.skew)

    def as_complete(self, distances: FloatArray, share: FloatArray) -> FloatArray:
        """Return the distances that complete rows with the same p-values would have."""
        partial, distances = share != 1, distances.copy()
        pvalues = self.pvalues(distances[partial], share[partial])
        logs = np.log(np.maximum(pvalues, 1e-100))
        # The inverse is slow, so of thousands only the largest and some others take it.
        knots = np.sort(logs)
        some = knots[:: 1 + len(knots) // (2 * _KNOTS)]
        knots = np.unique(np.concatenate([knots[:_KNOTS], some, knots[-1:]]))
        if len(knots):
            distances[partial] = np.interp(logs, knots, self.critical(np.exp(knots)))
        return distances

    def _f_tail(self, distances: FloatArray, share: FloatArray | float) -> FloatArray:
        df = self.df * share
        return fdtrc(df, self.nu, distances / (self.scale * df))

    def _interpolated(
        self, distances: FloatArray, share: FloatArray | float
    ) -> FloatArray:
        """Return `_f_tail` several times as fast, by cubics in the logarithms."""
        shares = np.broadcast_to(share, distances.shape)
        # A share gets a curve if it seems to have more rows than that has knots.
        some, counts = np.unique(shares[:: _KNOTS // 4], return_counts=True)
        levels = np.union1d(some[(counts > 4) & (some > 0)], 1.0)
        first, last = np.log(self.critical(np.array([0.995, 1e-6])))
        knots, step = np.linspace(first, last, _KNOTS, retstep=True)
        table = self._f_tail(np.outer(levels, np.exp(knots)), levels[:, None])
        logs = np.log(table.clip(1e-300))

        def in_block(rows: slice) -> FloatArray:
            own, part = distances[rows], shares[rows]
            places = (np.log((own / part).clip(1e-300)) - first) / step
            found = np.empty(len(own))
            interpolate(logs, levels, plain(part), places, found)
            others = np.isnan(np.exp(found, out=found))
            found[others] = self._f_tail(own[others], part[others])
            return found

        return np.concatenate(by_blocks(in_block, distances[:, None]))

    def _variation(self, df: FloatArray | float) -> FloatArray:
        return np.sqrt(2 * (df + self.nu - 2) / (df * (self.nu - 4)))


def skewed_tail(standard: FloatArray | float, skew: float) -> FloatArray:
    """Return the upper tail of a z-score under a chi-square law of this skewness."""
    if abs(skew) < 1e-4:
        return ndtr(-standard)
    degrees = 8 / skew**2
    quantile = np.maximum(degrees + standard * 4 / skew, 0)
    return (chdtrc if skew > 0 else chdtr)(degrees, quantile)


def product_moments(products: FloatArray) -> FloatArray:
    """Estimate ``tr((AΣ)²)`` and ``tr((AΣ)³)`` from ``x @ A @ y`` for pairs of rows.

    The diagonal is ignored, and so is the mean, which is the location's error.
    """
    m = len(products)
    pairs = m * (m - 1)
    centred = products - (products.sum() - products.trace()) / pairs
    np.fill_diagonal(centred, 0.0)
    cubes = np.vdot(centred @ centred, centred) / (pairs * (m - 2))
    return np.array([np.vdot(centred, centred) / (pairs - 2), cubes])


def matched_law(mean: float, p: int, m: int, second: float, third: float) -> NullLaw:
    """Return the law of ``x @ A @ x`` for normal x, given its mean over m rows.

    `second` and `third` are ``tr((AΣ)²)`` and ``tr((AΣ)³)`` for A scaled to a mean
    of 1. The second is 1/p if A is the true precision, and more otherwise.
    """
    second = max(second, 1 / p) + 2 / (m * p)  # the mean is uncertain too
    effective = min(1 / second, 0.999 * p)
    nu = (4 * p + effective * (p - 2)) / (p - effective)
    skew, most_of_f = 8**0.5 * min(third / second**1.5, 1), 4 * (2 * second) ** 0.5
    return NullLaw(mean * (nu - 2) / (nu * p), p, nu, skew=skew * (skew > most_of_f))


def count_discoveries(pvalues: FloatArray, fdr: float, tests: int) -> int:
    """Return how many of `tests` Benjamini and Hochberg's rule rejects.

    `pvalues` may leave out those above `fdr`.
    """
    ordered = pvalues[pvalues <= fdr]
    ordered.sort()
    (passing,) = (ordered * (tests / fdr) <= np.arange(1, len(ordered) + 1)).nonzero()
    return int(passing[-1]) + 1 if len(passing) else 0


def discovery_threshold(pvalues: FloatArray, fdr: float, tests: int = 0) -> float:
    """Return the p-value up to which that rule rejects, or would reject a first."""
    tests = tests or max(1, int(np.count_nonzero(~np.isnan(pvalues))))
    return fdr * max(1, count_discoveries(pvalues, fdr, tests)) / tests
