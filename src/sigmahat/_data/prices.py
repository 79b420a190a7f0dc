"""From prices as they are quoted to returns, for arrays, frames and files alike."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from sigmahat._data.dated import Dates, read_dated
from sigmahat._data.labels import Table
from sigmahat._data.returns import stale_cells, stale_note
from sigmahat._kernels.quotes import changes_since_last
from sigmahat._support.checks import check_choice
from sigmahat._support.notes import Note, counted
from sigmahat._support.types import FloatArray, IntArray, TableLike
from sigmahat.exceptions import DataWarning, InputError

Period: TypeAlias = Literal["week", "month"]

# By chance, even coarsely quoted prices stand still on under a tenth of days.
_CLOSED_SHARE = 0.75
# A market that is shut for longer while others trade is frozen, not on holiday.
_LONG_WEEKEND = 3


@dataclass(frozen=True, eq=False)
class Returns:
    """Simple returns, the row of prices at which each ends, and notes on the prices."""

    values: FloatArray
    rows: IntArray
    notes: tuple[Note, ...]


def returns(
    prices: TableLike,
    *,
    period: Period | None = None,
    long: tuple[str, str, str] | None = None,
) -> Any:
    """Return the simple returns of a table of prices, with no move lost or made up.

    A return runs from an asset's previous price, however long ago that was, and
    is empty (NaN) where the asset has no fresh price. These are not fresh: a price
    of 0, a row that repeats the one before (a filled weekend or holiday), and a price
    that is frozen or marked only now and then. Cash, which never falls, keeps its
    zeros. Rows with no return are left out. Each case issues a `DataWarning` that
    counts it; a `Table` has them in its ``notes`` instead.

    Parameters
    ----------
    prices : table of shape (n, p)
        Dates in the index, or in a column of their own, put the rows in order.
        Without dates the oldest row comes first.
    period : {"week", "month"}, optional
        Take each asset's last price in every calendar week or month. This is the
        cure for assets that are quoted on different days. The last period may be
        unfinished.
    long : (str, str, str), optional
        The columns of dates, names and prices, if there is a row for each price.
        They are found unasked when they are all there is.

    Returns
    -------
    frame, Table or ndarray
        Of the kind that was given, each row labelled as the later of its prices.

    Examples
    --------
    >>> returns(np.array([[100.0, 10.0], [110.0, 12.0], [99.0, 15.0]]))
    array([[ 0.1 ,  0.2 ],
           [-0.1 ,  0.25]])
    """
    table = read_dated(prices, long)
    with table.labels.naming_errors():
        found = simple_returns(table.values, table.dates, period)
    notes = table.labels.on(found.notes)
    if not isinstance(prices, Table):
        for note in notes:
            warnings.warn(note, DataWarning, stacklevel=2)
    return table.like_given(found.values, found.rows, notes)


def simple_returns(
    prices: FloatArray, dates: Dates | None = None, period: str | None = None
) -> Returns:
    """Return the returns of prices in time order, as `returns` defines them."""
    quotes = _Quotes.of(prices, np.arange(len(prices)))
    notes = _padding_notes(prices) if quotes.has_invalid else []
    quotes = quotes.on_trading_days()
    # Cash is quoted at par. A price that is stuck at 103.61 throughout is frozen.
    at_par = ~(np.fmax(prices[0], prices[-1]) % 1 > 0)
    stale = stale_cells(quotes.changes, zero_is_cash=at_par)
    notes += stale_note(*stale)
    if period is None:
        quotes.blank(*stale)
    else:
        quotes = quotes.without(stale).at(_period_ends(dates, quotes.rows, period))
    days = np.flatnonzero(quotes.n_quoted)
    if not len(days):
        raise InputError("A return needs two prices of one asset. Supply more rows.")
    whole = len(days) == len(quotes.rows) - 1
    values, rows = quotes.changes[slice(1, None) if whole else days], quotes.rows[days]
    if period is not None:
        notes.append(Note("period", f"Took the last price of each {period}."))
    elif len(idle := np.setdiff1d(np.arange(1, len(prices)), rows)):
        text = (
            f"Left out {counted(len(idle), 'row')} whose prices are identical to the "
            "last, or empty, as on weekends and holidays: {rows}."
        )
        notes.insert(0, Note("idle_rows", text, rows=idle))
    return Returns(values, rows, (*notes, *_spanning_notes(values)))


@dataclass(frozen=True, eq=False)
class _Quotes:
    """Prices, their rows in the table, and each one's change from the last."""

    prices: FloatArray
    rows: IntArray
    changes: FloatArray
    n_quoted: IntArray
    n_still: IntArray
    has_invalid: bool

    @classmethod
    def of(cls, prices: FloatArray, rows: IntArray) -> "_Quotes":
        assets = np.ascontiguousarray(prices.T)
        changes, counts = np.empty(assets.shape), np.zeros((2, len(prices)), np.intp)
        has_invalid = changes_since_last(assets, changes, *counts) > 0
        return cls(assets.T, rows, changes.T, counts[0], counts[1], has_invalid)

    def blank(self, rows: IntArray, columns: IntArray) -> None:
        self.changes[rows, columns] = np.nan
        np.subtract.at(self.n_quoted, rows, 1)

    def on_trading_days(self) -> "_Quotes":
        """Merge each row on which nearly every price stood still into the next."""
        mostly = self.n_still >= np.maximum(_CLOSED_SHARE * self.n_quoted, 2)
        run = np.cumsum(~mostly)
        brief = np.bincount(run, mostly)[run] <= _LONG_WEEKEND
        closed = mostly & (brief | (self.n_still == self.n_quoted))
        if not closed.any():
            return self
        filled = (self.changes == 0) & closed[:, None]
        closed[-1] = False  # or a move on it would have no row to go to
        return self.without(filled).at(np.flatnonzero(~closed))

    def without(self, cells: Any) -> "_Quotes":
        prices = self.prices.copy("K")
        prices[cells] = np.nan
        return replace(self, prices=prices)

    def at(self, ends: IntArray) -> "_Quotes":
        """Keep the last price in each run of rows, given the row that ends it."""
        prices, firsts = self.prices.T.take(ends, axis=1).T, np.r_[0, ends[:-1] + 1]
        for back in range(1, (ends - firsts).max() + 1):
            runs = np.flatnonzero(ends - back >= firsts)
            later, earlier = prices[runs], self.prices[ends[runs] - back]
            prices[runs] = np.where(later > 0, later, earlier)
        return _Quotes.of(prices, self.rows[ends])


