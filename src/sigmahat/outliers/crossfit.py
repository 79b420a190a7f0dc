"""Honest distances for any estimator: each row is scored by a fit that never saw it."""

from collections.abc import Callable

import numpy as np

from sigmahat._types import BoolArray, FloatArray
from sigmahat.matrix import Estimate
from sigmahat.matrix.observed import complete
from sigmahat.outliers.laws import NullLaw, matched_law

_FOLDS = 5
_MOST_PAIRED_ROWS = 200


def cross_fit(
    fit: Callable[[BoolArray], Estimate], X: FloatArray, kept: BoolArray
) -> tuple[tuple[Estimate, ...], FloatArray, NullLaw]:
    """Return the fit without each fold of the kept rows, all distances, and their law.

    `fit` takes a mask of rows. The law's dispersion comes from the products of
    pairs of held-out rows, of which there are far more than distances.
    """
    n, p = X.shape
    order = np.random.default_rng(0).permutation(n)
    folds = np.empty(n, np.intp)
    folds[order[np.argsort(~kept[order], kind="stable")]] = np.arange(n) % _FOLDS
    share = 1 - np.isnan(X).mean(axis=1)
    models, distances, squares = [], np.empty(n), []
    for fold in range(_FOLDS):
        held_out = folds == fold
        model = fit(kept & ~held_out)
        rows = complete(model.scatter, X[held_out] - model.location)
        distances[held_out] = model.scatter.squared_distances(rows)
        as_if_complete = rows / np.sqrt(share[held_out, None])
        paired = as_if_complete[kept[held_out]][:_MOST_PAIRED_ROWS]
        products = paired @ model.scatter.solve(paired.T)
        squares.append(products[np.triu_indices(len(paired), 1)] ** 2)
        models.append(model)
    mean = float((distances / share)[kept].mean())
    pairs, m = np.concatenate(squares), np.count_nonzero(kept)
    excess = max(pairs.sum() / max(len(pairs), 1) / mean**2, 1 / p) + 2 / (m * p)
    return tuple(models), distances, matched_law(mean, p, excess)
