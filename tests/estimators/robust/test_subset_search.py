"""The search's kernels and stages, each against its definition."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2

import sigmahat as sh
from sigmahat._kernels.bisquare import solve_limits
from sigmahat.estimators.robust.batch import Looped, Packed
from sigmahat.estimators.robust.concentration import concentrate
from sigmahat.estimators.robust.ellipsoid import Ellipsoid, smallest
from sigmahat.estimators.robust.pool import Pool
from sigmahat.estimators.robust.reweighting import consistency_factor, reweight
from sigmahat.estimators.robust.search import mcd_subset
from sigmahat.estimators.robust.small_sample import small_sample_factor, subset_alpha
from tests.data import autoregressive, gaussian, reference


def logdet(rows, ridge=0.0):
    centred = rows - rows.mean(axis=0)
    scatter = centred.T @ centred + ridge * np.eye(rows.shape[1])
    return np.linalg.slogdet(scatter / len(rows))[1]


def distances(X, rows, ridge=0.0):
    centred = X - rows.mean(axis=0)
    scatter = np.cov(rows.T, ddof=0) + ridge / len(rows) * np.eye(X.shape[1])
    return (centred * np.linalg.solve(scatter, centred.T).T).sum(axis=1)


def first_rows(n, h):
    return (np.arange(n) < h)[None]


def shifted(n, p, share, seed):
    """Return correlated rows, the first of which are a distant group, and its size."""
    X, k = gaussian(n, p, seed), int(share * n)
    direction = gaussian(1, p, seed + 100)[0]
    X[:k] += 5 * np.sqrt(p) * direction / np.linalg.norm(direction)
    return X @ np.linalg.cholesky(autoregressive(p)).T, k


def test_ellipsoid_is_the_weighted_mean_and_covariance():
    X = gaussian(9000, 3) * [1e-9, 1, 1e9] + [0, 1e6, 0]
    weights = np.maximum(gaussian(9000, 1, 1)[:, 0], 0)
    fit = Ellipsoid.of(X, weights)
    covariance = np.cov(X.T, aweights=weights, ddof=0)
    centred = (X - np.average(X, axis=0, weights=weights)) / [1e-9, 1, 1e9]
    inverse = np.linalg.inv(np.cov(centred.T, aweights=weights, ddof=0))
    assert_allclose(fit.covariance, covariance, rtol=1e-7)
    assert_allclose(fit.logdet, np.linalg.slogdet(covariance)[1], atol=1e-8)
    expected = ((centred @ inverse) * centred).sum(axis=1)
    assert_allclose(fit.squared_distances(X), expected, rtol=1e-5)


def test_smallest_breaks_ties_by_position():
    values = np.array([2.0, 1, 2, 0, 2, 3])
    for count in range(7):
        expected = np.sort(values.argsort(kind="stable")[:count])
        assert_array_equal(np.flatnonzero(smallest(values, count)), expected)


@pytest.mark.parametrize("p", [1, 4, 12])
@pytest.mark.parametrize("batch", [Packed, Looped])
def test_a_step_of_many_starts_equals_one_fit_after_another(p, batch):
    X, h = gaussian(90, p), 50
    weights = np.maximum(gaussian(90, 37, 1), 0).astype(np.float32)
    step = batch.of(X.T.astype(np.float32)).step(weights, h)
    fits = [Ellipsoid.of(X, column.astype(float)) for column in weights.T]
    distances = np.column_stack([fit.squared_distances(X) for fit in fits])
    assert_allclose(step.logdets, [fit.logdet for fit in fits], atol=1e-4)
    assert_allclose(step.distances, distances, rtol=1e-4, atol=1e-5)
    assert_allclose(step.radii, np.sort(distances, axis=0)[h - 1], rtol=1.1e-3)
    assert_array_equal(step.members, step.distances <= step.radii)
    assert (step.members.sum(axis=0) >= h).all()


@pytest.mark.parametrize("model", [sh.MCD, sh.MVE, sh.SEstimator])
def test_a_wide_search_survives_gross_rows(model):
    X = gaussian(600, 110)
    X[:60] *= 5
    X[:5, 0] = 1e100
    assert not model(n_starts=32).fit(X).support_[:60].any()


def test_elemental_starts_are_uniform_subsets_of_p_plus_one_rows():
    rng = np.random.default_rng(0)
    members = Pool.draw(gaussian(10, 2), 6, rng).elemental_starts(10, 4000, rng)
    assert (members.sum(axis=0) == 3).all()
    together = (members @ members.T / 4000)[np.triu_indices(10, 1)]
    assert_allclose(together, 3 / 10 * 2 / 9, atol=0.015)


@pytest.mark.parametrize(("n", "ridge"), [(60, 0), (60, 30), (1500, 0), (1500, 30)])
def test_without_exchange_the_descent_is_plain_concentration(n, ridge):
    X, h = gaussian(n, 4), n // 2 + 2
    expected = first_rows(n, h)[0]
    for _ in range(80):
        expected = smallest(distances(X, X[expected], ridge), h)
    found = concentrate(X, first_rows(n, h), exchange=False, ridge=ridge)[0][0]
    assert_array_equal(found, expected)


@pytest.mark.parametrize("seed", range(3))
def test_no_single_swap_improves_the_end_of_a_descent(seed):
    X = gaussian(40, 3, seed)
    subset = concentrate(X, first_rows(40, 22))[0][0]
    inside, outside = np.flatnonzero(subset), np.flatnonzero(~subset)
    swapped = [np.where(inside == i, j, inside) for i in inside for j in outside]
    assert min(logdet(X[rows]) for rows in swapped) > logdet(X[subset])


@pytest.mark.parametrize("n", [1200, 50_000])
def test_the_subset_of_a_tall_table_is_its_own_nearest_rows(n):
    X, h = shifted(n, 3, 0.2, 0)[0], n // 2 + 2
    subset = mcd_subset(X, h)
    assert_array_equal(subset, smallest(distances(X, X[subset]), h))


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_the_exhaustive_optimum(seed):
    X = gaussian(12, 3, seed) ** 3
    best = min(itertools.combinations(range(12), 8), key=lambda H: logdet(X[list(H)]))
    assert_array_equal(np.flatnonzero(mcd_subset(X, 8)), best)


@pytest.mark.parametrize(
    ("n", "p", "n_starts"), [(100, 10, 0), (1000, 20, 0), (1000, 20, 500)]
)
def test_a_distant_two_fifths_is_left_out(n, p, n_starts):
    for seed in range(5):
        X, k = shifted(n, p, 0.4, seed)
        assert not mcd_subset(X, (n + p + 1) // 2, n_starts=n_starts)[:k].any()


@pytest.mark.parametrize(
    ("n", "p", "share"), [(200, 20, 0.4), (500, 50, 0.2), (1000, 100, 0.2)]
)
def test_a_distant_group_is_found_at_ten_rows_per_column(n, p, share):
    for seed in range(3):
        X, k = gaussian(n, p, seed=seed), int(share * n)
        X[:k, 0] += 50
        assert not sh.MCD().fit(X).support_[:k].any()


def test_the_search_works_past_the_width_of_the_packed_batch():
    X = gaussian(600, 161)
    X[:10] *= 5
    assert not mcd_subset(X, 381, n_starts=32)[:10].any()


@pytest.mark.parametrize("guess", [1e-12, 1.0, 1e12])
def test_the_bisquare_limit_solves_its_equation_from_any_guess(guess):
    squares = gaussian(3, 101) ** 2
    squares[:, :20] = [np.inf, 1e200] * 10
    limits = np.full(3, guess)
    solve_limits(squares, 0.3, limits)
    losses = 1 - np.maximum(0, 1 - squares / limits[:, None]) ** 3
    assert_allclose(losses.mean(axis=1), 0.3, rtol=1e-12)


@pytest.mark.parametrize(("df", "coverage"), [(1, 0.5), (4, 0.975), (7.5, 0.9)])
def test_the_consistency_factor_undoes_truncation(df, coverage):
    kept_mean = chi2(df).expect(ub=chi2.ppf(coverage, df), conditional=True)
    assert_allclose(consistency_factor(df, coverage) * kept_mean, df)


def test_reweighting_that_drops_no_row_is_the_sample_covariance():
    X = gaussian(20, 3)
    assert_allclose(reweight(X, np.zeros(20)).covariance, np.cov(X.T))


def test_the_factors_equal_those_of_robustbase():
    for row in reference("mcd_factors")["table"]:
        n, p, alpha, h = (row[key] for key in ("n", "p", "alpha", "h"))
        found = {
            "raw_consistency": consistency_factor(p, h / n),
            "reweighted_consistency": consistency_factor(p, 0.975),
            "raw_small_sample": small_sample_factor(n, p, alpha, reweighted=False),
            "reweighted_small_sample": small_sample_factor(
                n, p, alpha, reweighted=True
            ),
        }
        assert found == pytest.approx({key: row[key] for key in found}, rel=1e-10)
        assert subset_alpha(n, p, h) <= alpha < subset_alpha(n, p, h + 1)
