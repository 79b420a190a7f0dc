"""The sample that `Auto` blends: without its errors, and centred within its groups."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sigmahat._core.sample import Sample
from sigmahat._support.extremes import empty_rows, extremes
from sigmahat._support.notes import Note, counted
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.matrix.gaps import copied
from sigmahat.matrix.moments import centre


class Cleaned(NamedTuple):
    """What is left of a sample, the `rows` that it came from, and its ranges."""

    sample: Sample
    rows: IntArray
    low: FloatArray
    high: FloatArray
    notes: tuple[Note, ...]


def without_errors(
    sample: Sample, cells: tuple[IntArray, ...], gross: IntArray
) -> Cleaned:
    """Empty these cells, and drop these rows and any that have no values.

    A column that would be left constant keeps the mildest of its lost values, so that
    the covariance has an inverse.
    """
    whole = X = sample.values
    rows = np.delete(np.arange(len(X)), gross)
    if len(cells[0]) or len(gross):
        X, left = copied(whole, rows), ~np.isin(cells[0], gross)
        X[rows.searchsorted(cells[0][left]), cells[1][left]] = np.nan
    (low, high), notes = extremes(X), []
    if X is not whole and not (low < high).all():
        some, X = X, np.full(whole.shape, np.nan)
        X[rows], rows = some, np.arange(len(X))
        # Twice, as a column may have lost all its values.
        spared = np.hstack([_spare(X, whole), _spare(X, whole)])
        text = "Still used {cells}, without which a column would be constant."
        if spared.size:
            notes.append(Note("spared_cells", text, rows=spared[0], columns=spared[1]))
        low, high = extremes(X)
    if (empty := empty_rows(X)).any():
        if len(blank := np.setdiff1d(rows[empty], gross)):
            text = f"Dropped {counted(len(blank), 'row')} with no values: {{rows}}."
            notes.append(Note("empty_rows", text, rows=blank))
        X, rows = copied(X, np.flatnonzero(~empty)), rows[~empty]
    if len(rows) < len(whole):
        sample = sample.with_values(whole[:, :0]).rows(rows)
    return Cleaned(sample.with_values(X), rows, low, high, tuple(notes))


def _spare(X: FloatArray, whole: FloatArray) -> tuple[IntArray, IntArray]:
    """Give each constant column of X back its nearest other value, and say where."""
    low, high = extremes(X)
    columns = np.flatnonzero(~(low < high))
    sizes = np.abs(whole[:, columns] - np.nan_to_num(low[columns]))
    lost = (low[columns] != whole[:, columns]) & ~np.isnan(sizes)
    rows = np.where(lost, sizes, np.inf).argmin(axis=0)
    at = rows[lost.any(axis=0)], columns[lost.any(axis=0)]
    X[at] = whole[at]
    return at


def within_groups(sample: Sample, groups: IntArray) -> tuple[Sample, FloatArray]:
    """Take each group's mean off its rows; return the scales that undo the loss.

    Each mean takes a degree of freedom from each column in which the group has values.
    """
    X = sample.values
    weights = sample.row_weights
    centred, taken, known = np.empty_like(X), np.zeros(X.shape[1]), ~np.isnan(X)
    order = np.argsort(groups, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        with np.errstate(invalid="ignore", divide="ignore"):  # it may lack a column
            centred[rows] = centre(X[rows], sample.rows(rows).weights)[0]
        totals = weights[rows] @ known[rows]
        taken += weights[rows] ** 2 @ known[rows] / totals.clip(1e-300)
    totals = weights @ known
    free = totals * (1 - 1 / sample.counts.clip(1))
    scales = np.sqrt(free / (totals - taken).clip(1e-9))
    return replace(sample, values=centred, groups=None), scales
