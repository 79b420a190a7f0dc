"""The blend: its accuracy, what it must leave as the sample shows it, and gaps."""

import tracemalloc

import numpy as np
import pytest
from numpy.linalg import solve
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.accuracy_auto import (
    factors,
    kl_loss,
    loss_ratio,
    sectors,
)
from sigmahat.auto.blend import Blend
from sigmahat.auto.weights import mixed_deviances
from sigmahat.exceptions import ZeroScaleError
from sigmahat.matrix import LowRankPlus
from sigmahat.matrix.cholesky import to_correlation
from tests.data import autoregressive, frame, gaussian, ragged_panel, with_gaps


def draw(n, truth, seed=0):
    return gaussian(n, len(truth), seed) @ np.linalg.cholesky(truth).T


def changed(X, where, value):
    X[where] = value
    return X


def note(model, kind):
    (found,) = (each for each in model.notes_ if each.kind == kind)
    return found


def correlation(model):
    return to_correlation(model.covariance_)[0]


@pytest.mark.parametrize(
    ("truth", "n", "p", "repeats", "empty", "most"),
    [
        ("identity", 60, 200, 1, 0, 1.25),
        ("identity", 25, 2, 40, 0, 1.4),
        ("identity", 100, 10, 10, 0, 1.4),
        ("identity", 1000, 12, 4, 0.2, 1.2),
        ("dense", 30, 3, 60, 0, 1.3),
        ("dense", 80, 80, 1, 0, 1.1),
        ("dense", 150, 40, 2, 0.2, 0.8),
        ("3 factors", 200, 50, 1, 0, 0.5),
        ("AR(1)", 60, 200, 1, 0, 0.75),
        ("AR(1)", 1000, 20, 1, 0.2, 0.8),
        ("3 factors", 50, 120, 1, 0.2, 0.5),
    ],
)
def test_loss_against_the_best_simple_choice(truth, n, p, repeats, empty, most):
    assert loss_ratio(Blend(), truth, n, p, repeats, empty) < most


def test_the_weights_follow_the_structure_and_can_be_reused():
    sparse = Blend().fit(draw(100, autoregressive(150, 0.7)))
    assert sparse.weights_["sparse_factor"] >= 0.75
    assert sparse.n_factors_ == 0
    X = draw(200, factors(50, np.random.default_rng(0)))
    factor = Blend().fit(X)
    assert factor.weights_["spectral"] > 0
    assert sum(factor.weights_.values()) == pytest.approx(1)
    assert note(factor, "blend").facts["n_factors"] == factor.n_factors_ == 3
    assert_allclose(Blend(factor.weights_).fit(X).covariance_, factor.covariance_)


def test_chance_correlations_among_many_columns_earn_no_weight():
    X = gaussian(60, 3, 1) @ gaussian(3, 3000, 2) + gaussian(60, 3000)
    assert Blend().fit(X).weights_["sparse_factor"] < 0.05


def test_where_the_parts_agree_the_sparse_one_stands_alone():
    X = draw(2000, factors(600, np.random.default_rng(0)))
    model = Blend().fit(X)
    assert model.weights_["sparse_factor"] == 1
    spectral = Blend({"spectral": 1.0}).fit(X)
    assert abs(model.score(X) - spectral.score(X)) < 1e-3 * X.shape[1]


@pytest.mark.parametrize("shape", [(2600, 600), (600, 2600)])
def test_threads_change_no_bit_of_a_large_fit(shape):
    X = with_gaps(gaussian(*shape) + gaussian(shape[0], 1, 1), 0.02 * (shape[0] == 600))
    weights = {"spectral": 0.5, "sparse_factor": 0.5}
    one, two = (Blend(weights, n_jobs).fit(X).scatter_ for n_jobs in (1, 2))
    assert_array_equal(one @ np.ones(shape[1]), two @ np.ones(shape[1]))


def test_candidates_are_scored_by_the_normal_deviance():
    parts, rows = np.array([autoregressive(6), np.eye(6) + 1]), gaussian(9, 6)
    mixture = 0.25 * parts[0] + 0.75 * parts[1]
    expected = np.linalg.slogdet(mixture)[1] + np.sum(rows.T * solve(mixture, rows.T))
    found = mixed_deviances(parts, np.array([[0.25, 0.75], [1, -1]]), rows)
    assert_allclose(found, [expected, np.inf])


