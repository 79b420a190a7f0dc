"""Forecast against CM-IEWMA and skfolio, a forecast at a time."""

import time
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from cvx.covariance.combination import from_sigmas
from cvx.covariance.ewma import iterated_ewma
from skfolio.moments import RegimeAdjustedEWCovariance

import sigmahat as sh
from benchmarks.bench_finance import ragged
from benchmarks.harness import Result, seconds
from tests.data import data_path

FIRST_DAY = 500
# Of volatility and of correlation, for stocks, from Johansson and others (2023).
HALF_LIVES = [(10, 21), (21, 63), (63, 125), (125, 250), (250, 500)]


def run():
    sh.Forecast().fit(ragged(200, 120, 2, 1.5, (0.2, 1.2), 0.2))  # compiles
    us25, sp471 = market("us25_returns"), market("sp471_prices")
    for name, X, step, target in [("us25", us25, 1, 2), ("sp471", sp471, 3, 5)]:
        ours = seconds(partial(walk, sh.Forecast, X.to_numpy(), step), warm=False)
        theirs = seconds(partial(walk, skfolio, X.to_numpy(), step), warm=False)
        work = f"{name}, {len(X):,} x {X.shape[1]}, `partial_fit` of {step} at a time"
        yield Result(work, ours, "skfolio", theirs, target)

    ours, forecasts = timed(lambda: list(each_forecast(sh.Forecast, us25.values, 1)))
    theirs, peer = timed(lambda: cm_iewma(us25))
    also = "; ".join(
        f"{name} quarterly regret {regret.mean():.2f}, at worst {regret.max():.1f}"
        for name, regret in [
            ("our", regrets(us25, forecasts)),
            ("its", regrets(us25, peer)),
        ]
    )
    yield Result("us25, every day", ours, "cvxcovariance", theirs, 30, also)

    X = 0.01 * ragged(2500, 3000, 5, noise=1.5, lives=(0.2, 1.2), overhang=0.2)
    tracemalloc.start()
    ours, model = timed(lambda: sh.Forecast().fit(X))
    peak = tracemalloc.get_traced_memory()[1] + X.nbytes
    tracemalloc.stop()
    yield Result(
        "fit, 2,500 x 3,000, ragged", ours, also=f"arrays: {peak / 1e9:.2f} GB"
    )
    days = timed(lambda: [model.partial_fit(row[None]) for row in X[-60:]])[0]
    yield Result("the same, one more day, on average", days / 60)
    for shape in (2500, 1500), (5000, 500):
        X = 0.01 * ragged(*shape, 5, noise=1.5, lives=(0.5, 1.5), overhang=0.5)
        one, two = (
            seconds(partial(sh.Forecast(n_jobs=n).fit, X), wall=True) for n in (1, 2)
        )
        yield Result(f"fit, {shape}, ragged, two threads", two, "one thread", one, 1.6)


def market(name):
    table = pd.read_csv(data_path(f"markets/{name}"), index_col=0, parse_dates=True)
    return table.pct_change()[1:] if name.endswith("prices") else table


def skfolio():
    return RegimeAdjustedEWCovariance(half_life=40, corr_half_life=250)


def timed(call):
    start, result = time.process_time(), call()
    return time.process_time() - start, result


def each_forecast(make, X, step):
    model, seen = make(), 0
    for day in range(FIRST_DAY, len(X), step):
        yield model.partial_fit(X[seen:day]).covariance_
        seen = day


def walk(make, X, step):
    for _ in each_forecast(make, X, step):
        pass


def cm_iewma(returns):
    """Return its forecast of each day, with 5% more variance in the fastest expert."""
    experts, p = {}, returns.shape[1]
    for pair in HALF_LIVES:
        extra = 1 + 0.05 * np.eye(p) * (pair == HALF_LIVES[0])
        fits = iterated_ewma(returns, *pair, p, 3 * p, clip_at=4.2)
        experts[str(pair)] = {fit.time: fit.covariance * extra for fit in fits}
    mixed = {it.time: it.covariance for it in from_sigmas(experts, returns).solve(10)}
    return [mixed[day].to_numpy() for day in returns.index[FIRST_DAY - 1 : -1]]


def regrets(returns, forecasts):
    """Return each whole quarter's gap in mean log-likelihood to its own covariance."""
    days, forecasts = returns[FIRST_DAY:], np.array(forecasts)
    X, p = days.to_numpy(), days.shape[1]
    distances = (X * np.linalg.solve(forecasts, X[..., None])[..., 0]).sum(axis=1)
    deviances = np.linalg.slogdet(forecasts)[1] + distances
    quarters = days.groupby(days.index.to_period("Q")).indices.values()
    return np.array(
        [
            (deviances[q].mean() - np.linalg.slogdet(X[q].T @ X[q] / len(q))[1] - p) / 2
            for q in quarters
            if len(q) > 2 * p
        ]
    )
