"""The graphical lasso of a given matrix."""

import warnings
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sigmahat._data.labels import Labels
from sigmahat._support.blas import serial_blas
from sigmahat._support.caching import cached_property
from sigmahat._support.checks import check_choice, check_integer, check_number
from sigmahat._support.notes import Note
from sigmahat._support.types import FloatArray, TableLike
from sigmahat.estimators.precision.blocks import SOLVERS, solve_path
from sigmahat.estimators.precision.network import Network, read_alphas, read_covariance
from sigmahat.estimators.precision.problem import Weights
from sigmahat.exceptions import ConvergenceWarning, ParameterError
from sigmahat.matrix import Scatter, Sparse


@dataclass(frozen=True, eq=False)
class GraphicalLassoResult(Network):
    """A solution of the graphical lasso; see also `Network`.

    Attributes
    ----------
    covariance : ndarray of shape (p, p)
        The inverse of `precision`, built when first read.
    objective : float
        Counts both triangles in the penalty, and has no factor 1/2.
    duality_gap : float
        The objective exceeds the least possible by no more than this.
    n_iter : int
        Sweeps or Newton steps, in the block that took most.
    converged : bool
        Whether the gap is at most ``tol * p``.
    """

    duality_gap: float
    n_iter: int
    converged: bool
    _cost: float = field(repr=False)

    @cached_property
    def covariance(self) -> FloatArray:
        return self._form.dense_inverse()

    @cached_property
    def objective(self) -> float:
        return self._cost - self._form.logdet()

    @cached_property
    def _form(self) -> Sparse:
        return Sparse(self.sparse_precision)


def graphical_lasso(
    S: TableLike,
    alpha: float | ArrayLike,
    solver: str = "cd",
    penalize_diagonal: bool = False,
    tol: float = 1e-6,
    *,
    max_iter: int = 1000,
) -> GraphicalLassoResult:
    """Return the P that minimises ``tr(S P) - log det P + sum(alpha * abs(P))``.

    The result is exactly symmetric and positive definite. S is taken as it is, in
    its own units, and may be singular; NaN is an error. An indefinite S has a
    solution only if a positive definite matrix lies within `alpha` of it.

    Variables are first split into the connected components of the solution. On one
    of p variables and e edges, a sweep takes O(p * (p + e)) time and a Newton
    step O(p**3), with O(p**2) memory.

    Parameters
    ----------
    S : array or frame of shape (p, p)
        A covariance or correlation matrix.
    alpha : float or array of shape (p, p)
        One penalty, or one per entry. There 0 leaves an edge free, and infinity
        forbids it.
    solver : {"cd", "quic"}, default="cd"
        Block coordinate descent on the dual, or Newton steps from its first sweeps.
        Those are slower, and hand back to descent if they stall.
    penalize_diagonal : bool, default=False
        False, as in scikit-learn, also ignores the diagonal of a matrix of
        penalties. R's glasso and QUIC penalise the diagonal.
    tol : float, default=1e-6
        The duality gap to reach, per variable. With up to 100 variables the
        solvers carry on towards ``tol**2``.
    max_iter : int, default=1000
        With too few sweeps or steps, the result comes with a warning.

    Returns
    -------
    GraphicalLassoResult
        The `precision`, its `covariance` and `edges()`, and the `duality_gap` reached.

    References
    ----------
    Friedman, Hastie and Tibshirani (2008), Biostatistics 9(3), 432-441.
    Hsieh, Sustik, Dhillon and Ravikumar (2014), JMLR 15, 2911-2947.

    Examples
    --------
    >>> S = [[1.0, 0.6, 0.3], [0.6, 1.0, 0.5], [0.3, 0.5, 1.0]]
    >>> graphical_lasso(S, 0.2).precision.round(3)
    array([[ 1.19 , -0.476,  0.   ],
           [-0.476,  1.289, -0.33 ],
           [ 0.   , -0.33 ,  1.099]])
    """
    matrix, labels = read_covariance(S)
    settings = Settings(solver, penalize_diagonal, tol, max_iter)
    with labels.naming_errors(), serial_blas():
        result = settings.solve(matrix, alpha, labels)
    warn_if_unconverged(result)
    return result


