"""The rows: their scores in order, the runs of flags, and the single outliers."""

from collections.abc import Iterator

import numpy as np
from scipy.special import bdtrc

from sigmahat._display.distances import Heights
from sigmahat._display.names import abbreviated
from sigmahat._support.notes import counted
from sigmahat._support.types import BoolArray, IntArray
from sigmahat.outliers.flags import Flags
from sigmahat.outliers.laws import discovery_threshold
from sigmahat.report.charts import Axis, Chart
from sigmahat.report.maps import map_of_rows
from sigmahat.report.parts import (
    Line,
    Listing,
    Point,
    Section,
    fill,
    link,
    number,
    series,
    verb,
)
from sigmahat.report.periods import add_runs, longest
from sigmahat.report.reasons import flagged_rows, furthest_first
from sigmahat.report.runs import runs_of
from sigmahat.report.subject import Subject

_MOST_POINTED_OUT, _MOST_NAMED = 8, 3
_FDR = 0.05
# A count of flags that chance gives less often than this is worth remarking on.
_SURPRISING = 0.01


def about_rows(subject: Subject, flags: Flags) -> Section:
    section = Section("rows", "Alarms" if flags.is_new else "Rows")
    runs = runs_of(flags)
    alone = flags.clusters == 0
    if flags.is_new and runs:
        alone[np.concatenate(runs)] = False
    worst = furthest_first(flags, flags.worst)
    single = worst[alone[worst]]
    section.parts.append(_scores(subject, flags, runs))
    if runs:
        add_runs(section, subject, flags, runs)
    _add_single(section, subject, flags, single, int((flags.pvalues[alone] >= 0).sum()))
    if subject.has_ordered_columns and len(flags.worst):
        section.parts.append(map_of_rows(subject, flags, worst))
    section.parts.append(_tally(subject, flags))
    return section


def _scores(subject: Subject, flags: Flags, runs: list[IntArray]) -> Chart:
    y, is_log = Heights.of(flags.distances, flags.limit)
    origin = "the reference" if flags.is_new else "the others"
    in_time = flags.is_new or subject.dates is not None
    chart = Chart(
        "Score through time" if in_time else "Score of each row",
        f"The score is a row's distance from {origin}, allowing for how the columns "
        "move together. Rows above the limit are flagged.",
        subject.row_axis,
        Axis.of_numbers("Score", np.append(y, flags.limit), is_log=is_log),
    )
    spans = [(run[0] - 0.5, run[-1] + 0.5) for run in runs]
    name = "Run of alarms" if flags.is_new else "Unusual period"
    chart.boxes(spans, [(chart.y.low, chart.y.high)] * len(runs), "amber", name)
    x, grouped = np.arange(len(y)), flags.clusters > 0
    for kind, look, name in [
        (~flags.flagged & ~grouped, "blue", "Not flagged"),
        (grouped, "green", "In a separate group"),
        (flags.flagged & ~grouped, "red square", "Flagged"),
    ]:
        chart.dots(x[kind], y[kind], look, name)
    chart.rule(flags.limit, f"Limit, {number(flags.limit)}")
    rows = furthest_first(flags, flags.worst)[:_MOST_POINTED_OUT]
    heights, look = y[rows], "tag"
    if flags.is_new and runs:
        named = runs[:1] + longest(runs[1:], _MOST_POINTED_OUT)
        rows = np.array([run[0] for run in named])
        heights, look = np.full(len(rows), chart.y.high), "tag start"
    # Two more labels show what all have in common.
    names = abbreviated(subject.labels.row_names([*rows, 0, len(y) - 1]), 16)
    chart.point_out(rows, heights, names[:-2], look)
    return chart


def _add_single(
    section: Section, subject: Subject, flags: Flags, rows: IntArray, among: int
) -> None:
    """Set the single outliers, `among` so many rows, against what chance gives."""
    detector, found = flags.detector, len(rows)
    other = "other " * bool(among < np.count_nonzero(flags.pvalues >= 0))
    text = f"Flagged {found:,} of {counted(among, other + 'row')}"
    if detector.fdr is None:
        excess = found > 0 and bdtrc(found - 1, among, detector.level) < _SURPRISING
        text += (
            f", where chance alone would flag {detector.level * among:,.1f} at the "
            f"{100 * detector.level:g}% level."
        )
        # Runs and groups would lend their strength to the rows outside them.
        alone = np.r_[flags.pvalues[rows], np.ones(among - found)]
        pvalues = alone if other else flags.pvalues[flags.pvalues >= 0]
        strict = discovery_threshold(pvalues, _FDR)
        firm = int(np.count_nonzero(flags.pvalues[rows] <= strict))
        if firm:
            text += (
                f" {firm:,} {verb(firm, 'is', 'are')} too far out to be chance, at a "
                f"false discovery rate of {_FDR:.0%}."
            )
        elif found:
            text += f" Each alone could be chance{', but not so many' * bool(excess)}."
    else:
        excess, firm = False, found
        text += f", at a false discovery rate of {100 * detector.fdr:g}%."
    if far := int(np.count_nonzero(~_has_error(subject, flags)[rows[:firm]])):
        more = "more " * bool(other or far < firm)
        rows_are = f"{counted(far, more + 'row')} {verb(far, 'is', 'are')}"
        section.troubles.append(f"{rows_are} far from the rest")
    elif excess and not firm and not section.troubles:
        section.troubles.append(f"more {other}rows are flagged than chance explains")
    title = "Single alarms" if flags.is_new else "Single outliers"
    if found:
        names = [link(f"row-{row}", subject.row(row)) for row in rows[:_MOST_NAMED]]
        text = fill("{} The furthest: {}.", text, series(names))
        section.parts.append(flagged_rows(subject, flags, rows, title))
    if among:
        section.points.append(Point(title, text))


def _has_error(subject: Subject, flags: Flags) -> BoolArray:
    """Mark the rows that the verdict counts already, as wrong in part or whole."""
    marked = np.zeros(subject.n_rows, bool)
    marked[flags.cells.rows[subject.wrong_cells]] = marked[subject.wrong_rows] = True
    return marked


def _tally(subject: Subject, flags: Flags) -> Listing:
    """Count the rows by their flags and by their part in the estimate."""
    grouped, scored = flags.clusters > 0, flags.pvalues >= 0
    kinds = {
        "Not flagged": scored & ~flags.flagged & ~grouped,
        "Flagged": flags.flagged & ~grouped,
        "In a group, and flagged": flags.flagged & grouped,
        "In a group, not flagged": ~flags.flagged & grouped,
        "Not scored": ~scored,
    }
    fates, every = dict(_fates(subject)), np.ones_like(scored)
    lines = [
        Line([kind, *(f"{np.sum(rows & fate):,}" for fate in [*fates.values(), every])])
        for kind, rows in {**kinds, "All": every}.items()
        if rows.any()
    ]
    caption = "Flags change nothing in the estimate: a flagged row may well be real."
    caption *= bool(fates)
    if (in_file := len(getattr(subject.table, "file_rows", ()))) > len(scored):
        how = "gave no return" if subject.are_returns else "could not be used"
        caption += f" Of the file's {in_file:,} rows, {in_file - len(scored):,} {how}."
    return Listing("Every row, counted once", caption, ["<", *fates, "Rows"], lines)


def _fates(subject: Subject) -> Iterator[tuple[str, BoolArray]]:
    if (used := subject.used_rows) is not None:
        out = subject.taken_out
        mended = np.False_ if out is None else out.any(axis=1)
        yield "Used whole", used & ~mended
        if mended.any():
            yield "Used in part", used & mended
        yield "Left out", ~used
