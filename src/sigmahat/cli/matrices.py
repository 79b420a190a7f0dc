"""A fitted covariance as files: three matrices, or its parts where those are absurd."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from sigmahat._support.types import FloatArray
from sigmahat.cli.outputs import Files
from sigmahat.exceptions import SingularError
from sigmahat.io.tables.writing import write_matrix, write_sparse
from sigmahat.matrix import Dense, Diagonal, Gram, Inverse, LowRankPlus, Scatter, Sparse

# Past this, each dense matrix is over 500 MB of text.
MOST_DENSE_COLUMNS = 5000


def matrix_files(model: Any, names: Any) -> tuple[Files, list[str]]:
    """Return the files that hold a model's covariance, and what to say about them."""
    if len(names) > MOST_DENSE_COLUMNS and (files := _parts(model.scatter_, names)):
        return files, [
            f"With {len(names):,} columns, the covariance is kept in parts: "
            f"{', '.join(files)}."
        ]

    def write(path: Path, symmetric: FloatArray) -> None:
        write_matrix(path, symmetric.T, names, names)  # polars takes columns fastest

    files = {
        "covariance.csv": lambda path: write(path, model.covariance_),
        "correlation.csv": lambda path: write(path, _correlations(model.covariance_)),
    }
    scatter, invert = model.scatter_, partial(getattr, model, "precision_")
    if isinstance(scatter, LowRankPlus) and 3 * scatter.loadings.shape[1] > len(names):
        # So many factors save nothing, and one dense factor then serves both steps.
        scatter = Dense(model.covariance_)
        invert = partial(scatter.dense_inverse)
    try:
        with model._labels.naming_errors():
            scatter.logdet()
    except SingularError as error:
        return files, [f"There is no precision matrix. {error}"]
    return files | {"precision.csv": lambda path: write(path, invert())}, []


def _correlations(covariance: FloatArray) -> FloatArray:
    """Return the correlations, with NaN for a constant column."""
    variances = covariance.diagonal()
    scales = np.sqrt(np.where(variances > 0, variances, np.nan))
    matrix = np.outer(scales, scales)
    np.divide(covariance, matrix, out=matrix)
    np.fill_diagonal(matrix, scales / scales)
    return matrix


def _parts(scatter: Scatter, names: Any) -> dict[str, Any]:
    """Return ``loadings @ loadings.T`` plus a sparse residual, if that is its form."""
    if isinstance(scatter, Inverse) and isinstance(scatter.precision, Sparse):
        matrix = scatter.precision.matrix
        return {
            "precision_entries.csv": partial(write_sparse, matrix=matrix, labels=names)
        }
    added, subtracted = [np.empty((len(names), 0))], [np.empty((len(names), 0))]
    while isinstance(scatter, LowRankPlus):
        k = scatter.loadings.shape[1] - scatter.n_negative
        added.append(scatter.loadings[:, :k])
        subtracted.append(scatter.loadings[:, k:])
        scatter = scatter.residual
    if isinstance(scatter, Gram):
        added.append(scatter.observations.T)
        residual = scipy.sparse.csr_array(scatter.shape)
    elif isinstance(scatter, Diagonal):
        residual = scipy.sparse.diags_array(scatter.variances)
    elif isinstance(scatter, Sparse):
        residual = scatter.matrix
    else:
        return {}
    files: dict[str, Any] = {}
    for file, blocks in [
        ("loadings.csv", added),
        ("negative_loadings.csv", subtracted),
    ]:
        if (matrix := np.hstack(blocks)).size:
            factors = [f"factor {k + 1}" for k in range(matrix.shape[1])]
            files[file] = partial(
                write_matrix, matrix=matrix, rows=names, columns=factors
            )
    return files | {
        "residual.csv": partial(write_sparse, matrix=residual, labels=names)
    }
