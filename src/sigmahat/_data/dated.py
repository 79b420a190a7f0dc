"""Tables whose rows are dates, in the index or in a column, wide or long."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe, is_pandas_series
from numpy.typing import NDArray

from sigmahat._data.labels import Labels, Table, read_array, read_matrix
from sigmahat._support.checks import check_memory
from sigmahat._support.notes import Note
from sigmahat._support.types import FloatArray, IntArray, TableLike
from sigmahat.exceptions import LabelError, ParameterError

Dates: TypeAlias = NDArray[np.datetime64]

_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ][\d:.]+)?)?")


@dataclass(frozen=True, eq=False)
class Dated:
    """A table in time order, which remembers the form that it came in."""

    values: FloatArray
    labels: Labels
    dates: Dates | None
    given: Any
    date_column: nw.Series[Any] | None
    was_sorted: bool

    def like_given(
        self, values: FloatArray, rows: IntArray, notes: Sequence[Note]
    ) -> Any:
        """Return values for some of the rows, in the form of the table given."""
        given, labels = self.given, self.labels
        if isinstance(given, Table):
            named = replace(labels, rows=labels.row_names(rows))
            return Table(values, named, (*given.notes, *notes))
        if is_pandas_series(given):
            return type(given)(values[:, 0], labels.rows[rows], name=given.name)
        if is_pandas_dataframe(given):
            return type(given)(values, labels.rows[rows], given.columns, copy=False)
        if labels.columns is None:
            flat = np.ndim(given) == 1
            return labels.per_row(values[:, 0]) if flat else values
        frame = nw.from_native(labels.frame(values, None), eager_only=True)
        if self.date_column is not None:
            frame = frame.select(self.date_column[rows], nw.all())
        return frame.to_native()


def read_dated(
    given: TableLike, long: tuple[str, str, str] | None = None, *, distinct: bool = True
) -> Dated:
    """Read a table or a series, with its rows in order of date if they have dates.

    Dates that are missing or repeat are an error, or else are not taken for dates.
    """
    table, column = _without_dates(_widened(given, long))
    values, labels = read_array(table, any_order=True)
    if values.ndim != 2 or not values.size:
        values = read_matrix(values[:, None] if values.ndim == 1 else values)[0]
    if column is not None:
        labels = replace(labels, rows=column.to_list())
    dates = dates_of(given if isinstance(given, Table) else labels)
    if dates is None or (dates[1:] > dates[:-1]).all():
        return Dated(values, labels, dates, table, column, was_sorted=False)
    order = np.argsort(dates, kind="stable")
    dates = dates[order]
    faulty = order[np.isnat(dates) | np.r_[False, dates[1:] == dates[:-1]]]
    if len(faulty) and not distinct:
        return Dated(values, labels, None, table, column, was_sorted=False)
    if len(faulty):
        with labels.naming_errors():
            raise LabelError(
                "The date is missing or repeated in {rows}. Keep one row a date, or "
                "name the columns of a long table with long=(date, name, price).",
                rows=faulty,
            )
    is_index = labels.backend == "pandas"
    rows = labels.rows[order] if is_index else labels.row_names(order)
    column = None if column is None else column[order]
    labels = replace(labels, rows=rows)
    return Dated(values[order], labels, dates, table, column, was_sorted=True)


def dates_of(table: Table | Labels) -> Dates | None:
    """Return the local dates of the rows, if their labels are dates or ISO text."""
    if (dates := getattr(table, "dates", None)) is not None:
        return dates
    rows = (table.labels if isinstance(table, Table) else table).rows
    if hasattr(rows, "to_timestamp"):
        rows = rows.to_timestamp()
    if hasattr(rows, "tz_localize"):
        return rows.tz_localize(None).to_numpy()
    if rows is None or not _ISO_DATE.match(str(rows[0])):
        return None
    found = (_ISO_DATE.match(str(label)) for label in rows)
    try:
        return np.array([match and match[0] for match in found], "datetime64[us]")
    except ValueError:  # such as the seasons 2020-21 and 2021-22
        return None


def periods_per_year(dates: Dates | None) -> float | None:
    """Return how many rows make a year, to the nearest customary number."""
    if dates is None or len(dates) < 2:
        return None
    days = (dates.max() - dates.min()) / np.timedelta64(1, "D")
    if not days > 0:
        return None
    rate = (len(dates) - 1) * 365.25 / days
    customary = [k for k in (1, 4, 12, 52, 252, 365) if 0.9 < rate / k < 1.1]
    return float(customary[0] if customary else rate)


def _without_dates(given: Any) -> tuple[Any, nw.Series[Any] | None]:
    """Take a frame's column of dates out of it: for pandas, into the index."""
    frame = _as_frame(given)
    if frame is None:
        return given, None
    dated = [name for name in _other_columns(frame) if _holds_dates(frame[name])]
    if len(dated) != 1:
        return given, None
    if is_pandas_dataframe(given):
        return given.set_index(dated[0]), None
    return frame.drop(dated[0]).to_native(), frame[dated[0]]


def _widened(given: Any, long: tuple[str, str, str] | None) -> Any:
    """Give each name of a long table a column; return any other table as it is."""
    if is_pandas_series(given) and given.index.nlevels > 1:
        given = given.to_frame("price")
    flat = given
    if is_pandas_dataframe(given) and (
        long or not given.index.is_unique or given.index.nlevels > 1
    ):
        keyed = given.index.nlevels > 1 or given.index.dtype.kind != "i"
        flat = given.reset_index(drop=not keyed or given.index.name in given.columns)
    frame = _as_frame(flat)
    layout = long or (frame is not None and _long_layout(frame))
    if not layout:
        return given
    if frame is None or len(layout) != 3 or not set(layout) <= set(frame.columns):
        raise ParameterError(
            f"long takes three columns of a frame: dates, names and prices, not {long}."
        )
    date, name, price = layout
    frame = frame.select(date, name, price)
    keys = frame.select(date, name)
    faulty = frame.filter(keys.is_duplicated() | frame[name].is_null())
    if len(faulty):
        raise LabelError(
            f"A name is missing, or has two prices on one date: {faulty.row(0)}. "
            "Keep one price for each date and name."
        )
    n, p = frame[date].n_unique(), frame[name].n_unique()
    check_memory(8 * n * p, f"A table of {n:,} dates and {p:,} names", "Pass fewer")
    wide = frame.pivot(name, index=date, values=price).to_native()
    return wide.set_index(date) if is_pandas_dataframe(wide) else wide


def _long_layout(frame: nw.DataFrame[Any]) -> tuple[str, str, str] | None:
    """Return the columns of dates, names and prices, if those are all there is."""
    if frame.shape[1] != 3:
        return None
    keys = sorted(_other_columns(frame), key=lambda name: not _holds_dates(frame[name]))
    if len(keys) != 2 or not _holds_dates(frame[keys[0]]):
        return None
    return keys[0], keys[1], next(name for name in frame.columns if name not in keys)


def _as_frame(given: Any) -> nw.DataFrame[Any] | None:
    """Wrap a frame, unless it is of pandas and holds only floats: that is slow."""
    if is_pandas_dataframe(given) and (
        all(kind.kind == "f" for kind in set(given.dtypes))
        or not given.columns.is_unique
    ):
        return None
    frame = nw.from_native(given, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) and len(frame) else None


def _other_columns(frame: nw.DataFrame[Any]) -> list[str]:
    return [name for name, kind in frame.schema.items() if not kind.is_numeric()]


def _holds_dates(column: nw.Series[Any]) -> bool:
    return bool(_ISO_DATE.match(str(column[0])))
