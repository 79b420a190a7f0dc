"""What a second thread gains in Auto and the detector, by the wall clock."""

from functools import partial

from threadpoolctl import threadpool_limits

import sigmahat as sh
from benchmarks.bench_baseline import ragged, table
from benchmarks.harness import Result, seconds
from tests.data import with_gaps

TABLES = {
    "a tenth empty": lambda X: with_gaps(X, 0.1),
    "complete": lambda X: X,
    "ragged": ragged,
}


def timed(estimator, X, count):
    """Give BLAS as many threads, as a machine of so many cores would."""
    with threadpool_limits(count):
        return seconds(partial(estimator(n_jobs=count).fit, X), wall=True, warm=False)


def run():
    for shape, kind in [
        ((50_000, 60), "a tenth empty"),
        ((500_000, 60), "a tenth empty"),
        ((500_000, 60), "complete"),
        ((2_000_000, 10), "a tenth empty"),
        ((5000, 2000), "complete"),
        ((2500, 3000), "ragged"),
        ((250, 20_000), "complete"),
    ]:
        X = TABLES[kind](table(*shape))
        for estimator in sh.Auto, sh.OutlierDetector:
            pairs = [[timed(estimator, X, count) for count in (1, 2)] for _ in range(2)]
            one, two = map(min, zip(*pairs, strict=True))
            work = f"{estimator.__name__} {X.shape}, {kind}, two threads"
            yield Result(work, two, "one thread", one, 1.6)
