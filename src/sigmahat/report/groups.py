"""Separate groups: their size, their place, and the columns that set them apart."""

import numpy as np

from sigmahat._display.correlations import MOST_COLUMNS
from sigmahat._support.notes import Note, bands, counted
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.outliers.flags import Flags
from sigmahat.report.charts import Axis, Chart
from sigmahat.report.maps import column_axis
from sigmahat.report.parts import (
    Line,
    Listing,
    Point,
    Section,
    fill,
    link,
    percent,
    series,
    spaced,
    stacked,
)
from sigmahat.report.reasons import flagged_rows, furthest_first
from sigmahat.report.runs import causes, mostly
from sigmahat.report.subject import Subject, of_kind

_MOST_GROUPS, _MOST_NAMED, _MOST_APART = 10, 3, 8
_ROWS_FOR_QUANTILES = 2000
_COMPARISON = "What sets it apart", "The group, beside the rows that are not flagged."


def about_groups(subject: Subject, flags: Flags) -> Section:
    section, texts = Section("groups", "Separate groups"), []
    notes = of_kind(subject.flag_notes, "group")
    for note in notes[:_MOST_GROUPS]:
        name, columns = f"Group {note.facts['number']}", note.columns
        comparison: list[Chart | Listing] = []
        if subject.table:
            columns, comparison = _compared(subject, flags, note)
        text = _described(subject, note, columns)
        rows = furthest_first(flags, note.rows[flags.flagged[note.rows]])
        text = spaced(text, _marked(subject, flags, rows), _fate(subject, note.rows))
        anchor = f"group-{note.facts['number']}"
        texts.append(spaced(link(anchor, f"{name}:"), text))
        section.parts += [
            fill('<h3 id="{}">{}</h3><p>{}</p>', anchor, name, text),
            *comparison,
        ]
        if len(rows):
            listing = flagged_rows(subject, flags, rows, "Its rows")
            section.parts.append(listing._replace(shown=3))
    if notes:
        size = counted(int(np.count_nonzero(flags.clusters)), "row")
        groups = f"{len(notes)} separate groups" if notes[1:] else "a separate group"
        section.troubles.append(f"{size} form {groups}")
        more = [f"And {len(notes) - _MOST_NAMED} more."] * (len(notes) > _MOST_NAMED)
        advice = (
            "Rows that lie together, apart from the others, are often another "
            "population or a batch. If you know which, name the groups with --by or "
            "groups=, and each row is judged within its own."
        )
        section.parts.insert(0, fill('<p class="lead">{}</p>', advice))
        text = stacked(texts[:_MOST_NAMED] + more)
        section.points.append(Point("Separate groups", text))
    return section


def _described(subject: Subject, note: Note, columns: IntArray) -> str:
    rows, where = note.rows, bands(note.rows, subject.row_name)
    place = f"not consecutive ({where})"
    if note.facts["consecutive"]:
        nearly = "nearly " * bool(rows[-1] - rows[0] >= len(rows))
        first, last = map(subject.row, rows[[0, -1]])
        place = f"{nearly}consecutive, from {first} to {last}"
    size = f"{counted(len(rows), 'row')} ({percent(len(rows) / subject.n_rows)})"
    template = "{}, {}. They differ most in {}."
    return fill(template, size, place, subject.columns(columns))


def _marked(subject: Subject, flags: Flags, rows: IntArray) -> str:
    """Name the reasons that a group's flagged rows share, unless a map shows them."""
    if subject.has_ordered_columns or not len(rows):
        return ""
    names = [subject.column(column) for column in mostly(causes(flags, rows))]
    template = "Given the rest of the row, most are off in {}."
    return fill(template, series(names)) if names else ""


def _fate(subject: Subject, rows: IntArray) -> str:
    if subject.used_rows is None:
        return ""
    out = np.count_nonzero(~subject.used_rows[rows])
    if out in (0, len(rows)):
        return f"They were {'left out of' if out else 'kept in'} the estimate."
    return f"The estimate leaves out {out:,} of them."


def _compared(
    subject: Subject, flags: Flags, note: Note
) -> tuple[IntArray, list[Chart | Listing]]:
    """Return a group's columns, furthest apart first, and it beside the other rows."""
    others = np.flatnonzero((flags.clusters == 0) & ~flags.flagged)
    if not len(others):
        return note.columns, []
    both = note.rows, others
    if subject.has_ordered_columns:
        return note.columns, [_curves(subject, *both)]
    own, (low, middle, high) = (_range(subject, rows, note.columns) for rows in both)
    with np.errstate(divide="ignore", invalid="ignore"):
        order = np.argsort(-np.abs((own[1] - middle) / (high - low)), kind="stable")
    lines = []
    for k in order[:_MOST_APART]:
        values = own[1, k], middle[k], low[k], high[k]
        texts = [subject.value(value, own[1, k] - middle[k]) for value in values]
        name = subject.column_name(note.columns[k])
        lines.append(Line([name, *texts[:2], " to ".join(texts[2:])]))
    headings = ["<Column", "Its median", "Their median", "90% of them"]
    return note.columns[order], [Listing(*_COMPARISON, headings, lines)]


def _curves(subject: Subject, rows: IntArray, others: IntArray) -> Chart:
    p = subject.values.shape[1]
    columns = np.arange(0, p, 1 + p // MOST_COLUMNS)
    own = _range(subject, rows, columns)[1]
    low, middle, high = _range(subject, others, columns)
    y = Axis.of_numbers("Value", np.r_[own, low, high])
    chart = Chart(*_COMPARISON, column_axis(subject), y)
    chart.band(columns, low, high, "90% of the others")
    chart.line(columns, middle, "blue dashed", "Their median")
    chart.line(columns, own, "green", "The group's median")
    return chart


def _range(subject: Subject, rows: IntArray, columns: IntArray) -> FloatArray:
    """Return the values at 5%, 50% and 95% in each column; NaN if it has none."""
    rows = rows[:: 1 + len(rows) // _ROWS_FOR_QUANTILES]
    ordered = np.sort(subject.values[np.ix_(rows, columns)], axis=0)
    last = np.count_nonzero(~np.isnan(ordered), axis=0) - 1
    at = np.outer([0.05, 0.5, 0.95], last)
    ends = (
        np.take_along_axis(ordered, end(at).astype(np.intp), 0)
        for end in (np.floor, np.ceil)
    )
    return np.mean(list(ends), axis=0)
