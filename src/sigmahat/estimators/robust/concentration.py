"""Descent from a subset to a local minimum of the covariance determinant."""

import numpy as np

from sigmahat._kernels.exchange import descend
from sigmahat._kernels.jit import plain
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.estimators.robust.ellipsoid import Ellipsoid, lifted, smallest
from sigmahat.scale.columns import median_and_mad

_LEAST_BAND = 100
_MOST_PASSES = 200


def concentrate(
    X: FloatArray, starts: BoolArray, *, exchange: bool = True, ridge: float = 0.0
) -> tuple[BoolArray, FloatArray]:
    """Descend from each mask; return the subsets and scores that rank them.

    A concentration step replaces a subset by as many rows nearest to its fit,
    which cannot raise the determinant (Rousseeuw and Van Driessen, 1999). Where
    such steps stall, swapping one row for another often still lowers it. `ridge` is
    added to the diagonal of each subset's sums of squares.
    """
    core = None
    if ridge:
        core = Ellipsoid(median_and_mad(X)[0], np.diag([0.0] + [ridge] * X.shape[1]))
    return _descend(X, starts, core, exchange)


def _descend(
    X: FloatArray, starts: BoolArray, core: Ellipsoid | None, exchange: bool
) -> tuple[BoolArray, FloatArray]:
    """Descend over the rows of X, with those of `core` held in every fit."""
    # On more rows, full passes by BLAS and then a band by the kernel are faster.
    if len(X) <= 2 * _LEAST_BAND or (len(X) <= 1000 and X.size <= 20_000):
        return _in_kernel(X, starts, core, exchange)
    ends = [_in_passes(X, start, core, exchange) for start in starts]
    return np.array([end[0] for end in ends]), np.array([end[1] for end in ends])


def _in_kernel(
    X: FloatArray, starts: BoolArray, core: Ellipsoid | None, exchange: bool
) -> tuple[BoolArray, FloatArray]:
    if core is None:
        points = lifted(X, median_and_mad(X)[0]).T
    else:
        # The columns of the core's root have its moments, so can stand in for it.
        points = np.hstack([lifted(X, core.origin).T, core.root])
    points, n = plain(points), len(X)
    subsets = np.ones((len(starts), points.shape[1]), bool)
    subsets[:, :n] = starts
    scratch = np.empty_like(points), *np.empty((2, points.shape[1]))
    logdets = [descend(points, each, n, exchange, *scratch) for each in subsets]
    return subsets[:, :n], np.array(logdets)


def _in_passes(
    X: FloatArray, subset: BoolArray, core: Ellipsoid | None, exchange: bool
) -> tuple[BoolArray, float]:
    def fit_with_core(rows: BoolArray) -> Ellipsoid:
        return Ellipsoid.of(X, rows) if core is None else core.plus(X, rows)

    h, width = int(np.count_nonzero(subset)), max(_LEAST_BAND, len(X) // 16)
    fit, settled = fit_with_core(subset), not exchange
    for _ in range(_MOST_PASSES):
        distances = fit.squared_distances(X)
        nearest = smallest(distances, h)
        moved = np.count_nonzero(nearest > subset)
        if settled and not moved:
            break
        before, subset = fit.logdet, nearest
        if exchange and moved < width:
            # Only rows near the edge will still move, so solve for them alone.
            inner = smallest(distances, h - width)
            band = np.flatnonzero(smallest(distances, min(h + width, len(X))) > inner)
            fixed, edge = fit_with_core(inner), X.take(band, axis=0)
            subset[band] = _descend(edge, subset[None, band], fixed, True)[0][0]
            fit, settled = fixed.plus(edge, subset[band]), True
        else:
            fit = fit_with_core(subset)
        if not fit.logdet < before:
            break
    return subset, fit.logdet