def _padding_notes(prices: FloatArray) -> list[Note]:
    """Note the prices of 0, and refuse those below it."""
    rows, columns = np.nonzero(prices < 0)
    if len(rows):
        raise InputError(
            f"Prices are positive, but found {prices[rows[0], columns[0]]:g} or the "
            "like in {cells}. If these are returns, use them as they are (read a "
            "file with `prices=False`); if that marks a gap, empty it (`na_values`).",
            rows=rows,
            columns=columns,
        )
    rows, columns = np.nonzero(prices == 0)
    text = (
        f"Took {counted(len(rows), 'price')} of 0 for padding, not for a total loss: "
        "{cells}."
    )
    return [Note("zero_prices", text, rows=rows, columns=columns)]


def _period_ends(dates: Dates | None, rows: IntArray, period: str) -> IntArray:
    check_choice("period", period, ["week", "month"])
    if dates is None or np.isnat(dates[rows]).any():
        raise InputError(f"Returns by {period} need a date on every row. Supply them.")
    # NumPy's weeks start on Thursday, as 1970 did.
    monday_first = dates[rows] + np.timedelta64(3, "D")
    periods = (
        monday_first.astype("datetime64[W]")
        if period == "week"
        else dates[rows].astype("datetime64[M]")
    )
    return np.flatnonzero(np.r_[periods[1:] != periods[:-1], True])


def _spanning_notes(values: FloatArray) -> list[Note]:
    """Note the returns that follow a gap in their column."""
    quoted = ~np.isnan(values)
    starts = (quoted[1:] > quoted[:-1]).sum(axis=0, dtype=np.int32) + quoted[0]
    spans = np.maximum(starts - 1, 0)
    if not spans.any():
        return []
    text = (
        f"Took {counted(spans.sum(), 'return')} from the asset's last price across "
        "rows on which it had none, in {columns}. Such returns span several rows: if "
        "they are many, take returns by week or month."
    )
    return [Note("spanning", text, columns=np.flatnonzero(spans))]
