import numpy as np
import pytest
from numpy.testing import assert_allclose

import sigmahat as sh
from sigmahat._core.tuning import cross_validate
from sigmahat.exceptions import InputError
from tests.data import gaussian


def shrunk_mean_losses(weights, fold):
    errors = fold.held_out.values.mean() - weights * fold.training.values.mean()
    return errors**2


def refuse_without(value, candidates, fold):
    if value not in fold.training.values:
        raise InputError("Trouble in {columns}.", columns=[0])
    return candidates


def test_scores_are_mean_losses_on_runs_of_rows():
    X, weights = gaussian(50, 2) + 1, np.array([0, 0.5, 1, 2])
    tuning = cross_validate(shrunk_mean_losses, weights, X, n_jobs=1, seconds=0)
    means = X.reshape(5, -1).mean(axis=1)
    losses = (means[:, None] - np.outer((means.sum() - means) / 4, weights)) ** 2
    assert_allclose(tuning.scores, losses.mean(axis=0))
    assert tuning.best == 1


def test_a_fold_that_cannot_be_fitted_is_left_out_on_record():
    X = np.c_[np.arange(10) == 0, np.arange(10.0) + 2]
    (note,) = cross_validate(
        refuse_without, np.ones(1), X, 2, n_jobs=1, seconds=0
    ).notes
    assert "without 1 of the 5" in note
    assert "Trouble in column 1" in note  # column 0 is constant in that fold
    with pytest.raises(InputError, match="Trouble"):
        cross_validate(refuse_without, np.ones(1), X, -1, n_jobs=1, seconds=0)


@pytest.mark.parametrize("model", [sh.CLIME(), sh.GraphicalLasso()], ids=repr)
def test_cross_validation_does_not_stop_short_on_collinear_columns(model):
    loadings = gaussian(12, 12, 1) * np.geomspace(1, 0.002, 12)[:, None]
    X, new = np.split(gaussian(2400, 12) @ loadings, [400])
    assert model.fit(X).score(new) > sh.Empirical().fit(X).score(new) - 0.1
