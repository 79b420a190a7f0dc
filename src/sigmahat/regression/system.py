"""Several equations over the same periods: reading them, and fitting each alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sigmahat._labels import Labels, read_array, read_matrix
from sigmahat._returns import positions
from sigmahat._types import BoolArray, FloatArray, TableLike
from sigmahat.exceptions import InputError, LabelError
from sigmahat.notes import Note


@dataclass(frozen=True, eq=False)
class System:
    """Responses (n, p) and regressors (p, n, k), both 0 outside `observed`.

    An equation with fewer than k regressors is padded with columns of zeros.
    """

    responses: FloatArray
    regressors: FloatArray
    observed: BoolArray
    names: list[list[Any]]  # of each equation's regressors
    labels: Labels
    notes: tuple[Note, ...]

    @classmethod
    def read(cls, y: TableLike, X: Any) -> Self:
        """Check and line up what `sur` and `gls` take."""
        Y, labels = read_matrix(y)
        tables = [
            _read_regressors(each, labels, len(Y)) for each in _split(X, Y, labels)
        ]
        regressors = np.zeros((len(tables), len(Y), max(len(n) for _, n in tables)))
        for padded, (values, names) in zip(regressors, tables, strict=True):
            padded[:, : len(names)] = values
        return cls._masked(Y, regressors, [names for _, names in tables], labels)

    @classmethod
    def of_one_period(cls, y: TableLike, X: TableLike) -> Self:
        """Take each observation of a single regression as an equation."""
        values, labels = read_array(y)
        regressors, names = _read_regressors(X, labels, len(values))
        units = Labels(None, None if labels.rows is None else list(labels.rows))
        each = [names] * len(values)
        return cls._masked(values[None], regressors[:, None].copy(), each, units)

    @classmethod
    def _masked(
        cls, Y: FloatArray, X: FloatArray, names: list[list[Any]], labels: Labels
    ) -> Self:
        lacking = np.isnan(X).any(axis=2).T
        observed = ~(lacking | np.isnan(Y))
        X[~observed.T] = 0
        rows, columns = np.nonzero(lacking & ~np.isnan(Y))
        text = "Left out {cells}, for which a regressor is missing."
        note = Note("dropped_cells", text, rows=rows, columns=columns)
        notes = (note,) if len(rows) else ()
        return cls(np.where(observed, Y, 0), X, observed, names, labels, notes)

    @property
    def used(self) -> BoolArray:
        """Which of the (p, k) regressors are real, and not padding."""
        widths = np.array([len(names) for names in self.names])
        return np.arange(self.regressors.shape[2]) < widths[:, None]

    def residuals(self, coefficients: FloatArray) -> FloatArray:
        """Return the residuals for coefficients of shape (p, k); NaN if unobserved."""
        fitted = (self.regressors @ coefficients[:, :, None])[:, :, 0].T
        return np.where(self.observed, self.responses - fitted, np.nan)


def _split(X: Any, Y: FloatArray, labels: Labels) -> list[Any]:
    """Return one table of regressors for each equation."""
    p = Y.shape[1]
    if isinstance(X, Mapping):
        tables = list(X.values())
        order = positions("X", list(X), labels.column_names(range(p)))
        return [tables[i] for i in order]
    if isinstance(X, np.ndarray) and X.ndim == 3:
        X = list(X.transpose(1, 0, 2))
    elif not (isinstance(X, list | tuple) and X and np.ndim(X[0]) == 2):
        return [X] * p
    if len(X) != p:
        raise InputError(
            f"y has {p} columns, but X has regressors for {len(X)}. Pass a table for "
            "each column of y, or an array of shape (periods, equations, regressors)."
        )
    return list(X)


def _read_regressors(
    X: TableLike, responses: Labels, n_rows: int
) -> tuple[FloatArray, list[Any]]:
    values, labels = read_array(X)
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or len(values) != n_rows or not values.size:
        raise InputError(
            f"y has {n_rows} rows, but some regressors have shape {values.shape}. "
            "Pass one row for each row of y."
        )
    ours, theirs = responses.rows, labels.rows
    if not (ours is None or theirs is None or np.array_equal(ours, theirs)):
        raise LabelError(
            "The rows of X are labelled otherwise than those of y. Give both the "
            "same index, or pass arrays to match by position."
        )
    return values, list(labels.columns or (f"x{i}" for i in range(values.shape[1])))
