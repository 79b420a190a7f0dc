"""A fit weighted by the covariance of residuals, and its held-out variances."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sigmahat._core.base import estimate_with
from sigmahat._core.folds import Split, interleaved_folds
from sigmahat._core.table import check_fixed_columns
from sigmahat._support.checks import check_observed, within
from sigmahat._support.notes import Note
from sigmahat._support.parallel import parallel_map
from sigmahat._support.types import FloatArray
from sigmahat.estimators.given import fit_seconds, is_given, read_covariance
from sigmahat.estimators.pilot import Empirical
from sigmahat.exceptions import SingularError
from sigmahat.matrix import Dense, Estimate, Gram, Scatter
from sigmahat.matrix.cholesky import USE_A_REGULARISER, Cholesky
from sigmahat.regression.designs import Design, Separate, weighted

_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Step:
    """A weighted fit, with the covariance and the normal matrix behind it."""

    coefficients: FloatArray
    residuals: FloatArray
    scatter: Scatter
    factor: Cholesky
    details: Mapping[str, Any]
    notes: tuple[Note, ...]

    @classmethod
    def after(
        cls, design: Design, start: FloatArray, residuals: FloatArray, estimator: Any
    ) -> Self:
        """Refit, weighted by the covariance of the `residuals` from `start`."""
        p = residuals.shape[1]
        details: Mapping[str, Any] = {}
        if is_given(estimator):
            scatter, _, notes = read_covariance(estimator, design.system.labels, p)
        else:
            check_fixed_columns(estimator, design.system.labels)
            check_observed(residuals)
            estimate = estimate_with(estimator, _unbiased(design, residuals))
            scatter = _error_covariance(design, estimator, estimate)
            notes, details = estimate.notes, estimate.details
        factor = _factorise(design, scatter)
        score = design.total_score(weighted(scatter, residuals))
        coefficients = start + factor.solve(score)
        return cls(
            coefficients,
            design.residuals(coefficients),
            scatter,
            factor,
            details,
            notes,
        )


def _unbiased(design: Design, residuals: FloatArray) -> FloatArray:
    """Scale residuals up, so that their sample variances are unbiased."""
    counts = design.system.counts
    return residuals * np.sqrt((counts - 1) / (counts - design.spent))


def _error_covariance(design: Design, estimator: Any, estimate: Estimate) -> Scatter:
    """Return the scatter, or Zellner's sample covariance, which is taken about zero.

    An equation without a constant leaves residuals with a mean. A regulariser is not
    given it back, as that would undo its shrinkage in one direction.
    """
    if not (isinstance(design, Separate) and isinstance(estimator, Empirical)):
        return estimate.scatter
    counts, root = estimate.counts, estimate.scatter.root()
    means = estimate.location * np.sqrt(counts / (counts - estimator.ddof))
    if root is None:
        return Dense(estimate.scatter.to_dense() + np.outer(means, means))
    return Gram(root + means / np.sqrt(len(root)))


def _factorise(design: Design, scatter: Scatter) -> Cholesky:
    factor = Cholesky.attempt(design.normal(scatter))
    if factor is None:
        raise SingularError(
            "The weighted regressors are collinear, since the errors nearly are. "
            f"Drop redundant equations, or {USE_A_REGULARISER}."
        )
    return factor


def held_out_variances(
    design: Design, residuals: FloatArray, estimator: Any
) -> FloatArray:
    """Sum each period's squared effect, under weights that were fitted without it."""
    n, p = residuals.shape
    folds = interleaved_folds(n, _FOLDS)
    shared = design, residuals, estimator
    seconds = _FOLDS * fit_seconds(n, p)
    parts = parallel_map(_fold_variances, folds, *shared, n_jobs=None, seconds=seconds)
    return np.sum(parts, axis=0)


def _fold_variances(
    design: Design, residuals: FloatArray, estimator: Any, split: Split
) -> FloatArray:
    n, (training, held_out) = len(residuals), split
    context = (
        f"The standard errors failed to refit on {len(training)} of {n} periods; "
        "method='two_step' needs no refit."
    )
    with within(training, None, context):
        estimate = estimate_with(estimator, _unbiased(design, residuals)[training])
        scatter = _error_covariance(design, estimator, estimate)
        factor = _factorise(design, scatter)
    # A fit without the period would leave a residual larger by its mean leverage.
    left = residuals[held_out] / (1 - design.spent / design.system.counts)
    scores = design.scores(weighted(scatter, left), held_out)
    return (factor.solve(scores.T) ** 2).sum(axis=1)
