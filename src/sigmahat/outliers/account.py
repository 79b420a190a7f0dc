"""What the pipeline found, in notes for people."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sigmahat._data.shares import constant_sums
from sigmahat._support.notes import Note, counted
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat._support.wording import label_text
from sigmahat.outliers.drift import drift_notes
from sigmahat.outliers.findings import Findings, Part
from sigmahat.outliers.pipeline import Inspection
from sigmahat.outliers.rows.fit import is_tall
from sigmahat.outliers.trusted import Trusted


def about_groups(findings: Findings) -> list[Note]:
    """Describe each separate group: its size, its place, and what sets it apart."""
    notes = []
    for part in findings.parts:
        found = part.inspection
        for number in range(1, 1 + found.clusters.max()):
            members = found.clusters == number
            if len(rows := part.rows[part.own & members]):
                together = number <= len(found.reference.clusters.shifts)
                columns = part.columns[_telling_columns(found, members)]
                notes.append(_group(findings, rows, columns, together))
    return notes


def about_table(findings: Findings) -> list[Note]:
    """Name identical rows, and columns that others determine."""
    return _merged(
        [
            note.within(part.rows, part.columns)
            for part in findings.parts
            for note in (*_copies(part.inspection), *_relations(part.inspection))
        ]
    )


def about_scoring(findings: Findings) -> list[Note]:
    """Say which rows and columns were set aside, and how the others were judged."""
    notes, p = _unjudged(findings, findings.pvalues), findings.sample.values.shape[1]
    if min(len(part.columns) for part in findings.parts) < p:
        used = np.concatenate([part.columns for part in findings.parts])
        uses = np.bincount(used, minlength=p)
        where = " in some group" if findings.groups else ""
        text = f"Set aside {{columns}}, whose values are constant{where}."
        columns = np.flatnonzero(uses < len(findings.parts))
        notes.append(Note("constant_columns", text, columns=columns))
    found = [
        note.within(part.rows, part.columns)
        for part in findings.parts
        for note in (*_columns(part.inspection), *_laws(findings, part))
    ]
    return notes + _merged(found)


def about_trust(trusted: Trusted) -> list[Note]:
    """Say what was left out of a trusted reference, and how it was modelled."""
    rows, columns = np.nonzero(trusted.errors)
    but = f", but for {counted(len(rows), 'wrong value')}: {{cells}}" * bool(len(rows))
    text = f"Took p-values from held-out runs of the reference, and trusted it{but}."
    found = [
        note.within(fit.rows, fit.columns) for fit in trusted.fits for note in fit.notes
    ]
    notes = [*_merged(found), Note("novelty", text, rows=rows, columns=columns)]
    return notes + _unjudged(trusted.findings, trusted.scorer.pvalues)


def _unjudged(findings: Findings, pvalues: FloatArray) -> list[Note]:
    rows = np.flatnonzero(np.isnan(pvalues))
    alone = ", or no other row in the group" if findings.groups else ""
    text = f"There are no values{alone}, and so no p-value, in {{rows}}."
    return [Note("empty_rows", text, rows=rows)] if len(rows) else []


def _merged(notes: list[Note]) -> list[Note]:
    """Join the notes that several groups' models have in common."""
    alike: dict[str, list[Note]] = {}
    for note in notes:
        alike.setdefault(note.template, []).append(note)
    return [
        Note(
            first.kind,
            first.template,
            rows=np.unique(np.concatenate([note.rows for note in [first, *others]])),
            columns=np.unique(
                np.concatenate([note.columns for note in [first, *others]])
            ),
            **first.facts,
        )
        if others
        else first
        for first, *others in alike.values()
    ]


def _group(
    findings: Findings, rows: IntArray, columns: IntArray, together: bool
) -> Note:
    number, span = int(findings.clusters[rows[0]]), int(rows[-1] - rows[0]) + 1
    consecutive = span <= 1.1 * len(rows)
    place = "nearly " * (span > len(rows)) + "consecutive"
    text = (
        f"Group {number}: {counted(len(rows), 'row')} "
        f"({len(rows) / len(findings.sample):.1%}) lie {'together, ' * together}apart "
        f"from the others, and are {place if consecutive else 'not consecutive'}: "
        "{row_bands}. They differ most in {column_bands}."
    )
    facts: dict[str, Any] = {
        "number": number,
        "size": len(rows),
        "consecutive": consecutive,
    }
    return Note("group", text, rows=rows, columns=columns, **facts)


