"""The correlations: in numbers for a few columns, and the strongest pairs of any."""

import base64
import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from sigmahat._display.correlations import Correlations, Fit, clustered_order
from sigmahat._display.names import abbreviated, width
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.report.parts import (
    SHADES,
    Line,
    Listing,
    Point,
    Section,
    bar,
    fill,
    link,
    minus,
)
from sigmahat.report.subject import Subject

_MOST_NUMBERED = 40
_PANEL = 20  # columns of numbers that fit across a sheet of paper
_SHORT_NAME = 5
_FEW_PAIRS, _MOST_PAIRS, _MOST_SEARCHED, _TILE = 8, 50, 5000, 500


class Triangle(NamedTuple):
    """Some columns of the lower triangle, in lines of a name and (text, shade)."""

    headings: list[str]
    lines: list[tuple[str, list[tuple[str, int]]]]


class HeatMap(NamedTuple):
    """An image as a data address, and some columns' names by their place on it."""

    source: str
    names: dict[float, str]
    caption: str


def about_correlations(subject: Subject, fit: Fit) -> Section:
    section = Section("correlations", "Correlations")
    if np.count_nonzero(fit.scatter.diagonal() > 0) < 2:
        return section
    pairs, values, scope = _strongest(fit)
    if fit.scatter.size <= _MOST_NUMBERED:  # the others are in the triangle
        pairs, values = pairs[:_FEW_PAIRS], values[:_FEW_PAIRS]
    lines = [
        Line([*map(subject.column_name, pair), bar(value, minus(f"{value:z.3f}"))])
        for pair, value in zip(pairs, values, strict=True)
    ]
    headings = ["<Column", "<With", "Correlation"]
    title, caption = "The strongest pairs", f"Among {scope}."
    section.parts.append(Listing(title, caption, headings, lines, _FEW_PAIRS))
    text = fill(
        "{} is {}, between {} and {}.",
        link("correlations", "The strongest"),
        minus(f"{values[0]:z.3f}"),
        *map(subject.column_name, pairs[0]),
    )
    shown = subject.correlations
    if shown and (size := len(shown.columns)) > 2:
        mean = (shown.matrix.sum() - size) / (size * (size - 1))
        text = fill("{} The mean is {}.", text, minus(f"{mean:z.2f}"))
        section.parts += _whole(subject, shown)
    section.points.append(Point("Correlations", text))
    return section


def _strongest(fit: Fit) -> tuple[IntArray, FloatArray, str]:
    """Search the pairs tile by tile, so that no whole matrix is formed."""
    variances, p = fit.scatter.diagonal(), fit.scatter.size
    varying = np.flatnonzero(variances > 0)
    columns = varying[:: 1 + (len(varying) - 1) // _MOST_SEARCHED]
    tiles = np.split(columns, range(_TILE, len(columns), _TILE))
    scales = np.sqrt(variances.clip(0))
    pairs, values = np.empty((0, 2), np.intp), np.empty(0)
    for k, rows in enumerate(tiles):
        for others in tiles[k:]:
            block = fit.scatter.block(rows, others) / scales[rows, None]
            block /= scales[others]
            least = abs(values[-1]) if len(values) == _MOST_PAIRS else -1
            i, j = np.nonzero((np.abs(block) > least) & (rows[:, None] < others))
            pairs = np.r_[pairs, np.c_[rows[i], others[j]]]
            values = np.r_[values, block[i, j]]
            best = np.argsort(-np.abs(values), kind="stable")[:_MOST_PAIRS]
            pairs, values = pairs[best], values[best]
    if len(columns) == len(varying):
        return pairs, values, f"all {p:,} columns"
    return pairs, values, f"{len(columns):,} evenly spaced columns of the {p:,}"


def _whole(subject: Subject, shown: Correlations) -> Iterator[str | Triangle | HeatMap]:
    size = len(shown.columns)
    # Few columns are easiest to find where the table has them.
    as_given = subject.has_ordered_columns or size <= _MOST_NUMBERED
    order = np.arange(size) if as_given else clustered_order(shown.matrix)
    matrix, columns = shown.matrix[np.ix_(order, order)], shown.columns[order]
    steps = (len(SHADES) // 2 * (1 + matrix.clip(-1, 1))).round().astype(np.uint8)
    how = "in the table's order" if as_given else "with similar ones side by side"
    caption = (
        f"{shown.scope.capitalize()}, {how}. Red pairs rise together, and blue ones "
        "move in opposite ways."
    )
    if size > _MOST_NUMBERED:
        at = np.linspace(0, size - 1, 18).round().astype(np.intp)
        names = abbreviated(subject.labels.column_names(columns[at]), 12)
        caption += " Only some are named."
        places = dict(zip((at + 0.5) / size, names, strict=True))
        yield HeatMap(_png(steps), places, caption)
        return
    yield fill('<h3>Every pair</h3><p class="lead">{}</p>', caption)
    names = list(map(subject.column_name, columns))
    headings = names
    if max(map(width, names)) > _SHORT_NAME:
        headings = [str(k + 1) for k in range(size)]
        names = [
            fill("<small>{}</small>&nbsp;{}", *both)
            for both in zip(headings, names, strict=True)
        ]
    cells = [
        [(_short(matrix[i, j]), steps[i, j]) for j in range(i)] for i in range(size)
    ]
    for start in range(0, size - 1, _PANEL):
        stop = min(start + _PANEL, size - 1)
        lines = [(names[i], cells[i][start:stop]) for i in range(start, size)]
        yield Triangle(headings[start:stop], lines)


def _short(correlation: float) -> str:
    return minus(f"{correlation:z.2f}".replace("0.", "."))


def _png(steps: np.ndarray) -> str:
    image, stream = Image.fromarray(steps), io.BytesIO()
    image.putpalette(np.ravel(SHADES).tolist())
    image.save(stream, "png", compress_level=3)
    return f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"
