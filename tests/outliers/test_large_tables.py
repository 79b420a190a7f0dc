"""Large tables: interpolated p-values, threads and memory."""

import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sigmahat as sh
from sigmahat._support.masks import count_by_row, positions
from sigmahat.exceptions import TooLargeError
from sigmahat.outliers.laws import NullLaw
from tests.data import gaussian, with_gaps
from tests.outlier_designs import draw, with_bad_cells


@pytest.mark.parametrize("nu", [2.5, 30, 5000])
@pytest.mark.parametrize("df", [0.5, 1, 9.7, 480])
def test_many_pvalues_are_the_f_law_s_to_five_digits(df, nu):
    rng = np.random.default_rng(0)
    shares = 1 - rng.binomial(10, 0.2, 21_000) / 11
    ratios = rng.f(df * shares, nu) * np.where(rng.random(21_000) < 0.1, 5, 1)
    ratios[:3], shares[3] = [0, 1e200, np.nan], np.nan
    found = NullLaw(1.3, df, nu).pvalues(1.3 * df * shares * ratios, shares)
    assert_allclose(found, stats.f.sf(ratios, df * shares, nu), rtol=1e-5)


def test_partial_rows_are_given_the_complete_distance_of_their_pvalue():
    rng, law = np.random.default_rng(0), NullLaw(1.0, 20, 4000)
    shares = 1 - rng.binomial(20, 0.2, 5000) / 20
    distances = rng.chisquare(20 * shares) * np.where(rng.random(5000) < 0.02, 5, 1)
    pvalues = stats.f.sf(distances / (20 * shares), 20 * shares, 4000)
    errors = (
        law.as_complete(distances, shares) / stats.f.isf(pvalues, 20, 4000) / 20 - 1
    )
    assert np.quantile(np.abs(errors), 0.99) < 1e-3


def test_masks_are_counted_and_listed_as_numpy_does():
    mask = np.random.default_rng(0).random((50, 7)) < 0.3
    assert_array_equal(count_by_row(mask), mask.sum(axis=1))
    assert_array_equal(positions(mask), np.nonzero(mask))


@pytest.mark.parametrize(
    ("kind", "results"),
    [
        (sh.Auto, ["covariance_", "cells_"]),
        (sh.OutlierDetector, ["pvalues_", "cells_"]),
    ],
)
def test_one_job_starts_no_thread_and_gives_the_bits_of_two(kind, results, monkeypatch):
    X = with_gaps(with_bad_cells(draw(30_000, 20, 0), 0, 0.001, 8)[0], 0.05)
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda t: started.append(start(t)))
    one = kind(n_jobs=1).fit(X)
    expected = [getattr(one, name) for name in results]
    assert not started
    two = kind(n_jobs=2).fit(X)
    assert started
    for name, values in zip(results, expected, strict=True):
        assert_array_equal(getattr(two, name), values)


@pytest.mark.parametrize("kind", ["drift", "group"])
def test_a_wide_table_takes_memory_in_proportion_to_its_size(kind):
    if kind == "drift":
        X = gaussian(150, 300) + 0.3 * gaussian(150, 300, seed=1).cumsum(axis=0)
    else:  # more rows than the reference takes
        X = gaussian(520, 501) + 3 * (np.arange(520) % 10 == 0)[:, None]
    sh.OutlierDetector().fit(X[:60])  # compiles
    tracemalloc.start()
    notes = sh.OutlierDetector().fit(X).notes_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert kind in [note.kind for note in notes]
    assert peak < 50 * X.nbytes


@pytest.mark.parametrize(
    "work",
    [
        lambda X: sh.Auto().fit(X),
        lambda X: sh.OutlierDetector().fit(X).cells_,
        lambda X: sh.OutlierDetector(novelty=True).fit(X),
        lambda X: sh.Cleaner().fit(X),
    ],
    ids=["auto", "detector", "novelty", "cleaner"],
)
def test_a_wide_fit_is_refused_by_a_budget_that_it_would_pass(work, monkeypatch):
    X = with_bad_cells(draw(100, 3000, 1), 0, 0.03, 6)[0]
    work(X[:, :200])  # compiles
    tracemalloc.start()
    work(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    monkeypatch.setenv("SIGMAHAT_MEMORY_GB", str(0.8 * peak / 1e9))
    with pytest.raises(TooLargeError, match="100 rows of 3,000 columns"):
        work(X)
