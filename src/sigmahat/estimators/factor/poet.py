"""Principal components plus a thresholded residual."""

from typing import Any

import numpy as np
from sklearn.base import clone

from sigmahat._core.sample import Sample
from sigmahat._support.checks import has_gaps
from sigmahat._support.notes import Note, counted
from sigmahat._support.types import FloatArray
from sigmahat.estimators.factor.latent import split_components
from sigmahat.estimators.factor.model import (
    FactorEstimator,
    numbered_factors,
)
from sigmahat.estimators.sparse.base import ThresholdingEstimator
from sigmahat.estimators.sparse.entries import Components, Observed
from sigmahat.matrix import Estimate, LowRankPlus, Scatter
from sigmahat.matrix.regress import ColumnRegressions


class POET(FactorEstimator, ThresholdingEstimator):
    """A few latent factors, plus the residual covariances that stand out of noise.

    Keeps the pilot's leading principal components and thresholds what they
    leave. Variances are kept. Takes O(n p²) time, and memory only for the data
    and the entries that survive; `scatter_` stays in those parts.

    Parameters
    ----------
    n_factors : int or str, default="auto"
        A count, or how to find one of at most 15: "bai-ng" (which "auto" means),
        "eigenvalue-ratio" or "marchenko-pastur". 0 gives `Thresholded`.
    threshold, rule, scaling, cv
        As in `Thresholded`, so that "auto" is always positive definite. With
        factors, the adaptive rate is sqrt(log(p) / n) + 1 / sqrt(p).
    pilot : covariance estimator, default=None
        Supplies the entries and handles empty cells. None means `Empirical()`;
        `Pairwise("pn")` resists bad cells.
    standardize : bool, default=True
        Take the components of the correlation matrix, so that units never matter.
    n_jobs : int, default=None
        Threads; None uses the cores where that pays.

    Attributes
    ----------
    n_factors_ : int
    loadings_ : ndarray of shape (p, n_factors_)
        In the units of the columns, on uncorrelated factors of variance 1.
    scores_ : ndarray of shape (n, n_factors_)
        The factors in each fitted row, from its observed cells.
    residual_ : Scatter
        The sparse rest; ``residual_.matrix`` is a SciPy CSR array.
    threshold_ : float
    tuning_ : Tuning or None

    References
    ----------
    Fan, Liao and Mincheva (2013), Journal of the Royal Statistical Society B 75,
    603-680.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> common = rng.standard_normal((100, 2)) @ rng.standard_normal((2, 300))
    >>> model = POET().fit(common + rng.standard_normal((100, 300)))
    >>> model.n_factors_, model.loadings_.shape
    (2, (300, 2))
    """

    def __init__(
        self,
        n_factors: int | str = "auto",
        threshold: float | str = "auto",
        rule: str = "soft",
        *,
        scaling: str = "adaptive",
        cv: int | str | list[Any] = 5,
        pilot: Any = None,
        standardize: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.n_factors = n_factors
        self.threshold = threshold
        self.rule = rule
        self.scaling = scaling
        self.cv = cv
        self.pilot = pilot
        self.standardize = standardize
        self.n_jobs = n_jobs

    def _estimate(self, sample: Sample) -> Estimate:
        residual, loadings, scales = self._thresholded(sample)
        count = loadings.shape[1]
        scores = _scores(sample.values - residual.location, loadings, scales)
        loadings = loadings * scales[:, None]
        text = f"Found {counted(count, 'factor')}."
        chosen = isinstance(self.n_factors, str)
        return residual.with_scatter(
            LowRankPlus(loadings, residual.scatter),
            *([Note("n_factors", text, n_factors=count)] if chosen else []),
            **residual.details,
            n_factors=count,
            factor_names=numbered_factors(count),
            factor_covariance=np.eye(count),
            loadings=loadings,
            scores=scores,
            residual=residual.scatter,
        )

    def _components(
        self, scatter: Scatter, n_samples: float, observed: Observed | None
    ) -> Components:
        return split_components(
            scatter, n_samples, self.n_factors, self.scaling, observed
        )

    def _for_folds(self, components: Components) -> "POET":
        return clone(self).set_params(n_factors=components.loadings.shape[1])


def _scores(
    centred: FloatArray, loadings: FloatArray, scales: FloatArray
) -> FloatArray:
    """Regress each row, divided by `scales`, on the loadings of its observed cells."""
    # The loadings of principal components are orthogonal.
    squares = (loadings**2).sum(axis=0)
    if not has_gaps(centred):
        return centred @ (loadings / scales[:, None]) / squares
    # The loadings of one average column keep a row with few cells determined.
    ragged = np.isnan(centred).any(axis=1)
    prior = np.multiply.outer(ragged, np.diag(squares / len(scales)))
    return ColumnRegressions.of((centred / scales).T, loadings).solve(prior)
