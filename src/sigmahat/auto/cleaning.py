"""What `Auto` does about bad cells and rows before it estimates."""

from dataclasses import dataclass

import numpy as np

from sigmahat._types import BoolArray, FloatArray
from sigmahat.notes import Note, counted
from sigmahat.outliers.cells import CellFit
from sigmahat.outliers.detection import LEAST_ROWS, detect
from sigmahat.outliers.laws import discovery_threshold
from sigmahat.outliers.standardized import standardize

_FDR = 0.05
_CLIP = 6.0  # in MADs
# More suspect cells than this share distort the verdict on rows, which is redone.
_MANY_CELLS = 0.002


@dataclass(frozen=True, eq=False)
class Cleaned:
    """The kept rows, with suspect cells emptied and extreme ones clipped.

    `kept` and `cells` (those emptied or clipped) are masks over the original table.
    """

    values: FloatArray
    kept: BoolArray
    cells: BoolArray
    notes: tuple[Note, ...]


def clean(X: FloatArray) -> Cleaned:
    """Empty the cells that do not fit their row, then drop the rows that stand out.

    Under heavy tails an extreme cell is real but too influential, and is clipped.
    """
    has_values = ~np.isnan(X).all(axis=1)
    if np.count_nonzero(has_values) < LEAST_ROWS:
        text = f"Did not look for outliers, which takes {LEAST_ROWS} rows."
        notes = (Note("unchecked", text), *_dropped_note(~has_values, "with no values"))
        return Cleaned(X[has_values], has_values, np.zeros(X.shape, bool), notes)

    table, rows = standardize(X), detect(X)
    cells = CellFit.of(X, rows)
    outlying = rows.pvalues <= discovery_threshold(rows.pvalues, _FDR)
    emptied = cells.suspect & (cells.explained | ~outlying)[:, None]
    if emptied.mean() > _MANY_CELLS:
        rows = detect(np.where(emptied, cells.expected, X))
        outlying = rows.pvalues <= discovery_threshold(rows.pvalues, _FDR)
    else:
        outlying &= ~cells.explained

    kept = has_values & ~outlying
    emptied &= kept[:, None]
    extreme = (np.abs(table.values) > _CLIP) & ~table.tied & kept[:, None]
    clipped = extreme & ~emptied & rows.law.heavy
    bounds = table.centres + np.copysign(_CLIP, table.values) * table.scales
    values = np.where(emptied, np.nan, np.where(clipped, bounds, X))
    notes = (
        *table.notes,
        *(note for note in rows.notes if note.kind == "collinear_columns"),
        *_cell_note(
            emptied,
            "suspect_cells",
            "Treated as empty",
            "at odds with the rest of the row",
        ),
        *_cell_note(clipped, "clipped_cells", "Clipped", f"beyond {_CLIP:g} MADs"),
        *_dropped_note(outlying, f"as outlying, at false discovery rate {_FDR:g}"),
        *_dropped_note(~has_values, "with no values"),
    )
    return Cleaned(values[kept], kept, emptied | clipped, notes)


def _cell_note(mask: BoolArray, kind: str, verb: str, why: str) -> tuple[Note, ...]:
    rows, columns = np.nonzero(mask)
    text = f"{verb} {counted(len(rows), 'value')} {why}: {{cells}}."
    return (Note(kind, text, rows=rows, columns=columns),) if len(rows) else ()


def _dropped_note(mask: BoolArray, why: str) -> tuple[Note, ...]:
    rows = np.flatnonzero(mask)
    text = f"Dropped {counted(len(rows), 'row')} {why}: {{rows}}."
    return (Note("dropped_rows", text, rows=rows),) if len(rows) else ()
