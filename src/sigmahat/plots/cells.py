"""Pictures of a table's cells: which are suspect, and which are empty."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap

from sigmahat._data.labels import Labels, read_matrix
from sigmahat._support.checks import check_integer
from sigmahat._support.types import BoolArray, FloatArray, TableLike
from sigmahat.outliers.flags import Flags
from sigmahat.plots import style

_MOST_BANDS = 500


def cell_map(
    detector: Any,
    X: TableLike = None,
    ax: Axes | None = None,
    *,
    n_rows: int = 25,
    groups: Any = None,
) -> Axes:
    """Draw the worst rows cell by cell, marking those that account for them.

    A mark says whether a value is above or below what the rest of its row leads one
    to expect. The cells are those of `explain` and `suspect_cells`, and the columns
    keep their order. Of more than 40 columns, 40 are shown if they hold every mark.

    Parameters
    ----------
    n_rows : int, default=25
        The furthest so many, among the rows flagged or holding a suspect cell.
    detector, X, ax, groups
        As for `distances`.

    Returns
    -------
    matplotlib.axes.Axes
        `ax`, or else those of a new figure.
    """
    n_rows = check_integer("n_rows", n_rows, minimum=1)
    flags = Flags.of(detector, X, groups=groups)
    rows = np.flatnonzero(flags.flagged | flags.suspect.any(axis=1))
    rows = rows[np.argsort(-flags.distances[rows], kind="stable")[:n_rows]]
    ax = style.prepare(ax, "Cells of the furthest rows", y="Row")
    if not len(rows):
        style.say_instead(ax, "No row is flagged, and no cell is suspect.")
        return ax
    signs = np.sign(flags.residuals(rows))
    flagged = np.flatnonzero(flags.flagged[rows])
    cells = flags.telling(rows[flagged])[0].within(flagged)
    signs[cells.rows, cells.columns] = np.sign(cells.residuals)
    p, is_marked = signs.shape[1], np.nan_to_num(signs).any(axis=0)
    is_named = is_marked.sum() <= style.MOST_NAMED
    n_shown = style.MOST_NAMED if is_named else p
    columns = np.sort(np.argsort(~is_marked, kind="stable")[:n_shown])
    if p > len(columns):
        ax.set_xlabel(f"{len(columns)} of the {p:,} columns")
    signs = signs[:, columns]
    colours = ListedColormap([style.BLUE, style.PALE, style.RED])
    x, y = np.arange(len(columns) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5
    ax.pcolormesh(
        x, y, signs, cmap=colours, vmin=-1, vmax=1, ec="white", lw=0.8 * is_named
    )
    for marked, marker, colour, label in [
        (signs > 0, "^", style.RED, "Above expected"),
        (signs < 0, "v", style.BLUE, "Below expected"),
        (np.isnan(signs), ".", style.GREY, "Empty"),
    ]:
        if marked.any():
            face = colour if marker == "." else "white"
            down, across = np.nonzero(marked)
            size = 5.5 if is_named else 2
            ax.plot(across, down, marker, c=colour, mfc=face, ms=size, label=label)
    ax.set(xlim=x[[0, -1]], ylim=y[[-1, 0]])
    ax.spines[:].set_visible(False)
    if is_named:
        style.name_ticks(ax.xaxis, flags.labels.column_names(columns))
    else:
        style.row_ticks(ax.xaxis, Labels(flags.labels.columns), p)
    style.name_ticks(ax.yaxis, flags.labels.row_names(rows))
    if ax.lines:
        title = "Given the rest of the row"
        ax.legend(title=title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def coverage(X: TableLike, ax: Axes | None = None) -> Axes:
    """Draw where each column has values, with the earliest to start at the top.

    Past 500 rows or columns, neighbours share a band, shaded by its share of values.

    Parameters
    ----------
    X : table
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
        `ax`, or else those of a new figure.
    """
    values, labels = read_matrix(X)
    (n, p), observed = values.shape, ~np.isnan(values)
    starts = np.where(observed.any(axis=0), observed.argmax(axis=0), n)
    order = np.lexsort((observed[::-1].argmax(axis=0), starts))
    shares = _in_bands(_in_bands(observed).T[order])
    y = "" if p <= style.MOST_NAMED else f"{p:,} columns, by first value"
    ax = style.prepare(ax, "Where each column has values", y=y)
    ax.imshow(
        shares,
        LinearSegmentedColormap.from_list("", [style.PALE, style.BLUE], 16),
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="none",
        extent=(-0.5, n - 0.5, p - 0.5, -0.5),
    )
    if p <= style.MOST_NAMED:
        ax.hlines(np.arange(1, p) - 0.5, -0.5, n - 0.5, color="white", linewidth=1.2)
    ax.spines[:].set_visible(False)
    key = f"dark: a value; pale: empty, {1 - observed.mean():.1%} of cells"
    ax.set_xlabel(f"{style.row_ticks(ax.xaxis, labels, n)} ({key})")
    style.name_ticks(ax.yaxis, labels.column_names(order))
    return ax


def _in_bands(table: BoolArray | FloatArray) -> FloatArray:
    """Return the means of runs of rows, evenly spread over the table."""
    edges = np.linspace(0, len(table), min(len(table), _MOST_BANDS) + 1)
    bands = np.split(table, edges[1:-1].round().astype(np.intp))
    return np.array([band.mean(axis=0) for band in bands])