def _telling_columns(found: Inspection, members: BoolArray) -> BoolArray:
    """Mark the columns in which a group lies far out, against its furthest."""
    fit, rows = found.reference.fit, np.flatnonzero(members)
    Z = found.transform(found.X[rows[:: 1 + len(rows) // 200]]) - fit.location
    sizes = np.sort(np.nan_to_num(np.abs(Z)), axis=0)[len(Z) // 2]
    sizes /= np.sqrt(fit.scatter.diagonal())
    return sizes >= np.clip(4, sizes.max() / 8, sizes.max() / 2)


def _copies(found: Inspection) -> Iterator[Note]:
    if found.originals is not None:
        counts = np.bincount(found.originals)
        rows = np.flatnonzero(counts[found.originals] > 1)
        text = (
            f"Found {counted(len(rows), 'row')} identical to others, "
            f"{counts.max():,} at the most to one: {{rows}}. Each set counted as one "
            "row in the search for outliers."
        )
        yield Note("identical_rows", text, rows=rows, largest=int(counts.max()))


def _relations(found: Inspection) -> Iterator[Note]:
    """Name the columns that are repeated, or that others determine on ordinary rows."""
    reference = found.reference
    if is_tall(reference.values):
        precision = reference.fit.scatter.dense_inverse()
        # What the others leave of such a column is small, and is mostly rounding: of
        # the values, or of EM.
        related = precision**2 @ (reference.nugget + 1e-7) > precision.diagonal() / 3
        related &= precision.diagonal() > 100
    else:  # a ridge hides relations, but copies still show
        weights = np.cos(np.arange(len(reference.values)))
        prints = np.abs(weights @ np.nan_to_num(reference.seen))
        order, related = np.argsort(prints), np.zeros(len(prints), bool)
        twins = np.flatnonzero(np.diff(prints[order]) < 1e-13 * prints[order[1:]])
        related[order[twins]] = related[order[twins + 1]] = True
    if related.any() or not (is_tall(reference.values) or reference.is_normal):
        for columns, total in constant_sums(found.X):
            text = (
                f"The values of {{columns}} add up to {total:g} in every row, as "
                "shares of a total do. That alone makes their correlations negative."
            )
            yield Note("constant_sum", text, columns=columns, total=total)
            related[columns] = False
    if related.any():
        text = (
            "On the ordinary rows, {columns} are duplicated or collinear. "
            "A row that breaks the relation counts as outlying."
        )
        yield Note("collinear_columns", text, columns=np.flatnonzero(related))


def _columns(found: Inspection) -> Iterator[Note]:
    if found.reference.tied.any():
        text = (
            "Many values are equal in {columns}, as in yes/no or count data. Rare "
            "values there are not outliers in themselves."
        )
        yield Note("tied_columns", text, columns=np.flatnonzero(found.reference.tied))
    if found.transform.log:
        text = (
            "The values are skewed in {columns}. Rows were judged on a logarithmic "
            "scale there, so that a long tail does not pass for outliers."
        )
        yield Note("skewed_columns", text, columns=found.transform.log.columns)
    if indicator := found.transform.indicator:
        text = (
            f"Rows with {indicator.value:g} in {{columns}} lie apart from the others, "
            "and were judged with that shift allowed for."
        )
        yield Note("indicator", text, columns=[indicator.column])


def _laws(findings: Findings, part: Part) -> Iterator[Note]:
    found, reference = part.inspection, part.inspection.reference
    model, law, kept = found.row_model, found.row_model.law, reference.reweighted.size
    if law.tail:
        source = "the rows' own tail, since " + (
            "heavy tails were asked for"
            if found.settings.tails == "heavy"
            else "they do not follow a normal law"
        )
    elif found.settings.tails == "auto" and law.nu < reference.normal_law.nu:
        source = f"a law with tails between normal and heavy (ν = {law.nu:.3g})"
    else:
        source = "the exact law of normal rows"
        source += ", which they bear out" if found.settings.tails == "auto" else ""
    text = (
        f"Measured from the {kept:,} most central rows of {len(found.rows):,}"
        f"{' drawn at random' if found.is_sampled else ''}, "
        f"scored each row by a fit without it, and took p-values from {source}."
    )
    if findings.groups:
        codes = np.unique(np.asarray(findings.sample.groups)[part.rows[part.own]])
        where = f"group {label_text(findings.groups.labels[codes[0]])}"
        if len(codes) > 1 or not part.own.all():
            where = f"{counted(len(codes), 'small group')}, by the covariance of all"
        text = f"In {where}: {text}"
    exact = law.tail is None
    yield Note("null_law", text, heavy=law.heavy, df=law.df, nu=law.nu, exact=exact)
    if model.new_law:
        text = (
            "Each row is like the one before, so p-values of new rows come from "
            "held-out runs of rows. Those of the fitted rows take them as independent."
        )
        yield Note("serial", text)
        yield from drift_notes(
            reference.seen, reference.fit.location, reference.fit.scatter
        )
