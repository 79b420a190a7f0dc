from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sigmahat as sh
from sigmahat import exceptions as errors
from sigmahat.portfolio import backtest, mean_variance, min_variance
from tests.data import dataset, gaussian, stock_returns, with_gaps
from tests.portfolio.test_portfolio import changing, returns


@pytest.mark.parametrize("estimator", [None, sh.LinearShrinkage(), sh.Forecast(5)])
def test_a_backtest_knows_only_the_past(estimator):
    X = changing(sh.simulate.market(200, 20).values)
    replay = partial(backtest, covariance_estimator=estimator, window=60)
    result = replay(X, n_jobs=1)
    changed = X.copy()
    changed[result.starts[3] :] = with_gaps(gaussian(200, 20))[result.starts[3] :]
    other = replay(changed)
    assert_array_equal(other.weights[:4], result.weights[:4])
    assert_array_equal(other.forecasts[:4], result.forecasts[:4])
    assert_array_equal(replay(X, n_jobs=2).forecasts, result.forecasts)


def test_a_backtest_is_a_loop_over_windows():
    X = pd.DataFrame(returns(110), pd.date_range("2020-01-01", periods=110))
    X.iloc[105:, 0] = np.nan
    result = backtest(X, sh.LinearShrinkage(), window=60, hold=25)
    first, second = (
        min_variance(X[t - 60 : t], sh.LinearShrinkage()) for t in (60, 85)
    )
    earned = pd.concat([X[60:85] @ first.weights, X[85:].fillna(0) @ second.weights])
    pd.testing.assert_series_equal(result.returns, earned, check_freq=False)
    assert_allclose(result.turnover, (second.weights - first.weights).abs().sum())
    forecast = np.sqrt((first.risk**2 + second.risk**2) / 2)
    assert_allclose(result.forecast_ratio, forecast / earned.std())
    assert "(row 2020-04-15, column 0)" in result.notes[0]


def test_a_weekly_backtest_gives_the_live_weights_and_risks():
    X, limits = changing(returns(160)[:, :10]), {"long_only": True, "max_weight": 0.2}
    result = backtest(X, window=130, hold=5, **limits)
    for k in (0, 5):
        live = min_variance(X[: result.starts[k]], **limits)
        assert_allclose(result.weights[k], live.weights, atol=1e-12)
        assert_allclose(result.forecasts[k], live.risk)
    aim = partial(mean_variance, target=1e-3)
    result = backtest(X, window=130, hold=15, strategy=aim)
    assert_allclose(result.weights[1], aim(X[:145]).weights)


def test_a_strategy_may_return_plain_weights_and_pay_for_trading():
    X = pd.DataFrame(returns(100)[:, :3], columns=list("abc"))
    X.iloc[:50, 0] = np.nan
    replay = partial(backtest, X, window=40, hold=20)

    def equal(past):
        return np.full(past.shape[1], 1 / past.shape[1])

    free, paid = replay(strategy=equal), replay(strategy=equal, cost=0.003)
    assert_allclose(free.weights, [[0, 0.5, 0.5], [0, 0.5, 0.5], [1 / 3] * 3])
    assert_allclose(
        free.returns - paid.returns, 0.002 * (np.arange(60) == 40), 0, 1e-15
    )
    assert free.forecast_ratio is None
    assert "Volatility" in str(free)
    for fixed in ({"c": 0.4, "b": 0.6}, [0, 0.6, 0.4]):
        result = replay(strategy=lambda past, **_: fixed)  # noqa: B023
        assert_allclose(result.returns, (0.6 * X.b + 0.4 * X.c)[40:])
    with pytest.raises(errors.ParameterError, match="takes no long_only"):
        replay(strategy=equal, long_only=True)
    with pytest.raises(errors.InputError, match="no number in the strategy's weights"):
        replay(strategy=lambda past: np.nan * equal(past))


def test_a_strategy_of_ones_own_may_call_an_optimiser():
    def wrapped(past, covariance_estimator, long_only, n_jobs):
        return min_variance(past, covariance_estimator, long_only, n_jobs=n_jobs)

    replay = partial(backtest, returns(), sh.LinearShrinkage(), True, window=60)
    assert_allclose(replay(strategy=wrapped).forecasts, replay().forecasts)


def test_the_forecast_holds_on_real_stocks():
    raw, clean, _ = (each[:, ::5] for each in stock_returns())
    result = backtest(raw, realized=clean)
    assert 0.85 < result.forecast_ratio < 1.1


@pytest.mark.parametrize("name", ["us25_returns", "industries49_returns"])
def test_weekly_risks_hold_through_2020(name):
    assert 0.8 < backtest(dataset(f"markets/{name}"), hold=5).forecast_ratio < 1.2


def test_stale_prices_are_not_bought():
    prices = dataset("markets/ftse98_prices")
    result = backtest(prices[1:] / prices[:-1] - 1, forecast=False)
    assert result.volatility * np.sqrt(252) < 0.15


@pytest.mark.parametrize(
    ("name", "window", "hold"),
    [("fx_monthly", 120, 120), ("us20_daily_prices", 252, 900)],
)
def test_real_ragged_panels_are_held_only_while_listed(name, window, hold):
    X = np.diff(np.log(dataset(name)), axis=0)
    result = backtest(X, long_only=True, window=window, hold=hold, n_jobs=1)
    assert_allclose(result.weights.sum(axis=1), 1)
    assert not result.weights[np.isnan(X[result.starts - 1])].any()
    assert (result.forecasts > 0).all()


def test_one_job_starts_no_thread(monkeypatch):
    X = 0.01 * gaussian(700, 70) * np.linspace(1, 4, 700)[:, None]
    monkeypatch.setattr("threading.Thread.start", lambda _: pytest.fail("a thread"))
    assert sh.portfolio.min_variance(X, n_jobs=1).risk > 0
    assert sh.portfolio.backtest(X, window=600, hold=50, n_jobs=1).volatility > 0
