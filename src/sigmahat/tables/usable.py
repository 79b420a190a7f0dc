"""From a file's numbers to what can be fitted: in time order, with nothing hollow."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from sigmahat._labels import Labels, Table
from sigmahat._returns import looks_like_prices
from sigmahat._types import FloatArray, IntArray
from sigmahat.exceptions import FileFormatError, InputError, LabelError
from sigmahat.notes import Note, counted
from sigmahat.tables.arrange import TIME_NAME, Upright
from sigmahat.tables.dates import Times, as_text, read_dates
from sigmahat.tables.sheet import quoted

_SENTINELS = [
    -99,
    -99.9,
    -99.99,
    -999,
    -999.9,
    -999.99,
    -9999,
    -99999,
    999,
    9999,
    99999,
]
_WALK_ROWS = 2000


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
        The row labels as dates, when they can be read in one way only.
    """

    file_rows: Any = field(repr=False)
    positions: IntArray = field(repr=False)
    dates: Times | None = field(default=None, repr=False)

    def __repr__(self) -> str:
        n, p = self.shape
        size = f"<Table of {counted(n, 'row')} and {counted(p, 'column')}>"
        return "\n".join([size, *self.notes])

    def in_file_order(self, values: Any, fill: Any = np.nan) -> Any:
        """Spread one value per row over the rows of the file; the rest get `fill`."""
        spread = np.full(len(self.file_rows), fill, np.asarray(values).dtype)
        spread[self.positions] = values
        return spread

    def aligned_with(self, other: "FileTable") -> Table:
        """Return the rows of this table for the dates or labels of `other`."""
        mine, theirs = self.labels.rows, other.labels.rows
        if self.dates is not None and other.dates is not None:
            mine, theirs = _comparable(self.dates, other.dates)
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
                    "the first.",
                    rows=absent,
                )
        values = self.values[[places[label] for label in theirs]]
        return Table(values, Labels(other.labels.rows, self.labels.columns), self.notes)


def _comparable(*dates: Times) -> list[list[Any]]:
    """Return dates as months if neither table has two in one month."""
    months = [times.astype("datetime64[M]") for times in dates]
    monthly = all(len(np.unique(times)) == len(times) for times in months)
    return [times.tolist() for times in (months if monthly else dates)]


def make_usable(
    table: Upright, *, prices: bool, date_format: str | None, keep_columns: bool
) -> FileTable:
    """Order the rows in time, take returns, and set aside what holds nothing."""
    values, notes = table.values, list(table.notes)
    if not values.size:
        raise InputError(" ".join(["No column of numbers is left to read.", *notes]))
    file_rows: Any = range(len(values))
    positions, dates = np.arange(len(values)), None
    if table.rows is not None:
        file_rows = as_text(table.rows).to_list()
        dates, order = _time_order(table.rows, date_format, required=prices)
        if order is not None and (np.diff(order) < 0).any():
            positions, values = order, values[order]
            notes.append(Note("order", "Put the rows in order of date, oldest first."))
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    with Labels(_picked(file_rows, positions), table.names).naming_errors():
        notes += _check_values(values, low, high, table.names, prices)
    if prices:
        # A blank line between two prices must not cost a return.
        labelled = np.array([file_rows[i] != "" for i in positions])
        labelled |= ~np.isnan(values).all(axis=1)
        values, positions = values[labelled], positions[labelled]
        values, positions = values[1:] / values[:-1] - 1, positions[1:]
        if not len(values):
            raise InputError("A return needs two prices, but there is only one row.")
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        notes.append(Note("prices", "Turned prices into simple returns, row on row."))
    keep = (low < high) | keep_columns | ((len(values) == 1) & (low == high))
    for kind, flags in [("empty", np.isnan(low)), ("constant", low == high)]:
        if aside := list(itertools.compress(table.names, flags & ~keep)):
            notes.append(set_aside(kind, aside))
    if not keep.any():
        raise InputError(" ".join(["No column holds numbers that vary.", *notes]))
    names = list(itertools.compress(table.names, keep))
    values = values if keep.all() else values[:, keep]
    hollow = np.isnan(values[:, 0])
    hollow[hollow] = np.isnan(values[hollow]).all(axis=1)
    if hollow.any():
        message = "Left out {rows}, with no values."
        note = Note("empty rows", message, rows=positions[hollow])
        notes.append(note.labelled(file_rows, None))
        values, positions = values[~hollow], positions[~hollow]
    return FileTable(
        values,
        Labels(_picked(file_rows, positions), names),
        tuple(notes),
        file_rows=file_rows,
        positions=positions,
        dates=None if dates is None else dates[positions],
    )


