"""Pairwise robust covariance and OGK"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import stats

import sigmahat as sh
from benchmarks.harness import Result, r_seconds, seconds

RRCOV = "rrcov", "CovOgk(X)"
# Unless Qn is named in both places, covOGK keeps tau for the pairs.
ROBUSTBASE = (
    "robustbase",
    "covOGK(X, sigmamu=s_Qn, rcov=function(x, y, ...) covGK(x, y, scalefn=Qn))",
)


def table(n: int, p: int, law: str = "10% outliers") -> np.ndarray:
    rng = np.random.default_rng(0)
    correlation = 0.5 ** abs(np.subtract.outer(range(p), range(p)))
    X = rng.standard_normal((n, p)) @ np.linalg.cholesky(correlation).T
    if law == "t(2)":
        return X / np.sqrt(rng.chisquare(2, (n, 1)) / 2)
    if law == "log-normal":
        return np.exp(X)
    outlying = rng.random((n, 1)) < 0.1
    shifted = rng.standard_normal((n, p)) + 5 * (-1) ** np.arange(p)
    return np.where(outlying, shifted, X)


def scipy_normal_scores(X: np.ndarray) -> np.ndarray:
    scores = stats.norm.ppf(stats.rankdata(X, axis=0) / (len(X) + 1))
    mads = stats.median_abs_deviation(X, scale="normal")
    return np.corrcoef(scores.T) * np.outer(mads, mads)


def run() -> Iterator[Result]:
    for scale, shape, law, (package, call), target in [
        ("tau", (120, 30), "10% outliers", RRCOV, 6),
        ("tau", (1000, 100), "10% outliers", RRCOV, 20),
        ("tau", (1000, 100), "t(2)", RRCOV, 20),
        ("tau", (1000, 100), "log-normal", RRCOV, 20),
        ("tau", (1257, 452), "10% outliers", RRCOV, 20),
        ("qn", (1000, 100), "10% outliers", ROBUSTBASE, 35),
    ]:
        X = table(*shape, law)
        ours = seconds(partial(sh.OGK(scale, n_jobs=1).fit, X))
        theirs = r_seconds(package, call, X=X)[0]
        yield Result(f"OGK {scale}, {shape}, {law}", ours, package, theirs, target)

    for name, estimator, X in [
        ("OGK tau", partial(sh.OGK, "tau"), table(1257, 452)),
        ("Pairwise Pn", sh.Pairwise, table(1257, 200)),
    ]:
        two, one = (
            seconds(partial(estimator(n_jobs=k).fit, X), wall=True) for k in (2, 1)
        )
        yield Result(f"{name}, {X.shape}, two threads", two, "one thread", one, 1.7)

    X = table(1257, 452)
    ours = seconds(lambda: sh.NormalScores("mad").fit(X).covariance_)
    theirs = seconds(partial(scipy_normal_scores, X))
    yield Result("NormalScores MAD, (1257, 452)", ours, "SciPy", theirs, 2)
