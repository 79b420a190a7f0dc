"""Graphical lasso

The diagonal is penalised. A peer's tolerance is the loosest of the series 1, 1.5, 2,
3, 5, 7 that reaches our objective, or for the slowest runs a looser one that does
not. The last column shows how far each side ends above the optimum.
"""

import subprocess
import sys
import warnings
from collections.abc import Iterator
from functools import cache

import numpy as np
import sklearn.covariance

import sigmahat as sh
from benchmarks.harness import Result, r_seconds, seconds
from tests.data import SHARED, dataset

# Matrix, penalty, the peer's tolerance, target.
GLASSO_FAST = [
    ("chain, p = 200", 0.2, 0.05, 2),
    ("random, p = 200", 0.2, 0.03, 2),
    ("chain, p = 1000", 0.1, 0.003, 3),
    ("random, p = 1000", 0.1, 0.07, 3),
    ("stocks", 0.3, 0.002, 5),
    ("stocks", 0.1, 2e-4, 5),
    ("stocks", 0.02, 1e-4, 12),
    ("er692", 0.5, 1e-3, 5),
    ("Golub genes", 0.7, 0.002, 5),
]
SCIKIT_LEARN = [
    ("chain, p = 200", 0.2, 0.01, 30),
    ("random, p = 200", 0.2, 0.01, 30),
    ("random, p = 1000", 0.1, 0.01, 30),
    ("stocks", 0.3, 1e-3, 30),
    ("er692", 0.5, 1e-3, 30),
]
R_GLASSO = [
    ("stocks", 0.3, 0.002, 4),
    ("stocks", 0.1, 1e-3, 4),
    ("er692", 0.5, 0.005, 4),
]

R_OBJECTIVE = """
objective <- function(fit, alpha) {
  P <- (fit$wi + t(fit$wi)) / 2
  sum(S * P) - determinant(P)$modulus + alpha * sum(abs(P))
}"""


def synthetic(kind: str, p: int) -> np.ndarray:
    """Return the correlations of max(100, p / 2) rows with a sparse precision."""
    rng = np.random.default_rng(0)
    if kind == "chain":
        precision = 1.25 * np.eye(p) - 0.5 * (np.eye(p, k=1) + np.eye(p, k=-1))
    else:
        links = rng.choice([-1.0, 1.0], (p, p)) * (rng.random((p, p)) < 3 / p)
        precision = links.T @ links + 0.5 * np.eye(p)
    noise = rng.standard_normal((max(100, p // 2), p))
    return np.corrcoef((noise @ np.linalg.inv(np.linalg.cholesky(precision))).T)


def golub_genes() -> np.ndarray:
    """Return 72 x 3,571 log intensities, after the customary filter."""
    X = dataset("golub_expression").clip(100, 16000)
    return np.log(X[:, (X.max(axis=0) > 5 * X.min(axis=0)) & (np.ptp(X, axis=0) > 500)])


@cache
def matrix(name: str) -> np.ndarray:
    if name == "stocks":
        return np.corrcoef(np.diff(np.log(dataset("stockdata_prices")), axis=0).T)
    if name == "er692":
        return np.ascontiguousarray(dataset("er692_correlation"))
    if name == "Golub genes":
        return np.corrcoef(golub_genes().T)
    kind, p = name.split(", p = ")
    return synthetic(kind, int(p))


def available(rows):
    return [row for row in rows if SHARED.exists() or ", p = " in row[0]]


@cache
def ours(name: str, alpha: float, solver: str) -> tuple[float, float, float]:
    """Return our time, our objective, and the optimum."""
    S = matrix(name)
    return (
        seconds(lambda: sh.graphical_lasso(S, alpha, solver, True)),
        sh.graphical_lasso(S, alpha, solver, True).objective,
        sh.graphical_lasso(S, alpha, "cd", True, tol=1e-11).objective,
    )


def row(work, mine, peer, theirs, reached, target) -> Result:
    taken, objective, optimum = mine
    excess = " against ".join(f"{f - optimum:.0e}" for f in [objective, *reached])
    return Result(work, taken, peer, theirs, target, excess)


def in_r(package: str, alphas, tolerance: float, S: np.ndarray):
    """Return the time for all of `alphas`, and the sum of the objectives."""
    alphas = np.array(alphas)
    call = f"lapply(alphas, function(a) {package}(S, a, thr = {tolerance}))"
    report = f"{{{R_OBJECTIVE}\nsum(mapply(objective, result, alphas))}}"
    return r_seconds(package, call, report, S=S, alphas=alphas)


def in_scikit_learn(S: np.ndarray, alpha: float, tol: float):
    shifted, found = S + alpha * np.eye(len(S)), []
    solve = sklearn.covariance.graphical_lasso
    with warnings.catch_warnings(action="ignore"):
        taken = seconds(
            lambda: found.append(solve(shifted, alpha, tol=tol, enet_tol=tol / 100)[1]),
            warm=False,
        )
    P = found[0]
    return taken, [np.vdot(S, P) - np.linalg.slogdet(P)[1] + alpha * np.abs(P).sum()]


def path() -> Result:
    S, alphas = matrix("stocks"), np.geomspace(0.807, 0.0807, 10)

    def solve(tol=1e-6):
        return sh.graphical_lasso_path(S, alphas, "cd", True, tol)

    sums = [sum(fit.objective for fit in solve(tol)) for tol in (1e-6, 1e-11)]
    peer = in_r("glassoFast", alphas, 3e-4, S)
    return row("stocks, 10 penalties", (seconds(solve), *sums), "glassoFast", *peer, 12)


def fit_chain(p: int):
    """Fit 300 autoregressive rows, whose graph is one connected chain."""
    X = np.random.default_rng(0).standard_normal((300, p))
    for j in range(1, p):
        X[:, j] = 0.6 * X[:, j - 1] + 0.8 * X[:, j]
    return sh.GraphicalLasso(0.3).fit(X)


def large() -> Result:
    # Unlike getrusage, VmHWM does not inherit the parent's peak. It needs Linux.
    script = """
import time
from benchmarks.bench_glasso import fit_chain
fit_chain(200)
start = time.process_time()
edges = fit_chain(10_000).partial_correlations_.nnz // 2
peak = [line for line in open("/proc/self/status") if line.startswith("VmHWM")]
print(time.process_time() - start, edges, peak[0].split()[1])
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    taken, edges, kilobytes = map(float, output.split())
    also = f"{edges:,.0f} edges; peak {kilobytes * 1024 / 1e9:.2f} GB"
    return Result("connected chain, 300 x 10,000, at 0.3", taken, also=also)


def run() -> Iterator[Result]:
    for name, alpha, tolerance, target in available(GLASSO_FAST):
        peer = in_r("glassoFast", [alpha], tolerance, matrix(name))
        yield row(
            f"{name}, at {alpha}", ours(name, alpha, "cd"), "glassoFast", *peer, target
        )
    if SHARED.exists():
        yield path()
    for name, alpha, tolerance, target in available(SCIKIT_LEARN):
        peer = in_scikit_learn(matrix(name), alpha, tolerance)
        yield row(
            f"{name}, at {alpha}",
            ours(name, alpha, "cd"),
            "scikit-learn",
            *peer,
            target,
        )
    for name, alpha, tolerance, target in available(R_GLASSO):
        peer = in_r("glasso", [alpha], tolerance, matrix(name))
        work = f"{name}, at {alpha}, by QUIC"
        yield row(work, ours(name, alpha, "quic"), "R glasso", *peer, target)
    yield large()
