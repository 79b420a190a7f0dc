import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sigmahat as sh
from sigmahat import exceptions as errors
from sigmahat.portfolio import risk_of
from sigmahat.portfolio.tails import tail
from tests.data import FAULTS, dataset, gaussian
from tests.portfolio.test_portfolio import changing

BETAS = np.linspace(0.5, 1.5, 12)
MARKET = 0.01 * gaussian(400, 1, 1)
RETURNS = pd.DataFrame(
    MARKET * BETAS + 0.01 * gaussian(400, 12),
    pd.bdate_range("2020-01-01", periods=400),
    list("abcdefghijkl"),
)
WEIGHTS = pd.Series(np.linspace(-0.1, 0.3, 12), RETURNS.columns)


@pytest.mark.parametrize("horizon", [1, 10])
def test_figures_follow_from_the_forecast(horizon):
    S = sh.Forecast(horizon).fit(RETURNS).to_frame()
    index = pd.Series(0.1, RETURNS.columns)
    book = risk_of(WEIGHTS[::-1], RETURNS, benchmark=index, horizon=horizon)
    variance, active = WEIGHTS @ S @ WEIGHTS, WEIGHTS - index
    assert_allclose(book.risk**2, variance)
    assert_allclose(book.yearly_risk**2, 252 * variance)
    assert_allclose(book.risk_contributions, WEIGHTS * (S @ WEIGHTS) / variance)
    assert_allclose(book.tracking_error**2, active @ S @ active)
    assert_allclose(book.common_risk**2 + book.specific_risk**2, variance)
    normal = stats.norm.ppf(0.95) * np.sqrt(horizon * variance)
    assert_allclose(book.value_at_risk(0.95), normal, rtol=0.25)
    assert book.value_at_risk(0.95) < book.expected_shortfall(0.95)


def test_value_at_risk_is_a_quantile_of_standardised_returns():
    X, w = changing(RETURNS.to_numpy()[:159, :3]), np.array([5e5, 3e5, -1e5])
    model, scores = sh.Forecast().fit(X[:60]), []
    for row in X[60:]:
        scores.append(row @ w / np.sqrt(w @ model.covariance_ @ w))
        model.partial_fit(row[None])
    book = risk_of(w, X)
    assert_allclose(book.value_at_risk(0.9), -np.sort(scores)[9] * book.risk)
    worst = np.average(np.sort(scores)[:10], weights=[1] * 9 + [0.9])
    assert_allclose(book.expected_shortfall(0.9), -worst * book.risk)
    history = book.history()
    assert_allclose(history["return"] / history["risk"], scores)


@pytest.mark.parametrize("name", ["us25_returns", "factors5_returns"])
def test_value_at_risk_is_broken_on_one_day_in_a_hundred(name):
    X = dataset(f"markets/{name}")
    history = risk_of(np.ones(X.shape[1]), X).history()
    scores = (history["return"] / history["risk"]).to_numpy()
    days = range(500, len(scores))
    breaches = sum(-scores[t] > tail(scores[:t], 0.99, 1)[0] for t in days)
    assert stats.binomtest(int(breaches), len(days), 0.01).pvalue > 0.01


def test_a_short_record_borrows_students_tail():
    law = stats.t(5, scale=np.sqrt(3 / 5))
    bound = law.ppf(0.99)
    expected = bound, law.expect(lb=bound, conditional=True)
    assert_allclose(tail(np.linspace(-1, 1, 50), 0.99, 1), expected)
    assert_allclose(risk_of([1], None, [[1.0]]).value_at_risk(), bound)
    assert tail(np.linspace(-9, 1, 50), 0.99, 1) == (9, 9)


def test_a_singular_matrix_or_mere_cash_has_a_risk_too():
    X = RETURNS[:5]
    assert_allclose(risk_of(WEIGHTS, None, X.cov()).risk, (X @ WEIGHTS).std())
    assert risk_of([1, 1], np.zeros((30, 2))).value_at_risk() == 0


