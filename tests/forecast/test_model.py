"""What the forecasts say, against simulated truths and real markets."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sigmahat as sh
from sigmahat.forecast.assets import find_splits
from sigmahat.matrix import LowRankPlus
from tests.data import FAULTS, data_path, gaussian
from tests.forecast.markets import correlation, dirty_market, market, stein_loss


def kinds(model):
    return {note.kind: note for note in model.notes_}


def real(name):
    return pd.read_csv(data_path(f"markets/{name}"), index_col=0, parse_dates=True)


@pytest.mark.parametrize("p", [8, 150])
def test_it_follows_changing_risk_far_better_than_a_window(p):
    X, truth = market(900, p)
    ours, window = [], []
    for t, estimate in sh.Forecast().walk(X, range(400, 900, 25)):
        ours.append(stein_loss(estimate.scatter.to_dense(), truth(t)))
        rolling = sh.NonlinearShrinkage().fit(X[t - 250 : t])
        window.append(stein_loss(rolling.covariance_, truth(t)))
    assert np.mean(ours) < 0.5 * np.mean(window)


def test_it_follows_a_change_of_correlation_alone():
    X = 0.01 * gaussian(900, 6)
    X[700:] = (X[700:] + 0.02 * gaussian(200, 1, 1)) / np.sqrt(5)
    assert correlation(sh.Forecast().fit(X).covariance_, 0, 1) > 0.6  # now 0.8


@pytest.mark.parametrize("shape", [(12, 4), (60, 100), (496, 20)])
def test_with_no_sign_of_change_it_is_auto(shape):
    X = sh.simulate.scenario(*shape, "factors")[0]
    model = sh.Forecast().fit(X)
    assert_allclose(model.covariance_, sh.Auto().fit(X).covariance_)
    assert "steady" in kinds(model)


def test_units_and_offsets_hardly_matter_when_risk_changes():
    X, units = market(400, 6)[0], np.geomspace(1e-6, 1e6, 6)
    expected = sh.Forecast().fit(X).covariance_
    assert_allclose(sh.Forecast().fit(100 * X + 7).covariance_, 1e4 * expected, 1e-6)
    restored = sh.Forecast().fit(X * units).covariance_ / np.outer(units, units)
    assert stein_loss(restored, expected) < 0.1


def test_a_wide_forecast_stays_in_parts_and_keeps_a_close_pair():
    X = market(500, 200)[0]
    X[:, 1] = (
        X[:, 0]
        + 0.1
        * X[:, 0].std()
        * gaussian(500, 1)[:, 0]
        * abs(X[:, 5:]).mean(1)
        / abs(X).mean()
    )
    model = sh.Forecast().fit(X)
    assert isinstance(model.scatter_, LowRankPlus)
    assert model.scatter_.residual.matrix.nnz < 5 * 200
    assert correlation(model.covariance_, 0, 1) > 0.95


@pytest.mark.parametrize("p", [5, 120])
def test_gaps_do_not_bias_the_forecast(p):
    X = market(700, p)[0]
    gappy = np.where(np.random.default_rng(1).random(X.shape) < 0.2, np.nan, X)
    gappy[:450, 0] = np.nan
    rows = range(600, 700, 10)
    full, thin = (
        np.mean([e.scatter.to_dense() for _, e in sh.Forecast().walk(each, rows)], 0)
        for each in (X, gappy)
    )
    assert thin.sum() / full.sum() == pytest.approx(1, abs=0.15)
    assert thin[0].sum() / full[0].sum() == pytest.approx(1, abs=0.25)


def test_a_lone_quote_on_a_holiday_does_not_move_the_market():
    X = market(500, 30)[0]
    X[9::10] = np.nan
    expected = sh.Forecast().fit(X).covariance_[1:, 1:].sum()
    X[9::10, 0] = 0.1 * (-1) ** np.arange(50)
    found = sh.Forecast().fit(X).covariance_[1:, 1:].sum()
    assert found == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("split", [-1 / 2, -1 / 3, -0.9, 4, np.log(1 / 2)])
def test_a_split_is_taken_out_as_it_arrives(split):
    X = market(400, 6)[0] / 2
    empty, X[-1, 2] = X.copy(), split + 0.001
    empty[-1, 2] = np.nan
    model = sh.Forecast().fit(X[:-1]).partial_fit(X[-1:])
    assert_array_equal(model.splits_, [[0, 2]])
    assert_array_equal(model.covariance_, sh.Forecast().fit(empty).covariance_)
    assert kinds(model)["errors"] == "Took out 1 split, in cell (row 0, column 2)."


@pytest.mark.parametrize(
    "crash", [[-1 / 3] * 6, [-0.2] * 6, [0, 0.01, -0.27, 0.01, 0.01, 0.01]]
)
@pytest.mark.parametrize("X", [market(400, 6)[0], 0.01 * gaussian(400, 6)])
def test_a_crash_is_kept(crash, X):
    model = sh.Forecast().fit(X)
    before = model.covariance_[2, 2]
    assert not len(model.partial_fit([crash]).splits_)
    assert model.covariance_[2, 2] > (1.5 if crash[0] else 1.1) * before


@pytest.mark.parametrize("n_splits", [0, 5])
def test_a_fall_by_half_is_a_split_only_in_a_table_that_has_them(n_splits):
    X = market(1500, 20)[0] / 2
    X[:, 0] = 0.05 * gaussian(1500, 1, 3).ravel()
    X[200 * np.arange(1, n_splits + 1), 1], X[-1, 0] = -0.5, -0.52
    found = sh.Forecast().fit(X[:-1]).partial_fit(X[-1:]).splits_
    assert found.tolist() == ([[0, 0]] if n_splits else [])


def test_adjusted_prices_keep_their_crashes_and_raw_ones_lose_their_splits():
    adjusted = pd.read_csv(data_path("us20_daily_prices"), index_col=0).pct_change()
    assert adjusted.loc["2000-09-29", "AAPL"] < -0.5
    assert not find_splits(adjusted.to_numpy()).any()
    raw = pd.read_csv(data_path("stockdata_prices")).pct_change().to_numpy()
    assert find_splits(raw)[abs(raw + 0.5) < 0.02].mean() > 0.95


@pytest.mark.parametrize("rise", [0.48, 0.7])
def test_a_takeover_is_no_split(rise):
    X = market(400, 6)[0]
    X[-1, 0] = rise
    assert not len(sh.Forecast().fit(X).splits_)


def test_the_return_that_undoes_a_wrong_price_is_taken_out():
    X = market(400, 6)[0] / 2
    X[-3, 0], X[-1, 0] = -1 / 3, 1 / 2
    assert_array_equal(sh.Forecast().fit(X).splits_, [[397, 0], [399, 0]])


def test_returns_in_per_cent_have_no_splits():
    X = 100 * market(400, 6)[0]
    X[-1, 0] = 19
    assert not len(sh.Forecast().fit(X).splits_)


def test_a_wild_first_value_is_soon_forgotten():
    X = market(400, 6)[0]
    expected = sh.Forecast().fit(X).covariance_
    X[0, 0] = 1e6
    assert stein_loss(sh.Forecast().fit(X).covariance_, expected) < 0.1


def test_active_marks_the_assets_that_can_be_forecast():
    X = dirty_market(300, 8)
    X[-3:, 4], X[:-5, 5], X[-15:, 6] = np.nan, np.nan, 0
    model = sh.Forecast().fit(X)
    assert_array_equal(np.flatnonzero(~model.active_), [1, 5, 6])
    assert_array_equal(kinds(model)["inactive"].columns, [1, 5, 6])


@pytest.mark.parametrize("n", [100, 500])
@pytest.mark.parametrize("fault", [3, 10, "frozen", "padded"])
def test_young_and_stale_assets_never_look_safe(fault, n):
    weights = []
    for seed in range(6):
        X = market(n, 10, seed)[0]
        if fault == "frozen":
            X[-40:, 0] = 0
        elif fault == "padded":
            X[:-8, 0] = 0
        else:
            X[:-fault, 0] = np.nan
        precision = sh.Forecast().fit(X).precision_
        weights.append(precision[0].sum() / precision.sum())
    assert np.mean(weights) < 1 / 10


def test_zeros_count_in_dummies_and_counts():
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [market(600, 2)[0], rng.random(600) < 0.1, rng.poisson(0.3, 600)]
    )
    model = sh.Forecast(1000).fit(X)
    assert model.active_.all()
    assert_allclose(model.covariance_.diagonal()[2:], X[:, 2:].var(axis=0), rtol=0.3)


def test_tied_returns_that_are_constant_but_for_zeros_are_forecast():
    rows = np.array([[0.02, -0.03, 0], [-0.02, 0, -0.01], [-0.01, 0, 0]])
    X = rows[np.random.default_rng(13).integers(3, size=52)]
    assert np.isfinite(sh.Forecast().fit(X).precision_).all()


def test_a_longer_horizon_fades_to_the_long_run_level():
    X = 0.01 * gaussian(1000, 5)
    X[-15:] *= 4
    variances = [sh.Forecast(h).fit(X).covariance_.trace() for h in (1, 20, 250, 10**5)]
    assert variances == sorted(variances, reverse=True)
    assert variances[0] > 3 * variances[-1]
    assert variances[-1] == pytest.approx(X.var(axis=0).sum(), rel=0.3)


def test_a_lag_is_named_and_allowed_for_at_longer_horizons():
    X = pd.read_csv(FAULTS / "lagged_markets.csv", index_col=0)
    daily, monthly = (sh.Forecast(h).fit(X) for h in (1, 21))
    assert "columns 'EAST1', 'EAST2' and 'EAST3'" in kinds(daily)["lag"]
    centred = X.mean(axis=1).to_numpy() - X.to_numpy().mean()
    long_run = (centred @ centred + 2 * centred[1:] @ centred[:-1]) / len(X)
    assert daily.covariance_.mean() < 0.7 * long_run
    assert np.sqrt(monthly.covariance_.mean() / long_run) == pytest.approx(1, abs=0.1)
    assert "lag" not in kinds(sh.Forecast(21).fit(market(1000, 6)[0]))


@pytest.mark.filterwarnings("ignore::sigmahat.exceptions.DataWarning")
def test_new_york_and_tokyo_correlate_over_five_days_as_weekly_returns_do():
    prices = real("world14_prices")
    weekly = prices.resample("W").last().pct_change()[-260:].corr()
    found = sh.Forecast(5).fit(sh.returns(prices)[-1500:]).to_frame("correlation")
    pair = "SP500", "NIKKEI"
    assert found.loc[pair] == pytest.approx(weekly.loc[pair], abs=0.1)


def test_the_forecasts_of_real_stocks_are_likely_and_honest():
    X = real("us25_returns")
    found = sh.compare(X, [sh.Forecast()], forward=True, window=500).table.iloc[0]
    assert found["log_likelihood"] > 79  # CM-IEWMA has 78.6
    assert 0.93 < found["bias_equal"] < 1.07
    assert 0.93 < found["bias_min_variance"] < 1.07


def test_the_safest_portfolio_of_a_wide_basis_solves_the_dense_system():
    X = dirty_market(200, 120)
    X[:, 11] = X[:, 10] + 0.1 * X[:, 11]
    stream = sh.Forecast().fit(X)._stream
    basis = stream.correlations.basis
    loadings, residual = stream.correlations._parts(basis, 1, 1)
    budget = 1 / stream._deviations(1)[basis.members]
    exact = np.linalg.solve(loadings @ loadings.T + residual.to_dense(), budget)
    assert basis.links.nnz > len(budget)
    assert_allclose(basis.safest, exact / np.sqrt(exact @ budget), atol=1e-5)
