import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sigmahat.matrix import LowRankPlus
from sigmahat.outliers.mixture.fitting import Recipe, choose, fit_mixture
from sigmahat.outliers.mixture.model import DF
from sigmahat.outliers.mixture.scaling import Scaling
from tests.data import gaussian, with_gaps


def factors(n, p):
    return gaussian(n, 3, 1) @ gaussian(3, p, 2) + gaussian(n, p)


def parabola(n):
    x, noise = np.random.default_rng(0).uniform(-1, 1, n), 0.03 * gaussian(n, 1)[:, 0]
    return np.column_stack([x, x**2 + noise])


def fitted(X):
    return fit_mixture(X, *choose(X))


def test_the_density_is_that_of_scipys_t_laws_on_the_observed_cells():
    X = np.exp(factors(300, 4))
    recipe = Recipe(bend=True, ridge=0.01, n_components=3)
    mixture = fit_mixture(X, recipe, Scaling.of(X).bending(X))
    assert len(mixture.scaling.bent) == 4
    for row in with_gaps(X[:10], 0.3):
        seen = ~np.isnan(row)
        z, moved = mixture.scaling(np.array([row, row * (1 + 1e-7)]))[:, seen]
        parts = zip(mixture.weights, mixture.locations, mixture.scatters, strict=True)
        density = sum(
            w * stats.multivariate_t(m[seen], S.to_dense()[seen][:, seen], DF).pdf(z)
            for w, m, S in parts
        )
        expected = np.log(density * np.prod((moved - z) / (1e-7 * row[seen])))
        assert_allclose(mixture.log_likelihoods(row[None]), expected, atol=1e-3)


def test_one_component_gives_mahalanobis_distances_and_regressions():
    X = factors(200, 5)
    mixture, centred = fit_mixture(X, Recipe(), Scaling.of(X)), X - X.mean(axis=0)
    classical = np.einsum("ij,ji->i", centred, np.linalg.solve(np.cov(X.T), centred.T))
    ratios = mixture.distances(X) / classical
    assert_allclose(ratios, ratios[0], rtol=1e-5)
    design = np.column_stack([np.ones(200), X[:, 1:]])
    expected = design @ np.linalg.lstsq(design, X[:, 0])[0]
    X[:, 0] = np.nan
    assert_allclose(mixture.fills(X).values, expected, atol=1e-5)


def test_held_out_rows_choose_what_the_table_calls_for():
    assert choose(factors(600, 8))[0].n_components == 1
    assert not choose(factors(600, 8))[0].bend
    assert choose(np.exp(factors(600, 8)))[0].bend
    assert choose(parabola(600))[0].n_components > 1
    assert choose(factors(60, 200))[0].n_factors == 3
    assert choose(gaussian(100, 8))[0].ridge > 0.3


def test_a_wide_table_stays_in_factor_form():
    (scatter,) = fitted(with_gaps(factors(30, 2000))).scatters
    assert isinstance(scatter, LowRankPlus)


def test_fills_follow_a_curve_that_no_covariance_can():
    X = parabola(1000)
    H = X.copy()
    H[::10, 1] = np.nan
    assert np.std(fitted(H).fills(H).values - X[::10, 1]) < 0.05


@pytest.mark.parametrize("shape", [(2000, 3), (300, 20), (60, 200)])
def test_intervals_cover_and_draws_spread_as_they_say(shape):
    X = factors(*shape)
    H = with_gaps(X)
    mixture = fitted(H)
    values, errors = mixture.fills(H, errors=True)
    assert 0.92 < np.mean(np.abs(X[np.isnan(H)] - values) < 1.96 * errors) < 0.97
    drawn = mixture.draws(H, np.random.default_rng(0))
    assert np.std((drawn - values) / errors) == pytest.approx(1, abs=0.12)


def test_units_and_offsets_change_nothing():
    X = with_gaps(np.exp(factors(300, 4) / 2))
    units = np.geomspace(1e-9, 1e9, 4)
    moved = (X + 100) * units
    assert_allclose(fitted(moved).distances(moved), fitted(X).distances(X), rtol=1e-5)


def test_ties_copies_and_sparse_columns_give_finite_results():
    X = factors(200, 7)
    X[:, 0], X[:, 1], X[:, 2] = 5.0, X[:, 1] > 0, np.arange(200) == 3
    X[:, 3], X[2:, 5], X[50] = X[:, 4], np.nan, np.nan
    mixture = fitted(X)
    assert np.isfinite(mixture.fills(X, errors=True)).all()
    assert np.flatnonzero(np.isnan(mixture.distances(X))).tolist() == [50]
    assert mixture.fills(X[50:51]).values[0] == 5


@pytest.mark.parametrize("shape", [(4000, 2), (4000, 30), (300, 400)])
def test_cells_that_are_empty_by_another_column_are_filled_without_bias(shape):
    X = 0.7**0.5 * gaussian(shape[0], 1, 1) + 0.3**0.5 * gaussian(*shape)
    H, hidden = X.copy(), X[:, 0] > 0
    H[hidden, 1] = np.nan
    assert abs(np.mean(fitted(H).fills(H).values - X[hidden, 1])) < 0.15