def test_weights_are_matched_by_name():
    expected = risk_of([0, 2, 0, 1] + [0] * 8, RETURNS).risk
    dated = pl.from_pandas(RETURNS.rename_axis("date").reset_index())
    book = risk_of({"d": 1, "b": 2}, dated, benchmark="a")
    assert_allclose([book.risk, book.periods_per_year], [expected, 252])
    assert_allclose(book.tracking_error, risk_of({"d": 1, "b": 2, "a": -3}, dated).risk)
    with pytest.raises(errors.LabelError, match="nothing in the returns for 'z'"):
        risk_of({"a": 1, "z": 1}, RETURNS)
    with pytest.raises(errors.LabelError, match="repeat"):
        risk_of(pd.Series([1, 1], ["a", "a"]), RETURNS)
    with pytest.raises(errors.InputError, match="no number in weights for column 'a'"):
        risk_of({"a": np.nan}, RETURNS)


@pytest.mark.parametrize("factors", [None, MARKET])
def test_a_hedged_book_has_only_specific_risk(factors):
    long = risk_of(np.ones(12), RETURNS, factors=factors)
    share = BETAS.sum() ** 2 / (BETAS.sum() ** 2 + 12)
    assert_allclose((long.common_risk / long.risk) ** 2, share, atol=0.05)
    hedged = risk_of({"a": 1.5, "l": -0.5}, RETURNS, factors=factors)
    assert hedged.specific_risk > 0.97 * hedged.risk


def test_the_factor_of_a_given_matrix_is_found():
    S = np.outer(BETAS, BETAS) + np.diag(np.linspace(2, 0.5, 12))
    assert_allclose(risk_of(WEIGHTS, None, S).common_risk, WEIGHTS @ BETAS, rtol=1e-4)


@pytest.mark.parametrize("estimator", [None, sh.LinearShrinkage()])
def test_cash_is_riskless_but_young_and_frozen_holdings_are_not(estimator):
    X = RETURNS.assign(cash=0.0, new=np.nan)
    X.iloc[:-3, 0], X.iloc[-3:, 0], X.iloc[100:, 1] = np.nan, [1e-3, 0, -1e-3], 0
    for name in "ab":
        book = risk_of({name: 1, "cash": 5}, X, estimator)
        assert book.risk > 0.008
        assert book.value_at_risk() > 0.016
        assert f"risk of column {name!r} rests" in " ".join(book.notes)
    cash = risk_of({"cash": 1}, X, estimator)
    assert cash.risk == cash.value_at_risk() == cash.common_risk == 0
    with pytest.raises(errors.EmptyCellsError, match="column 'new'"):
        risk_of({"new": 1}, X, estimator)


def test_a_longer_horizon_allows_for_markets_that_close_apart():
    returns = sh.read_table(FAULTS / "lagged_markets.csv")
    daily, monthly = (risk_of(np.ones(6), returns, horizon=h) for h in (1, 21))
    assert "EAST1" in next(note for note in daily.notes if note.kind == "lag")
    assert monthly.risk > 1.15 * daily.risk


@pytest.mark.parametrize("other", [0.01, np.nan])
def test_cash_that_is_no_longer_quoted_adds_no_risk(other):
    X = 0.01 * gaussian(300, 4)
    X[:, 0], X[:, 1], X[-30:, 1] = other * X[:, 0], 1e-4 + 1e-3 * abs(X[:, 1]), np.nan
    with_cash, without = (sh.portfolio.risk_of([0, w, 1, 1], X) for w in (1, 0))
    assert with_cash.risk == pytest.approx(without.risk)
    assert with_cash.risk_contributions[1] == 0
    assert "Took column 1 for cash" in " ".join(with_cash.notes)


def test_the_tails_of_an_online_forecast_are_measured_on_that_model(monkeypatch):
    monkeypatch.setattr("sigmahat.forecast.steady._MOST_CELLS", 2400)
    X = 0.01 * np.random.default_rng(0).standard_normal((700, 4))
    risk, fits = risk_of(np.full(4, 0.25), X), []
    monkeypatch.setattr("sigmahat.forecast.steady._auto", fits.append)
    assert risk.value_at_risk(0.99) == pytest.approx(2.33 * 0.005, rel=0.25)
    assert not fits
