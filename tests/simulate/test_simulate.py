"""Simulated data have the laws that they claim, and losses their definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats

import sigmahat as sh
from sigmahat import losses, simulate
from sigmahat.exceptions import LabelError, SigmahatError
from tests.data import gaussian

MODELS = "identity autoregressive equicorrelated banded factors sectors rotated graph"
TRUTH, ESTIMATE = simulate.rotated(6), simulate.factor_covariance(6)


@pytest.mark.parametrize("model", MODELS.split())
@pytest.mark.parametrize("tails", ["normal", "t"])
def test_scenarios_have_their_true_covariance(model, tails):
    X, truth = simulate.scenario(20_000, 8, model, tails=tails, df=10)
    assert losses.sigma_norm(np.cov(X.T), truth) < 0.04
    assert simulate.scenario(3, 1, model)[0].shape == (3, 1)


def test_a_seed_fixes_the_draw():
    flaws = {"bad_rows": 0.1, "bad_cells": 0.1, "empty_cells": 0.1}
    a, b, c = (simulate.scenario(20, 5, **flaws, random_state=s)[0] for s in (1, 1, 2))
    assert_array_equal(a, b)
    assert not np.array_equal(a, c, equal_nan=True)


def test_tails_follow_their_laws():
    def slash(x):
        return stats.norm.cdf(x) - (stats.norm.pdf(0) - stats.norm.pdf(x)) / x

    for tails, law in [("t", stats.t(3).cdf), ("slash", slash)]:
        x = simulate.sample(20_000, [[1]], tails, df=3)[:, 0]
        assert stats.kstest(x, law).pvalue > 0.01
    wild = simulate.sample(20, np.eye(2), "one-wild") / simulate.sample(20, np.eye(2))
    assert_allclose(np.sort(wild[:, 0]), [1] * 19 + [10])


def test_a_random_graph_has_its_degree():
    edges = np.count_nonzero(simulate.random_graph(400, 4)) - 400
    assert edges / 400 == pytest.approx(4, abs=0.4)


def test_the_factor_market_has_its_covariance_and_persistent_factors():
    returns, factors, covariance = simulate.factor_market(30_000, 8)
    assert losses.sigma_norm(np.cov(returns.T), covariance) < 0.03
    value = factors[:, 2]
    assert 0.1 < np.corrcoef(value[1:], value[:-1])[0, 1] < 0.2
    residual = sh.FactorModel(sh.Empirical()).fit(returns, factors).residual_.to_dense()
    correlation = residual[0] / np.sqrt(residual[0, 0] * residual.diagonal())
    assert_allclose(correlation, [1, 0.3, 0.3, 0.3, 0, 0, 0, 0], atol=0.03)


@pytest.mark.parametrize(("kind", "rank"), [("shift", 1), ("scatter", 6)])
def test_outlying_rows_move_by_their_distance(kind, rank):
    X = simulate.sample(100, TRUTH)
    moved, bad = simulate.with_outlying_rows(X, TRUTH, 0.2, kind, distance=7)
    moves = moved - X
    assert bad.sum() == 20
    assert_allclose(np.diag(moves @ np.linalg.solve(TRUTH, moves.T)), 49 * bad)
    assert np.linalg.matrix_rank(moves, tol=1e-9) == rank


def test_a_cluster_is_tight_and_as_far_out_as_a_shift():
    X = gaussian(4000, 30)
    rows = {}
    for kind in ("shift", "cluster"):
        moved, bad = simulate.with_outlying_rows(X, np.eye(30), 0.5, kind)
        rows[kind] = moved[bad]
    assert_allclose(*((each**2).sum(axis=1).mean() for each in rows.values()), 0.02)
    assert rows["cluster"].std(axis=0).max() < 0.35


def test_bad_and_empty_cells_are_where_they_are_said_to_be():
    X = simulate.with_empty_cells(gaussian(2000, 5) * [1, 2, 3, 4, 5], 0.2)
    spoilt, bad = simulate.with_bad_cells(X, 0.1, 4, random_state=1)
    assert np.isnan(X).mean() == pytest.approx(0.2, abs=0.02)
    assert bad.mean() == pytest.approx(0.08, abs=0.01)
    moves = abs(spoilt - X) / np.nanstd(X, axis=0)
    assert_allclose(moves, np.where(np.isnan(X), np.nan, 4 * bad))


def test_flaws_with_the_same_seed_fall_independently():
    X = simulate.with_empty_cells(gaussian(2000, 5), 0.2)
    assert simulate.with_bad_cells(X, 0.1)[1].mean() == pytest.approx(0.08, abs=0.01)


def test_each_column_lives_on_one_run():
    seen = ~np.isnan(simulate.with_entry_and_exit(gaussian(100, 300), 24))
    assert 24 <= seen.sum(axis=0).min() < 30
    assert (np.diff(seen, axis=0, prepend=False, append=False).sum(axis=0) == 2).all()


def test_losses_match_their_definitions():
    def stein(ratio):
        return np.trace(ratio) - np.linalg.slogdet(ratio)[1] - 6

    def squared(ratio):
        return np.trace((ratio - np.eye(6)) @ (ratio - np.eye(6))) / 6

    inverse, precision = np.linalg.inv(ESTIMATE), np.linalg.inv(TRUTH)
    roots = linalg.eigvalsh(ESTIMATE, TRUTH)
    for loss, expected in {
        losses.entropy: stein(ESTIMATE @ precision),
        losses.kullback_leibler: stein(inverse @ TRUTH) / 2,
        losses.sigma_norm: squared(ESTIMATE @ precision) ** 0.5,
        losses.quadratic: squared(inverse @ TRUTH),
        losses.shape_bias: np.log(roots[-1] / roots[0]),
        losses.spectral: np.linalg.norm(ESTIMATE - TRUTH, 2),
        losses.precision_spectral: np.linalg.norm(inverse - precision, 2),
        losses.maximum: abs(ESTIMATE - TRUTH).max(),
        losses.frobenius: ((ESTIMATE - TRUTH) ** 2).sum() ** 0.5,
    }.items():
        assert loss(ESTIMATE, TRUTH) == pytest.approx(expected), loss
        assert loss(TRUTH, TRUTH) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    "loss",
    [losses.entropy, losses.kullback_leibler, losses.quadratic, losses.shape_bias],
)
def test_relative_losses_ignore_units_and_are_infinite_when_singular(loss):
    units = np.outer(*[np.geomspace(1e-9, 1e9, 6)] * 2)
    assert loss(ESTIMATE * units, TRUTH * units) == pytest.approx(loss(ESTIMATE, TRUTH))
    model = sh.Empirical().fit(gaussian(4, 6))
    assert loss(model, TRUTH) == loss(model.scatter_, TRUTH) == np.inf


def test_edge_recovery_counts_pairs():
    chain, found = simulate.banded(5), simulate.banded(5)
    found[0, 1] = found[1, 0] = 0
    found[0, 3:] = found[3:, 0] = 0.1
    assert losses.edge_recovery(found, chain) == pytest.approx(
        (3 / 4, 2 / 6, 2 / 5, 6 / 9)
    )
    inverted = np.linalg.inv(simulate.autoregressive(5))
    assert losses.edge_recovery(inverted, chain) == (1, 0, 0, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simulate.banded(20, 0.7), "no positive definite"),
        (lambda: simulate.equicorrelated(5, -0.3), "rho"),
        (lambda: simulate.autoregressive(10**6), "budget"),
        (lambda: simulate.sample(5, [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: simulate.sample(5, [[1, 2], [2, 1]]), "indefinite"),
        (lambda: simulate.with_outlying_rows([[0]], [[np.nan]]), "is empty"),
        (lambda: simulate.scenario(5, 2, "factor"), "Did you mean 'factors'"),
        (lambda: losses.entropy(np.eye(2), np.eye(3)), "one size"),
        (lambda: losses.maximum([[np.nan]], [[1]]), "estimate has empty"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(SigmahatError, match=message):
        call()


def test_a_loss_refuses_columns_in_another_order():
    truth = pd.DataFrame(TRUTH, columns=list("abcdef"))
    with pytest.raises(LabelError, match="Misplaced"):
        losses.frobenius(truth.iloc[::-1, ::-1], truth)
