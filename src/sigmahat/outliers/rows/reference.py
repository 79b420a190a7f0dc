"""The rows that a table is fitted to, their robust fit, and what it shows of them."""

from typing import Self

import numpy as np

from sigmahat._support.caching import cached_property
from sigmahat._support.checks import has_gaps
from sigmahat._support.masks import count_by_row, zero_filled
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.estimators.incomplete.algorithm import Fit
from sigmahat.matrix import Estimate
from sigmahat.outliers.laws import NullLaw
from sigmahat.outliers.rows.clusters import Clusters, separation
from sigmahat.outliers.rows.fit import is_tall
from sigmahat.outliers.rows.gaps import FilledFit, fit_with_gaps
from sigmahat.outliers.rows.model import CLIP, observed_shares
from sigmahat.outliers.rows.reweighting import Reweighted, robust_fit
from sigmahat.outliers.rows.tails import HEAVY, POSSIBLY_HEAVY, is_normal, weigh_tails


class Reference:
    """Rows in robust units, and a robust fit that scores each as if it were new.

    The fit is without the `marked` cells, and from the `start` of a like fit.

    Attributes
    ----------
    values : ndarray of shape (m, p)
        As they came.
    seen : ndarray of shape (m, p)
        Clipped, and with NaN in the marked cells too.
    filled, reweighted, fit, lacking, imputer, weights
        As in `FilledFit`.
    """

    def __init__(
        self,
        values: FloatArray,
        tied: BoolArray,
        nugget: FloatArray,
        marked: BoolArray | None = None,
        start: Reweighted | None = None,
        near: Fit | None = None,
    ) -> None:
        self.values, self.tied, self.nugget = values, tied, nugget
        self.marked = np.zeros(values.shape, bool) if marked is None else marked
        self.seen = values.clip(-CLIP, CLIP)
        self.seen[self.marked] = np.nan
        if has_gaps(self.seen):
            found = fit_with_gaps(self.seen, tied, nugget, start, near)
        else:
            rows = robust_fit(self.seen, tied, nugget, start)
            found = FilledFit(self.seen, rows, rows.fit, nugget)
        self.filled, self.reweighted, self.fit = found[:3]
        self.lacking, self.imputer, self.weights = found[3:]
        self.shares = observed_shares(values, self.weights)
        self.normal_law = self.fit.law.times(self.reweighted.correction)

    def without(self, marked: BoolArray, near: Fit | None = None) -> Self:
        """Return the fit without these cells, from a law that is `near`, or this one's.

        A start that was found among them may have missed a group, and is found again.
        """
        start = self.reweighted if self.marked.any() else None
        if not near and (self.imputer or is_tall(self.values)):
            law = self.imputer or self.estimate
            near = Fit(law.location, law.scatter)
        return type(self)(self.values, self.tied, self.nugget, marked, start, near)

    @cached_property
    def estimate(self) -> Estimate:
        counts = np.full(len(self.tied), self.reweighted.size)
        return Estimate(self.fit.location, self.fit.scatter, counts)

    @cached_property
    def distances(self) -> FloatArray:
        """The left-out distances, with clipped and marked cells at their full size."""
        fit, changes = self.fit, self.values - self.filled
        rows = np.flatnonzero((np.abs(changes) > 0).any(axis=1))
        if not len(rows):
            return fit.distances
        changes, distances = zero_filled(changes[rows]), fit.distances.copy()
        left_out = (self.filled[rows] - fit.location) * fit.inflations[rows, None]
        added = np.vecdot(changes + 2 * left_out, fit.scatter.solve(changes.T).T)
        distances[rows] += added.clip(0)
        return distances

    @cached_property
    def t_law(self) -> tuple[NullLaw, float]:
        """The law of the distances on unmarked cells, and its chance of heavy tails."""
        distances, law = self.fit.distances, self.normal_law
        if self.seen is not self.filled:
            shares = observed_shares(self.seen, self.weights)
            shares[np.isnan(shares)] = 1.0
            distances = law.as_complete(distances, shares)
        return weigh_tails(distances, self.reweighted.size, law)

    @property
    def law(self) -> NullLaw:
        """The normal law or, if heavy tails are at all likely, one that allows them."""
        return self.t_law[0] if self.t_law[1] > POSSIBLY_HEAVY else self.normal_law

    @cached_property
    def is_normal(self) -> bool:
        """Whether the kept rows bear out the normal law, or one near it."""
        if self.reweighted.forced or self.tied.any():
            return False
        return is_normal(self.seen[self.fit.kept]) and self.t_law[1] < HEAVY

    @property
    def is_clean(self) -> bool:
        """Whether most rows are kept and plainly normal, with next to no far value."""
        most = self.reweighted.size >= 0.8 * len(self.values)
        if not (most and self.is_normal and self.law is self.normal_law):
            return False
        far = np.abs(self.seen[self.fit.kept]) > 3.5
        return np.count_nonzero(far) <= 2 + far.size // 150

    @property
    def credence(self) -> float:
        """The share of its degrees of freedom that the fit counts for, for errors.

        In a short table, a search for a core finds one that is too tight by chance.
        """
        marked = count_by_row(self.marked.T).max()
        return float(max(self.reweighted.size - marked, 1) / len(self.values)) ** 3

    @cached_property
    def separation(self) -> float:
        """The distance of a complete row past which rows lie beyond a gap."""
        sizes = self.distances / self.shares
        return separation(sizes, self.normal_law, len(self.tied), self.is_normal)

    @cached_property
    def near(self) -> BoolArray:
        """The rows that lie neither beyond a gap nor in a separate group."""
        near = self.distances <= self.separation * self.shares
        return near & (self.own_clusters == 0)

    @cached_property
    def group_distance(self) -> float:
        """Rows past this may form a group: under a law, they are discoveries."""
        if not self.is_normal:
            beyond = np.count_nonzero(self.distances > self.separation * self.shares)
            flagged = float(self.normal_law.critical(0.025))
            return self.separation if beyond >= 4 else flagged
        level = self.law.discovery_threshold(self.distances, self.shares, 0.05)
        return float(self.law.critical(level))

    @cached_property
    def clusters(self) -> Clusters:
        fit, scale = self.fit, self.law.scale
        far = ~fit.kept & (self.distances > self.group_distance * self.shares)
        rows = self.filled[far] - fit.location
        slopes = fit.scatter.solve(rows.T).T / scale if len(rows) else rows
        kept = np.sort(fit.distances[fit.kept])
        found = Clusters.of(rows, slopes, kept[len(kept) // 2] / scale, len(far))
        if self.is_normal or self.group_distance == self.separation:
            return found
        return found[found.stand_apart(self.filled - fit.location)]

    def cluster_numbers(self, filled: FloatArray) -> IntArray:
        """Return the separate group, from 1, of far rows as `filled` has them."""
        rows = filled - self.fit.location
        sizes = self.fit.scatter.squared_distances(rows) / self.law.scale
        return self.clusters.numbers(rows, sizes)

    @cached_property
    def own_clusters(self) -> IntArray:
        numbers = np.zeros(len(self.values), np.intp)
        if len(self.clusters.shifts):
            far = self.distances > self.group_distance * self.shares
            numbers[far] = self.cluster_numbers(self.filled[far])
        return numbers
