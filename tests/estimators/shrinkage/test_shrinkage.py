"""Linear and nonlinear shrinkage, against definitions and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.covariance import OAS, EmpiricalCovariance, LedoitWolf

import sigmahat as sh
from sigmahat.estimators.shrinkage import leave_one_out
from sigmahat.exceptions import (
    DataWarning,
    ParameterError,
    SingularError,
    TooFewRowsError,
    ZeroScaleError,
)
from sigmahat.matrix import Gram, LowRankPlus
from tests.data import autoregressive, gaussian, graded_sample, with_gaps

TARGETS = ["identity", "constant-correlation", "single-factor"]
ESTIMATORS = [
    *(sh.LinearShrinkage(target=target) for target in TARGETS),
    sh.LinearShrinkage(method="oas"),
    sh.NonlinearShrinkage(),
    sh.RidgePrecision(),
]
RAW = {"standardize": False, "pilot": sh.Empirical(ddof=0)}


def correlated(n, p, seed=0):
    root = np.linalg.cholesky(autoregressive(p) + 0.5)
    return gaussian(n, p, seed) @ root.T * np.linspace(1, 3, p)


def kl_loss(model, truth):
    product = model.precision_ @ truth
    return (np.trace(product) - len(truth) - np.linalg.slogdet(product)[1]) / 2


@pytest.mark.parametrize("shape", [(60, 8), (20, 50), (30, 30), (10, 1)])
@pytest.mark.parametrize(
    ("method", "peer"), [("ledoit-wolf", LedoitWolf), ("oas", OAS)]
)
def test_linear_shrinkage_equals_scikit_learn(shape, method, peer):
    X = correlated(*shape)
    ours, theirs = sh.LinearShrinkage(method=method, **RAW).fit(X), peer().fit(X)
    assert_allclose(ours.covariance_, theirs.covariance_, rtol=1e-10)
    assert ours.shrinkage_ == pytest.approx(theirs.shrinkage_)


def slow_target(S, name, mean_correlation):
    if name == "single-factor":
        F = np.outer(S.sum(axis=0), S.sum(axis=0)) / S.sum()
    else:
        F = mean_correlation * np.sqrt(np.outer(S.diagonal(), S.diagonal()))
    np.fill_diagonal(F, S.diagonal())
    return F


@pytest.mark.parametrize("shape", [(60, 8), (20, 30)])
@pytest.mark.parametrize("target", TARGETS[1:])
@pytest.mark.parametrize("centre_rows", [0.0, 0.9])
def test_structured_weights_follow_the_delta_method(shape, target, centre_rows):
    X = correlated(*shape)
    X -= centre_rows * X.mean(axis=1, keepdims=True)  # a negative mean correlation
    (n, p), S = shape, np.cov(X.T, ddof=0)
    mean = np.corrcoef(X.T)[np.triu_indices(p, 1)].mean()
    F, noise, step = slow_target(S, target, mean), 0.0, 1e-7
    for row in X - X.mean(axis=0):
        move = np.outer(row, row) - S
        response = (slow_target(S + step * move, target, mean) - F) / step
        noise += np.sum(move * (move - response)) / n**2
    weight = min(1, noise / np.sum((S - F) ** 2))
    model = sh.LinearShrinkage(target=target, **RAW).fit(X)
    assert model.shrinkage_ == pytest.approx(weight, rel=1e-4)
    assert_allclose(model.covariance_, S + model.shrinkage_ * (F - S), atol=1e-10)


def test_empty_cells_raise_the_weight_and_are_noted():
    X = correlated(100, 20)
    whole = sh.LinearShrinkage(method="oas").fit(X)
    holed = sh.LinearShrinkage().fit(with_gaps(X, 0.3))
    assert 1.5 < holed.shrinkage_ / whole.shrinkage_ < 3
    assert "method" in [note.kind for note in holed.notes_]


def test_a_foreign_pilot_serves():
    X = correlated(20, 30)
    ours = sh.LinearShrinkage(EmpiricalCovariance(), False, method="oas").fit(X)
    assert_allclose(ours.covariance_, OAS().fit(X).covariance_)


def test_rows_that_show_no_noise_are_still_shrunk():
    X = np.outer([1, -1, 1, -1], [1.0, 2.0, 3.0, 4.0, 5.0])
    assert np.linalg.eigvalsh(sh.LinearShrinkage().fit(X).covariance_)[0] > 0.1


@pytest.mark.parametrize("target", TARGETS[1:])
def test_a_singular_target_is_refused(target):
    column = gaussian(30, 1)
    with pytest.raises(SingularError, match="target='identity'"):
        sh.LinearShrinkage(target=target).fit(np.hstack([column, -column]))


@pytest.mark.parametrize(
    ("method", "expected"),
    [("auto", 1.038973), ("qis", 1.038973), ("lis", 0.929816), ("gis", 1.015601)],
)
def test_nonlinear_check_values(method, expected):
    model = sh.NonlinearShrinkage(method=method).fit(graded_sample())
    assert model.covariance_[0, 0] == pytest.approx(expected, abs=1e-5)


def test_wide_nonlinear_check_value_warns_of_a_square_table():
    with pytest.warns(DataWarning, match="nearly square"):
        model = sh.NonlinearShrinkage(method="qis").fit(graded_sample()[:8])
    assert model.covariance_[0, 0] == pytest.approx(1.694683, abs=1e-5)


@pytest.mark.parametrize("method", ["lis", "gis"])
def test_tall_methods_refuse_wide_data(method):
    with pytest.raises(TooFewRowsError, match="8 rows of 10 columns"):
        sh.NonlinearShrinkage(method=method).fit(graded_sample()[:8])


def test_square_and_collinear_tables_get_the_calibrated_ridge():
    collinear = correlated(100, 5)[:, [0, 1, 2, 3, 0]]
    for X in [correlated(40, 39), collinear]:
        model = sh.NonlinearShrinkage().fit(X)
        assert model.method_ == "ridge"
        assert "ridge" in model.notes_[0]
        assert_allclose(model.covariance_, sh.RidgePrecision().fit(X).covariance_)
    with pytest.raises(SingularError, match="rank is 4"):
        sh.NonlinearShrinkage(method="qis").fit(collinear)


def test_nonlinear_beats_linear_on_wide_factor_data():
    truth = 1 + np.eye(120)
    X = gaussian(60, 120) @ np.linalg.cholesky(truth).T
    losses = [kl_loss(model.fit(X), truth) for model in ESTIMATORS[::4]]
    assert losses[1] < losses[0] / 3


@pytest.mark.parametrize("shape", [(40, 6), (15, 25)])
def test_held_out_variances_equal_those_of_refits(shape):
    n, X = shape[0], correlated(*shape)
    root = (X - X.mean(axis=0)) / np.sqrt(n - 1)
    sample, vectors = Gram(root).spectrum()
    variance = count = outside = 0.0
    for row in range(n):
        others = np.delete(root, row, axis=0)
        values, directions = Gram(others - others.mean(axis=0)).spectrum()
        new = (root[row] - others.mean(axis=0)) * np.sqrt((n - 1) / n)
        bump = 1 / (np.cosh(np.log(values / sample[:, None])) - np.cos(0.3))
        variance = variance + bump @ (new @ directions) ** 2
        count = count + bump.sum(axis=1) / n
        outside += new @ new - np.sum((new @ directions) ** 2)
    squares = leave_one_out._squared_scores(root @ vectors, np.ones(n), None)
    shares = np.full(n, 1 / n)
    found = leave_one_out._bump_sums(squares, shares, sample, sample * np.exp(0.3j))
    assert_allclose(found[0] / found[1], variance / count, rtol=1e-8)
    found = leave_one_out._variance_outside(squares, sample)
    assert found == pytest.approx(outside, abs=1e-10)


def test_leave_one_out_sees_through_heavy_tails():
    radii = np.sqrt(3 / np.random.default_rng(1).chisquare(5, (200, 1)))
    X = gaussian(200, 50) * radii
    held_out, quadratic = (
        kl_loss(sh.NonlinearShrinkage(method=method).fit(X), np.eye(50))
        for method in ["loo", "qis"]
    )
    assert held_out < quadratic / 2


@pytest.mark.parametrize("p", [57, 58, 59, 60, 61])
def test_leave_one_out_holds_on_square_tables(p):
    X = gaussian(60, p, seed=p)
    model = sh.NonlinearShrinkage(method="loo").fit(X)
    diagonal = sh.LinearShrinkage(shrinkage=1).fit(X)
    assert kl_loss(model, np.eye(p)) < 1.3 * kl_loss(diagonal, np.eye(p))


@pytest.mark.parametrize("rows", [np.arange(40) // 2, np.arange(40).clip(2)])
def test_leave_one_out_is_not_fooled_by_repeated_rows(rows):
    model = sh.NonlinearShrinkage(method="loo").fit(gaussian(40, 80)[rows])
    assert model.eigenvalues_[-1] > 0.8


@pytest.mark.parametrize("model", ESTIMATORS[4:], ids=repr)
@pytest.mark.parametrize("shape", [(60, 120), (120, 45)])
def test_a_tenth_of_the_cells_empty_less_than_doubles_the_loss(model, shape):
    truth = autoregressive(shape[1]) + 0.5
    X = gaussian(*shape) @ np.linalg.cholesky(truth).T
    whole = kl_loss(model.fit(X), truth)
    assert kl_loss(model.fit(with_gaps(X)), truth) < 2 * whole


@pytest.mark.filterwarnings("ignore:With 3 rows")
@pytest.mark.parametrize("kind", [sh.NonlinearShrinkage, sh.RidgePrecision])
def test_a_wide_pilot_of_full_rank_is_not_cut(kind):
    model = kind(pilot=sh.Precomputed(np.eye(5), n_samples=3)).fit(gaussian(9, 5))
    assert np.linalg.eigvalsh(model.covariance_)[0] > 0.1


@pytest.mark.parametrize(
    "make", [sh.LinearShrinkage, sh.NonlinearShrinkage, sh.RidgePrecision]
)
def test_a_wide_table_with_gaps_is_fitted_in_parts_much_as_the_whole(make, monkeypatch):
    monkeypatch.setenv("SIGMAHAT_MEMORY_GB", "0.02")  # one p x p matrix is 0.07 GB
    X = gaussian(40, 3000) + gaussian(40, 1, 1)
    gapped, new = with_gaps(X, 0.02), gaussian(20, 3000, 2) + gaussian(20, 1, 3)
    model, whole = make().fit(gapped), make().fit(X)
    assert model.score(new) == pytest.approx(whole.score(new), rel=0.02)
    assert_allclose(model.estimate_.counts, (~np.isnan(gapped)).sum(axis=0))
    assert "filled" in [note.kind for note in model.notes_]


def test_leave_one_out_gives_way_when_cells_are_empty():
    model = sh.NonlinearShrinkage(method="loo").fit(with_gaps(gaussian(30, 3)))
    assert model.method_ == "qis"
    assert "in place of 'loo'" in model.notes_[0]


@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
class TestEveryEstimator:
    @pytest.mark.parametrize("shape", [(60, 8), (25, 50), (30, 29), (30, 1)])
    @pytest.mark.parametrize("share", [0, 0.15])
    def test_is_definite_and_free_of_units(self, model, shape, share):
        X = with_gaps(correlated(*shape), share)
        covariance = model.fit(X).covariance_
        assert np.linalg.eigvalsh(covariance)[0] > 0
        assert_allclose(covariance @ model.precision_, np.eye(shape[1]), atol=1e-8)
        units = np.geomspace(1e-9, 1e9, shape[1])
        moved = model.fit((X + 1e4) * units).covariance_ / np.outer(units, units)
        assert_allclose(moved, covariance, atol=1e-7)

    def test_wide_results_stay_in_parts(self, model):
        X = gaussian(20, 30_000) + gaussian(20, 1, 1)
        scatter = model.fit(X).scatter_
        assert isinstance(scatter, LowRankPlus)
        assert_allclose(scatter @ scatter.solve(X[0]), X[0], atol=1e-6)

    def test_a_duplicated_column_leaves_it_definite(self, model):
        X = correlated(200, 5)[:, [0, 1, 2, 3, 0]]
        assert_allclose(
            model.fit(X).covariance_ @ model.precision_, np.eye(5), atol=1e-8
        )

    def test_bad_tables_are_named(self, model):
        X = gaussian(30, 4)
        X[:, 2] = 0.1
        with pytest.raises(ZeroScaleError, match="column 2"):
            model.fit(X)
        with pytest.raises(TooFewRowsError, match="at least"):
            model.fit(gaussian(2, 3))


@pytest.mark.parametrize(
    "options", [{"method": "lw"}, {"target": "market"}, {"shrinkage": 1.5}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ParameterError, match=next(iter(options))):
        sh.LinearShrinkage(**options).fit(gaussian(10, 3))


@pytest.mark.parametrize("estimator", [sh.NonlinearShrinkage(), sh.Auto()])
def test_a_strong_factor_keeps_its_variance_in_a_very_wide_table(estimator):
    X = gaussian(60, 2000) + gaussian(60, 1, seed=1)
    weights = np.full(2000, 1 / 2000)
    variance = weights @ estimator.fit(X).scatter_ @ weights
    assert_allclose(variance, np.var(X @ weights, ddof=1), rtol=0.1)


@pytest.mark.parametrize("estimator", [sh.NonlinearShrinkage(method="loo"), sh.Auto()])
@pytest.mark.parametrize("decimals", [15, 2])
def test_centring_a_wide_table_by_group_costs_little(estimator, decimals):
    X, truth = gaussian(60, 300) + gaussian(60, 1, seed=1), 1 + np.eye(300)
    centred = np.vstack([group - group.mean(axis=0) for group in np.split(X, 3)])
    loss = kl_loss(estimator.fit(centred.round(decimals)), truth)
    assert loss < 1.5 * kl_loss(estimator.fit(X), truth)


@pytest.mark.parametrize("collinear", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        sh.LinearShrinkage(),
        sh.LinearShrinkage(method="oas"),
        sh.NonlinearShrinkage(),
        sh.NonlinearShrinkage(method="loo"),
        sh.RidgePrecision(),
    ],
    ids=repr,
)
def test_summing_a_tall_frame_gives_what_its_rows_give(model, collinear, monkeypatch):
    X = gaussian(8000, 8) + gaussian(8000, 1, 1) + 50
    X[:, 0] = X[:, 1] + X[:, 2] if collinear else X[:, 0]
    summed = clone(model).fit(np.asfortranarray(X))
    monkeypatch.setattr("sigmahat.estimators.pilot.empirical._LEAST_TALL_ROWS", np.inf)
    from_rows = clone(model).fit(X)
    assert_allclose(summed.covariance_, from_rows.covariance_, rtol=1e-9)
    assert summed.notes_ == from_rows.notes_
