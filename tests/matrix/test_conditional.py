"""The E-step, against the textbook formulas row by row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sigmahat._support.parallel import allowing_threads
from sigmahat.matrix import Dense, Diagonal, LowRankPlus, gaps
from sigmahat.matrix.conditional import expect
from sigmahat.matrix.subspace import leading_spectrum

P = 40
RNG = np.random.default_rng(0)
FACTORS = LowRankPlus(RNG.standard_normal((P, 3)), Diagonal(RNG.uniform(0.1, 2, P)))
LOCATION = RNG.standard_normal(P)
FORMS = {
    "dense": Dense(FACTORS.to_dense()),
    "factors": FACTORS,
    "diagonal": FACTORS.residual,
    "subtracted factor": LowRankPlus(FACTORS.loadings / 30, FACTORS.residual, 1),
}


def table(pattern, n=75):
    rng, days = np.random.default_rng(1), np.arange(n)[:, None]
    ragged = (days < rng.integers(-n // 2, n, P)) | (days > rng.integers(0, 3 * n, P))
    empty = {
        "none": np.zeros((n, P), bool),
        "scattered": rng.random((n, P)) < 0.1,
        "panel": ragged | (rng.random((n, P)) < 0.01),
        "shuffled panel": rng.permutation(ragged),
        "empty rows": np.tile(days % 3 == 0, P),
    }[pattern]
    return np.where(empty, np.nan, 3 * rng.standard_normal((n, P)))


def textbook(x, S):
    m, o = np.isnan(x), ~np.isnan(x)
    inverse, centred = np.linalg.inv(S[np.ix_(o, o)]), (x - LOCATION)[o]
    gain = S[:, o] @ inverse
    return (
        LOCATION + gain @ centred,
        centred @ inverse @ centred,
        -np.linalg.slogdet(inverse)[1],
        (S - gain @ S[o]) * np.outer(m, m),
    )


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "pattern", ["none", "scattered", "panel", "shuffled panel", "empty rows"]
)
def test_every_part_equals_the_textbook_formula(form, pattern):
    X, S = table(pattern), FORMS[form].to_dense()
    weights = np.random.default_rng(2).random(len(X))
    found = expect(X, LOCATION, FORMS[form], weights, variances=True)
    values, distances, logdets, each = zip(*(textbook(x, S) for x in X), strict=True)
    total = np.tensordot(weights, each, 1)
    assert_allclose(found.values, values, atol=1e-9)
    assert_array_equal(found.values[~np.isnan(X)], X[~np.isnan(X)])
    assert_allclose(found.distances, distances, atol=1e-9)
    assert_allclose(found.logdets, logdets, atol=1e-9)
    assert_allclose(found.variances, np.einsum("ijj->ij", each), atol=1e-9)
    expected = total.diagonal() if form in ("factors", "diagonal") else total
    assert_allclose(found.covariance, expected, atol=1e-9)


@pytest.mark.parametrize("form", ["dense", "factors"])
def test_draws_follow_the_conditional_law(form):
    x = np.where(np.arange(P) < 37, np.nan, 1.0)
    draws = expect(np.tile(x, (4000, 1)), LOCATION, FORMS[form], seed=0).draws
    mean, _, _, covariance = textbook(x, FACTORS.to_dense())
    scales = np.sqrt(covariance.diagonal()[:37])
    assert_array_equal(draws[:, 37:], 1)
    assert np.abs((draws.mean(axis=0) - mean)[:37] / scales).max() < 0.07
    errors = (np.cov(draws.T) - covariance)[:37, :37] / np.outer(scales, scales)
    assert np.abs(errors).max() < 0.09


@pytest.mark.parametrize("form", ["dense", "factors"])
def test_blocks_change_only_rounding_and_threads_change_nothing(form, monkeypatch):
    arguments = table("panel"), LOCATION, FORMS[form]
    whole = expect(*arguments, variances=True)
    monkeypatch.setattr(gaps, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(gaps, "_LEAST_BLOCK_ROWS", 16)
    monkeypatch.setattr("sigmahat.matrix.conditional.SECONDS_PER_CELL", 1.0)
    with allowing_threads(1):
        one = expect(*arguments, variances=True, seed=0)
    with allowing_threads(2):
        two = expect(*arguments, variances=True, seed=0)
    for name, array in vars(one).items():
        assert_array_equal(array, getattr(two, name))
        if name != "draws":
            assert_allclose(array, getattr(whole, name), atol=1e-9)


def test_a_random_start_finds_the_factors_of_a_large_table():
    rng = np.random.default_rng(0)
    root = rng.standard_normal((200, 2)) @ rng.standard_normal((2, 150))
    root += rng.standard_normal(root.shape)
    values, vectors = leading_spectrum(root, 4)
    _, singular, right = np.linalg.svd(root)
    assert_allclose(values[:2], singular[:2] ** 2, rtol=1e-6)
    assert_allclose(np.abs(right[:2] @ vectors[:, :2]), np.eye(2), atol=1e-4)
