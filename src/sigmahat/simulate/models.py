"""Positive definite matrices to simulate from, as covariances or as precisions."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import toeplitz

from sigmahat._data.symmetric import read_symmetric
from sigmahat._support.checks import (
    check_integer,
    check_memory,
    check_number,
    check_random_state,
)
from sigmahat._support.types import FloatArray, Seed, TableLike
from sigmahat.exceptions import ParameterError
from sigmahat.matrix.cholesky import Cholesky


def autoregressive(p: int, rho: float = 0.6) -> FloatArray:
    """Return the correlation ``rho**abs(i - j)``, whose inverse is tridiagonal.

    Returns
    -------
    ndarray of shape (p, p)

    Examples
    --------
    >>> autoregressive(3, 0.5)[0]
    array([1.  , 0.5 , 0.25])
    """
    rho = check_number("rho", rho, -1, 1, ends="()")
    return toeplitz(rho ** np.arange(_check_size(p)))


def equicorrelated(p: int, rho: float = 0.5) -> FloatArray:
    """Return 1 on the diagonal and `rho` everywhere else.

    Returns
    -------
    ndarray of shape (p, p)
    """
    rho = check_number("rho", rho, -1 / max(_check_size(p) - 1, 1), 1, ends="()")
    return np.where(np.eye(p, dtype=bool), 1.0, rho)


def banded(p: int, bands: ArrayLike = 0.4) -> FloatArray:
    """Return 1 on the diagonal, the values of `bands` beside it, and 0 beyond.

    As a precision, one band makes the columns a chain.

    Returns
    -------
    ndarray of shape (p, p)

    Examples
    --------
    >>> banded(4, [0.4, 0.2])[0]
    array([1. , 0.4, 0.2, 0. ])
    """
    values = [check_number("bands", value) for value in np.ravel(bands).tolist()]
    matrix = toeplitz(np.r_[1.0, values, np.zeros(_check_size(p))][:p])
    if Cholesky.attempt(matrix) is None:
        raise ParameterError(
            f"The bands {values} give no positive definite matrix of size {p}. "
            "Bands whose sizes sum to less than 0.5 always do."
        )
    return matrix


def factor_covariance(
    p: int, n_factors: int = 3, *, random_state: Seed = 0
) -> FloatArray:
    """Return ``B @ B.T + D``: B standard normal, D diagonal and from 0.5 to 1.5.

    Returns
    -------
    ndarray of shape (p, p)
    """
    rng = check_random_state(random_state)
    shape = _check_size(p), check_integer("n_factors", n_factors, minimum=0)
    loadings = rng.standard_normal(shape)
    return loadings @ loadings.T + np.diag(rng.uniform(0.5, 1.5, p))


def sectors(p: int, size: int = 6, *, random_state: Seed = 0) -> FloatArray:
    """Return a market factor, a factor for each run of `size` columns, and noise.

    All three have variance 1, and the market's betas are from 0.5 to 1.5.

    Returns
    -------
    ndarray of shape (p, p)
    """
    betas = check_random_state(random_state).uniform(0.5, 1.5, _check_size(p))
    sector = np.arange(p) // check_integer("size", size, minimum=1)
    return np.outer(betas, betas) + np.eye(p) + (sector[:, None] == sector)


def rotated(p: int, condition: float = 100, *, random_state: Seed = 0) -> FloatArray:
    """Return random eigenvectors, with geometric eigenvalues from 1 to `condition`.

    Neither the matrix nor its inverse is sparse, and no factor stands out.

    Returns
    -------
    ndarray of shape (p, p)
    """
    noise = check_random_state(random_state).standard_normal((_check_size(p), p))
    values = np.geomspace(1, check_number("condition", condition, 1), p)
    root = np.linalg.qr(noise)[0] * np.sqrt(values)
    return root @ root.T


def random_graph(p: int, degree: float = 2, *, random_state: Seed = 0) -> FloatArray:
    """Return a sparse precision matrix, with `degree` edges a column on average.

    The diagonal is 1. The edges have random signs and one size, which puts the
    least eigenvalue at 0.2.

    Returns
    -------
    ndarray of shape (p, p)

    Examples
    --------
    >>> precision = random_graph(50)
    >>> round(float(np.linalg.eigvalsh(precision)[0]), 6)
    0.2
    """
    rng = check_random_state(random_state)
    chance = check_number("degree", degree, 0) / max(_check_size(p) - 1, 1)
    edges = np.triu(rng.choice([-1.0, 1.0], (p, p)) * (rng.random((p, p)) < chance), 1)
    edges += edges.T
    if edges.any():
        edges *= 0.8 / -np.linalg.eigvalsh(edges)[0]
    return np.eye(p) + edges


def lower_root(covariance: TableLike) -> FloatArray:
    """Check a user's covariance, and return its Cholesky factor."""
    return Cholesky.of(read_symmetric(covariance)[0]).lower


def _check_size(p: int) -> int:
    p = check_integer("p", p, minimum=1)
    check_memory(3 * 8 * p**2, f"A model of {p:,} columns", "Ask for fewer")
    return p
