"""Descent from a subset to a local minimum of the covariance determinant."""

import math

import numpy as np

from sigmahat._kernels.exchange import descend
from sigmahat._kernels.jit import plain
from sigmahat._types import BoolArray, FloatArray
from sigmahat.robust.ellipsoid import Ellipsoid, smallest

# Up to here a kernel does the whole descent; beyond, BLAS makes the full passes.
_KERNEL_ROWS = 1000
_LEAST_BAND = 100
_MOST_PASSES = 200


def concentrate(
    X: FloatArray, starts: BoolArray, *, exchange: bool = True
) -> tuple[BoolArray, FloatArray]:
    """Descend from each mask in `starts`; return the subsets and log-determinants.

    A concentration step replaces a subset by as many rows nearest to its fit,
    which cannot raise the determinant (Rousseeuw and Van Driessen, 1999). Where
    such steps stall, swapping one row for another often still lowers it.
    """
    if len(X) <= _KERNEL_ROWS:
        points = Ellipsoid.of(X, starts[0]).lifted(X).T
        subsets, logdets = _in_kernel(points, starts, len(X), exchange)
        return subsets, logdets - len(points) * math.log(starts[0].sum())
    ends = [_in_passes(X, start, None, exchange) for start in starts]
    return np.array([end[0] for end in ends]), np.array([end[1] for end in ends])


def _in_kernel(
    points: FloatArray, starts: BoolArray, n_free: int, exchange: bool
) -> tuple[BoolArray, FloatArray]:
    points, subsets = plain(points), starts.copy()
    scratch = np.empty_like(points), *np.empty((2, points.shape[1]))
    logdets = [descend(points, each, n_free, exchange, *scratch) for each in subsets]
    return subsets, np.array(logdets)


def _in_passes(
    X: FloatArray, subset: BoolArray, core: Ellipsoid | None, exchange: bool
) -> tuple[BoolArray, float]:
    """Descend over the rows of X, with those of `core` held in the fit."""

    def fit_with_core(rows: BoolArray) -> Ellipsoid:
        return Ellipsoid.of(X, rows) if core is None else core.plus(X, rows)

    h, width = np.count_nonzero(subset), max(_LEAST_BAND, len(X) // 16)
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
            subset[band] = _in_band(edge, subset[band], fixed)
            fit, settled = fixed.plus(edge, subset[band]), True
        else:
            fit = fit_with_core(subset)
        if not fit.logdet < before:
            break
    return subset, fit.logdet


def _in_band(X: FloatArray, subset: BoolArray, core: Ellipsoid) -> BoolArray:
    if len(X) > _KERNEL_ROWS:
        return _in_passes(X, subset, core, True)[0]
    # The columns of the core's root have its moments, and so can stand in for it.
    points = np.hstack([core.lifted(X).T, core.root])
    start = np.append(subset, np.ones(len(points), bool))
    return _in_kernel(points, start[None], len(X), True)[0][0, : len(X)]