def graphical_lasso_path(
    S: TableLike,
    alphas: ArrayLike,
    solver: str = "cd",
    penalize_diagonal: bool = False,
    tol: float = 1e-6,
    *,
    max_iter: int = 1000,
) -> list[GraphicalLassoResult]:
    """Return `graphical_lasso` at each of the numbers `alphas`, in the order given.

    They are solved from the largest down, each from the solution before.

    Returns
    -------
    list of GraphicalLassoResult
        One for each penalty.

    Examples
    --------
    >>> S = [[1.0, 0.6, 0.3], [0.6, 1.0, 0.5], [0.3, 0.5, 1.0]]
    >>> [len(fit.edges()) for fit in graphical_lasso_path(S, [0.7, 0.55, 0.2])]
    [0, 1, 2]
    """
    matrix, labels = read_covariance(S)
    descending, positions = read_alphas(alphas)
    settings = Settings(solver, penalize_diagonal, tol, max_iter)
    with labels.naming_errors(), serial_blas():
        results = settings.path(matrix, descending, labels)
    for result in results:
        warn_if_unconverged(result)
    return [results[k] for k in positions]


@dataclass(frozen=True)
class Settings:
    """The checked arguments that the functions and the estimator share."""

    solver: str
    penalize_diagonal: bool
    tol: float
    max_iter: int

    def __post_init__(self) -> None:
        check_choice("solver", self.solver, SOLVERS)
        check_number("tol", self.tol, 0, 1, ends="()")
        check_integer("max_iter", self.max_iter, minimum=1)

    def solve(self, S: Scatter, alpha: Any, labels: Labels) -> GraphicalLassoResult:
        """Solve for one number or one matrix of penalties."""
        if isinstance(alpha, Real | str | None):
            return self.path(S, np.array([check_number("alpha", alpha, 0)]), labels)[0]
        pairs = _read_penalties(alpha, S.size)
        weights = Weights(pairs, pairs.diagonal() * bool(self.penalize_diagonal))
        return self._results(S, weights, np.ones(1), [pairs], labels)[0]

    def path(
        self, S: Scatter, alphas: FloatArray, labels: Labels
    ) -> list[GraphicalLassoResult]:
        """Solve for descending numbers."""
        diagonal = np.full(S.size, float(bool(self.penalize_diagonal)))
        weights = Weights(np.ones((1, S.size)), diagonal)
        return self._results(S, weights, alphas, alphas.tolist(), labels)

    def _results(
        self,
        S: Scatter,
        weights: Weights,
        alphas: FloatArray,
        shown: list[Any],
        labels: Labels,
    ) -> list[GraphicalLassoResult]:
        fits = solve_path(S, weights, alphas, self.solver, self.tol, self.max_iter)
        enough = self.tol * S.size
        return [
            GraphicalLassoResult(alpha, P, labels, gap, n_iter, gap <= enough, cost)
            for alpha, (P, gap, n_iter, cost) in zip(shown, fits, strict=True)
        ]


def warn_if_unconverged(result: GraphicalLassoResult) -> tuple[Note, ...]:
    """Warn of a gap above the tolerance, and return the warning as a note."""
    if result.converged:
        return ()
    note = Note(
        "convergence",
        f"The graphical lasso stopped after {result.n_iter} iterations with a duality "
        f"gap of {result.duality_gap:.3g}. Raise max_iter, tol or alpha.",
        duality_gap=result.duality_gap,
    )
    warnings.warn(note, ConvergenceWarning, stacklevel=3)
    return (note,)


def _read_penalties(alpha: Any, p: int) -> FloatArray:
    try:
        pairs = np.array(alpha, dtype=np.float64)
    except (TypeError, ValueError):
        pairs = np.empty(0)
    if pairs.shape != (p, p):
        raise ParameterError(
            f"alpha must be a number or a {p} x {p} matrix of numbers. For several "
            "penalties in turn, use graphical_lasso_path."
        )
    wrong = ~(pairs >= 0) | ~np.isclose(pairs, pairs.T, rtol=1e-6, atol=0)
    wrong |= np.diag(np.isinf(pairs.diagonal()))
    if wrong.any():
        raise ParameterError(
            "The penalties must be symmetric, not negative, and finite on the "
            "diagonal. Correct alpha at {pairs}.",
            columns=np.argwhere(wrong),
        )
    return np.minimum(pairs, pairs.T, order="C")
