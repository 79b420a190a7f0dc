"""A sparse precision matrix read as a network."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_array, triu

from sigmahat._core.base import CovarianceEstimator
from sigmahat._data.labels import Labels, read_matrix
from sigmahat._data.shares import ConstantSum
from sigmahat._data.symmetric import read_symmetric
from sigmahat._kernels.jit import plain
from sigmahat._kernels.screening import looks_like_covariance
from sigmahat._support.caching import cached_property
from sigmahat._support.checks import check_number, check_varying
from sigmahat._support.notes import Note
from sigmahat._support.types import FloatArray, IntArray, TableLike
from sigmahat.exceptions import ParameterError
from sigmahat.matrix import Dense, Inverse, LowRankPlus, Sparse


@dataclass(frozen=True, eq=False)
class Network:
    """A sparse precision matrix at one penalty, and its edges.

    Attributes
    ----------
    alpha : float or ndarray
    sparse_precision : scipy.sparse.csr_array
        Exactly symmetric.
    precision : ndarray of shape (p, p)
        Built when first read.
    partial_correlations : scipy.sparse.csr_array
        One entry per edge in each triangle, and none on the diagonal.
    """

    alpha: float | FloatArray
    sparse_precision: csr_array = field(repr=False)
    labels: Labels = field(repr=False)

    @cached_property
    def precision(self) -> FloatArray:
        return Sparse(self.sparse_precision).to_dense()

    @cached_property
    def partial_correlations(self) -> csr_array:
        with self.labels.naming_errors():
            return partial_correlations(self.sparse_precision)

    def edges(self) -> Any:
        """Return `source`, `target` and `partial_correlation`, strongest first."""
        return edge_table(self.partial_correlations, self.labels)


class NetworkEstimator(CovarianceEstimator):
    """Base of the estimators whose precision matrix is sparse.

    Attributes
    ----------
    sparse_precision_ : scipy.sparse.csr_array
    partial_correlations_ : scipy.sparse.csr_array
        One entry per edge in each triangle, and none on the diagonal. Shares of a
        total have no edges, and a note says so.
    """

    @cached_property
    def sparse_precision_(self) -> csr_array:
        self._check_fitted()
        S = self.scatter_
        sparse_part = S.residual if isinstance(S, LowRankPlus) else S
        return cast(Sparse, cast(Inverse, sparse_part).precision).matrix.copy()

    @cached_property
    def partial_correlations_(self) -> csr_array:
        correlations = partial_correlations(self.sparse_precision_)
        free = np.ones(self.n_features_in_)
        for note in self.notes_:
            if note.kind == "constant_sum":
                free[note.columns] = 0
        correlations = Sparse(correlations).scaled(free).matrix
        correlations.eliminate_zeros()
        return correlations

    def edges(self) -> Any:
        """Return a frame of `source`, `target` and `partial_correlation`.

        The strongest come first. It is of the library that the data came in, or
        polars for an array.
        """
        return edge_table(self.partial_correlations_, self._labels)


def note_shares(shares: ConstantSum) -> Note:
    """Say why shares of a total have no edges."""
    return Note(
        "constant_sum",
        f"Drew no edges for {{columns}}: they sum to {shares.total:g} in each row, so "
        "the others fix each one, however the amounts behind them are related. Use "
        "those amounts or, with dozens of shares, their log-ratios to one of them.",
        columns=shares.columns,
        total=shares.total,
    )


def partial_correlations(precision: csr_array) -> csr_array:
    """Return ``-P[i, j] / sqrt(P[i, i] * P[j, j])`` for the edges of a precision P."""
    diagonal = precision.diagonal()
    check_varying(diagonal)
    correlations = -Sparse(precision).scaled(diagonal**-0.5).matrix
    correlations.setdiag(0)
    correlations.eliminate_zeros()
    correlations.sort_indices()
    return correlations


def edge_table(
    correlations: csr_array,
    labels: Labels,
    **more: Callable[[IntArray, IntArray], FloatArray],
) -> Any:
    """Return one row per edge, strongest first, as a frame like the data's.

    `more` fields are functions of the edges' two ends.
    """
    upper = triu(correlations, format="coo")
    order = np.argsort(-np.abs(upper.data), kind="stable")
    return labels.records(
        {
            "source": labels.column_names(upper.row[order]),
            "target": labels.column_names(upper.col[order]),
            "partial_correlation": upper.data[order],
        }
        | {name: of(upper.row[order], upper.col[order]) for name, of in more.items()}
    )


def read_covariance(matrix: TableLike) -> tuple[Dense, Labels]:
    """Check a user's matrix like `read_symmetric`, but without copying a sound one."""
    S, labels = read_matrix(matrix, largest=np.inf)
    S = plain(S)
    if S.shape[0] != S.shape[1] or not looks_like_covariance(S):
        S, labels = read_symmetric(matrix)
    return Dense(plain(S)), labels


def read_alphas(alphas: Any) -> tuple[FloatArray, IntArray]:
    """Return the distinct penalties, descending, and where each given one is."""
    given = np.asarray(alphas, dtype=object)
    if given.ndim != 1 or not len(given):
        raise ParameterError(
            f"alphas must be a list of numbers, but has shape {given.shape}."
        )
    values = np.array([check_number("Each alpha", each, 0) for each in given])
    distinct, positions = np.unique(values, return_inverse=True)
    return distinct[::-1].copy(), len(distinct) - 1 - positions
