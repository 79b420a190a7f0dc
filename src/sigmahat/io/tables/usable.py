"""From a file's numbers to what can be fitted: in time order, with nothing hollow."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from sigmahat._data.labels import Labels, Table
from sigmahat._data.prices import Period, simple_returns
from sigmahat._data.returns import looks_like_prices
from sigmahat._support.extremes import empty_rows, extremes
from sigmahat._support.notes import Note, counted
from sigmahat._support.types import BoolArray, IntArray
from sigmahat.exceptions import InputError, LabelError
from sigmahat.io.tables.arrange import Upright
from sigmahat.io.tables.dates import Times
from sigmahat.io.tables.extremes import check_finite, empty_codes
from sigmahat.io.tables.order import Timeline, read_timeline
from sigmahat.io.tables.sheet import as_text, set_aside

Prices: TypeAlias = bool | Literal["auto"]

# A column with more of its values below 0 holds changes, not prices with a fault.
_MOST_NEGATIVE = 0.1
_LIKE_PRICES = "These look like prices or levels: each row is close to the one before."
_ADVICE = {
    False: "For the covariance of returns, pass `prices=True`.",
    "auto": "They were taken as prices; pass `prices=False` if they are returns.",
}


class TextLabels(Sequence[str]):
    """Row labels that read as a list does, with no Python string kept for each."""

    def __init__(self, text: pl.Series) -> None:
        self.text = text

    def at(self, positions: IntArray) -> "TextLabels":
        return TextLabels(self.text.gather(positions))

    def __getitem__(self, i: Any) -> Any:
        return self.text[i].to_list() if isinstance(i, slice) else self.text[int(i)]

    def __len__(self) -> int:
        return len(self.text)

    def __iter__(self) -> Iterator[str]:
        return iter(self.text)

    def __eq__(self, other: object) -> bool:
        return list(self) == other

    def __repr__(self) -> str:
        return repr(list(self))


@dataclass(frozen=True, eq=False, kw_only=True)
class FileTable(Table):
    """A `Table` that knows where its rows were in the file.

    Attributes
    ----------
    values : ndarray of shape (n, p)
    labels : Labels
        ``labels.rows`` as the file spells them, or positions in the file from 0,
        and ``labels.columns``.
    notes : tuple of Note
        What was inferred, set aside or found doubtful.
    file_rows : sequence
        The label of every row of the file, in its order.
    positions : ndarray of shape (n,)
        Where each row of `values` is among `file_rows`.
    dates : ndarray of datetime64 or None
        The row labels as local dates and times, when they can be read in one way only.
    instants : ndarray of datetime64 or None
        The same in UTC, if the labels name their time zone.
    file_columns : list of str
        The name of every column of the file, in its order.
    others : dict of polars.Series
        The columns that are no variables, such as labels and text, as the file has
        them and with all its rows.
    prices : FileTable or None
        The prices, if `values` are their returns.
    """

    file_rows: Any = field(repr=False)
    positions: IntArray = field(repr=False)
    dates: Times | None = field(default=None, repr=False)
    instants: Times | None = field(default=None, repr=False)
    file_columns: Sequence[str] = field(default=(), repr=False)
    others: Mapping[str, pl.Series] = field(default_factory=dict, repr=False)
    prices: "FileTable | None" = field(default=None, repr=False)

    def __repr__(self) -> str:
        n, p = self.shape
        size = f"<Table of {counted(n, 'row')} and {counted(p, 'column')}>"
        return "\n".join([size, *self.notes])

    def with_columns(self, kept: IntArray) -> "FileTable":
        """Return the table with only the columns at these positions."""
        labels = replace(self.labels, columns=self.labels.column_names(kept))
        return replace(self, values=self.values[:, kept], labels=labels)

    def in_file_order(self, values: Any, fill: Any = np.nan) -> Any:
        """Spread one value per row over the rows of the file; the rest get `fill`."""
        spread = np.full(len(self.file_rows), fill, np.asarray(values).dtype)
        spread[self.positions] = values
        return spread

    def to_frame(self, values: Any = None) -> pl.DataFrame:
        """Return the table as a polars frame, with the file's rows and columns.

        Labels, text and whatever else was set aside come back as they were. The
        variables are `values`, of the table's shape, or else the table's own.
        """
        spread = np.full((len(self.file_rows), self.shape[1]), np.nan, order="F")
        spread[self.positions] = self.values if values is None else values
        variables = zip(self.labels.columns or [], spread.T, strict=True)
        found = {name: _writable(column) for name, column in self.others.items()}
        found |= variables
        columns = {name: found[name] for name in self.file_columns if name in found}
        return pl.DataFrame(columns, nan_to_null=True)

    def aligned_with(self, other: "FileTable") -> Table:
        """Return the rows of this table for the dates or labels of `other`."""
        mine, theirs = self.labels.rows, other.labels.rows
        if self.dates is not None and other.dates is not None:
            mine, theirs = _comparable(self, other)
        elif isinstance(self.file_rows, range) or isinstance(other.file_rows, range):
            extra = len(other.file_rows) - len(self.file_rows)
            if extra not in (0, len(other.file_rows) - len(other)):
                raise LabelError(
                    f"The files have {len(other.file_rows):,} and "
                    f"{len(self.file_rows):,} rows, and no labels to line them up by. "
                    "Give both a column of dates."
                )
            mine = self.positions.tolist()
            theirs = range(len(other)) if extra else other.positions.tolist()
        places = {label: i for i, label in enumerate(mine)}
        absent = [i for i, label in enumerate(theirs) if label not in places]
        with other.labels.naming_errors():
            if absent or len(places) < len(mine):
                fault = "lacks {rows}" if absent else "repeats a row label"
                raise LabelError(
                    f"The second file {fault}. It needs one row for each row of "
                    "the first, with dates that can be read in one way only.",
                    rows=absent,
                )
        values = self.values[[places[label] for label in theirs]]
        return Table(values, Labels(other.labels.rows, self.labels.columns), self.notes)


def _writable(column: pl.Series) -> Any:
    is_plain = column.dtype.is_numeric() or column.dtype == pl.Boolean
    return column if is_plain else as_text(column).replace("", None)


def _comparable(*tables: Any) -> list[list[Any]]:
    """Return local months or days if each tells the rows apart, or else instants."""
    for unit in "MD":
        periods = [table.dates.astype(f"datetime64[{unit}]") for table in tables]
        if all(len(np.unique(each)) == len(each) for each in periods):
            return [each.tolist() for each in periods]
    zoned = all(table.instants is not None for table in tables)
    return [(table.instants if zoned else table.dates).tolist() for table in tables]


def make_usable(
    table: Upright,
    *,
    prices: Prices,
    period: Period | None,
    date_format: str | None,
    keep_columns: bool,
    keep_constant: bool,
    keep_codes: bool,
) -> FileTable:
    """Order the rows in time, take returns, and set aside what holds nothing."""
    if not table.values.size:
        raise InputError(" ".join(["No column of numbers is left.", *table.notes]))
    usable = _in_order(table, date_format, required=prices is True)
    low, high = extremes(usable.values)
    check_finite(usable, low, high)
    if not keep_codes and (codes := empty_codes(usable, low, high)):
        usable = _noting(usable, *codes)
        low, high = extremes(usable.values)
    if prices is not True and looks_like_prices(usable.values):
        note = Note(
            "warning", f"{_LIKE_PRICES} {_ADVICE[prices]}", is_advice=not prices
        )
        usable = _noting(usable, note)
        if prices == "auto":
            _in_order(table, date_format, required=True)  # it refuses what is in doubt
            changes = (usable.values < 0).mean(axis=0) > _MOST_NEGATIVE
            usable, prices = _setting_aside(usable, {"signed": changes}), True
    if prices is True:
        usable = _as_returns(usable, period)
        low, high = extremes(usable.values)
    if not keep_columns:
        constant = (low == high) & (len(usable) > 1 and not keep_constant)
        usable = _setting_aside(usable, {"empty": np.isnan(low), "constant": constant})
    return _without_hollow_rows(usable)


def _in_order(table: Upright, date_format: str | None, *, required: bool) -> FileTable:
    n, timeline = len(table.values), Timeline()
    rows: Any = range(n)
    if table.rows is not None:
        rows = TextLabels(table.rows)
        timeline = read_timeline(
            table.rows, date_format, required=required, has_order=table.has_order
        )
    usable = FileTable(
        table.values,
        Labels(rows, table.names),
        tuple(table.notes),
        file_rows=rows,
        positions=np.arange(n),
        dates=timeline.dates,
        instants=timeline.instants,
    )
    if timeline.order is None or (timeline.order == usable.positions).all():
        return usable
    note = Note("order", "Put the rows in order of date, oldest first.")
    return _noting(_rows_of(usable, timeline.order), note)


def _as_returns(table: FileTable, period: Period | None) -> FileTable:
    with table.labels.naming_errors():
        found = simple_returns(table.values, table.dates, period)
    note = Note("prices", "Turned prices into simple returns.")
    noted = _noting(table, note, *table.labels.on(found.notes))
    return replace(_rows_of(noted, found.rows), values=found.values, prices=table)


def _setting_aside(table: FileTable, kinds: dict[str, BoolArray]) -> FileTable:
    names = table.labels.columns or []
    for kind, flags in kinds.items():
        if flags.any():
            table = _noting(table, set_aside(kind, list(compress(names, flags))))
    keep = ~np.any(list(kinds.values()), axis=0)
    if not keep.any():
        raise InputError(" ".join(["No column holds numbers that vary.", *table.notes]))
    return table if keep.all() else table.with_columns(np.flatnonzero(keep))


def _without_hollow_rows(table: FileTable) -> FileTable:
    hollow = np.flatnonzero(empty_rows(table.values))
    if not len(hollow):
        return table
    message = "Left out {rows}, with no values."
    note = Note("empty rows", message, rows=table.positions[hollow])
    table = _noting(table, note.labelled(table.file_rows, None))
    return _rows_of(table, np.delete(np.arange(len(table)), hollow))


def _rows_of(table: FileTable, rows: IntArray) -> FileTable:
    positions, every = table.positions[rows], table.file_rows
    labels = positions.tolist() if isinstance(every, range) else every.at(positions)
    return replace(
        table,
        values=table.values[rows],
        labels=replace(table.labels, rows=labels),
        positions=positions,
        dates=None if table.dates is None else table.dates[rows],
        instants=None if table.instants is None else table.instants[rows],
    )


def _noting(table: FileTable, *notes: Note) -> FileTable:
    return replace(table, notes=(*table.notes, *notes))
