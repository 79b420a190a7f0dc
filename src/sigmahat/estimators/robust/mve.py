"""The minimum volume ellipsoid estimator."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.estimators.robust.batch import Step
from sigmahat.estimators.robust.ellipsoid import Ellipsoid, smallest
from sigmahat.estimators.robust.high_breakdown import (
    HighBreakdownEstimator,
    distances_from,
)
from sigmahat.estimators.robust.pool import explore
from sigmahat.estimators.robust.reweighting import SubsetFit, chi2_quantile, reweight

_FINALISTS, _TRIAL_STEPS, _FINAL_STEPS = 4, 3, 20
# A newly covered row starts with this share of the mean weight.
_ENTRY_WEIGHT = 0.2


class MVE(HighBreakdownEstimator):
    """The minimum volume ellipsoid: the smallest one that holds h of the rows.

    The raw covariance is that ellipsoid's, scaled so that a normal would put h / n
    of its mass inside. It converges only as ``n**(-1/3)``, so prefer `MCD` unless
    the ellipsoid itself is wanted. The final estimate is the consistent covariance
    (divisor count less one) of the rows within the raw 97.5% cut-off, widened by
    ``(1 + 15 / (n - p))**2`` for small samples. Empty cells are refused, and an
    exact fit is reported as by `MCD`. The cost is as for `MCD`.

    Parameters
    ----------
    support_fraction : float from 0.5 to 1, default=None
        h / n, rounded up, but h is never below the default, ``(n + p + 1) // 2``.
    random_state : int, Generator or None, default=0
    n_starts : int, default=None
        About how many random starts to take. None is as for `MCD`.

    Attributes
    ----------
    support_, raw_location_, raw_covariance_, raw_support_, exact_fit_
        As for `MCD`.
    objective_ : float
        The log of the ellipsoid's volume over that of the unit ball.

    References
    ----------
    Rousseeuw and van Zomeren (1990), Journal of the American Statistical
    Association 85(411), 633-639.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((200, 3))
    >>> X[:40] += 10
    >>> int(MVE().fit(X).support_[:40].sum())
    0
    """

    def _search(
        self, X: FloatArray, h: int, rng: np.random.Generator
    ) -> tuple[SubsetFit, float]:
        n, p = X.shape

        def volumes(step: Step) -> FloatArray:
            return step.logdets + p * np.log(step.radii + 1e-30)

        pool, step = explore(X, h, self._count_starts(X), rng, volumes)
        starts = step.members.T[:_FINALISTS] > 0
        trials = [_tighten(pool.X, start, pool.h, _TRIAL_STEPS) for start in starts]
        winner = min(trials, key=_volume).fit
        best = _tighten(X, smallest(winner.squared_distances(X), h), h, _FINAL_STEPS)
        # With every row inside, the quantile would be infinite.
        factor = best.radius / chi2_quantile(p, min(h, n - 0.5) / n)
        raw = SubsetFit(best.fit.location, best.fit.covariance * factor, best.covered)
        return raw, best.log_volume

    def _refit(self, X: FloatArray, raw: SubsetFit) -> SubsetFit:
        widening = (1 + 15 / (len(X) - X.shape[1])) ** 2
        return reweight(X, distances_from(raw, X) / widening)


class _Cover(NamedTuple):
    """A fit, and the squared radius at which it covers h rows."""

    fit: Ellipsoid
    radius: float
    covered: BoolArray
    log_volume: float


def _volume(cover: _Cover) -> float:
    return cover.log_volume


def _tighten(X: FloatArray, start: BoolArray, h: int, n_steps: int) -> _Cover:
    return min(islice(_covers(X, start, h), n_steps), key=_volume)


def _covers(X: FloatArray, start: BoolArray, h: int) -> Iterator[_Cover]:
    """Yield ellipsoids that tend to shrink around the h rows they cover.

    The least ellipsoid around a set is the covariance under weights on its edge,
    which multiplying each weight by the row's leverage finds (Titterington, 1976).
    """
    weights = start.astype(float)
    while True:
        fit = Ellipsoid.of(X, weights)
        distances = fit.squared_distances(X)
        covered = smallest(distances, h)
        inside = np.where(covered, distances, 0.0)
        radius = max(float(inside.max()), 1e-300)
        log_volume = (fit.logdet + X.shape[1] * math.log(radius)) / 2
        yield _Cover(fit, radius, covered, log_volume)
        least = _ENTRY_WEIGHT / h
        weights = np.maximum(weights / weights.sum(), least) * (covered + inside)
