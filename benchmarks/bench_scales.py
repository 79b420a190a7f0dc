"""Robust scales of one variable"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Result, r_seconds, seconds
from sigmahat import scale

QN_PEERS = {"pcaPP": "qn({}, 1)", "robustbase": "Qn({}, constant=1, finite.corr=FALSE)"}


def sample(law: str, *shape: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    mixed = rng.standard_normal(shape) + 5 * (rng.random(shape) < 0.1)
    return {
        "10% outliers": mixed,
        "heavy ties": np.round(3 * mixed),
        "two decimals": np.round(mixed, 2),
        "Cauchy": rng.standard_cauchy(shape),
        "log-normal": rng.lognormal(size=shape),
    }[law]


def one_by_one(function, X: np.ndarray) -> float:
    """Time a call on each column, since repeating one lets its branches be learnt."""
    vectors = list(X.T.copy())
    return seconds(lambda: [function(x) for x in vectors]) / len(vectors)


def in_r(package: str, call: str, X: np.ndarray) -> float | None:
    """Return R's time per column."""
    loop = f"for (j in seq_len(ncol(X))) {call.format('X[, j]')}"
    total = r_seconds(package, loop, X=X)[0]
    return total and total / X.shape[1]


def faster_qn(X: np.ndarray) -> tuple[str, float | None]:
    times = {package: in_r(package, call, X) for package, call in QN_PEERS.items()}
    return min(times.items(), key=lambda item: item[1] or np.inf)


def run() -> Iterator[Result]:
    for law, n, target in [
        ("10% outliers", 1000, 20),
        ("Cauchy", 1000, 20),
        ("log-normal", 1000, 20),
        ("10% outliers", 1_000_000, 30),
        ("Cauchy", 1_000_000, 30),
        ("log-normal", 1_000_000, 30),
        ("heavy ties", 1_000_000, 2),
        ("two decimals", 1_000_000, 2),
    ]:
        X = sample(law, n, max(1, min(500, 100_000 // n)))
        ours, pn = one_by_one(scale.qn, X), one_by_one(scale.pn, X)
        also = f"Pn takes {pn / ours:.2f}x as long"
        yield Result(f"Qn, n = {n:,}, {law}", ours, *faster_qn(X), target, also)

    X = sample("10% outliers", 120, 2000)
    ours, pn = seconds(partial(scale.qn, X)), seconds(partial(scale.pn, X))
    peer, each = faster_qn(X)
    also = f"Pn takes {pn / ours:.2f}x as long"
    yield Result("Qn, 2,000 columns of 120", ours, peer, each and 2000 * each, 15, also)

    for n in (1000, 1_000_000):
        X = sample("10% outliers", n, max(1, 100_000 // n))
        for name, function, package, call in [
            ("Sn", scale.sn, "robustbase", "Sn({})"),
            ("Tau", scale.tau_scale, "robustbase", "scaleTau2({})"),
            ("IQR", scale.iqr, "stats", "IQR({}, type = 1)"),
            ("MAD", scale.mad, "stats", "mad({})"),
        ]:
            ours, theirs = one_by_one(function, X), in_r(package, call, X)
            yield Result(f"{name}, n = {n:,}", ours, f"R {package}", theirs, 2)
