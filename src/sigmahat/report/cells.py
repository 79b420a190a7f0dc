"""Wrong and suspect values: the furthest, their patterns, and what was done."""

from collections.abc import Iterator

import numpy as np

from sigmahat._support.notes import counted
from sigmahat._support.types import IntArray
from sigmahat.outliers.cells.records import Cells
from sigmahat.outliers.flags import Flags
from sigmahat.report.parts import (
    Line,
    Listing,
    Point,
    Section,
    excerpt,
    fill,
    link,
    number,
    series,
    spaced,
    stacked,
    verb,
)
from sigmahat.report.patterns import patterns
from sigmahat.report.subject import Subject, of_kind

_MOST_CELLS, _MOST_NAMED = 100, 3


def about_cells(subject: Subject, flags: Flags) -> Section:
    """Speak of the suspect cells of single rows. A group's are told with the group."""
    section, cells = Section("values", "Suspect values"), flags.cells
    is_wrong = subject.wrong_cells
    shown = is_wrong | (flags.clusters[cells.rows] == 0)
    order = np.lexsort((-np.abs(cells.residuals), ~is_wrong))
    order = order[shown[order]]
    cells, n_wrong = cells[order], int(is_wrong.sum())
    found = patterns(subject, cells)
    if not len(cells):
        return section
    names = {k: it.names[i] for it in found for i, k in enumerate(it.members.tolist())}
    section.parts.append(_listing(subject, cells, n_wrong, names, len(flags.cells)))
    texts = [_furthest(subject, cells, n_wrong), *(it.text for it in found)]
    topic = "Wrong values" if n_wrong else "Suspect values"
    section.points.append(Point(topic, stacked(texts)))
    if n_wrong:
        clause = f"{counted(n_wrong, 'value')} {verb(n_wrong, 'looks', 'look')} wrong"
        alike = (found[0].members < n_wrong).sum() if found else 0
        if n_wrong > 1 and alike > n_wrong / 2:
            clause += f" ({'most' if alike < n_wrong else 'all'} like {found[0].kind})"
        section.troubles.append(clause)
    return section


def about_changes(subject: Subject) -> Section:
    """Say what the estimate left out, and how far that moved it."""
    section, used, cells = Section("rows", ""), subject.used_rows, subject.taken_out
    if subject.fit is None or not subject.n_rows:
        return section
    n_rows = 0 if used is None else int(np.count_nonzero(~used))
    n_cells = 0 if cells is None else int(np.count_nonzero(cells))
    rows = subject.wrong_rows
    if subject.flags and (count := int((subject.flags.clusters[rows] == 0).sum())):
        wrong = counted(count, "more row" if count < len(rows) else "row")
        section.troubles.append(
            f"{wrong} {verb(count, 'looks', 'look')} wrong as a whole"
        )
    gone = [counted(n_cells, "value")] * bool(n_cells)
    if used is not None and n_rows:
        rows = np.flatnonzero(~used)
        names = series([subject.row_name(row) for row in rows[:7]], n_rows)
        gone.append(f"{counted(n_rows, 'whole row')} ({names})")
    text = "Nothing was left out of the estimate."
    if gone:
        text = f"The estimate leaves out {series(gone)}."
    section.points.append(Point("What was changed", spaced(text, *_effect(subject))))
    return section


def _effect(subject: Subject) -> Iterator[str]:
    for note in of_kind(subject.notes, "effect"):
        if not len(note.columns):
            yield note
            continue
        times = number(note.facts["ratios"][0] ** 0.5, digits=2)
        template = (
            "Left in, they would make the standard deviation of {} {} times as large"
        )
        text = fill(template, subject.column(note.columns[0]), times)
        if len(note.columns) > 1:
            rest = link("columns", counted(len(note.columns) - 1, "other column"))
            text = fill("{}, and that of {} at least 5% larger", text, rest)
        yield fill("{}.", text)


def _furthest(subject: Subject, cells: Cells, n_wrong: int) -> str:
    main = cells[:n_wrong] if n_wrong else cells
    # One from each row says more than the neighbours of the worst.
    firsts = np.sort(np.unique(main.rows[:_MOST_CELLS], return_index=True)[1])
    names = [_named(subject, main, k) for k in firsts[:_MOST_NAMED]]
    one, columns = len(main) == 1, _by_count(main.columns)
    are_few = len(columns) == 1 or len(columns) <= 3 < len(main)
    where = subject.columns(columns) if are_few else counted(len(columns), "column")
    what = f"look{'s' * one} wrong"
    if not n_wrong:
        what = f"{'is' if one else 'are'} at odds with the rest of the row"
        what += ", but may be real" * (not subject.is_new)
    lead = "It is" if one else "The furthest:"
    count = counted(len(main), "value")
    return fill("{} in {} {}. {} {}.", count, where, what, lead, series(names))


def _by_count(columns: IntArray) -> IntArray:
    names, counts = np.unique(columns, return_counts=True)
    return names[np.argsort(-counts, kind="stable")]


def _named(subject: Subject, cells: Cells, k: int) -> str:
    value = subject.value(cells.values[k], cells.values[k] - cells.expected[k])
    name, row = subject.column_name(cells.columns[k]), subject.row(cells.rows[k])
    word = "in" if subject.dates is None else "on"
    return link(f"value-{k}", f"{name} at {value} {word} {row}")


def _listing(
    subject: Subject, cells: Cells, n_wrong: int, names: dict[int, str], total: int
) -> Listing:
    lines, out, used = [], subject.taken_out, subject.used_rows
    for k in range(min(len(cells), _MOST_CELLS)):
        row, column = cells.rows[k], cells.columns[k]
        remarks = [names.get(k, "an error" if k < n_wrong else "unusual")]
        if subject.fit:
            is_out = out is not None and out[row, column]
            is_out = is_out or (used is not None and not used[row])
            remarks.append("left out" if is_out else "kept")
        texts = [
            subject.column_name(column),
            subject.row_name(row),
            subject.against(cells.values[k], cells.expected[k]),
            number(abs(cells.residuals[k])),
            "; ".join(remarks),
        ]
        lines.append(Line(texts, f"value-{k}"))
    caption = f"{counted(total, 'value')} at odds with the rest of the row"
    if n_wrong:
        which = "all" if n_wrong == total else f"{n_wrong:,} of them"
        caption += f", {which} far enough to be taken for errors"
    if total > len(cells):
        caption += f". {total - len(cells):,} lie in the separate groups"
    caption += ". " + excerpt("furthest", len(lines), len(cells))
    caption += "The miss is in standard deviations of what the row predicts."
    row = "<Row" if subject.dates is None else "<Date"
    return Listing("", caption, ["<Column", row, "<Value", "Miss", "<Remark"], lines)
