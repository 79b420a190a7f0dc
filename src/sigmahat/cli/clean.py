"""``sigmahat clean``: a table in; the same table out, filled and mended."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

import sigmahat as sh
from sigmahat.cli.inputs import Input
from sigmahat.cli.outputs import Output
from sigmahat.cli.terminal import aligned, progress, section

if TYPE_CHECKING:
    import polars as pl

    from sigmahat.io.tables import FileTable

_CLEANING = Parameter(group=Group("Cleaning", sort_key=0.5))
_MOST_ON_SCREEN = 8


def clean(
    source: Input = Input(),
    *,
    errors: Annotated[Literal["replace", "empty", "keep"] | None, _CLEANING] = None,
    fractions: Annotated[bool, _CLEANING] = False,
    output: Output = Output(),
) -> None:
    """Fill the empty cells and mend the errors, and list every change.

    With --prices, undo splits and bad ticks instead, and leave the gaps empty.

    Example: sigmahat clean survey.csv --out cleaned

    Parameters
    ----------
    errors
        What becomes of a cell that is an error: replace unless given.
    fractions
        Do not round new values in columns of whole numbers or of two values.
    """
    from sigmahat.io.tables.writing import write_records

    if source.period or (source.prices and (errors or fractions)):
        raise sh.exceptions.ParameterError(
            "clean takes no --period, and with --prices neither --errors nor "
            "--fractions. Leave them out."
        )
    results = output.claim("cleaned.csv", "changes.csv", inputs=[source.file])
    table = source.read()
    with progress("Cleaning"):
        if table.prices is None:
            cleaner = sh.Cleaner(errors or "replace", keep_kinds=not fractions)
            cleaned, changes = _cleaned(table, cleaner)
            notes = cleaner.notes_
        else:
            (cleaned, changes), notes = _mended(table, table.prices), []
    counts = Counter(changes["reason"])
    tally = ", ".join(f"{reason}: {count:,}" for reason, count in counts.most_common())
    shown = changes.filter(changes["reason"] != "empty").drop("standard_error")
    first = shown.head(_MOST_ON_SCREEN).fill_nan(None).rows()
    rows = [["" if cell is None else cell for cell in row] for row in first]
    results.deliver(
        lines=[
            *source.lines_about(table),
            *section("Fitted", notes),
            *section("Changes", [f"{tally.capitalize() or 'None'}."]),
            *section("Errors", aligned(shown.columns, rows)),
        ],
        summary={
            "input": source.summary(table),
            "cleaning": {"changes": dict(counts), "notes": notes},
        },
        files={
            "cleaned.csv": partial(write_records, fields=_with_integers(cleaned)),
            "changes.csv": partial(write_records, fields=changes),
        },
    )


def _cleaned(table: "FileTable", cleaner: Any) -> "tuple[pl.DataFrame, pl.DataFrame]":
    changes = cleaner.fit(table)._changes(table, table.values)
    values = table.values.copy()
    values[changes.rows, changes.columns] = changes.new
    return table.to_frame(values), changes.to_frame(table.labels)


def _mended(
    returns: "FileTable", prices: "FileTable"
) -> "tuple[pl.DataFrame, pl.DataFrame]":
    from sigmahat.transformers.prices import mend_prices

    with prices.labels.naming_errors():
        mended = mend_prices(prices.values)
    whole = replace(prices, file_columns=returns.file_columns, others=returns.others)
    changes = mended.changes.to_frame(prices.labels, ratio=mended.ratios)
    return whole.to_frame(mended.prices), changes


def _with_integers(frame: "pl.DataFrame") -> "pl.DataFrame":
    """Write a column of whole numbers without decimals, as its file most likely did."""
    import polars as pl

    floats = pl.col(pl.Float64)
    whole = frame.select(((floats == floats.round()) & (floats.abs() < 2**53)).all())
    return frame.cast({each.name: pl.Int64 for each in whole if each[0]})
