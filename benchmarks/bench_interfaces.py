"""Every estimator from NumPy, pandas and polars, to its precision matrix."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn import covariance as peers

import sigmahat as sh
from benchmarks.harness import Result, seconds
from tests.data import gaussian
from tests.estimators import ALONE, REGULARISERS

SHAPES = [(50, 5), (5000, 60)]
ESTIMATORS = [*ALONE, *REGULARISERS, sh.GraphicalLasso(0.1), sh.OutlierDetector()]
PEERS = {
    "Empirical()": peers.EmpiricalCovariance(),
    "MCD()": peers.MinCovDet(random_state=0),
    "LinearShrinkage()": peers.LedoitWolf(),
    "GraphicalLasso()": peers.GraphicalLassoCV(),
    "GraphicalLasso(alpha=0.1)": peers.GraphicalLasso(0.1),
    "OutlierDetector()": peers.EllipticEnvelope(random_state=0),
}


def fit(estimator, X):
    return getattr(estimator.fit(X), "precision_", None)


def run():
    for n, p in SHAPES:
        X = gaussian(n, p) + gaussian(n, 3, 1) @ gaussian(3, p, 2) / 2
        frames = pd.DataFrame(X), pl.DataFrame(X)
        for estimator in ESTIMATORS:
            ours = seconds(partial(fit, estimator, X))
            extra = [seconds(partial(fit, estimator, f), warm=False) for f in frames]
            also = "pandas {:.2f}x, polars {:.2f}x".format(*np.divide(extra, ours))
            work, peer = f"{estimator!r}, {n:,} x {p}", PEERS.get(repr(estimator))
            if peer is None:
                yield Result(work, ours, also=also)
                continue
            with warnings.catch_warnings(action="ignore"):
                theirs = seconds(partial(fit, peer, X), warm=False)
            yield Result(
                work, ours, f"scikit-learn {type(peer).__name__}", theirs, 2, also
            )
