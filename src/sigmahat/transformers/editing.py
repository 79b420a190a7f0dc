"""A copy of a user's table, of its own type, with some cells changed."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe

from sigmahat._data.labels import Table, read_matrix
from sigmahat._support.types import FloatArray, IntArray, TableLike
from sigmahat.matrix.gaps import by_blocks


def edited(X: TableLike, rows: IntArray, columns: IntArray, new: FloatArray) -> Any:
    """Return a copy of X with `new` in these cells, whose `rows` ascend.

    The other cells never pass through float64. NaN empties a cell, and so widens a
    type that has no empty value.
    """
    if is_pandas_dataframe(X):
        return _edited_pandas(X, rows, columns, new)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return _edited_frame(frame, rows, columns, new)
    holds_them = "f" if np.isnan(new).any() else "biuf"
    is_plain = type(X) is np.ndarray and X.dtype.kind in holds_them
    given = X if is_plain else read_matrix(X, largest=np.inf)[0]
    array = np.empty_like(given)

    def edit(run: slice) -> None:
        array[run], at = given[run], slice(*rows.searchsorted([run.start, run.stop]))
        array[rows[at], columns[at]] = new[at]

    by_blocks(edit, given)
    return replace(X, values=array) if isinstance(X, Table) else array


def _edited_pandas(X: Any, rows: IntArray, columns: IntArray, new: FloatArray) -> Any:
    if (X.dtypes == np.float64).all():  # column by column, a wide frame takes seconds
        array = edited(X.to_numpy(), rows, columns, new)
        return type(X)(array, index=X.index, columns=X.columns, copy=False)
    copy = X.copy()
    for j, at, cells in _by_column(rows, columns, new):
        column = X.iloc[:, j].copy()
        if column.dtype.kind in "biu" and np.isnan(cells).any():
            column = column.convert_dtypes()
        elif column.dtype.kind == "O":
            column = column.astype(object)
        column.iloc[at] = type(column)(cells).astype(column.dtype).array
        copy.isetitem(j, column)
    return copy


def _edited_frame(
    frame: nw.DataFrame[Any], rows: IntArray, columns: IntArray, new: FloatArray
) -> Any:
    if set(frame.schema.dtypes()) == {nw.Float64()} and not np.isnan(new).any():
        array = edited(frame.to_numpy(), rows, columns, new)  # as for pandas
        return nw.from_numpy(
            array, frame.columns, backend=frame.implementation
        ).to_native()
    changed = []
    for j, at, cells in _by_column(rows, columns, new):
        column = frame[:, j]
        given = nw.new_series("", cells, nw.Float64, backend=frame.implementation)
        given = given.fill_nan(None).cast(column.dtype)
        changed.append(column.scatter(at.tolist(), given))
    return frame.with_columns(changed).to_native()


def _by_column(
    rows: IntArray, columns: IntArray, new: FloatArray
) -> Iterator[tuple[int, IntArray, FloatArray]]:
    order = np.argsort(columns, kind="stable")
    found, starts = np.unique(columns[order], return_index=True)
    for j, at in zip(found.tolist(), np.split(order, starts)[1:], strict=True):
        yield j, rows[at], new[at]
