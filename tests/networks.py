"""Sparse precision matrices, and samples from them."""

import numpy as np

from tests.data import gaussian


def chain(p):
    return np.eye(p) + 0.4 * (np.eye(p, k=1) + np.eye(p, k=-1))


def random_graph(p):
    rng = np.random.default_rng(5)
    links = rng.choice([-1.0, 1.0], (p, p)) * (rng.random((p, p)) < 1.5 / p)
    return links.T @ links + 0.5 * np.eye(p)


def draw(precision, n, seed=0):
    return gaussian(n, len(precision), seed) @ np.linalg.inv(
        np.linalg.cholesky(precision)
    )


def with_bad_cells(X, share, seed=0):
    return np.where(np.random.default_rng(1000 + seed).random(X.shape) < share, 5.0, X)


def entropy_loss(truth, estimate):
    ratio = np.linalg.solve(truth, estimate)
    return np.trace(ratio) - np.linalg.slogdet(ratio)[1] - len(truth)
