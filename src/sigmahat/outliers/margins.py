"""Each column by itself: its robust units, its ties, and its own tails."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sigmahat._kernels.margins import GAP, LARGE_SHARE, describe, fit_tails
from sigmahat._support.stored import stored
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.matrix.estimate import count_observed
from sigmahat.matrix.gaps import by_columns

# The number of values per column that a tail may be expected to put past a limit.
STRICT = 0.05


@stored(
    "own_tails",
    centres="p",
    scales="p",
    **dict.fromkeys(["gaps", "large", "thresholds", "indices"], "sides p"),
)
@dataclass(frozen=True, eq=False)
class Tails:
    """The lower and upper tail of each column, as sizes in robust units.

    Attributes
    ----------
    centres, scales : ndarray of shape (p,)
    gaps : ndarray of shape (2, p)
        Sizes past these lie beyond a gap. Infinite where there is none.
    large : ndarray of shape (2, p)
        The size that 1.5% of the column exceeds, on either side.
    thresholds, indices : ndarray of shape (2, p)
        A Pareto tail, with `rank` values past its threshold.
    """

    centres: FloatArray
    scales: FloatArray
    gaps: FloatArray
    large: FloatArray
    thresholds: FloatArray
    indices: FloatArray
    rank: float

    @property
    def far(self) -> FloatArray:
        """The size up to which no value is an error on the evidence of its column."""
        return np.minimum(GAP * self.large, self.gaps)

    def far_cells(self, X: FloatArray) -> BoolArray:
        low, high = self.centres + self.far * self.scales * [[-1], [1]]
        return (low > X) | (high < X)

    def expected_counts(self, sizes: FloatArray, at: Any) -> FloatArray:
        """Return how many values of these sizes the tails `at` hold; 0 beyond a gap."""
        ratios = np.minimum(self.thresholds[at] / sizes, 1)
        return self.rank * ratios ** (1 / self.indices[at]) * (sizes <= self.gaps[at])


@dataclass(frozen=True, eq=False)
class Margins:
    """The columns of a table. A constant or empty one has a scale of 0.

    Attributes
    ----------
    centres, scales : ndarray of shape (p,)
        The median, and the MAD or a tied column's usual step: the robust units. A
        column that is split in two has a wider scale, or clipping would flatten a part.
    tied : ndarray of bool, shape (p,)
        Whether a quarter of the column holds one value.
    resolutions : ndarray of shape (p,)
        The least step between values.
    repeating : ndarray of bool, shape (p,)
        Whether any two values are equal.
    tails : Tails
    """

    centres: FloatArray
    scales: FloatArray
    tied: BoolArray
    resolutions: FloatArray
    repeating: BoolArray
    tails: Tails

    @classmethod
    def of(cls, X: FloatArray) -> Self:
        """Sort each column once."""
        figures = np.hstack(by_columns(lambda run: _measure(X[:, run]), X))
        centres, scales, tied, resolutions, repeating, units = figures[:6]
        rank = max(3, int(LARGE_SHARE * len(X)))
        gaps, large, thresholds, indices = figures[6:].reshape(4, 2, -1)
        tails = Tails(centres, scales, gaps, large, thresholds, indices, rank)
        return cls(centres, units, tied > 0, resolutions, repeating > 0, tails)

    @property
    def nugget(self) -> FloatArray:
        """The variance of rounding, in robust units, which every fit adds.

        A tied column is taken as rounded to half its usual step. Otherwise a fit that
        left out its rarer values would leave it no variance at all.
        """
        rounding = np.minimum(self.resolutions / self.scales, 1) ** 2 / 12
        return np.where(self.tied, 0.25, rounding)


def sorted_columns(X: FloatArray) -> FloatArray:
    """Return the columns as rows, each ascending with NaN last."""
    ordered = X.T.copy()
    ordered.sort()
    return ordered


def quantiles(X: FloatArray, levels: list[float]) -> FloatArray:
    """Return `np.nanquantile` of the columns, which NumPy takes one at a time."""
    ordered, every = sorted_columns(X), np.arange(X.shape[1])
    ranks = np.outer(levels, (count_observed(X) - 1).clip(0))
    below, above = (
        ordered[every, end(ranks).astype(int)] for end in (np.floor, np.ceil)
    )
    return below + ranks % 1 * (above - below)


def _measure(X: FloatArray) -> FloatArray:
    ordered = sorted_columns(X)
    figures = np.ones((14, len(ordered)))
    describe(ordered, figures[:6])
    fit_tails(ordered, figures[0], figures[1], figures[6:].reshape(4, 2, -1))
    return figures
