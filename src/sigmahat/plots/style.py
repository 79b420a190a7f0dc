"""What the plots share: colours, axes, and users' labels as harmless text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from sigmahat._data.dated import dates_of
from sigmahat._data.labels import Labels
from sigmahat._display import axes
from sigmahat._display.names import abbreviated, width
from sigmahat._support.types import FloatArray

# Okabe and Ito's colours, which stay apart under each kind of colour blindness.
# Even so, no plot relies on colour alone: series also differ in marker or dashes.
BLUE, RED, GREEN, PURPLE, ORANGE = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"
INK, GREY, PALE = "#222b33", "#707b85", "#e9edf0"
_COLOURS = [BLUE, RED, GREEN, PURPLE, ORANGE, INK]
_DASHES = ["-", "--", "-.", ":", (0, (6, 1, 1, 1, 1, 1))]

GUIDE: dict[str, Any] = {"color": INK, "linewidth": 0.9, "linestyle": "--"}

MOST_NAMED = 40
LETTER = 0.075  # the width of one, roughly, in inches
_FEW_DOTS, _GRID = 1500, (400, 400)


def prepare(ax: Axes | None, title: str, x: str = "", y: str = "") -> Axes:
    """Return `ax`, or the axes of a new pyplot figure, titled and labelled."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set_title(title, loc="left")
    ax.set(xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def inches(ax: Axes) -> FloatArray:
    """Return the width and height of the axes."""
    return np.array(ax.bbox.size) / ax.figure.dpi


def series(position: int) -> dict[str, Any]:
    """Return the colour and dashes of one of several lines."""
    return {
        "color": _COLOURS[position % len(_COLOURS)],
        "linestyle": _DASHES[position % len(_DASHES)],
    }


def legend(ax: Axes, pad: float = 4.0) -> None:
    """Put the legend `pad` lines under the axes, where it hides no data."""
    ax.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=pad,
        ncols=4,
        frameon=False,
        fontsize="small",
        columnspacing=1.4,
        handletextpad=0.5,
    )


def say_instead(ax: Axes, text: str) -> None:
    """Say why there is nothing to draw."""
    ax.text(0.5, 0.5, text, ha="center", va="center", transform=ax.transAxes)
    ax.set_axis_off()


def literals(labels: Sequence[Any], longest: int = 22) -> list[str]:
    """Return distinct, short labels, which Matplotlib never reads as formulas."""
    return [text.replace("$", r"\$") for text in abbreviated(labels, longest)]


def literal(label: object, longest: int = 22) -> str:
    return literals([label], longest)[0]


def name_ticks(axis: Axis, names: Sequence[Any]) -> None:
    """Name positions 0, 1, ... of an axis, or none if they are too many to read."""
    shown = literals(names) if len(names) <= MOST_NAMED else []
    axis.set_ticks(range(len(shown)), shown)
    axis.set_tick_params(length=0, labelsize="small" if len(shown) < 28 else "x-small")
    if axis is axis.axes.xaxis and max(map(width, shown), default=0) * len(shown) > 40:
        angle = 45 if len(shown) <= 20 else 90
        for label in axis.get_ticklabels():
            label.set(rotation=angle, ha="right", va="center", rotation_mode="anchor")


def row_ticks(axis: Axis, labels: Labels, n_rows: int) -> str:
    """Label an axis of rows, by the calendar if they have dates; return its title."""
    dates = axes.in_order(dates_of(labels))
    most = int(np.clip(inches(axis.axes)[0] / 0.9, 2, 10))
    dates = None if dates is None else dates[:n_rows]
    ticks = axes.row_ticks(labels, n_rows, dates, most)
    axis.set_ticks(list(ticks), literals(list(ticks.values())))
    return "Row" if dates is None else "Date"


def log_scale(ax: Axes, which: str, values: FloatArray) -> None:
    """Make the "x" or "y" axis logarithmic for these values, with plain numbers."""
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    few_decades = values.max() < 1000 * values.min()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if few_decades else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_locator(NullLocator())


def dots(ax: Axes, x: FloatArray, y: FloatArray, **style: Any) -> None:
    """Draw points. Of a multitude, draw only those that others would not cover."""
    known = ~(np.isnan(x) | np.isnan(y))
    x, y = x[known], y[known]
    many = len(x) > _FEW_DOTS
    if many:
        across, down = ax.transScale.transform(np.c_[x, y]).T
        shown = axes.uncovered(across, down, _GRID)
        x, y = x[shown], y[shown]
    style = {"marker": "o", "color": BLUE, "markersize": 2 if many else 3.5} | style
    ax.plot(x, y, linestyle="", markeredgewidth=0, rasterized=many, **style)
