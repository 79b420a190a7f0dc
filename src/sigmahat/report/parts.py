"""What a page is made of. Plain text is escaped when it is rendered; markup is not."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup

from sigmahat import __version__
from sigmahat._support.notes import Note
from sigmahat._support.wording import figure, readable
from sigmahat.io.tables.writing import write_text

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("sigmahat.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["kind"] = lambda part: type(part).__name__

# Notes of these kinds should be settled before the rest is believed.
_DOUBTS = {"warning", "indefinite", "indefinite_residual", "convergence"}
_DOUBTS |= {"leverage", "riskier_history"}
_MOST_SENTENCES, _LONGEST_SENTENCE = 20, 1200
# These bound the page's size, whatever is in a file.
_LONGEST_LABEL = 200
# The colours of correlations, in steps of 0.1 from -1 to 1.
_STOPS = [
    (33, 102, 172),
    (146, 197, 222),
    (255, 255, 255),
    (244, 165, 130),
    (178, 24, 43),
]
SHADES = [
    tuple(
        round(np.interp(step, range(0, 21, 5), part))
        for part in zip(*_STOPS, strict=True)
    )
    for step in range(21)
]


class Line(NamedTuple):
    """A row of a listing, which a link can reach if it has an `anchor`."""

    cells: Sequence[str]
    anchor: str = ""


class Listing(NamedTuple):
    """A table, whose lines past the first `shown` fold away.

    `headings` that start with "<" are of words, and the others of numbers.
    """

    title: str
    caption: str
    headings: Sequence[str]
    lines: Sequence[Line]
    shown: int = 10


class Point(NamedTuple):
    """One paragraph of the summary, or of the method."""

    topic: str
    text: str


@dataclass
class Section:
    """Parts under a heading, with their `points` for the summary.

    `troubles` are clauses for the verdict, such as "3 values look wrong".
    """

    anchor: str
    heading: str
    parts: list[Any] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    troubles: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Page:
    """A verdict, the points of the sections, and then the sections."""

    kind: str
    title: str | None
    about: str
    verdict: str
    is_calm: bool
    doubts: Sequence[str]
    sections: Sequence[Section]

    def write(self, path: str | os.PathLike[str]) -> Path:
        target, title = Path(path).expanduser(), whole(self.title or "")
        fields = vars(self) | {"title": title, "version": __version__, "shades": SHADES}
        write_text(target, _TEMPLATES.get_template("report.html").render(fields))
        return target


def is_doubt(note: Note) -> bool:
    return note.kind in _DOUBTS


def whole(label: object) -> str:
    """Return a label as harmless text, uncut unless it is absurdly long."""
    return readable(label, _LONGEST_LABEL)


def sentences(notes: Iterable[str]) -> list[str]:
    """Return notes as harmless text, without repeats and of bounded length."""
    shown = [readable(note, _LONGEST_SENTENCE) for note in dict.fromkeys(notes)]
    if len(shown) > _MOST_SENTENCES + 1:
        shown[_MOST_SENTENCES:] = [f"And {len(shown) - _MOST_SENTENCES:,} more notes."]
    return shown


def paragraphs(topic: str, notes: Iterable[str]) -> list[Point]:
    """Return the notes as one point, or none if there are no notes."""
    shown = sentences(notes)
    return [Point(topic, stacked(shown))] if shown else []


def verb(count: int, one: str, many: str) -> str:
    """Return the form of a verb that agrees with a count."""
    return one if count == 1 else many


def excerpt(which: str, shown: int, total: int) -> str:
    """Return the opening of a caption, if only some of the items are shown."""
    return f"The {which} {shown:,} of {total:,}. " if shown < total else ""


def fill(template: str, *texts: object) -> str:
    """Format text or markup into a template of ours, escaping the text."""
    return Markup(template).format(*texts)


def link(anchor: str, text: str) -> str:
    return fill('<a href="#{}">{}</a>', anchor, text)


def stacked(texts: Iterable[str]) -> str:
    return Markup().join(fill("<p>{}</p>", text) for text in texts)


def spaced(*texts: str) -> str:
    return Markup(" ").join(filter(None, texts))


def series(texts: Sequence[str], total: int = 0) -> str:
    """Join the first of a `total` of texts as in a sentence. Markup stays so."""
    *most, last = *texts, *[f"{total - len(texts):,} more"] * (total > len(texts))
    kind = Markup if any(isinstance(text, Markup) for text in texts) else str
    return kind(" and ").join([kind(", ").join(most), last]) if most else last


def bar(share: float, text: str) -> str:
    """Return a number beside a bar, of which a `share` of 1 fills the room."""
    style = "down" if share < 0 else "up", min(abs(share), 1)
    template = '<span class="bar"><i class="{}" style="width:{:.1%}"></i></span>{}'
    return fill(template, *style, fill('<span class="beside">{}</span>', text))


def minus(text: str) -> str:
    return text.replace("-", "−").replace("inf", "∞")


def number(value: float, showing: float = 0.0, digits: int = 3) -> str:
    """Return a number to `digits`, or more for `showing` a difference; "" for NaN."""
    return minus(figure(value, showing=showing, digits=digits)) * bool(value == value)


def percent(share: float, sign: str = "", decimals: int | None = None) -> str:
    """Return a share as a percentage, by default to two or three digits."""
    if decimals is None:
        decimals = sum(bool(0 < abs(share) < bound) for bound in (0.0995, 0.00995))
    form = f"{sign}z,.{decimals}%" if abs(share) < 1e9 else ".3g"
    return minus(format(share, form)) * bool(share == share)


def pvalue(value: float) -> str:
    return minus("< 1e-16") if value < 1e-16 else number(value, digits=2)
