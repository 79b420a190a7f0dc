"""Runs of alarms among new rows, and unusual periods among fitted ones."""

from sigmahat._support.types import IntArray
from sigmahat.outliers.flags import Flags
from sigmahat.report.maps import map_of_columns
from sigmahat.report.parts import (
    Line,
    Listing,
    Point,
    Section,
    excerpt,
    fill,
    link,
    number,
    percent,
    series,
    stacked,
)
from sigmahat.report.reasons import why
from sigmahat.report.runs import Cause, causes, mostly
from sigmahat.report.subject import Subject

_MOST_RUNS, _MOST_NAMED = 50, 3


def add_runs(
    section: Section, subject: Subject, flags: Flags, runs: list[IntArray]
) -> None:
    title = "Runs of alarms" if flags.is_new else "Unusual periods"
    behind = {run[0]: causes(flags, run) for run in longest(runs, _MOST_RUNS)}
    lines = [
        Line(
            [
                subject.row_name(run[0]),
                subject.row_name(run[-1]) + " (the last row)" * _lasts(flags, run),
                f"{len(run):,} of {run[-1] - run[0] + 1:,}",
                number(flags.distances[run].max()),
                stacked(_cause(subject, cause) for cause in behind[run[0]]),
                *([why(subject, flags.reasons(run[:1])[0])] if flags.is_new else []),
            ],
            f"run-{run[0]}",
        )
        for run in runs
        if run[0] in behind
    ]
    caption = excerpt("longest", len(lines), len(runs)) + (
        "Rows in which flags come far thicker than usual. Each column is given with a "
        "typical value, and the share of the flagged rows in which it is off."
    )
    headings = ["<Start", "End", "Flagged", "Top score", "<Columns behind it"]
    headings += ["<At its first alarm"] * flags.is_new
    section.parts.append(Listing(title, caption, headings, lines))
    if flags.is_new:
        columns = dict.fromkeys(c.column for found in behind.values() for c in found)
        section.parts += map_of_columns(subject, flags, list(columns))
        start, count = subject.row(runs[0][0]), f"{sum(map(len, runs)):,} alarms"
        section.troubles.append(
            f"a run of {count} starts at {start}"
            if len(runs) == 1
            else f"{count} come in {len(runs):,} runs, the first from {start}"
        )
    else:
        span = f"from {subject.row(runs[0][0])} to {subject.row(runs[0][-1])}"
        section.troubles.append(
            f"{len(runs):,} periods are unusual"
            if runs[1:]
            else f"the period {span} is unusual"
        )
    texts = [
        _run(subject, flags, run, behind[run[0]])
        for run in sorted(longest(runs, _MOST_NAMED), key=min)
    ]
    if len(runs) > _MOST_NAMED:
        share = f"{sum(map(len, runs)):,} of the {len(flags.worst):,} flags"
        texts.append(f"In all, {len(runs):,} {title.lower()} hold {share}.")
    section.points.append(Point(title, stacked(texts)))


def longest(runs: list[IntArray], most: int) -> list[IntArray]:
    return sorted(runs, key=len, reverse=True)[:most]


def _lasts(flags: Flags, run: IntArray) -> bool:
    return bool(run[-1] == len(flags.flagged) - 1)


def _run(subject: Subject, flags: Flags, run: IntArray, found: list[Cause]) -> str:
    end = "the last row" if _lasts(flags, run) else subject.row(run[-1])
    span = link(f"run-{run[0]}", f"From {subject.row(run[0])} to {end}")
    count = f"{len(run):,} of {run[-1] - run[0] + 1:,} rows are flagged"
    if not flags.is_new:
        count += f", which is {percent(len(run) / len(flags.worst))} of all the flags"
    main = [subject.column(column) for column in mostly(found)]
    cause = "No one column is behind it."
    if main:
        cause = fill("Behind it: {}.", series(main))
    return fill("{}, {}. {}", span, count, cause)


def _cause(subject: Subject, cause: Cause) -> str:
    against = subject.against(cause.value, cause.expected)
    how = against if cause.is_steady else "both ways"
    name = subject.column_name(cause.column)
    return fill("{} {} <small>in&nbsp;{}</small>", name, how, percent(cause.share))
