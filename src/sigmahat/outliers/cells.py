"""Cells that are impossible given the rest of their row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigmahat._types import BoolArray, FloatArray
from sigmahat.matrix import Scatter
from sigmahat.matrix.observed import complete
from sigmahat.outliers.bulk import Bulk, fit_bulk
from sigmahat.outliers.detection import Detection, observed_share
from sigmahat.outliers.filling import fill
from sigmahat.outliers.laws import NullLaw, discovery_threshold
from sigmahat.outliers.standardized import GROSS, Standardized, standardize
from sigmahat.outliers.tails import SIGNIFICANT_GAIN, fit_truncated
from sigmahat.scale.columns import median_and_mad

# Cells are marked at the second rate only if the first shows that some are bad.
_FIRST_FDR, _FDR = 0.01, 0.15
_MOST_FALSE = 0.005
# A residual of this many standard deviations is suspect whatever the tails or ties.
_ALWAYS_SUSPECT = 10.0
_MOST_REFITS = 4
_MOST_ROUNDS = 50
_MOST_SAMPLED_ROWS = 5000
_LEAST_TESTED_CELLS = 100
_HEAVY_NU = 8.0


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
        table, empty, kept = standardize(X), np.isnan(X), detection.kept
        filled, blur = table.clipped, table.blur
        if empty.any():
            filling = fill(filled, kept, blur)
            filled, blur = filling.values, filling.blur
        heavy = _has_heavy_cells(table)
        suspect, explained = np.zeros(X.shape, bool), np.zeros(len(X), bool)
        for _ in range(_MOST_REFITS):
            bulk = fit_bulk(filled, kept | explained, blur)
            offsets = (bulk.stretch - 1)[:, None] * (filled - bulk.location)
            rows = table.values - bulk.location + offsets
            centres = table.centres + table.scales * bulk.location
            # Under heavy tails, the rows left out of the fit are part of the law.
            spreads, limit = _calibrate(bulk, rows if heavy else rows[bulk.kept], heavy)
            limits = np.where(table.tied, _ALWAYS_SUSPECT, limit)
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


def _has_heavy_cells(table: Standardized) -> bool:
    """Tell fat tails, which shape the middle of each column, from bad cells.

    Distances and residuals cannot: a bad cell spreads to those of its whole row.
    """
    squares = _sorted_squares(_sampled(table.values)[:, ~table.tied])
    if len(squares) < _LEAST_TESTED_CELLS:
        return False
    law, gain = _fit_middle(squares, len(table.values))
    return law.nu < _HEAVY_NU and gain > SIGNIFICANT_GAIN


def _calibrate(bulk: Bulk, rows: FloatArray, heavy: bool) -> tuple[FloatArray, float]:
    """Return the residuals' standard deviations, and the limit in units of those."""
    n, rows = len(rows), _sampled(rows)
    slopes = bulk.scatter.solve(complete(bulk.scatter, rows).T).T
    slopes[np.isnan(rows)] = np.nan
    # A column's own MAD is noisy, and 0 under ties: it only ever raises the spread.
    modelled, seen = np.sqrt(bulk.precisions), np.nan_to_num(median_and_mad(slopes)[1])
    typical = max(float(np.median(seen / modelled)), 0.5)
    spreads = np.maximum(typical * modelled, seen * (1 - 1 / np.sqrt(len(rows))))
    squares = _sorted_squares(slopes / spreads)
    law = _fit_middle(squares, n)[0] if heavy else NullLaw(1.0, 1.0, n)
    pvalues = law.pvalues(squares[squares > law.critical(_FDR)])
    threshold = discovery_threshold(pvalues, _FIRST_FDR, len(squares))
    if not heavy and (pvalues <= threshold).any():
        # A bad cell's neighbours count as discoveries here, hence the cap.
        threshold = min(discovery_threshold(pvalues, _FDR, len(squares)), _MOST_FALSE)
    return spreads, min(float(np.sqrt(law.critical(threshold))), _ALWAYS_SUSPECT)


def _fit_middle(squares: FloatArray, n_rows: int) -> tuple[NullLaw, float]:
    return fit_truncated(squares[: int(0.95 * len(squares))], NullLaw(1.0, 1.0, n_rows))


def _sampled(rows: FloatArray) -> FloatArray:
    return rows[:: 1 + len(rows) // _MOST_SAMPLED_ROWS]


def _sorted_squares(values: FloatArray) -> FloatArray:
    return np.sort(values[~np.isnan(values)] ** 2)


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
