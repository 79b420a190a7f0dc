"""The blend of the two parts, weighted by how well they predict held-out rows."""

import numpy as np

from sigmahat._base import CovarianceEstimator
from sigmahat._checks import check_varying
from sigmahat._tuning import Fold, cross_validate
from sigmahat._types import FloatArray, IntArray
from sigmahat.auto.filling import fill
from sigmahat.auto.parts import decompose, mix
from sigmahat.matrix import Dense, Estimate, Scatter
from sigmahat.matrix.estimate import count_observed
from sigmahat.notes import Note, counted

_WEIGHTS = np.linspace(0, 1, 5)
_FOLDS = 5
_TAIL_DOF = 10
_LEAST_ROWS_TO_TUNE = 10
# A large table tells the weights apart in fewer folds: as many as fit in this time,
# which is guessed from the shape, so that every machine gives the same answer.
_TUNING_SECONDS = 0.04
# A likelihood needs a dense factor, so a wider table is scored on so many columns.
_MOST_SCORED, _NEIGHBOURHOOD = 1000, 5


class Blend(CovarianceEstimator):
    """`Auto` without its cleaning. `weight` is the sparse part's; None tunes it."""

    _min_rows = 3

    def __init__(self, weight: float | None = None, n_jobs: int | None = None) -> None:
        self.weight = weight
        self.n_jobs = n_jobs

    def _estimate(self, X: FloatArray) -> Estimate:
        check_varying(np.fmax.reduce(X) - np.fmin.reduce(X))
        filled = fill(X)
        weight = self.weight
        if weight is None:
            weight = _tune(filled.values, self.n_jobs)
        parts = decompose(filled.values)
        scatter, count = parts.spectral(), parts.distinct_factors()
        text = "Shrank each eigenvalue to the variance that left-out rows show along it"
        if weight > 0:
            sparse, threshold = parts.sparse_factor(self.n_jobs)
            scatter = mix(scatter, sparse, weight)
            text += (
                f", and gave {weight:.0%} of the weight, by cross-validation, to a "
                f"model of {counted(count, 'factor')} that ignores other correlations "
                f"below {threshold:.2g}"
            )
        if filled.lacking is not None:
            scatter = Dense(scatter.to_dense() + filled.lacking)
        note = Note("blend", f"{text}.", weight=weight, n_factors=count)
        weights = {"spectral": round(1 - weight, 2), "sparse_factor": weight}
        details = {"n_factors": count, "weights": weights}
        counts, notes = count_observed(X), (*filled.notes, note)
        return Estimate(parts.location, scatter, counts, notes, details)


def _tune(X: FloatArray, n_jobs: int | None) -> float:
    """Return the sparse part's weight, in whole percent."""
    n, p = X.shape
    if n < _LEAST_ROWS_TO_TUNE or p == 1:
        return 0.0
    seconds = 4e-10 * n * p * (p + 100)
    folds = int(np.clip(_TUNING_SECONDS / seconds, 1, _FOLDS))
    scores = cross_validate(
        _deviances,
        _WEIGHTS,
        X,
        n_jobs,
        n_folds=_FOLDS,
        most_folds=folds,
        n_jobs=1,
        seconds=seconds,
    ).scores
    # In a small table the winner is partly luck, so the candidates are averaged
    # by their likelihoods.
    odds = np.exp((scores.min() - scores) * n * folds / _FOLDS / 2)
    return round(float(odds @ _WEIGHTS / odds.sum()), 2)


def _deviances(n_jobs: int | None, weights: FloatArray, fold: Fold) -> FloatArray:
    """Return the mean deviance of the held-out rows at each weight."""
    parts = decompose(fold.training)
    spectral, sparse = parts.spectral(), parts.sparse_factor(n_jobs)[0]
    wide = sparse.size > _MOST_SCORED
    scored = _neighbours(sparse.residual) if wide else slice(None)
    centred = (fold.held_out - parts.location)[:, scored]
    first = spectral.block(scored, scored)
    difference = sparse.block(scored, scored) - first
    blends = (Dense(first + weight * difference) for weight in weights)
    return np.array([_deviance(blend, centred) for blend in blends])


def _deviance(scatter: Scatter, centred: FloatArray) -> float:
    """Use Student's law, so that one wild row does not decide for all the others."""
    surprise = np.log1p(scatter.squared_distances(centred) / (_TAIL_DOF - 2)).mean()
    return scatter.logdet() + (scatter.size + _TAIL_DOF) * surprise


def _neighbours(residual: Scatter) -> IntArray:
    """Return evenly spaced columns, each with those that it is most tied to.

    Columns drawn blindly would rarely include both ends of a sparse correlation.
    """
    seeds = np.linspace(0, residual.size - 1, _MOST_SCORED // _NEIGHBOURHOOD, dtype=int)
    ties = np.abs(residual.block(seeds, slice(None))) / np.sqrt(residual.diagonal())
    nearest = np.argpartition(-ties, _NEIGHBOURHOOD, axis=1)[:, :_NEIGHBOURHOOD]
    return np.unique(nearest[np.take_along_axis(ties, nearest, axis=1) > 0])
