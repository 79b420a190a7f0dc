"""The columns: their centres and spreads, their gaps, and which to look at."""

from dataclasses import replace

import numpy as np

from sigmahat._support.notes import counted
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.report.charts import Axis, Chart
from sigmahat.report.parts import (
    Line,
    Listing,
    Point,
    Section,
    fill,
    number,
    paragraphs,
    percent,
    verb,
)
from sigmahat.report.subject import Subject, of_kind

_MOST_OPEN = 40
# What a reader should know of the table itself, whichever of the two notes it.
ODDITIES: tuple[str, ...] = (
    "dominant_values",
    "identical_rows",
    "constant_columns",
    "constant_sum",
    "collinear_columns",
)


def about_columns(subject: Subject) -> Section:
    section = Section("columns", "Columns")
    if subject.empty_cells.any():
        observed = ~np.isnan(subject.values)
        section.points.append(Point("Gaps", _gaps(subject, observed)))
        if subject.dates is not None or subject.are_returns:
            section.parts.append(_coverage(subject, observed))
    section.parts.append(_listing(subject))
    oddities = of_kind([*subject.flag_notes, *subject.notes], *ODDITIES)
    notes = {note.kind: note for note in oddities}
    codes = of_kind(subject.table.notes, "code") if subject.table else []
    section.points += paragraphs("Also", [*codes, *notes.values()])
    return section


def _spans(observed: BoolArray) -> tuple[IntArray, IntArray]:
    """Return each column's first and last row with a value."""
    return observed.argmax(axis=0), len(observed) - 1 - observed[::-1].argmax(axis=0)


def _gaps(subject: Subject, observed: BoolArray) -> str:
    empty, (first, last) = subject.empty_cells, _spans(observed)
    columns = np.argsort(-empty, kind="stable")[: np.count_nonzero(empty)]
    total = int(empty.sum())
    count = f"{counted(total, 'empty cell')} ({percent(total / observed.size)})"
    most = ", most of all" * (len(columns) > 3)
    text = fill("{}{} in {}.", count, most, subject.columns(columns, 3))
    if subject.dates is None:
        return text
    late, early = int((first > 0).sum()), int((last < len(observed) - 1).sum())
    if late:
        latest = int(first.argmax())
        start = f"{counted(late, 'column')} {verb(late, 'starts', 'start')}"
        name, when = subject.column(latest), subject.row_name(first[latest])
        text = fill("{} {} late, the last {} on {}.", text, start, name, when)
    if early:
        end = f"{counted(early, 'column')} {verb(early, 'ends', 'end')}"
        text = fill("{} {} early.", text, end)
    return text


def _coverage(subject: Subject, observed: BoolArray) -> Chart:
    n, p = observed.shape
    starts = np.arange(0, n, 1 + n // 1000)
    counts = np.add.reduceat(observed.sum(axis=1), starts) / np.diff(starts, append=n)
    y = replace(Axis.of_counts("Columns", 0, p), low=0)
    caption = "Columns that share few rows have the least certain correlations."
    chart = Chart("Columns with a value", caption, subject.row_axis, y, 130)
    chart.line(starts, counts, "blue")
    return chart


def _listing(subject: Subject) -> Listing:
    columns, fit, p = subject.listed_columns, subject.fit, subject.values.shape[1]
    X = subject.values if len(columns) == p else subject.values[:, columns]
    spread = percent if subject.are_returns else number
    table = {"<Column": list(map(subject.column_name, columns))}
    if subject.dates is not None and subject.empty_cells.any():
        observed = ~np.isnan(X)
        for heading, rows in zip(["First", "Last"], _spans(observed), strict=True):
            known = zip(rows, subject.empty_cells[columns] < len(X), strict=True)
            table[heading] = [
                subject.row_name(row) if has else "" for row, has in known
            ]
    sample, order = _deviations(X), np.arange(len(columns))
    caption = "SD is the standard deviation, " + (
        "in percent a row." if subject.are_returns else "in the column's own unit."
    )
    if fit:
        scales = np.sqrt(fit.scatter.diagonal()[columns].clip(0))
        if subject.table and fit.location is not None:
            table["Centre"] = list(map(subject.value, fit.location[columns], scales))
        table["Estimated SD"] = list(map(spread, scales))
    if subject.table:
        table["Plain SD"] = list(map(spread, sample))
        caption += " The plain SD is that of all the column's values."
    for heading, counts in (
        ("Empty", subject.empty_cells),
        ("Suspect", subject.suspect_cells),
    ):
        if counts.any():
            table[heading] = [f"{count:,}" for count in counts[columns]]
    if p > len(columns):
        caption += (
            f" These are the {len(columns)} of {p:,} with the most suspect or "
            "empty cells."
        )
    if p > _MOST_OPEN and not subject.has_ordered_columns:
        order = np.argsort(-subject.suspect_cells[columns], kind="stable")
        if notes := of_kind(subject.notes, "effect"):
            effects = np.zeros(p)
            effects[notes[0].columns] = notes[0].facts["ratios"]
            order = order[np.argsort(-effects[columns[order]], kind="stable")]
        if subject.suspect_cells.any():
            caption += " Those most affected by suspect values come first."
    lines = [
        Line([texts[k] for texts in table.values()], f"column-{columns[k]}")
        for k in order
    ]
    shown = _MOST_OPEN if p <= _MOST_OPEN else 10
    return Listing("", caption, list(table), lines, shown)


def _deviations(X: FloatArray) -> FloatArray:
    """Return each column's standard deviation; NaN if it has under two values."""
    counts = np.count_nonzero(~np.isnan(X), axis=0)
    with np.errstate(all="ignore"):
        centred = np.nan_to_num(X - np.nansum(X, axis=0) / counts, copy=False)
        squares = np.einsum("ij,ij->j", centred, centred)
        return np.where(counts > 1, np.sqrt(squares / (counts - 1)), np.nan)
