"""Tables of returns, and the things that must line up with them."""

import warnings
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sigmahat._data.columns import some_rows
from sigmahat._data.labels import Labels, read_matrix
from sigmahat._kernels.quotes import mark_stale
from sigmahat._support.checks import positions
from sigmahat._support.extremes import extremes
from sigmahat._support.notes import Note, counted, listed
from sigmahat._support.types import BoolArray, FloatArray, IntArray, TableLike
from sigmahat.exceptions import DataWarning, InputError, LabelError
from sigmahat.matrix.moments import centre

# Seven zeros in ten rows catch a price that is marked weekly. By chance they befall a
# stock that stands still on a tenth of its days once in 400 years.
_STALE_ZEROS, _STALE_ROWS = 7, 10
# Just under the two days in seven of a price that is carried over weekends.
_STALE_SHARE = 0.25
# No risky asset rises so many times running, or only by so little.
_CASH_RISES, _CASH_STEP = 15, 5e-4
# A long table is judged by runs of rows from all of it: assets come and go.
_RUNS, _RUN_ROWS = 20, 100
# The words by which a warning of prices is known, from a file or from a fit.
LIKE_PRICES = "look like prices"


def read_returns(returns: TableLike) -> tuple[FloatArray, Labels, tuple[Note, ...]]:
    """Read a table as `read_matrix` does, and warn if it seems to hold prices."""
    X, labels = read_matrix(returns)
    return X, labels, warn_of_prices(X)


def warn_of_prices(X: FloatArray) -> tuple[Note, ...]:
    """Warn if a table seems to hold prices, and return the warning as a note."""
    if not looks_like_prices(X):
        return ()
    note = Note(
        "prices",
        "These look like prices, not returns: each row is positive and close to "
        "the one before. Pass sigmahat.returns(prices), or --prices to a command.",
    )
    warnings.warn(note, DataWarning, stacklevel=4)
    return (note,)


def stale_cells(
    X: FloatArray, zero_is_cash: BoolArray | bool = True
) -> tuple[IntArray, IntArray]:
    """Return the rows and columns of the zeros that stand for no return at all.

    They come close together, as when a price is frozen or a history is padded, or
    they are a large share of their column. Cash has none, nor has a column of
    nothing but zeros where `zero_is_cash`.
    """
    assets = np.ascontiguousarray(X.T)
    stale = np.zeros(assets.shape, bool)
    mark_stale(assets, _STALE_ZEROS, _STALE_ROWS, _STALE_SHARE, stale)
    columns = np.flatnonzero(stale.any(axis=1))
    some, exempt = X[:, columns], np.broadcast_to(zero_is_cash, len(assets))[columns]
    columns = columns[~(is_cash(some) & (exempt | (some > 0).any(axis=0)))]
    among, rows = np.nonzero(stale[columns])
    return rows, columns[among]


def stale_note(rows: IntArray, columns: IntArray) -> tuple[Note, ...]:
    """Return a note on the `stale_cells`, if there are any."""
    if not len(rows):
        return ()
    text = (
        f"Took {counted(len(rows), 'zero')} in {{columns}} for no return: the price "
        "is frozen, marked only now and then, or padded."
    )
    return (Note("stale", text, columns=np.unique(columns), count=len(rows)),)


def without_stale(X: FloatArray) -> tuple[FloatArray, tuple[Note, ...]]:
    """Return the returns with their `stale_cells` empty, and a note on those."""
    stale = stale_cells(X)
    if len(stale[0]):
        X = X.copy()
        X[stale] = np.nan
    return X, stale_note(*stale)


def is_cash(X: FloatArray) -> BoolArray:
    """Tell which columns of returns are those of cash, which never loses."""
    low, high = extremes(X)
    steady = ((X > 0).sum(axis=0) >= _CASH_RISES) | (high < _CASH_STEP)
    return steady & (low >= 0)


def per_asset(
    name: str,
    given: Any,
    labels: Labels,
    n_assets: int,
    *,
    absent: float | None = None,
    strict: bool = False,
) -> Any:
    """Return an array of one value per column, matched by name if both have names.

    Names come from a mapping, a pandas Series or a frame of one row. A column that is
    not named gets `absent`, if that is set. With `strict`, each name must be a column.
    """
    native = nw.from_native(given, pass_through=True, eager_only=True)
    if isinstance(native, nw.DataFrame) and len(native) == 1:
        given = dict(zip(native.columns, native.row(0), strict=True))
    elif hasattr(given, "items") and labels.columns is not None:
        positions(name, [label for label, _ in given.items()], [])  # none may repeat
        given = dict(given.items())
    if isinstance(given, Mapping):
        assets = labels.column_names(range(n_assets))
        if strict and (unknown := sorted(map(repr, given.keys() - set(assets)))):
            raise LabelError(
                f"There is nothing in the returns for {listed(unknown, len(unknown))}, "
                f"named in {name}. Check the spelling, or supply such a column."
            )
        if absent is not None:
            given = dict.fromkeys(assets, absent) | dict(given)
        given = np.array(list(given.values()), object)[
            positions(name, list(given), assets)
        ]
    values = np.asarray(given, object)  # or a NaN among words would become a word
    if values.shape != (n_assets,):
        raise InputError(
            f"{name} has shape {values.shape}, but there are "
            f"{counted(n_assets, 'asset')}. Give one value for each."
        )
    return values


def left_out(used: IntArray, n_assets: int, least: int) -> tuple[Note, ...]:
    """Return a note on the assets that were not `used`, if there are any."""
    if len(used) == n_assets:
        return ()
    text = f"Left out {{columns}}: an asset needs {least} returns, not all equal."
    return (Note("thin_columns", text, columns=np.delete(np.arange(n_assets), used)),)


def looks_like_prices(X: FloatArray) -> bool:
    """Tell whether most columns are positive and wander, as no sample of rows does."""
    n, p = X.shape
    if n < 20 or np.count_nonzero(np.fmin.reduce(some_rows(X)) <= 0) >= p / 2:
        return False
    if n > _RUNS * _RUN_ROWS:
        starts = np.linspace(0, n - _RUN_ROWS, _RUNS, dtype=np.intp)
        X = X[np.add.outer(starts, range(_RUN_ROWS)).ravel()]
    least = np.fmin.reduce(X)
    deviations = centre(X[:, least > 0])[0]
    # Gaps are closed up, so that a step runs from one value to the next.
    order = np.argsort(np.isnan(deviations), axis=0, kind="stable")
    steps = np.diff(np.take_along_axis(deviations, order, axis=0), axis=0)
    # Von Neumann's ratio is 2 for independent rows, and 6 / n for a walk.
    wandering = np.nansum(steps**2, axis=0) < 0.4 * np.nansum(deviations**2, axis=0)
    return bool(wandering.sum() > np.count_nonzero(~np.isnan(least)) / 2)
