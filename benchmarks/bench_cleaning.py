"""Filling a table, and scoring new rows against a trusted reference."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.neighbors import NearestNeighbors

import sigmahat as sh
from benchmarks.harness import Result, seconds
from tests.data import with_gaps


def groups(n, p, count):
    """Return rows from `count` populations, each with four factors of its own."""
    rng = np.random.default_rng(0)
    X, members = 0.5 * rng.standard_normal((n, p)), rng.integers(count, size=n)
    for k in range(count):
        factors = rng.standard_normal((np.count_nonzero(members == k), 4))
        X[members == k] += factors @ rng.standard_normal((4, p)) + rng.normal(0, 2, p)
    return X


def filling(n, p, count):
    X = groups(n, p, count)
    holed, fills = with_gaps(X), {}

    def timed(imputer, **options):
        def fill():
            fills[type(imputer)] = imputer.fit_transform(holed)

        return seconds(fill, **options)

    with warnings.catch_warnings(action="ignore"):  # it does not converge in 10 rounds
        ours, theirs = timed(sh.Cleaner()), timed(IterativeImputer(), warm=False)
    errors = [np.sqrt(np.mean((f - X)[np.isnan(holed)] ** 2)) for f in fills.values()]
    also = "error {:.2f} against {:.2f}".format(*errors)
    work = f"Cleaner ({n}, {p}), populations: {count}"
    return Result(work, ours, "IterativeImputer", theirs, 10, also)


def novelty(count, n=100_000, p=30):
    old, new = np.split(groups(2 * n, p, count), 2)
    detector, peer = sh.OutlierDetector(novelty=True), NearestNeighbors(n_neighbors=5)
    ours = seconds(lambda: detector.fit(old).pvalues(new))
    # Its search is by brute force, so its time is in proportion to the new rows.
    theirs = 20 * seconds(lambda: peer.fit(old).kneighbors(new[::20]), warm=False)
    work = f"Novelty ({n}, {p}), populations: {count}"
    yield Result(work, ours, "5 nearest neighbours", theirs, 10)
    with tempfile.TemporaryDirectory() as folder:
        sh.save(detector, Path(folder, "model"))
        loaded = sh.load(Path(folder, "model"))
    one_row = seconds(lambda: loaded.pvalues(new[:1]))
    yield Result("One row, by that model saved and loaded", one_row, also="limit: 1 ms")


def threads(n, p):
    X = with_gaps(groups(n, p, 3))
    fills = (partial(sh.Cleaner(n_jobs=k).fit_transform, X) for k in (1, 2))
    one, two = (seconds(fill, wall=True) for fill in fills)
    return Result(f"Cleaner ({n}, {p}), two threads", two, "one thread", one, 1.6)


def run():
    yield threads(200_000, 60)
    yield threads(1_000_000, 10)
    for count in 1, 12:
        yield filling(3000, 36, count)
        yield filling(50_000, 30, count)
        yield from novelty(count)
