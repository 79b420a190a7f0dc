"""The two passes of a pricing test: loadings, then a regression for each period."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sigmahat._core.base import estimate_with
from sigmahat._data.columns import only, usable_columns
from sigmahat._support.checks import within
from sigmahat._support.notes import Note
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.estimators.factor.incomplete_pca import IncompletePCA
from sigmahat.exceptions import SingularError
from sigmahat.matrix.cholesky import LEAST_PIVOT
from sigmahat.matrix.regress import observed_cross_products

_CLEAR = 1.1  # times the edge of the noise, which itself varies by a few percent
_TOO_MANY = (
    "The loadings are zero or collinear: the returns have fewer distinct factors than "
    "were asked for. Ask for fewer."
)


@dataclass(frozen=True, eq=False)
class FactorPanel:
    """The assets that have loadings, with what the first step found about them."""

    assets: IntArray
    returns: FloatArray  # 0 where not listed
    listed: BoolArray
    regressors: FloatArray  # a constant, then the loadings
    scores: FloatArray
    noise: FloatArray
    loading_errors: FloatArray  # each asset's covariance of its estimated loadings
    pulls: FloatArray  # their covariance with a period's residual, per unit of score
    n_distinct: int
    notes: tuple[Note, ...]


def first_step(X: FloatArray, k: int, alpha: float) -> FactorPanel:
    """Fit k factors, and find how far each asset's loadings may be off."""
    assets = np.flatnonzero(usable_columns(X, 2))
    with within(None, assets):
        fit = estimate_with(IncompletePCA(k, alpha), only(X, assets))
    scores, loadings = fit.details["scores"], fit.details["loadings"]
    fitted = ~np.isnan(loadings[:, 0])
    shares = np.nanmean((loadings.T / fit.details["scale"]) ** 2, axis=1)
    if shares.min() < LEAST_PIVOT:
        raise SingularError(_TOO_MANY)
    assets, noise = assets[fitted], fit.details["noise_variance"][fitted]
    X = only(X, assets)
    listed = ~np.isnan(X) & ~np.isnan(scores[:, :1])
    design = np.column_stack([np.ones(len(X)), np.nan_to_num(scores)])
    normal = observed_cross_products(design, listed.T)
    # The penalty that IncompletePCA puts on the loadings of scores with unit variance.
    ridge = np.diag([0, *(alpha / np.sqrt(shares))])
    errors, pulls = (
        noise[:, None, None] * np.linalg.pinv(each, hermitian=True)[:, 1:, 1:]
        for each in (normal, normal + ridge)
    )
    loadings = loadings[fitted]
    notes = tuple(note for note in fit.notes if note.kind == "convergence")
    q = _count_distinct(loadings, errors, len(X))
    if q < k:
        # The other loadings are all error, so correcting for it would leave nothing.
        errors[:, q:] = errors[:, :, q:] = pulls[:, q:] = pulls[:, :, q:] = 0
        text = (
            f"Tested the first {q} of the {k} factors: the rest are no stronger than "
            "noise, and their premia mean nothing."
        )
        notes += (Note("noise_factors", text),)
    return FactorPanel(
        assets,
        np.where(listed, X, 0),
        listed,
        np.column_stack([np.ones(len(assets)), loadings]),
        design[:, 1:],
        noise,
        errors,
        pulls,
        q,
        notes,
    )


def _count_distinct(loadings: FloatArray, errors: FloatArray, n: int) -> int:
    """Count the factors up to the last that stands clear of the noise; at least 1."""
    # Summed over p assets, the squared t-ratios of a factor that is fitted to noise
    # reach the top of Marchenko and Pastur's law.
    strengths = (loadings**2 / errors.diagonal(axis1=1, axis2=2)).sum(axis=0)
    edge = (np.sqrt(n) + np.sqrt(len(loadings))) ** 2
    return 1 + int(np.flatnonzero(strengths > _CLEAR * edge).max(initial=0))


class CrossSections(NamedTuple):
    """What the regressions of each period on the loadings found."""

    slopes: FloatArray  # by least squares, a row for each period
    pvalues: FloatArray
    premia: FloatArray
    spread: FloatArray  # the covariance of one period's part in the premia
    noise: FloatArray  # the variance that residuals alone give a period's slopes
    notes: tuple[Note, ...]


def second_step(panel: FactorPanel, periods: IntArray) -> CrossSections:
    """Regress the returns of each of these periods on the loadings."""
    X, listed, Z = panel.returns[periods], panel.listed[periods], panel.regressors
    plain, moments = observed_cross_products(Z, listed), (X @ Z)[:, :, None]
    if not _definite(plain, plain):
        raise SingularError(_TOO_MANY)
    counts, k = listed.sum(axis=1), Z.shape[1] - 1
    slopes: Any = np.linalg.solve(plain, moments)[:, :, 0]
    residual = (listed * (X - slopes @ Z.T) ** 2).sum(axis=1)
    total = (listed * (X - (X.sum(axis=1) / counts)[:, None]) ** 2).sum(axis=1)
    # On a day when nothing trades there is nothing to explain.
    left = np.divide(residual, total, out=np.ones(len(X)), where=total > residual)
    pvalues = special.betainc((counts - k - 1) / 2, k / 2, left)

    corrected, notes = plain.copy(), []
    corrected[:, 1:, 1:] -= np.tensordot(listed, panel.loading_errors, axes=1)
    if not _definite(corrected, plain):
        corrected = plain
        notes.append(
            Note(
                "uncorrected",
                "In some periods the noise in the loadings exceeds their spread, so "
                "the premia are plain Fama-MacBeth estimates: they lean towards 0 and "
                "the intercept away from it. Fewer factors may cure this.",
            )
        )
    inverses = np.linalg.inv(corrected)
    noise = inverses @ observed_cross_products(Z, listed * panel.noise) @ inverses
    premia = (inverses @ moments)[:, :, 0].mean(axis=0)
    moments[:, 1:, 0] -= _own_noise(panel, periods)
    parts = (inverses @ moments)[:, :, 0]
    spread = np.cov(parts.T)
    variances = noise.mean(axis=0).diagonal()
    return CrossSections(slopes, pvalues, premia, spread, variances, tuple(notes))


def _own_noise(panel: FactorPanel, periods: IntArray) -> FloatArray:
    """Return the expected product of each period's residuals with the loadings.

    The loadings were fitted to those residuals, so the product follows the period's
    scores. It cancels from an asset's sum over periods, and so is no part of the
    error in the premia; left in, it would pass for movement of the factors.
    """
    listed, pulls = panel.listed[periods], panel.pulls
    usual = panel.listed.T @ panel.scores / panel.listed.sum(axis=0)[:, None]
    moved = np.tensordot(listed, pulls, axes=1) @ panel.scores[periods, :, None]
    return moved[:, :, 0] - listed @ np.einsum("jab,jb->ja", pulls, usual)


def _definite(matrices: FloatArray, scale: FloatArray) -> bool:
    try:
        pivots = np.linalg.cholesky(matrices).diagonal(axis1=1, axis2=2) ** 2
    except np.linalg.LinAlgError:
        return False
    return bool((pivots > LEAST_PIVOT * scale.diagonal(axis1=1, axis2=2)).all())