def set_aside(kind: str, names: list[str]) -> Note:
    noun = "column" if len(names) == 1 else "columns"
    return Note("set aside", f"Set aside {kind} {noun} {quoted(names)}.", names=names)


def _picked(labels: Any, positions: IntArray) -> Any:
    if len(positions) == len(labels) and (np.diff(positions) > 0).all():
        return labels
    return [labels[i] for i in positions.tolist()]


def _time_order(
    labels: pl.Series, date_format: str | None, *, required: bool
) -> tuple[Times | None, IntArray | None]:
    """Return the dates and the order of the rows in time, each if it is certain."""
    readings: list[Any] = read_dates(labels, date_format)
    if not readings and TIME_NAME.fullmatch(labels.name):
        numbers = as_text(labels).cast(pl.Float64, strict=False)
        if numbers.null_count() < len(labels) / 2:  # years, or a count of days
            return None, np.argsort(numbers.to_numpy(), kind="stable")
        readings = [np.full(len(labels), np.datetime64("NaT", "us"))]
    if not readings:
        return None, None
    if (failed := np.isnat(readings[0])).any():
        failed &= (as_text(labels) != "").to_numpy()
    if len(readings) > 1:  # only a wrong reading puts a sorted file out of order
        readings = [times for times in readings if _is_sorted(times)] or readings
    orders = [np.argsort(times, kind="stable") for times in readings]
    times, order = readings[0], orders[0]
    repeats = order[1:][times[order[1:]] == times[order[:-1]]] if required else []
    if failed.any():
        place = failed.argmax()
        fault = "is not a date like the others. Correct it, or give a --date-format"
    elif any((other != order).any() for other in orders[1:]):
        place = (readings[0] != readings[1]).argmax()
        fault = "may have the day or the month first. Give a --date-format"
    elif len(repeats):
        place = repeats[0]
        fault = "comes twice. Keep one row a date, or read a long table with --long"
    else:
        certain = all((other == times).all() for other in readings[1:])
        return times if certain else None, order
    if required or date_format:
        label = quoted([as_text(labels)[int(place)]])
        raise FileFormatError(f"The order in time is unknown: {label} {fault}.")
    return None, None


def _is_sorted(times: Times) -> bool:
    steps = np.diff(times[~np.isnat(times)].astype(np.int64))
    return bool((steps >= 0).all() or (steps <= 0).all())


def _check_values(
    values: FloatArray,
    low: FloatArray,
    high: FloatArray,
    names: list[str],
    prices: bool,
) -> list[Note]:
    """Refuse impossible values, and warn of doubtful ones."""
    if np.isinf([low, high]).any():
        rows, columns = np.nonzero(np.isinf(values))
        raise InputError(
            "Found infinity in {cells}. Correct it, or pass --na-values inf.",
            rows=rows,
            columns=columns,
        )
    if prices and (low <= 0).any():
        rows, columns = np.nonzero(values <= 0)
        raise InputError(
            f"Prices are positive, but found {values[rows[0], columns[0]]:g} or the "
            "like in {cells}. If these are returns, leave out --prices; if that "
            "marks a gap, pass it to --na-values.",
            rows=rows,
            columns=columns,
        )
    notes = _sentinel_warnings(values, low, high, names)
    if not prices and looks_like_prices(values[-_WALK_ROWS:]):
        message = (
            "These look like prices or levels: each row is close to the one before. "
            "For the covariance of returns, pass --prices."
        )
        notes.append(Note("warning", message))
    return notes


def _sentinel_warnings(
    values: FloatArray, low: FloatArray, high: FloatArray, names: list[str]
) -> list[Note]:
    notes = []
    for code in np.intersect1d([low, high], _SENTINELS):
        suspects = []
        for j in np.flatnonzero((low == code) | (high == code)):
            rest = values[:, j][(values[:, j] != code) & ~np.isnan(values[:, j])]
            apart = not len(rest) or np.abs(rest - code).min() > np.ptp(rest) / 2
            if apart or code % 1:
                suspects.append(names[j])
        if suspects:
            message = (
                f"The value {code:g} in {quoted(suspects)} may mark an empty cell, and "
                f"was read as a number. If it does, pass --na-values={code:g}."
            )
            notes.append(Note("warning", message))
    return notes
