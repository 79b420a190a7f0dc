"""A network: its picture, its edges, and how far they can be believed."""

from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from sigmahat._display.names import abbreviated, width
from sigmahat._display.networks import Ring, meaning
from sigmahat._support.notes import counted
from sigmahat.report.parts import (
    Line,
    Listing,
    Point,
    Section,
    bar,
    excerpt,
    fill,
    link,
    minus,
    pvalue,
    series,
    whole,
)
from sigmahat.report.subject import Subject

# So many names still stand apart on a phone.
_MOST_NODES, _MOST_CHORDS, _NAME_ROOM = 40, 150, 11
_MOST_EDGES, _MOST_NAMED = 300, 3


class Circle(NamedTuple):
    """Chords as (points, is positive, width), and names as (text, x, y, degrees)."""

    chords: list[tuple[str, bool, float]]
    names: list[tuple[str, float, float, float]]
    letters: int
    caption: str


def size_of(subject: Subject) -> str:
    """Return the network's size, as the verdict."""
    partial = subject.model.partial_correlations_
    linked, count = np.count_nonzero(np.diff(partial.indptr)), partial.nnz // 2
    p = partial.shape[0]
    among = "all" if linked == p else f"{linked:,} of the"
    if not count:
        return "The network has no edges."
    return f"The network has {counted(count, 'edge')}, among {among} {p:,} columns."


def about_network(subject: Subject) -> Section:
    model, section = subject.model, Section("network", "Network")
    partial = model.partial_correlations_
    edges = nw.from_native(model.edges(), eager_only=True)
    section.points.append(Point("How sure", meaning(model, len(edges))))
    if not len(edges):
        return section
    rows = edges.head(_MOST_EDGES).rows()
    lines, names = [], []
    for k, (one, other, value, *tested) in enumerate(rows):
        pair, anchor = [whole(one), whole(other)], f"edge-{k}"
        figures = [bar(value, minus(f"{value:.3f}")), *map(pvalue, tested)]
        lines.append(Line(pair + figures, anchor))
        if k < _MOST_NAMED:
            name = link(anchor, " with ".join(pair))
            names.append(fill("{} ({})", name, minus(f"{value:.2f}")))
    caption = excerpt("strongest", len(lines), len(edges)) + (
        "A partial correlation is what is left of a correlation, given all the other "
        "columns."
    )
    headings = ["<Column", "<With", "Partial correlation", "p-value"][: len(rows[0])]
    section.parts += [_circle(subject), Listing("Edges", caption, headings, lines, 15)]
    text = fill("The strongest: {}.", series(names))
    if len(alone := np.flatnonzero(np.diff(partial.indptr) == 0)):
        text = fill("{} No edge reaches {}.", text, subject.columns(alone))
    section.points.insert(0, Point("Edges", text))
    return section


def _circle(subject: Subject) -> Circle:
    ring = Ring.of(subject.model.partial_correlations_, _MOST_NODES, _MOST_CHORDS)
    names = abbreviated(subject.labels.column_names(ring.nodes), _NAME_ROOM)
    points = (" ".join(f"{value:.3f}" for value in chord.flat) for chord in ring.chords)
    chords = list(zip(points, ring.weights > 0, ring.widths, strict=True))
    caption = excerpt("strongest", len(chords), ring.total) + (
        "A line joins two columns that remain related given all the others, and is "
        "as thick as that link is strong."
    )
    places = zip(names, *(1 + ring.places.T) / 2, ring.angles, strict=True)
    return Circle(chords[::-1], list(places), max(map(width, names)), caption)