def test_a_tall_table_with_long_tails_keeps_its_sample_covariance():
    X = np.exp(1.5 * draw(600, 0.5 + 0.5 * np.eye(9)))
    model = Blend().fit(X)
    assert note(model, "blend").facts["sample_share"] > 0
    assert_allclose(model.covariance_.diagonal(), X.var(axis=0), rtol=0.05)
    assert_allclose(correlation(model), np.corrcoef(X.T), atol=0.12)


def test_a_very_tall_table_gets_the_sample_covariance_without_a_copy():
    X, weights = draw(200_000, autoregressive(10)), np.linspace(1, 2, 200_000)
    expected = np.cov(X.T, aweights=weights)
    assert_allclose(Blend().fit(X, sample_weight=weights).covariance_, expected, 1e-7)
    tracemalloc.start()
    Blend().fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


@pytest.mark.parametrize("n", [200, 5000])
def test_a_total_stays_the_sum_of_its_parts_when_a_few_cells_are_empty(n):
    X = gaussian(n, 6)
    X[:, 5] = X[:, :5].sum(axis=1) + 0.01 * X[:, 5]
    relation = np.array([1, 1, 1, 1, 1, -1])
    S = Blend().fit(with_gaps(X, 0.005)).covariance_
    assert relation @ S @ relation == pytest.approx(1e-4, rel=0.3)


def test_a_rare_value_does_not_loosen_an_exact_relation():
    X = gaussian(500, 6)
    X[:, 4], X[:, 5] = X[:, 0] - X[:, 1], np.arange(500) == 7
    relation = np.array([1, -1, 0, 0, -1, 0])
    assert relation @ Blend().fit(X).covariance_ @ relation < 1e-4


