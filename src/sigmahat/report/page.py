"""Putting the page on a fit together."""

import os
from pathlib import Path
from typing import Any

from sigmahat._data.returns import LIKE_PRICES
from sigmahat._support.notes import counted
from sigmahat._support.types import TableLike
from sigmahat.report.cells import about_cells, about_changes
from sigmahat.report.columns import about_columns
from sigmahat.report.correlations import about_correlations
from sigmahat.report.groups import about_groups
from sigmahat.report.method import about_method
from sigmahat.report.network import about_network, size_of
from sigmahat.report.parts import Page, sentences, series
from sigmahat.report.rows import about_rows
from sigmahat.report.subject import Subject, of_kind


def write_report(
    model: Any,
    X: TableLike,
    path: str | os.PathLike[str],
    *,
    detector: Any = None,
    title: str | None = None,
    groups: Any = None,
    returns: bool | None = None,
) -> Path:
    """Write one HTML file about a fit, for people who will not run any code.

    It says first whether anything is wrong, what was changed, and where to look. The
    details follow, and the method comes last. It holds no scripts, requests nothing,
    and its size is bounded. It shows labels and values, so share it as you would the
    data. Any number of threads may call this at once.

    Parameters
    ----------
    model : fitted covariance estimator or OutlierDetector, Portfolio or Risk
        Any fitted object with ``covariance_`` serves.
    X : table or None
        The table that was fitted or, for a detector, new rows. A table from
        `read_table` adds its notes on the file. None leaves out what needs the data.
    path : str or Path
        Replaced in one step, so a reader never finds half a page.
    detector : fitted OutlierDetector, optional
        Flags the rows. None is `model` if that is one, else a default one fitted to X.
    title : str, optional
    groups : array or series of shape (n,), optional
        The known group of each row of X, if the fit had groups.
    returns : bool, optional
        Whether the values are simple returns. They are then shown in percent, and
        splits and bad ticks are named. None is True if `read_table` made them so.

    Returns
    -------
    Path

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> import sigmahat as sh
    >>> X = np.random.default_rng(0).standard_normal((100, 2))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = write_report(sh.Auto().fit(X), X, f"{folder}/report.html")
    ...     "100 rows and 2 columns" in path.read_text("utf-8")
    True
    """
    if hasattr(model, "risk_contributions"):
        from sigmahat.report.book import Book
        from sigmahat.report.holdings import page_on

        return page_on(Book(model, X), title).write(path)
    subject = Subject.of(model, X, detector, groups, returns)
    flags, is_network = subject.flags, hasattr(model, "partial_correlations_")
    sections = [about_network(subject)] if is_network else []
    if flags is None:
        sections.append(about_changes(subject))
    elif flags.is_new:
        sections += [about_rows(subject, flags), about_cells(subject, flags)]
    else:
        sections += [about_groups(subject, flags), about_cells(subject, flags)]
        sections += [about_changes(subject), about_rows(subject, flags)]
    if subject.fit:
        sections.append(about_correlations(subject, subject.fit))
    sections += [about_columns(subject), about_method(subject)]
    doubts = _doubts(subject)
    troubles = [clause for section in sections for clause in section.troubles]
    verdict = _verdict(subject, troubles, doubts)
    kind = "Monitoring" if subject.is_new else "Outlier"
    kind = "Network" if is_network else "Covariance" if subject.fit else kind
    return Page(
        kind=f"{kind} report",
        title=title,
        about=_about(subject),
        verdict=f"{size_of(subject)} {verdict}" if is_network else verdict,
        is_calm=not (troubles or doubts),
        doubts=doubts,
        sections=sections,
    ).write(path)


def _doubts(subject: Subject) -> list[str]:
    notes = [*(subject.table.notes if subject.table else ()), *subject.notes]
    if subject.flags:
        notes += subject.flags.detector.notes_
    doubts: list[str] = [note for note in notes if subject.is_doubt(note)]
    if not any(LIKE_PRICES in doubt for doubt in doubts):
        doubts += of_kind(subject.notes, "prices")
    flags = subject.flags
    if flags and flags.is_new and subject.n_rows > 1 and flags.flagged.all():
        doubts.append(
            "Every row is flagged. Check that the table has the units of the "
            "reference, and is of returns if that was."
        )
    return sentences(doubts)


def _verdict(subject: Subject, troubles: list[str], doubts: list[str]) -> str:
    if troubles:
        text = series(troubles)
        if not (subject.is_new or subject.wrong_cells.any() or len(subject.wrong_rows)):
            return f"No value looks wrong, but {text}."
        return f"{text[0].upper()}{text[1:]}."
    if subject.flags is None:
        return f"The rows were not checked for outliers. {subject.unchecked}".strip()
    if doubts:
        return "No row or value stands out, but see the doubts below."
    if subject.is_new:
        return "The new rows are like the reference."
    return "Nothing in the table looks wrong."


def _about(subject: Subject) -> str:
    n, columns = subject.n_rows, counted(subject.values.shape[1], "column")
    if not n:
        return f"{columns}, given without their rows."
    text = f"{counted(n, 'new row' if subject.is_new else 'row')} and {columns}"
    text += " of returns, shown in percent" * subject.are_returns
    if subject.dates is not None:
        text += f", from {subject.row_name(0)} to {subject.row_name(n - 1)}"
    if subject.flags and subject.is_new:
        fitted = len(subject.flags.detector.pvalues_)
        text += f", against a reference of {counted(fitted, 'row')}"
    is_counted = isinstance(getattr(subject.table, "file_rows", None), range)
    if is_counted or subject.labels.rows is None or subject.row_name(0) == "0":
        text += ". Rows are numbered from 0, so the first row of the data is row 0"
    return f"{text}."
