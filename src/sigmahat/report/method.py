"""The method: what was read, which estimator and detector, and checks on both."""

import inspect
from collections.abc import Iterator
from functools import partial

import numpy as np

from sigmahat._display.distances import Heights, quantiles
from sigmahat._display.tuning import Choice
from sigmahat._support.notes import counted
from sigmahat._support.wording import settings_of
from sigmahat.exceptions import SigmahatError
from sigmahat.report.charts import Axis, Chart
from sigmahat.report.columns import ODDITIES
from sigmahat.report.parts import Section, paragraphs
from sigmahat.report.subject import Subject, of_kind

_ROWS_TO_SEE_TAILS = 100
# The summary gives these in its own words.
_SAID = {*ODDITIES, "flags", "group", "effect", "suspect_cells", "dropped_rows"}


def about_method(subject: Subject) -> Section:
    read = subject.table.notes if subject.table else ()
    facts = (note for note in read if not subject.is_doubt(note))
    parts = [
        *paragraphs("What was read", facts),
        *paragraphs("The estimate", _estimator(subject)),
        *paragraphs("The flags", _detector(subject)),
        *_spectrum(subject),
        *_against_law(subject),
        *_tuning(subject),
    ]
    return Section("method", "Method", parts)


def _estimator(subject: Subject) -> Iterator[str]:
    if subject.fit is None:
        return
    model, (n, p) = subject.model, subject.values.shape
    summary = (inspect.getdoc(model) or "").partition("\n")[0].replace("`", "")
    yield f"{settings_of(model)}. {summary}"
    if 0 < n <= p:
        yield "With no more rows than columns, the sample covariance has no inverse."
    said = _SAID if subject.flags else {*ODDITIES, "effect"}
    has_holes = subject.taken_out is not None and subject.taken_out.any()
    for note in subject.notes:
        if note.kind == "filled" and has_holes:
            yield f"The values that were left out count as empty. {note}"
        elif note.kind not in said and not subject.is_doubt(note):
            yield note


def _detector(subject: Subject) -> Iterator[str]:
    if (flags := subject.flags) is None:
        return
    detector = flags.detector
    yield (
        f"{settings_of(detector)}. A score is a Mahalanobis distance, not squared. A "
        "row with gaps gets that of a complete row with the same p-value. It is the "
        "column score of outliers.csv."
    )
    if flags.is_new:
        fitted = counted(len(detector.pvalues_), "row")
        yield (
            "These rows were scored as new. What follows is of the reference, "
            f"of {fitted}."
        )
    said = {"flags"} if flags.is_new else _SAID
    yield from (
        n for n in detector.notes_ if n.kind not in said and not subject.is_doubt(n)
    )
    few = len(detector.pvalues_) <= _ROWS_TO_SEE_TAILS
    if few and detector.tails == "auto" and not detector.heavy_tails_:
        yield "In so few rows heavy tails can go unnoticed, and would add false alarms."


def _against_law(subject: Subject) -> Iterator[Chart]:
    """Check the law of the scores, unless it was taken from those very scores."""
    laws, flags = of_kind(subject.flag_notes, "null_law"), subject.flags
    if not (flags and laws and all(note.facts.get("exact") for note in laws)):
        return
    heights = Heights.of(flags.distances, flags.limit)
    axis = partial(Axis.of_numbers, is_log=heights.is_log)
    rows, x = quantiles(flags, heights)
    y, flagged = heights.values[rows], flags.flagged[rows]
    chart = Chart(
        "Scores against their law",
        "The p-values can be trusted if the rows that are not flagged follow the line.",
        axis("Expected score", np.append(x, flags.limit)),
        axis("Score", np.r_[x, y, flags.limit]),
        half=True,
    )
    chart.dots(x[~flagged], y[~flagged], "blue", "Not flagged")
    chart.dots(x[flagged], y[flagged], "red square", "Flagged")
    chart.line(x[[0, -1]], x[[0, -1]], "guide", "As expected")
    yield chart


def _spectrum(subject: Subject) -> Iterator[Chart]:
    if not (shown := subject.correlations) or len(shown.columns) < 3:
        return
    try:
        spectra = shown.spectra(subject.values if subject.table else None)
    except SigmahatError:  # the plain sample has no correlations
        spectra = shown.spectra(None)
    drawn = np.concatenate([[0.5, 2], *spectra.values()])
    chart = Chart(
        "Spectrum of the correlations",
        "The variance along each principal direction. A sample overstates the largest "
        "and understates the smallest.",
        Axis.of_counts(f"Rank, among {shown.scope}", 1, len(shown.columns)),
        Axis.of_numbers("Eigenvalue", drawn, is_log=True),
        half=True,
    )
    for name, look in zip(spectra, ["blue", "red dashed"], strict=False):
        chart.line(np.arange(len(spectra[name])) + 1, spectra[name], look, name)
    yield chart


def _tuning(subject: Subject) -> Iterator[Chart]:
    if choice := Choice.of_tuning(subject.model) or Choice.of_ridge(subject.model):
        settings, scores, is_log = choice.curve()
        x = np.append(settings, choice.chosen if np.isfinite(choice.chosen) else 1)
        y = np.append(scores, choice.score) if len(scores) else np.zeros(1)
        chart = Chart(
            "Tuning",
            "The settings that were tried, and the one that was chosen.",
            Axis.of_numbers(choice.setting, x, is_log=is_log),
            Axis.of_numbers(choice.criterion, y),
            half=True,
        )
        chart.line(settings, scores, "blue")
        name = f"Chosen: {choice.chosen:.3g}"
        chart.dots([choice.chosen], [choice.score], "red square", name)
        yield chart
