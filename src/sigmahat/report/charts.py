"""Charts that fit any width: marks in a stretched SVG, under labels that are text.

An image scales its labels with it, until a phone or a printer makes them unreadable.
Here every place is a share of the plot, and labels keep their size.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from sigmahat._data.dated import Dates
from sigmahat._data.labels import Labels
from sigmahat._display.axes import round_numbers, row_ticks, uncovered
from sigmahat._display.names import width
from sigmahat._support.types import FloatArray
from sigmahat.report.parts import minus

# In pixels: a letter, a line, and the plot on a phone and on paper.
_LETTER, _LINE, _NARROW, _ROOMY = 7, 15, 270, 560
_SIDE = 2000  # of the SVG, whose coordinates are whole numbers
_GRID = (500, 100)  # cells of about a dot's radius
_MOST_VERTICES = 3000


class Label(NamedTuple):
    """Text at shares of the plot's width and height, with its CSS classes."""

    text: str
    x: float
    y: float
    look: str


class Mark(NamedTuple):
    """An SVG path, its CSS classes, and its name in the legend."""

    path: str
    look: str
    name: str


@dataclass(frozen=True)
class Axis:
    """The range from `low` to `high`, and the text at some values."""

    title: str
    low: float
    high: float
    ticks: Mapping[Any, str]
    is_log: bool = False

    @classmethod
    def of_numbers(
        cls,
        title: str,
        values: FloatArray,
        *,
        is_log: bool = False,
        text: Callable[[float], str] = "{:z,.6g}".format,
    ) -> Self:
        values = values[np.isfinite(values)]
        low, high = (np.log10 if is_log else np.array)([values.min(), values.max()])
        margin = 0.05 * (high - low or abs(high) or 1)
        low, high = low - margin, high + margin
        if not is_log:
            ticks = round_numbers(low, high, 7)
        elif high - low > 3:
            ticks = 10.0 ** np.unique(np.trunc(round_numbers(low, high, 7)))
        else:
            decades = 10.0 ** np.arange(np.floor(low), high)
            ticks = np.outer(decades, [1, 2, 5]).ravel()
        if is_log:
            low, high = 10**low, 10**high
            ticks = ticks[(low <= ticks) & (ticks <= high)]
            ticks = ticks if len(ticks) > 2 else round_numbers(low, high, 6)
        return cls(title, low, high, {at: minus(text(at)) for at in ticks}, is_log)

    @classmethod
    def of_counts(cls, title: str, least: int, most: int) -> Self:
        axis = cls.of_numbers(title, np.array([least, most], float))
        return replace(axis, ticks={k: axis.ticks[k] for k in axis.ticks if k % 1 == 0})

    @classmethod
    def of_rows(cls, labels: Labels, n_rows: int, dates: Dates | None) -> Self:
        margin, ticks = 0.5 + n_rows / 100, row_ticks(labels, n_rows, dates, 10)
        title = "Row" if dates is None else "Date"
        return cls(title, -margin, n_rows - 1 + margin, ticks)

    @classmethod
    def of_names(cls, names: list[str]) -> Self:
        """Name positions 0, 1, ... from the top down."""
        return cls("", len(names) - 0.5, -0.5, dict(enumerate(names)))

    def shares(self, values: ArrayLike) -> FloatArray:
        scale = np.log if self.is_log else np.asarray
        low, high = scale([self.low, self.high])
        return (scale(np.asarray(values, float)) - low) / (high - low)


