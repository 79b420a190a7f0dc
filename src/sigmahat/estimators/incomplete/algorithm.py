"""The EM algorithm for a normal or t law, on arrays with empty cells."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sigmahat._support.checks import check_memory, has_gaps
from sigmahat._support.types import FloatArray
from sigmahat.estimators.factor.count import MOST_FACTORS, count_factors
from sigmahat.estimators.incomplete.patterns import summarised
from sigmahat.estimators.incomplete.steps import DenseSteps, FactorSteps
from sigmahat.estimators.incomplete.student import best_df, mean_deviance
from sigmahat.matrix import Dense, Diagonal, LowRankPlus, Scatter
from sigmahat.matrix.gaps import by_blocks
from sigmahat.matrix.moments import effective_size
from sigmahat.matrix.subspace import leading_spectrum

# Tails this heavy bound the pull of a wild row on the first step.
_FIRST_DF = 4.0


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted law. With `df` finite, `scatter` is the t law's scale matrix."""

    location: FloatArray
    scatter: Scatter
    df: float = math.inf
    n_steps: int = 0
    converged: bool = False


def fit_em(
    X: FloatArray,
    weights: FloatArray | None = None,
    *,
    start: Fit | None = None,
    n_factors: int | Literal["auto"] | None = None,
    nugget: FloatArray | float = 0.0,
    df: float | Literal["auto"] = math.inf,
    max_steps: int = 100,
    tol: float = 1e-6,
) -> Fit:
    """Maximise the weighted likelihood of the observed cells. Every column needs one.

    Parameters
    ----------
    weights : ndarray of shape (n,), optional
        Relative, and not negative. Sums of squares are divided by their total.
    start : Fit, optional
        Where to begin; by default at the columns' own means and variances. If it is
        in the factor form and `n_factors` is not None, it sets their number.
    n_factors : int, "auto" or None
        None fits any covariance, as a `Dense`. Otherwise the result is so many
        factors plus a `Diagonal`; "auto" counts those above the noise.
    nugget : float or ndarray of shape (p,)
        A variance that each step adds to the diagonal. A constant column needs one.
    df : float or "auto"
        The degrees of freedom of a t law; infinity is the normal law.
    tol : float
        Stop when a step moves -2 log-likelihood by less than this, per cell. The
        parameters then move by about its square root, in standard deviations.
    """
    n, p = X.shape
    weights = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    if start is None:
        location, variances = column_moments(X, weights)
        scatter: Scatter = Diagonal(variances + nugget)
    else:
        location, scatter = start.location, start.scatter
    nugget = nugget + np.zeros(p)
    steps: DenseSteps | FactorSteps
    if n_factors is None:
        check_memory(160 * p**2, f"EM on {p:,} columns", "Use Auto or IncompletePCA")
        if df == math.inf and has_gaps(X):
            X, weights = summarised(X, weights)
        steps = DenseSteps(X, weights, location, nugget, df == math.inf)
        scatter = Dense(scatter.to_dense())
    else:
        steps = FactorSteps(X, weights, nugget)
        if not isinstance(scatter, LowRankPlus):
            variances = scatter.diagonal()
            scatter = _first_factors(X - location, weights, variances, n_factors)

    sizes = p - np.isnan(X).sum(axis=1) if df != math.inf else np.empty(0, np.intp)

    def advance(fit: Fit) -> tuple[Fit, float]:
        location, scatter, deviance, distances = steps(
            fit.location, fit.scatter, fit.df
        )
        now = best_df(distances, sizes, weights) if df == "auto" else df
        if now < math.inf:
            deviance += mean_deviance(distances, sizes, weights, now)
        return Fit(location, scatter, now), deviance

    first = Fit(location, scatter, _FIRST_DF if df == "auto" else df)
    return _iterate(advance, first, max_steps, tol * p)


def _iterate(
    advance: Callable[[Fit], tuple[Fit, float]], fit: Fit, max_steps: int, tol: float
) -> Fit:
    """Repeat `advance`, which returns the next fit and the deviance of its argument."""
    path, before = [fit], math.inf
    for count in range(1, max_steps + 1):
        leap = _extrapolated(*path) if len(path) == 3 else None
        fit, deviance = advance(leap or path[-1])
        if leap and not deviance < before:
            path = path[-1:]
            continue
        if abs(before - deviance) < tol:
            return replace(fit, n_steps=count, converged=True)
        path, before = [fit] if leap else [*path[-2:], fit], deviance
    return replace(path[-1], n_steps=max_steps)


def _extrapolated(*path: Fit) -> Fit | None:
    """Leap on from three dense fits by SQUAREM (Varadhan and Roland, 2008)."""
    if not isinstance(path[0].scatter, Dense):
        return None
    scales = np.sqrt(path[2].scatter.diagonal())
    units = np.vstack([scales, np.outer(scales, scales)])
    a, b, c = (
        np.vstack([fit.location - path[2].location, fit.scatter.to_dense()]) / units
        for fit in path
    )
    slope, bend = b - a, c - 2 * b + a
    length = np.linalg.norm(slope) / max(float(np.linalg.norm(bend)), 1e-15)
    while length > 1.5:  # a length of 1 leads to the last of the three
        ahead = (a + 2 * length * slope + length**2 * bend) * units
        if (scatter := Dense(ahead[1:])).is_definite():
            return Fit(path[2].location + ahead[0], scatter, path[2].df)
        length /= 2
    return None


def column_moments(X: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each column's weighted mean and variance, over its observed cells."""
    # About one of a column's own values, no offset can swamp its spread.
    origin = X[weights.argmax()].copy()
    for some in X[:100], X:
        origin[np.isnan(origin)] = np.fmax.reduce(some[:, np.isnan(origin)])

    def sums_of(rows: slice) -> list[FloatArray]:
        centred = X[rows] - origin
        empty = np.isnan(centred)
        centred = np.where(empty, 0.0, centred) if empty.any() else centred
        return [weights[rows] @ each for each in (~empty, centred, centred**2)]

    sums = np.add.reduce(by_blocks(sums_of, X))
    shift, squares = sums[1:] / sums[0]
    return origin + shift, (squares - shift**2).clip(0)


def _first_factors(
    centred: FloatArray,
    weights: FloatArray,
    variances: FloatArray,
    n_factors: int | Literal["auto"],
) -> LowRankPlus:
    """Return the principal components of the correlations, with zeros in the gaps."""
    p = len(variances)
    np.copyto(centred, 0.0, where=np.isnan(centred))
    centred *= np.sqrt(weights)[:, None]
    centred /= np.sqrt(np.einsum("ij,ij->j", centred, centred)).clip(1e-150)
    most = MOST_FACTORS if n_factors == "auto" else n_factors
    values, vectors = leading_spectrum(centred, min(most + 1, p))
    if n_factors == "auto":
        n_factors = count_factors(values, effective_size(weights), p)
    loadings = (vectors * np.sqrt(values))[:, : max(1, n_factors)]
    # Too much noise is soon mended, and too little is not.
    noise = (1 - (loadings**2).sum(axis=1)).clip(0.1)
    return LowRankPlus(
        loadings * np.sqrt(variances)[:, None], Diagonal(noise * variances)
    )