@pytest.mark.parametrize("shape", [(60, 3), (40, 90)])
def test_balanced_dummies_keep_their_sum_and_a_possible_variance(shape):
    n, p = shape
    dummies = np.eye(4)[np.resize([0, 1, 0, 2, 0, 3, 0, 1, 0, 1], n)]
    answers = np.random.default_rng(0).permuted(
        np.tile([[0], [1]], (n // 2, p)), axis=0
    )
    S = Blend().fit(np.hstack([dummies, answers])).covariance_
    assert S.diagonal().max() <= n / (n - 1) / 4 * (1 + 1e-9)
    assert n < p or S[:4, :4].sum() < 1e-5


def test_yes_no_columns_with_gaps_keep_their_variance():
    X = (np.random.default_rng(0).random((150, 5)) < 0.1).astype(float)
    gapped = with_gaps(X)
    found = Blend().fit(gapped).covariance_.diagonal()
    assert_allclose(found, np.nanvar(gapped, axis=0, ddof=1), rtol=0.05)


@pytest.mark.parametrize("shape", [(120, 300), (700, 150)])
@pytest.mark.parametrize("gaps", ["none", "scattered", "late"])
def test_share_classes_stay_close(shape, gaps):
    X = 5 + gaussian(shape[0], 1, 1) + gaussian(*shape)
    X[:, [7, 9]] = 2 * X[:, [3]] + 0.25 * gaussian(shape[0], 2, 2)
    close = np.ix_([3, 7, 9], [3, 7, 9])
    table = with_gaps(X, 0.1 * (gaps == "scattered"))
    table[: len(X) // 2 * (gaps == "late"), 7] = np.nan
    model = Blend().fit(table)
    assert_allclose(correlation(model)[close], np.corrcoef(X.T)[close], atol=0.01)
    assert_allclose(model.location_[[7, 9]], X.mean(axis=0)[[7, 9]], atol=0.15)
    assert set(note(model, "close_pairs").columns.flat) == {3, 7, 9}


def test_chance_makes_no_close_pair():
    assert [each.kind for each in Blend().fit(gaussian(12, 400)).notes_] == ["blend"]


def test_real_share_classes_and_the_markets_variance_survive():
    prices = frame("markets/sp471_prices")
    returns = prices.set_index(prices.columns[0]).pct_change(fill_method=None)
    for end in ["2017-12-31", "2020-03-31"]:
        year = returns.loc[:end].iloc[-252:].dropna(axis=1)
        model = Blend().fit(year)
        assert model.to_frame("correlation").loc["GOOG", "GOOGL"] > 0.985
        ratio = np.sqrt(model.covariance_.sum()) / year.sum(axis=1).std()
        assert ratio == pytest.approx(1, abs=0.05)


def test_a_crash_stays_in_the_markets_variance():
    market = changed(gaussian(100, 1, 1), 50, -15)
    X = market + gaussian(100, 300) * changed(np.ones((100, 1)), 50, 6)
    ratio = np.sqrt(Blend().fit(X).covariance_.sum()) / X.sum(axis=1).std(ddof=1)
    assert ratio == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("shape", [(300, 20), (60, 120)])
def test_a_few_empty_cells_cost_next_to_nothing(shape):
    truth = sectors(shape[1], np.random.default_rng(0))
    whole = holed = 0.0
    for seed in range(4):
        X = draw(shape[0], truth, seed)
        gapped = with_gaps(X, 0.005, 10 + seed)
        model = Blend().fit(gapped)
        whole += kl_loss(Blend().fit(X), truth)
        holed += kl_loss(model, truth)
        assert note(model, "filled").facts["count"] == np.isnan(gapped).sum()
    assert holed < 1.03 * whole


@pytest.mark.parametrize("n", [1500, 20_000])
def test_tall_tables_with_empty_cells_get_the_maximum_likelihood_answer(n):
    # With one incomplete column, that is its regression on the complete ones.
    X = draw(n, autoregressive(3, 0.9))
    seen = X[:, 0] > 0
    known, joint = np.cov(X[:, :2].T), np.cov(X[seen].T)
    slopes = np.linalg.solve(joint[:2, :2], joint[:2, 2])
    variance = joint[2, 2] + slopes @ (known - joint[:2, :2]) @ slopes
    model = Blend().fit(changed(X, (~seen, 2), np.nan))
    assert_allclose(model.covariance_[2], [*known @ slopes, variance], rtol=0.01)
    assert abs(model.location_[2] - X[:, 1].mean()) < 0.05


@pytest.mark.parametrize("shape", [(2000, 5), (500, 40), (400, 150), (200, 300)])
@pytest.mark.parametrize("step", [2, 10])
def test_cells_missing_at_random_bias_nothing(shape, step):
    n, p = shape
    full = np.sqrt(0.7) * gaussian(n, 1, 5) + np.sqrt(0.3) * gaussian(n, p, 6)
    columns = np.arange(1, p, step)
    high = full[:, 0] > np.median(full[:, 0])
    model = Blend().fit(changed(full.copy(), np.ix_(high, columns), np.nan))
    assert abs((model.location_ - full.mean(axis=0))[columns].mean()) < 0.05
    ratios = model.covariance_[columns].mean() / np.cov(full.T)[columns].mean()
    assert ratios == pytest.approx(1, abs=0.07)


def test_a_late_listing_does_not_look_safe():
    model = Blend().fit(changed(0.01 * gaussian(1000, 5), np.s_[:800, 4], np.nan))
    assert model.covariance_[4, 4] == pytest.approx(1e-4, rel=0.15)
    assert 0.12 < model.precision_[4].sum() / model.precision_.sum() < 0.25


def test_young_columns_of_a_wide_panel_keep_their_own_risk():
    X = draw(100, 1 + np.eye(200))
    own = 1 / Blend().fit(changed(X, np.s_[:75, :50], np.nan)).precision_.diagonal()
    assert own[:50].mean() == pytest.approx(own[50:].mean(), rel=0.1)


def test_columns_that_never_meet_are_named():
    X = gaussian(200, 5)
    X[:100, 0] = X[100:, 1] = np.nan
    found = note(Blend().fit(X), "thin_pairs")
    assert found.columns.tolist() == [[0, 1]]
    assert found.facts["fewest_shared_rows"] == 0


@pytest.mark.parametrize("shape", [(300, 12), (80, 100)])
@pytest.mark.parametrize("empty", [0, 0.1])
def test_light_rows_count_for_little_and_the_weights_scale_for_nothing(shape, empty):
    n, p = shape
    truth = factors(p, np.random.default_rng(0))
    X = with_gaps(np.vstack([draw(n, truth), 3 + gaussian(n, p, 1)]), empty)
    weights = np.repeat([1, 1e-4], n)
    model = Blend().fit(X, sample_weight=weights)
    assert kl_loss(model, truth) < 1.3 * kl_loss(Blend().fit(X[:n]), truth)
    scaled = Blend().fit(X, sample_weight=1e6 * weights)
    assert_allclose(scaled.covariance_, model.covariance_, atol=1e-7)


HARD = {
    "exact fit": changed(gaussian(200, 5), np.s_[60:, 4], gaussian(200, 5)[60:, 0]),
    "duplicated": gaussian(200, 5)[:, [0, 1, 2, 3, 0]],
    "duplicated, with gaps": with_gaps(gaussian(200, 5)[:, [0, 1, 2, 3, 0]]),
    "duplicated and very tall": with_gaps(gaussian(2000, 2)[:, [0, 1, 0]]),
    "wide and duplicated": gaussian(40, 3)[:, np.arange(60) % 3],
    "rank one": gaussian(50, 1) * [1, 2, 3],
    "binary": changed(gaussian(200, 5), np.s_[:, 2], np.arange(200) % 5 == 0),
    "one-hot": np.eye(4)[np.random.default_rng(0).integers(0, 4, 300)],
    "counts": np.random.default_rng(0).poisson(0.3, (200, 8)).astype(float),
    "moves once": changed(gaussian(60, 80), np.s_[:, 2], np.arange(60) == 59),
    "two values": changed(gaussian(30, 60), np.s_[2:, 1], np.nan),
    "repeated rows": np.repeat(gaussian(20, 80), 2, axis=0),
    "wide": gaussian(20, 50),
    "one column": gaussian(50, 1),
    "one column, with gaps": with_gaps(gaussian(50, 1)),
    "three rows": gaussian(3, 4),
    "mostly empty": with_gaps(gaussian(60, 20), 0.7),
    "ragged": ragged_panel(),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_tables_give_a_sound_result_in_any_units(name):
    X = HARD[name]
    X.flags.writeable = False
    model = Blend().fit(X)
    R, scales = to_correlation(model.covariance_)
    assert_allclose(R, R.T, atol=1e-14)
    assert np.linalg.eigvalsh(R)[0] > 0
    product = R @ (model.precision_ * np.outer(scales, scales))
    assert_allclose(product, np.eye(len(R)), atol=1e-8)
    units = np.geomspace(1e-9, 1e9, X.shape[1])
    moved = Blend().fit((X + 1000) * units).covariance_ / np.outer(units, units)
    assert_allclose(moved, model.covariance_, atol=1e-6)


@pytest.mark.parametrize("name", [name for name in HARD if "duplicated" in name])
def test_duplicated_columns_stay_duplicates(name):
    assert np.sort(correlation(Blend().fit(HARD[name]))[0])[-2] > 0.9999


@pytest.mark.parametrize("n", [50, 5000])
def test_a_constant_column_is_named(n):
    with pytest.raises(ZeroScaleError, match="column 2"):
        Blend().fit(changed(gaussian(n, 3), np.s_[:, 2], 0.1))


@pytest.mark.parametrize("shape", [(200, 12), (40, 90)])
def test_the_order_of_the_columns_does_not_matter(shape):
    X = draw(shape[0], sectors(shape[1], np.random.default_rng(0)))
    X = with_gaps(changed(X, np.s_[:, 1], X[:, 0] + 0.05 * X[:, 1]))
    order = np.random.default_rng(0).permutation(shape[1])
    expected = Blend().fit(X).covariance_[np.ix_(order, order)]
    assert_allclose(Blend().fit(X[:, order]).covariance_, expected, atol=1e-8)


def test_a_wide_table_stays_in_parts_and_finds_scattered_pairs(monkeypatch):
    monkeypatch.setenv("SIGMAHAT_MEMORY_GB", "0.06")  # the dense matrix is 0.13 GB
    X = np.repeat(gaussian(80, 2000), 2, axis=1) + 0.7 * gaussian(80, 4000, 1)
    X = X[:, np.random.default_rng(0).permutation(4000)] + gaussian(80, 1, 2)
    model = Blend(n_jobs=1).fit(X)
    assert isinstance(model.scatter_, LowRankPlus)
    assert model.weights_["sparse_factor"] >= 0.5
    assert_allclose(model.scatter_ @ model.scatter_.solve(X[0]), X[0], atol=1e-8)
