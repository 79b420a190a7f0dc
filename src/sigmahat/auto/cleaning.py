"""What `Auto` does about bad cells and rows before it estimates."""

from dataclasses import dataclass

import numpy as np

from sigmahat._types import BoolArray, FloatArray
from sigmahat.auto.strays import pull_in
from sigmahat.notes import Note, counted
from sigmahat.outliers.cells import CellFit
from sigmahat.outliers.detection import LEAST_ROWS, Detection, detect
from sigmahat.outliers.laws import discovery_threshold
from sigmahat.outliers.standardized import standardize

_EXTREME = 6.0  # in MADs for a value, in standard deviations for a residual
# More suspect cells than this share distort the verdict on rows, which is redone.
_MANY_CELLS = 0.002
# In a smaller table one false alarm sets off others, so it takes more to convict:
# a lower false discovery rate for rows, and an extreme value for a cell.
_FEW_CELLS = 200
_FDR, _FDR_IF_FEW = 0.05, 0.01
_FAT_NU = 30
_PASSED_ON = ("collinear_columns", "skewed_columns")

_WORDING = {
    "suspect_cells": "Treated as empty {count} at odds with the rest of the row",
    "clipped_cells": f"Clipped {{count}} beyond {_EXTREME:g} MADs",
    "spared_cells": "Still used {count} without which a column would be constant",
    "pulled_rows": "Pulled in {count}, mildly outlying, to the edge of the others",
    "dropped_rows": "Dropped {count} as outlying",
    "empty_rows": "Dropped {count} with no values",
}


@dataclass(frozen=True, eq=False)
class Cleaned:
    """The rows to fit, and masks over the original table.

    `kept` marks the rows that are not outliers, and `cells` the values in them
    that were emptied or clipped. `values` also holds the rows that were pulled in.
    """

    values: FloatArray
    kept: BoolArray
    cells: BoolArray
    notes: tuple[Note, ...]


def clean(X: FloatArray) -> Cleaned:
    """Empty the cells that do not fit their row, then set aside outlying rows.

    Under heavy tails an extreme cell is real but too influential, and is clipped.
    """
    has_values = np.isfinite(X).sum(axis=1) > 0
    if np.count_nonzero(has_values) < LEAST_ROWS:
        text = f"Did not look for outliers, which takes {LEAST_ROWS} rows."
        notes = (Note("unchecked", text), *_notes(empty_rows=~has_values))
        return Cleaned(X[has_values], has_values, np.zeros(X.shape, bool), notes)

    table = standardize(X)
    extreme = (np.abs(table.values) > _EXTREME) & ~table.tied
    rows, outlying, emptied = _judge(X, extreme)
    clipped = extreme & ~emptied & _has_fat_tails(rows)
    bounds = table.centres + np.copysign(_EXTREME, table.values) * table.scales
    values = np.where(emptied, np.nan, np.where(clipped, bounds, X))
    values, pulled = pull_in(values, rows.models[0], rows.distances, outlying)
    values[outlying & ~pulled] = np.nan
    spared = _last_variation(X, values)
    values[spared] = X[spared]

    kept = has_values & ~outlying
    changeable = kept[:, None] & ~spared
    notes = (
        *table.notes,
        *(note for note in rows.notes if note.kind in _PASSED_ON),
        *_notes(
            suspect_cells=emptied & changeable,
            clipped_cells=clipped & changeable,
            pulled_rows=pulled,
            dropped_rows=outlying & ~pulled,
            empty_rows=~has_values,
            spared_cells=spared,
        ),
    )
    used = ~np.isnan(values).all(axis=1)
    return Cleaned(values[used], kept, (emptied | clipped) & changeable, notes)


def _judge(X: FloatArray, extreme: BoolArray) -> tuple[Detection, BoolArray, BoolArray]:
    """Return the verdict on the rows, the outlying ones, and the cells to empty."""
    rows, outlying = _outlying_rows(X)
    cells = CellFit.of(X, rows)
    emptied = cells.suspect & (cells.explained | ~outlying)[:, None]
    if X.size < _FEW_CELLS:
        emptied &= extreme
    if emptied.mean() > _MANY_CELLS:
        rows, outlying = _outlying_rows(np.where(emptied, cells.expected, X))
    else:
        outlying &= ~(cells.explained & emptied.any(axis=1))
    if _has_fat_tails(rows):
        # In a turbulent row every residual is large, so only extreme ones count.
        some = emptied.any(axis=1)
        centred = cells.model.rows(X[some]) + cells.offsets[some]
        emptied[some] &= np.abs(cells.model.residuals(centred)[0]) > _EXTREME
    return rows, outlying, emptied


def _outlying_rows(X: FloatArray) -> tuple[Detection, BoolArray]:
    rate = _FDR_IF_FEW if X.size < _FEW_CELLS else _FDR
    rows = detect(X)
    return rows, rows.pvalues <= discovery_threshold(rows.pvalues, rate)


def _has_fat_tails(rows: Detection) -> bool:
    """Tell real heavy tails from the slight ones that refilled cells can leave."""
    return rows.law.heavy and rows.law.nu < _FAT_NU


def _last_variation(X: FloatArray, values: FloatArray) -> BoolArray:
    """Mark the least and greatest cell of each column that cleaning left constant."""
    left = np.fmax.reduce(values)
    columns = np.flatnonzero(~(left > np.fmin.reduce(values)))
    spared = np.zeros(X.shape, bool)
    for find in (np.nanargmin, np.nanargmax):
        spared[find(X[:, columns], axis=0), columns] = True
    return spared & (left != X)


def _notes(**masks: BoolArray) -> list[Note]:
    """Return a note of each kind whose mask, of rows or of cells, marks any."""
    notes = []
    for kind, mask in masks.items():
        if mask.any():
            rows, *columns = np.nonzero(mask)
            noun, places = ("value", "{cells}") if columns else ("row", "{rows}")
            text = _WORDING[kind].format(count=counted(len(rows), noun))
            text = f"{text}: {places}."
            notes.append(Note(kind, text, rows=rows, columns=np.ravel(columns)))
    return notes
