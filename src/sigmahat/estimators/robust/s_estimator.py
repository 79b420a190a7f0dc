"""The bisquare S-estimator, and the MM step that makes it efficient."""

import math
import warnings
from collections.abc import Callable

import numpy as np

from sigmahat._kernels.bisquare import solve_limits
from sigmahat._kernels.jit import plain
from sigmahat._support.checks import check_number, check_rows
from sigmahat._support.types import FloatArray, Seed
from sigmahat.estimators.robust.batch import Step
from sigmahat.estimators.robust.bisquare import (
    bisquare_weights,
    limit_for_breakdown,
    limit_for_efficiency,
)
from sigmahat.estimators.robust.ellipsoid import Ellipsoid, lifted
from sigmahat.estimators.robust.high_breakdown import (
    FOR_FEW_ROWS,
    HighBreakdownEstimator,
)
from sigmahat.estimators.robust.pool import Pool, explore, ranked
from sigmahat.estimators.robust.reweighting import SubsetFit
from sigmahat.exceptions import ConvergenceWarning
from sigmahat.matrix.cholesky import Cholesky

# How many starts there are, and how many are left after each reweighting step.
_MOST_STARTS, _ROUNDS = 64, (64, 32, 16, 16, 8, 8, 1)
_MOST_STEPS, _STEPS_PER_CHECK = 2000, 16
_TOLERANCE = 1e-9  # on the largest change of a weight


class SEstimator(HighBreakdownEstimator):
    """The S-estimator with Tukey's bisquare: weights that fall smoothly to zero.

    It is the covariance of least determinant under which the rows' mean bisquare
    loss equals `breakdown` times its maximum. The loss is tuned to make that
    consistent at the normal, as in rrcov, with no further factor. With many
    columns the weights become nearly equal, and moderate outliers keep much of
    theirs. Empty cells are refused, and an exact fit is reported as by `MCD`.
    The cost is as for `MCD`.

    Parameters
    ----------
    breakdown : float in (0, 0.5], default=0.5
        The share of outlying rows to resist. Less is more efficient.
    efficiency : float in (0, 1), default=None
        Adds an MM step, which keeps the determinant and the breakdown point, and
        raises the shape's efficiency at the normal to at least this; 0.95 is usual.
    random_state : int, Generator or None, default=0
    n_starts : int, default=None
        About how many random starts to take. None is as for `MCD`.

    Attributes
    ----------
    support_ : ndarray of bool, shape (n,)
        The rows of positive weight.
    raw_location_, raw_covariance_, raw_support_ : ndarray
        The same before any MM step.
    objective_ : float
        The log-determinant of `raw_covariance_`.
    exact_fit_ : ExactFit or None

    References
    ----------
    Davies (1987), Annals of Statistics 15(3), 1269-1292.
    Tatsuoka and Tyler (2000), Annals of Statistics 28(4), 1219-1243.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((200, 3))
    >>> X[:40] += 10
    >>> int(SEstimator(efficiency=0.95).fit(X).support_[:40].sum())
    0
    """

    def __init__(
        self,
        breakdown: float = 0.5,
        efficiency: float | None = None,
        random_state: Seed = 0,
        *,
        n_starts: int | None = None,
    ) -> None:
        self.breakdown = breakdown
        self.efficiency = efficiency
        self.random_state = random_state
        self.n_starts = n_starts

    def _subset_size(self, X: FloatArray) -> int:
        """Return how many rows on a hyperplane make the estimate singular."""
        good = 1 - check_number("breakdown", self.breakdown, 0, 0.5, ends="(]")
        least = math.floor(X.shape[1] / good) + 1  # any p rows are on a hyperplane
        check_rows(X, least, "At this breakdown point SEstimator", FOR_FEW_ROWS)
        return min(math.floor(good * len(X)) + 1, len(X))

    def _search(
        self, X: FloatArray, h: int, rng: np.random.Generator
    ) -> tuple[SubsetFit, float]:
        (n, p), breakdown = X.shape, float(self.breakdown)
        pool, step = explore(X, max(h, (n + p + 1) // 2), self._count_starts(X), rng)
        start = Ellipsoid.of(pool.X, _best_weights(pool, step, breakdown))
        at_normal = limit_for_breakdown(p, breakdown)
        limits = np.array([at_normal])

        def limit_of(distances: FloatArray, _: float) -> float:
            solve_limits(distances[None], breakdown, limits)
            return float(limits[0])

        raw = _converge(X, start, limit_of, at_normal)
        return raw, Ellipsoid.around(raw.location, raw.covariance).logdet

    def _refit(self, X: FloatArray, raw: SubsetFit) -> SubsetFit:
        if self.efficiency is None:
            return raw
        p = X.shape[1]
        efficiency = check_number("efficiency", self.efficiency, 0, 1, ends="()")
        at_normal = limit_for_efficiency(p, efficiency)
        if at_normal <= limit_for_breakdown(p, float(self.breakdown)):
            return raw
        start = Ellipsoid.around(raw.location, raw.covariance)

        def limit_of(_: FloatArray, logdet: float) -> float:
            return at_normal * math.exp(-logdet / p)

        return _converge(X, start, limit_of, at_normal)


def _best_weights(pool: Pool, step: Step, breakdown: float) -> FloatArray:
    """Reweight ever fewer of the starts, and return the last one's weights."""
    p = pool.X.shape[1]
    # Unlike the MCD's, the minimum may lie near the fit to all the ordinary rows.
    weights = np.column_stack([pool.framed, step.members[:, : _MOST_STARTS - 1]])
    for count in _ROUNDS:
        step = pool.batch.step(plain(weights, np.float32), pool.h)
        limits = 4 * plain(step.radii) + 1e-30
        solve_limits(plain(step.distances.T), breakdown, limits)
        best = ranked(step.logdets + p * np.log(limits))[:count]
        weights = bisquare_weights(step.distances.take(best, axis=1), limits[best])
    return weights[:, 0]


def _converge(
    X: FloatArray,
    start: Ellipsoid,
    limit_of: Callable[[FloatArray, float], float],
    at_normal: float,
) -> SubsetFit:
    """Alternate weights and fit; scale the result so that its limit is `at_normal`.

    `limit_of` takes the distances, and the log-determinant less that of the start.
    """
    # On nearly collinear columns, rounding in the moments would keep weights moving.
    white = lifted(X, start.origin) @ start.whitener.T
    distances = start.squared_distances(X)
    weights = bisquare_weights(distances, limit_of(distances, 0.0))
    for count in range(1, _MOST_STEPS):
        fit = Ellipsoid.of(white, weights)
        distances = fit.squared_distances(white)
        limit = limit_of(distances, fit.logdet)
        used, weights = weights, bisquare_weights(distances, limit)
        if np.abs(weights - used).max() < _TOLERANCE:
            break
        if count % _STEPS_PER_CHECK == 0 and _is_flat(X, used):
            break
    else:
        warnings.warn(
            f"SEstimator's weights had not settled after {_MOST_STEPS} steps. Nearly "
            "enough rows for an exact fit may lie on a hyperplane: try MCD.",
            ConvergenceWarning,
            stacklevel=2,
        )
    fit = Ellipsoid.of(X, used)
    return SubsetFit(fit.location, fit.covariance * (limit / at_normal), weights > 0)


def _is_flat(X: FloatArray, weights: FloatArray) -> bool:
    return Cholesky.attempt(Ellipsoid.of(X, weights).covariance) is None
