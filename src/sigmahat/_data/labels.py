"""Labels come off here on the way in, and go back on here on the way out."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe, is_polars_dataframe

from sigmahat._support.extremes import size_bound
from sigmahat._support.notes import Note, listed
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray, TableLike
from sigmahat.exceptions import InputError, LabelError, NotNumericError, SigmahatError

# Squares of larger values, summed over a table, would overflow.
LARGEST = 1e140
# Beside values below this, one of `LARGEST` is as much an outlier as any larger.
_LARGEST_BULK = 1e120
# So few cells are transposed in no time, and then give the same bits in any layout.
_FEW_CELLS = 50_000


@stored("labels", rows="n", columns="p")
@dataclass(frozen=True, eq=False)
class Labels:
    """The names of a table's rows and columns, and the library that it came from."""

    rows: Any = None
    columns: Sequence[Any] | None = None
    backend: str | None = None

    def on(self, notes: Sequence[Note]) -> list[Note]:
        """Word `notes` with these labels."""
        if self.rows is None and self.columns is None:
            return list(notes)
        return [note.labelled(self.rows, self.columns) for note in notes]

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Word any of our errors raised inside with these labels."""
        try:
            yield
        except SigmahatError as error:
            (error.note,) = self.on([error.note])
            raise

    def check_columns(self, fitted: "Labels") -> None:
        """Refuse columns named otherwise than in `fitted`, when both have names."""
        if self.columns is None or fitted.columns is None:
            return
        given, expected = list(self.columns), list(fitted.columns)
        if given == expected:
            return
        in_given, in_expected = set(given), set(expected)
        faults = {
            "Missing": [name for name in expected if name not in in_given],
            "Unexpected": [name for name in given if name not in in_expected],
        }
        if not any(faults.values()):
            faults["Misplaced"] = [
                a for a, b in zip(given, expected, strict=False) if a != b
            ]
        found = " ".join(
            f"{fault}: {listed(map(repr, names), len(names))}."
            for fault, names in faults.items()
            if names
        )
        raise LabelError(
            f"The columns differ from those of the fit. {found} "
            "Select the fitted columns, in the fitted order."
        )

    def per_column(self, values: Any) -> Any:
        """Label one value per column: a pandas Series, a one-row frame, or as is."""
        if self.backend == "pandas":
            return sys.modules["pandas"].Series(values, index=self.columns)
        return values if self.backend is None else self.frame(values[None], None)

    def per_row(self, values: Any) -> Any:
        """Label one value per row: a pandas or polars Series, or as is."""
        if self.backend == "pandas":
            return sys.modules["pandas"].Series(values, index=self.rows)
        if self.backend is None:
            return values
        return self.records({"": values})[""]

    def frame(self, matrix: Any, index: Any, columns: Any = None) -> Any:
        """Return a 2-D array as a frame, with the table's columns unless given.

        Only pandas keeps `index`. A table that was not a frame gives polars.
        """
        columns = self.columns if columns is None else columns
        if self.backend == "pandas":
            return sys.modules["pandas"].DataFrame(matrix, index=index, columns=columns)
        names = list(map(str, range(matrix.shape[1]) if columns is None else columns))
        return nw.from_numpy(matrix, names, backend=self._frame_backend()).to_native()

    def records(self, fields: Mapping[str, Any]) -> Any:
        """Return equally long named sequences as a frame."""
        return nw.from_dict(fields, backend=self._frame_backend()).to_native()

    def row_names(self, positions: Any) -> list[Any]:
        """Return the labels of these rows, or else their positions."""
        return _names(self.rows, positions)

    def column_names(self, positions: Any) -> list[Any]:
        """Return the labels of these columns, or else their positions."""
        return _names(self.columns, positions)

    def _frame_backend(self) -> Any:
        return self.backend or "polars"


@dataclass(frozen=True, eq=False)
class Table:
    """Numbers with their labels, and notes on how they were read.

    Everything that takes a frame takes a `Table`.
    """

    values: FloatArray
    labels: Labels
    notes: tuple[Note, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> FloatArray:
        return np.array(self.values, dtype=dtype, copy=copy)


def read_matrix(
    X: TableLike, *, largest: float = LARGEST, any_order: bool = False
) -> tuple[FloatArray, Labels]:
    """Return a table as a checked, 2-D float64 array, and its labels.

    Empty cells become NaN. The array may be the caller's own: never write into it.
    It is C-ordered, unless `any_order` spares a large frame its transposition.
    """
    values, labels = read_array(X, largest=largest, any_order=any_order)
    if values.ndim != 2:
        raise InputError(
            f"Expected a table of rows and columns, but got shape {values.shape}. "
            "Reshape your data: x.reshape(-1, 1) is one column, x.reshape(1, -1) "
            "one row."
        )
    for size, part in zip(values.shape, ["sample", "feature"], strict=True):
        if size == 0:
            raise InputError(
                f"The table is empty: it has 0 {part}(s) (shape={values.shape}) "
                "while a minimum of 1 is required."
            )
    return values, labels


def read_array(
    X: TableLike, *, largest: float = LARGEST, any_order: bool = False
) -> tuple[FloatArray, Labels]:
    """Like `read_matrix`, for any number of dimensions; a series has row labels."""
    if type(X) is np.ndarray:
        values, labels = X, Labels()
    elif isinstance(X, Table):
        values, labels = X.values, X.labels
    else:
        values, labels = _unwrap(X)
    stays = any_order and values.flags.f_contiguous and values.size > _FEW_CELLS
    if values.dtype != np.float64 or not (values.flags.c_contiguous or stays):
        with labels.naming_errors():
            values = _to_float(values)
    if size_bound(values, LARGEST) >= largest:
        with labels.naming_errors():
            _refuse_huge(values, largest)
    return values, labels


def is_matrix(values: FloatArray, labels: Labels) -> bool:
    """Tell whether a labelled table is a covariance or correlation matrix."""
    n, p = values.shape
    if n != p or p < 2 or labels.columns is None:
        return False
    if labels.rows is None:  # a frame with no index: only its values can tell
        named_alike = p > 2 and bool((values.diagonal() > 0).all())
    else:
        named_alike = list(map(str, labels.rows)) == list(map(str, labels.columns))
    return named_alike and np.allclose(values, values.T, atol=0, equal_nan=True)


def check_observations(values: FloatArray, labels: Labels) -> None:
    """Refuse a covariance or correlation matrix where observations are due."""
    if is_matrix(values, labels):
        raise InputError(
            "The table holds a symmetric matrix, not observations. Pass a covariance "
            "as Precomputed(matrix, n_samples), alone or as the pilot, or pass an "
            "array to take its rows as observations."
        )


def clip_huge(X: FloatArray) -> FloatArray:
    """Return X with any value whose square would overflow moved in to `LARGEST`."""
    return X.clip(-LARGEST, LARGEST) if size_bound(X, LARGEST) > LARGEST else X


def check_huge_are_outliers(X: FloatArray) -> None:
    """Refuse huge values that are not far beyond the others of their column."""
    suspects = X[:, (np.abs(X) >= LARGEST).any(axis=0)]
    if (np.nanmedian(np.abs(suspects), axis=0) > _LARGEST_BULK).any():
        _refuse_huge(X, LARGEST)


def _unwrap(X: Any) -> tuple[Any, Labels]:
    # The general way looks at each column, and takes pandas through Python objects.
    if is_pandas_dataframe(X) and X.columns.is_unique and _are_plain(X.dtypes.values):
        return X.to_numpy(np.float64), Labels(X.index, X.columns.tolist(), "pandas")
    if is_polars_dataframe(X) and all(kind.is_float() for kind in set(X.dtypes)):
        return X.to_numpy(), Labels(None, X.columns, "polars")
    if np.ma.isMaskedArray(X):
        return np.where(X.mask, np.nan, X.data), Labels()
    if hasattr(X, "tocsr"):
        raise NotNumericError("A sparse matrix is not supported: pass X.toarray().")
    try:
        native = nw.from_native(X, pass_through=True, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        raise LabelError(f"Rename the repeated columns. {error}") from None
    if isinstance(native, nw.LazyFrame):
        raise InputError("The frame is lazy. Call collect() or compute() on it first.")
    if isinstance(native, nw.DataFrame):
        return _unwrap_frame(native)
    if isinstance(native, nw.Series):
        values, labels = _unwrap(native.to_frame().to_native())
        return values[:, 0], Labels(labels.rows, None, labels.backend)
    try:
        return np.asarray(X), Labels()
    except ValueError:
        raise InputError(
            "The rows differ in length. Use NaN for empty cells."
        ) from None


def _unwrap_frame(frame: nw.DataFrame[Any]) -> tuple[Any, Labels]:
    native, backend = frame.to_native(), str(frame.implementation)
    labels = Labels(nw.maybe_get_index(frame), frame.columns, backend)
    schema = frame.schema
    untyped = (nw.Object, nw.String, nw.Unknown)
    for name, kind in schema.items():
        if not (kind.is_numeric() or kind == nw.Boolean or kind in untyped):
            raise NotNumericError(
                f"Column {name!r} has type {kind}, not numbers. "
                "Drop it, or make it the index if it labels the rows."
            )
    if backend == "pandas":
        return native.to_numpy(object, na_value=np.nan), labels
    inexact = [
        name for name, kind in schema.items() if kind in (nw.Decimal, nw.Boolean)
    ]
    if inexact:
        frame = frame.with_columns(nw.col(*inexact).cast(nw.Float64))
    return frame.to_numpy(), labels


def _are_plain(types: Any) -> bool:
    return all(
        isinstance(each, np.dtype) and each.kind in "biuf" for each in set(types)
    )


def _to_float(values: Any) -> FloatArray:
    if values.dtype.kind in "cmMV":
        what = "Complex data" if values.dtype.kind == "c" else f"Type {values.dtype}"
        raise NotNumericError(f"{what} not supported: pass real numbers.")
    try:
        return np.asarray(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        cells = np.ndenumerate(_as_table(values))
        (row, column), cell = next(item for item in cells if not _is_number(item[1]))
        raise NotNumericError(
            f"Found {str(cell)!r}, which is not a number, in {{cells}}. Correct it, "
            f"use NaN for an empty cell, or drop the column ({error}).",
            rows=[row],
            columns=[column],
        ) from None


def _is_number(cell: Any) -> bool:
    try:
        float(0 if cell is None else cell)
    except (TypeError, ValueError):
        return False
    return True


def _refuse_huge(values: FloatArray, largest: float) -> None:
    sizes = np.abs(_as_table(values))
    infinite = np.isinf(sizes)
    if infinite.any():
        message = "Found infinity in {cells}. Correct it, or use NaN for an empty cell."
    else:
        message = (
            f"Found a value beyond {largest:g}, whose square would overflow, in "
            "{cells}. Correct it, or use larger units."
        )
    rows, columns = np.nonzero(infinite if infinite.any() else sizes >= largest)
    raise InputError(message, rows=rows, columns=columns)


def _as_table(values: Any) -> Any:
    return values.reshape(len(np.atleast_1d(values)), -1)


def _names(labels: Any, positions: Any) -> list[Any]:
    positions = np.asarray(positions).tolist()
    return positions if labels is None else [labels[i] for i in positions]
