"""Classification, regression and tests with a large covariance."""

from functools import partial

import numpy as np

import sigmahat as sh
from benchmarks.harness import Result, seconds


def run():
    yield from discriminant()
    yield from seemingly_unrelated()
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((60, 3))
    returns = factors @ rng.random((3, 4883)) + rng.standard_normal((60, 4883))
    test = partial(sh.pricing.capm_test, returns, factors)
    yield Result("CAPM test, 60 x 4883, 3 factors", seconds(test))


def discriminant():
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    rng = np.random.default_rng(0)
    # The first is the shape of the filtered Golub leukemia data.
    for n, p, target in [(72, 3571, 10), (500, 200, 2), (20_000, 20, 2)]:
        y = rng.integers(0, 2, n)
        X = rng.standard_normal((n, 5)) @ rng.standard_normal((5, p))
        X += rng.standard_normal((n, p)) + 0.3 * y[:, None]
        peer = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
        yield Result(
            f"FisherDiscriminant, {n} x {p}",
            seconds(partial(sh.FisherDiscriminant().fit, X, y)),
            "scikit-learn shrinkage LDA",
            seconds(partial(peer.fit, X, y), warm=False),
            target,
        )


def seemingly_unrelated():
    from linearmodels.system import SUR

    rng, (n, p) = np.random.default_rng(0), (300, 200)
    X = rng.standard_normal((n, p, 3))
    X[:, :, 0] = 1
    blocks = rng.standard_normal((n, p // 10)).repeat(10, axis=1)
    y = X.sum(axis=2) + blocks + rng.standard_normal((n, p))
    equations = {f"y{j}": (y[:, j], X[:, j]) for j in range(p)}
    fits = []

    def peer():
        fits.append(SUR(equations).fit(cov_type="unadjusted", debiased=True))

    theirs = seconds(peer, warm=False)
    textbook = partial(sh.regression.sur, y, X, sh.Empirical())
    gap = np.abs(textbook().estimates - fits[0].params).max()
    work = f"SUR, {p} equations, {n} periods"
    also = f"coefficients differ by {gap:.0e}"
    yield Result(work, seconds(textbook), "linearmodels", theirs, 10, also)
    default = seconds(partial(sh.regression.sur, y, X, n_jobs=1))
    yield Result(f"{work}, regularised", default, "linearmodels", theirs, 10)
