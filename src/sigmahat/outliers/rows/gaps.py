"""A robust fit to rows with empty cells, by a few steps of EM."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.estimators.incomplete.algorithm import Fit, fit_em
from sigmahat.matrix import Estimate
from sigmahat.matrix.conditional import Conditional, expect
from sigmahat.outliers.laws import NullLaw
from sigmahat.outliers.rows.fit import RowFit, classical_fit, is_tall, ridge_fit
from sigmahat.outliers.rows.reweighting import Reweighted, robust_fit

# With a smaller share observed, the draws' ridge upsets the level in a ragged panel.
_NEARLY_ALL = 0.9


class FilledFit(NamedTuple):
    """A table completed by conditional means, and the fit to it.

    Attributes
    ----------
    filled : ndarray of shape (m, p)
    reweighted : Reweighted
        The choice of rows.
    fit : RowFit
    lacking : ndarray of shape (p,) or (p, p)
        The nugget, plus the covariance that the fills lack.
    imputer : Estimate or None
        The factor model that completes a wide table. In a tall one, `fit` does.
    weights : ndarray of shape (p,), or None
        Each column's share of a complete row's distance. None means equal shares.
    """

    filled: FloatArray
    reweighted: Reweighted
    fit: RowFit
    lacking: FloatArray
    imputer: Estimate | None = None
    weights: FloatArray | None = None


def fit_with_gaps(
    Z: FloatArray,
    tied: BoolArray,
    nugget: FloatArray,
    start: Reweighted | None,
    near: Fit | None,
) -> FilledFit:
    """Choose the ordinary rows, and fit them with their gaps filled in.

    A like table may give a `start` for the rows, and a law that is `near` this one's.
    """
    # Rows are chosen with random draws in their gaps, so that they all look alike.
    every = np.ones(len(Z), bool)
    law = near or rough_law(Z, every, nugget)
    filled = _filled(Z, every, law, seed=0)
    found = robust_fit(filled.draws, tied, nugget, start)
    kept = found.fit.kept
    observed, tall = ~np.isnan(Z[kept]), is_tall(Z)
    share = max(observed.mean(), 1 / Z.shape[1])
    # A ridge hardly feels how a few gaps are filled: what suits the draws will do.
    lightly = not tall and share > _NEARLY_ALL
    if not (lightly if near else kept.all()):
        law = rough_law(Z, kept, nugget, law)
        filled = _filled(Z, kept, law)
    lacking = filled.covariance + (np.diag(nugget) if tall else nugget)
    if tall:
        fit = classical_fit(filled.values, kept, lacking, share)
        return FilledFit(filled.values, found, fit, lacking)
    fit = ridge_fit(filled.values, kept, lacking, share, found.fit.ridge * lightly)
    weights = _shares_of_distance(observed, fit.distances[kept])
    # A fitted row had a part in the others' fills, and was measured to lie this much
    # nearer for it than a new one.
    leak = np.full(len(weights), 1 + 0.1 * (1 - observed.mean()))
    wider = _widened(fit.law, fit.distances[kept], observed @ weights)
    fit = replace(fit, law=wider, scatter=fit.scatter.scaled(leak**0.5))
    imputer = Estimate(law.location, law.scatter, observed.sum(axis=0))
    return FilledFit(filled.values, found, fit, lacking, imputer, weights)


def _filled(
    Z: FloatArray, rows: BoolArray, law: Fit, seed: int | None = None
) -> Conditional:
    weights = rows / np.count_nonzero(rows)
    return expect(Z, law.location, law.scatter, weights, distances=False, seed=seed)


def rough_law(
    Z: FloatArray, rows: BoolArray, nugget: FloatArray, start: Fit | None = None
) -> Fit:
    """Take a few steps on these rows: any covariance if tall, and else factors."""
    empty, tall = np.isnan(Z), is_tall(Z)
    if (unseen := empty.all(axis=0)).any():
        Z = np.where(unseen, 0.0, Z)
    # A column with few values for its regression on the others would be fitted exactly.
    counts = rows @ (1.0 - empty)
    nugget = nugget + (1 - counts / (3 * Z.shape[1] if tall else 6)).clip(0)
    return fit_em(
        Z,
        np.where(rows, 1.0, 1e-6),  # a column's only values may be in the other rows
        start=start,
        n_factors=None if tall else "auto",
        nugget=nugget + 1e-10,
        max_steps=10 if tall else 2,
        tol=1e-2,
    )


def _shares_of_distance(observed: BoolArray, distances: FloatArray) -> FloatArray:
    """Fit the log of each column's share as a line in that of its number of values.

    A ridge knows less of a column with few values, whose cells then add more or less
    to a distance than the others. In a ragged panel that would bias whole periods.
    """
    lacking = -np.log(observed.mean(axis=0).clip(0.02))
    lacking -= lacking.mean()
    counts = observed.sum(axis=1).clip(1)
    excess, logs = observed @ lacking / counts, np.log(distances / counts + 1e-12)
    excess -= excess.mean()
    # The prior that the slope is within about 1 holds it where all rows are alike.
    slope = excess @ logs / (excess @ excess + logs.var() + 1e-12)
    weights = np.exp(np.clip(slope, -2, 2) * lacking)
    return weights * observed.mean() / (observed @ weights).mean()


def _widened(law: NullLaw, distances: FloatArray, shares: FloatArray) -> NullLaw:
    """Return the law, with the spread that gaps were seen to add to the distances."""
    shares = shares.clip(1e-9)
    variances = (distances / shares / law.mean - 1) ** 2
    excess = float(np.mean(variances - 2 / (law.df * shares)))
    nu = min(law.nu, 4 + 2 / max(excess, 1e-9))
    return replace(law, scale=law.mean * (nu - 2) / (nu * law.df), nu=nu)
