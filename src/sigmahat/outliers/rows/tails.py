"""Do the data bear out the normal law? If not, the rows' own tail takes its place."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import betaln, fdtri, zeta

from sigmahat._kernels.margins import anderson_darling
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.matrix.gaps import by_columns
from sigmahat.outliers.conformal import Conformal
from sigmahat.outliers.laws import NullLaw
from sigmahat.outliers.margins import sorted_columns

# A test on more rows than this would find fault with any real column.
TESTED_ROWS = 1000
# At the first chance of heavy tails a law allows for them; at the second, none is used.
POSSIBLY_HEAVY, HEAVY = 0.15, 0.75
# The prior chances of the laws that are weighed: the normal one, then ever heavier t's.
_PRIOR = np.array([0.6, 0.03, 0.02, 0.03, 0.1, 0.12, 0.08, 0.02])[:, None]


def non_normal_columns(Z: FloatArray, level: float) -> BoolArray:
    """Test each column by Anderson and Darling's statistic, at this level."""
    statistics, Z = np.empty(Z.shape[1]), Z[:: 1 + len(Z) // TESTED_ROWS]
    by_columns(lambda j: anderson_darling(sorted_columns(Z[:, j]), statistics[j]), Z)
    # D'Agostino and Stephens (1986), table 4.9, less its small quadratic term.
    return statistics > (1.2937 - math.log(level)) / 5.709


def is_normal(Z: FloatArray) -> bool:
    """Tell whether rows in robust units look normal in every column.

    They are clipped, since a stray cell says nothing of the law.
    """
    return not non_normal_columns(Z.clip(-3.5, 3.5), 0.01 / Z.shape[1]).any()


def weigh_tails(
    squares: FloatArray, n_ordinary: int, normal: NullLaw, points: int = 500
) -> tuple[NullLaw, float]:
    """Return the posterior mean F law of some squares, and the chance of heavy tails.

    Each square is from an F law or is an outlier's, so far ones speak for a heavy tail
    only if they lie where one would put them. A table holds next to no outliers, or
    all but its `n_ordinary` smallest. So many evenly spaced `points` stand for all.
    """
    df, unit, n = normal.df, normal.scale * normal.df, min(len(squares), points)
    ranks = ((np.arange(n) + 0.5) * (len(squares) / n)).astype(np.intp)
    ratios = np.sort(squares)[ranks] / unit + 1e-9
    logs, kept = np.log(ratios), max(1, round(n_ordinary * n / len(squares)))

    # With many columns, even a slight change of scale from row to row shows.
    slight = max(30, 2 * min(df, n_ordinary))
    grid = np.array([np.inf, slight, math.sqrt(30 * slight), 30, 12, 6, 4, 2.5])
    nus = 1 / (1 / normal.nu + 1 / grid[:, None])
    variances = zeta(2, df / 2) + zeta(2, nus / 2)  # of the log of an F variable
    # The ordinary ones may already vary as normal ones do, and as no t's do.
    inner = np.log(ratios[:kept] + 1e-3 / df)
    inner -= inner.sum() / kept
    error = math.sqrt((2 + 8 / df) / kept)
    most = min(variances[:2, 0] * [1 + error / 2, 1 - 2 * error])
    if df > 1 and inner @ inner < kept * most:
        return normal, 0.0

    errors = np.sqrt(variances / n)
    # Scales are tried in standard errors from the one that fits the median.
    log_scales = np.log(ratios[kept // 2] / fdtri(df, nus, 0.5))
    log_scales = log_scales + errors * np.array([-2, -0.7, 0.6, 1.9, 3.2])
    odds = (df / nus * np.exp(-log_scales))[..., None] * ratios
    densities = np.exp(
        df / 2 * np.log(odds)
        - ((df + nus) / 2)[..., None] * np.log1p(odds)
        - betaln(df / 2, nus / 2)[..., None]
    )
    outlying = _outliers_density(logs, logs[kept:]) * (logs > logs[kept // 2]) + 1e-300
    few, many = (
        np.log(densities + share / (1 - share) * outlying).sum(axis=-1)
        + (n * math.log1p(-share) + math.log(prior))
        for share, prior in [(0.002, 0.6), (max(n - kept, 1) / n, 0.4)]
    )
    likelihoods = np.logaddexp(few, many)
    weights = np.exp(likelihoods - likelihoods.max()) * errors * _PRIOR
    # In a short table the prior decides, and would blunt the test of normal rows.
    weights[1:] *= min(1, len(squares) / 100)
    weights /= weights.sum()
    # The normal law's own scale is better than any on the grid.
    scale = normal.scale * math.exp(np.vdot(weights[1:], log_scales[1:]))
    law = NullLaw(scale, df, 1 / float((weights / nus).sum()))
    return law, float(weights[1:].sum())


def _outliers_density(logs: FloatArray, far: FloatArray) -> FloatArray | float:
    """Return the density of outliers' logs: flat over five units, or a group's."""
    if len(far) < 3:
        return 0.2
    squares = (logs - far.sum() / len(far)) ** 2
    variance = (squares[-len(far) :].sum() + 0.5) / len(far)
    group = np.exp(squares / (-2 * variance)) / math.sqrt(2 * math.pi * variance)
    return (0.2 + group) / 2


def with_own_tail(law: NullLaw, distances: FloatArray) -> NullLaw:
    """Return the law, overruled where these distances have a longer tail.

    Ranks alone would let outliers in the top 5% hide each other. So a Pareto tail may
    lower the p-values there, with Hill's index from the rest of the top 30%. Its
    chances are doubled, as the smaller of two p-values must be.
    """
    ranks, logs = Conformal.of(distances), np.log(np.maximum(distances, 1e-300))
    top, lower = np.log(ranks.critical([0.05, 0.3]))
    count = max(1, int(np.count_nonzero((logs > lower) & (logs < top))))
    index = max(float((logs.clip(lower, top) - lower).sum()) / count, 1e-3)
    knots = np.union1d(ranks.log_distances, top)
    pvalues = np.log(ranks.pvalues(np.exp(knots)))
    pareto = np.where(knots > top, math.log(2 * 0.05) - (knots - top) / index, 0.0)
    tail = Conformal(knots, np.minimum(pvalues, pareto), min(index, ranks.index))
    return replace(law, tail=tail)
