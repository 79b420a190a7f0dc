"""Cells that are impossible given the rest of their row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigmahat._types import BoolArray, FloatArray
from sigmahat.matrix import Scatter
from sigmahat.matrix.observed import complete
from sigmahat.outliers.bulk import Bulk, fit_bulk
from sigmahat.outliers.cell_limits import ALWAYS_SUSPECT, calibrate, tail_of_values
from sigmahat.outliers.detection import Detection, observed_share
from sigmahat.outliers.filling import fill
from sigmahat.outliers.standardized import GROSS, standardize

_MOST_REFITS = 4
_MOST_ROUNDS = 50


@dataclass(frozen=True, eq=False)
class CellModel:
    """What a cell is expected to be, given the rest of its row.

    Attributes
    ----------
    centres, scales : ndarray of shape (p,)
        `scatter` describes ``(X - centres) / scales``, the "rows" of the methods.
    spreads : ndarray of shape (p,)
        The standard deviations of ``scatter.solve(row)``.
    limits : ndarray of shape (p,)
        A residual of more standard deviations than this is suspect.
    """

    centres: FloatArray
    scales: FloatArray
    scatter: Scatter
    spreads: FloatArray
    limits: FloatArray

    def rows(self, X: FloatArray) -> FloatArray:
        return (X - self.centres) / self.scales

    def residuals(self, rows: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each cell's standardised residual (0 if empty), and completed rows."""
        completed = complete(self.scatter, rows)
        residuals = self.scatter.solve(completed.T).T / self.spreads
        return np.where(np.isnan(rows), 0.0, residuals), completed

    def suspects(self, rows: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the suspect cells' residuals (else 0), and the rows refilled there.

        A bad cell distorts the residuals of the others, so the worst cell of each
        row is taken out first, and the rest are then judged without it.
        """
        residuals, completed = self.residuals(rows)
        rows, completed, found = rows.copy(), completed.copy(), np.zeros(rows.shape)
        p, active = rows.shape[1], np.arange(len(rows))
        batch = 1 + p // 100  # in a wide row, one cell barely affects another
        for _ in range(min(_MOST_ROUNDS, (p + 1) // 2)):
            sizes = np.abs(residuals) / self.limits
            largest = sizes.max(axis=1)
            going = largest > 1
            if not going.any():
                break
            active, sizes, residuals = active[going], sizes[going], residuals[going]
            worst = np.partition(sizes, -batch)[:, -batch].clip(largest[going] / 2)
            at, columns = np.nonzero((sizes >= worst[:, None]) & (sizes > 1))
            found[active[at], columns] = residuals[at, columns]
            rows[active[at], columns] = np.nan
            residuals, completed[active] = self.residuals(rows[active])
        return found, completed


@dataclass(frozen=True, eq=False)
class CellFit:
    """The suspect cells of the table that a `CellModel` was fitted to.

    Attributes
    ----------
    suspect : ndarray of shape (n, p)
    expected : ndarray of shape (n, p)
        The table with each suspect or empty cell replaced by its expected value.
    offsets : ndarray of shape (n, p)
        Added to ``model.rows(X)``, they undo each row's own pull on the model.
    explained : ndarray of shape (n,)
        The rows that are ordinary but for a few suspect cells.
    """

    model: CellModel
    suspect: BoolArray
    expected: FloatArray
    offsets: FloatArray
    explained: BoolArray

    @classmethod
    def of(cls, X: FloatArray, detection: Detection) -> Self:
        """Alternate between marking cells and refitting with them refilled.

        Refitting is what finds them when most rows hold one.
        """
        table, known = detection.workings or (standardize(X), None)
        empty, kept = np.isnan(X), detection.kept
        filled, blur = table.clipped, table.blur
        if empty.any():
            filling = fill(filled, kept, blur)
            filled, blur = filling.values, filling.blur
        tail = tail_of_values(table)
        suspect, explained = np.zeros(X.shape, bool), np.zeros(len(X), bool)
        for _ in range(_MOST_REFITS):
            bulk, known = known or fit_bulk(filled, kept | explained, blur), None
            offsets = (bulk.stretch - 1)[:, None] * (filled - bulk.location)
            rows = table.values - bulk.location + offsets
            centres = table.centres + table.scales * bulk.location
            spreads, limit = calibrate(bulk, rows, tail)
            limits = np.where(table.tied, ALWAYS_SUSPECT, limit)
            model = CellModel(centres, table.scales, bulk.scatter, spreads, limits)
            found, completed = model.suspects(rows)
            before, suspect = suspect, found != 0
            explained = _explained(bulk, completed, suspect, empty)
            expected = (completed - offsets).clip(-GROSS, GROSS)
            if np.count_nonzero(before != suspect) <= X.size // 500:
                break  # so few changes cannot move the fit
            filled = np.where(suspect | empty, expected + bulk.location, table.clipped)
        return cls(
            model, suspect, centres + table.scales * expected, offsets, explained
        )


def _explained(
    bulk: Bulk, completed: FloatArray, suspect: BoolArray, empty: BoolArray
) -> BoolArray:
    p, counts = suspect.shape[1], suspect.sum(axis=1)
    few = (counts > 0) & (counts <= (1 if p < 6 else max(2, p // 5)))
    share = observed_share(np.where(suspect[few] | empty[few], np.nan, 0.0))
    # The offsets stretch a kept row's residuals once, and its distance twice.
    distances = bulk.scatter.squared_distances(completed[few]) / bulk.stretch[few]
    # Removing its worst cells flatters any row, so several must fit better than one.
    least_pvalue = np.where(counts[few] == 1, 0.001, 0.02)
    few[few] = bulk.law.pvalues(distances, share) > least_pvalue
    return few