@dataclass
class Chart:
    """Marks on two axes, `height` pixels tall. Two that are `half` share a line."""

    title: str
    caption: str
    x: Axis
    y: Axis
    height: int = 230
    half: bool = False
    marks: list[Mark] = field(default_factory=list)
    tags: list[Label] = field(default_factory=list)

    def dots(self, x: ArrayLike, y: ArrayLike, look: str, name: str = "") -> None:
        """Draw the points that others would not cover."""
        across, down = self._places(x, y)
        if len(across) > _GRID[0]:
            # The corners pin the grid to the plot.
            shown = uncovered(np.r_[0, _SIDE, across], np.r_[0, _SIDE, down], _GRID) - 2
            across, down = across[shown[shown >= 0]], down[shown[shown >= 0]]
            look += " small"
        if len(across):
            path = _path("M{:.0f} {:.0f}h.01", across, down)
            self.marks.append(Mark(path, f"dots {look}", name))

    def line(self, x: ArrayLike, y: ArrayLike, look: str, name: str = "") -> None:
        across, down = self._places(x, y)
        if len(across):
            at = np.linspace(0, len(across) - 1, min(len(across), _MOST_VERTICES))
            at = at.round().astype(np.intp)
            path = "M" + _path("{:.0f} {:.0f} ", across[at], down[at])
            self.marks.append(Mark(path, f"line {look}", name))

    def rule(self, y: float, name: str = "") -> None:
        self.line([self.x.low, self.x.high], [y, y], "guide", name)

    def band(self, x: FloatArray, low: FloatArray, high: FloatArray, name: str) -> None:
        places = self._places(np.r_[x, x[::-1]], np.r_[low, high[::-1]])
        path = "M" + _path("{:.0f} {:.0f} ", *places) + "z"
        self.marks.append(Mark(path, "area grey", name))

    def boxes(self, x: ArrayLike, y: ArrayLike, look: str, name: str = "") -> None:
        """Draw rectangles, each from a pair in `x` and a pair in `y`."""
        across, down = (each.reshape(-1, 2) for each in self._places(x, y))
        if len(across):
            corners = across[:, 0], down[:, 0], across[:, 1], down[:, 1]
            path = _path("M{0:.0f} {1:.0f}H{2:.0f}V{3:.0f}H{0:.0f}z", *corners)
            self.marks.append(Mark(path, f"area {look}", name))

    def point_out(
        self, x: ArrayLike, y: ArrayLike, texts: Iterable[str], look: str = "tag"
    ) -> None:
        """Name some points, the most important first, as far as there is room."""
        places = zip(texts, self.x.shares(x), 1 - self.y.shares(y), strict=True)
        self.tags += self._apart(
            Label(text, across, down, f"{look} {'left' if across > 0.6 else 'right'}")
            for text, across, down in places
        )

    @property
    def labels(self) -> list[Label]:
        """The ticks of both axes, and the names of points."""
        x, y = self.x, self.y
        below = zip(x.ticks.values(), x.shares(list(x.ticks)), strict=True)
        beside = zip(y.ticks.values(), y.shares(list(y.ticks)), strict=True)
        across = (Label(text, at, 1, "x" + _edge(text, at)) for text, at in below)
        down = (Label(text, 0, 1 - at, "y") for text, at in beside)
        return [*self._apart(across), *down, *self.tags]

    @property
    def margin(self) -> int:
        """The pixels that the ticks of the y axis need."""
        return 10 + _LETTER * max(map(width, self.y.ticks.values()), default=0)

    @property
    def legend(self) -> dict[str, str]:
        return {mark.name: mark.look for mark in self.marks if mark.name}

    def _places(self, x: ArrayLike, y: ArrayLike) -> FloatArray:
        places = np.array([self.x.shares(x).ravel(), 1 - self.y.shares(y).ravel()])
        return _SIDE * places[:, np.isfinite(places).all(axis=0)]

    def _apart(self, labels: Iterable[Label]) -> list[Label]:
        """Drop labels that would overprint; mark those that only a phone must drop."""
        roomy: list[Label] = []
        narrow: list[Label] = []
        for label in labels:
            if not any(self._collide(label, other, _ROOMY) for other in roomy):
                roomy.append(label)
                if not any(self._collide(label, other, _NARROW) for other in narrow):
                    narrow.append(label)
        return [
            label if label in narrow else label._replace(look=f"{label.look} roomy")
            for label in roomy
        ]

    def _collide(self, one: Label, other: Label, pixels: int) -> bool:
        room = pixels - self.margin + 40
        (a, b), (c, d) = _span(one, room), _span(other, room)
        return a < d and c < b and abs(one.y - other.y) * self.height < _LINE


def _edge(text: str, at: float) -> str:
    """Return the class that keeps a tick near either end within the plot."""
    reach = (_LETTER * width(text) / 2 - 14) / _NARROW
    return " right" * bool(at < reach) + " left" * bool(1 - at < reach)


def _span(label: Label, pixels: int) -> tuple[float, float]:
    size = _LETTER * width(label.text) + 10
    before = 1 if "left" in label.look else 0 if "right" in label.look else 0.5
    return label.x * pixels - before * size, label.x * pixels + (1 - before) * size


def _path(step: str, *coordinates: FloatArray) -> str:
    return "".join(map(step.format, *(each.tolist() for each in coordinates)))
