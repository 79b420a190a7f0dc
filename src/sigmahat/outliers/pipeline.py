"""The one pipeline, from the rows of one population to all that is known of them.

Columns are put in robust units, a robust start is found, and EM then alternates with
marking cells. docs/methods/pipeline.md states the model.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sigmahat._core.folds import drawn_rows
from sigmahat._support.caching import cached_property
from sigmahat._support.checks import within
from sigmahat._support.masks import zero_filled
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.outliers.cells.records import Cells
from sigmahat.outliers.cells.start import unmasked
from sigmahat.outliers.errors import ErrorModel
from sigmahat.outliers.identity import without_copies
from sigmahat.outliers.levels import fit_errors
from sigmahat.outliers.margins import Margins
from sigmahat.outliers.reshaping import reshaped
from sigmahat.outliers.rows.calibration import calibrate_rows
from sigmahat.outliers.rows.crossfit import is_serial
from sigmahat.outliers.rows.model import CLIP, RowModel, completed
from sigmahat.outliers.rows.reference import Reference
from sigmahat.outliers.transform import Transform

# More rows than this add little to a fit, and a ridge on more would cost their cube.
# The other rows are scored as new ones.
_MOST_ROWS, _MOST_IF_WIDE = 5000, 500


def most_reference_rows(p: int) -> int:
    return _MOST_ROWS if p <= _MOST_IF_WIDE else _MOST_IF_WIDE


@dataclass(frozen=True)
class Settings:
    """The detector's `tails` and `covariance_estimator`."""

    tails: str = "auto"
    estimator: Any = None


@dataclass(frozen=True, eq=False)
class Inspection:
    """A table, whose columns all vary and whose rows all hold values, and its fit.

    What follows from the fit is worked out when it is first read.

    Attributes
    ----------
    X : ndarray of shape (n, p)
    margins : Margins
    originals : ndarray of shape (n,), or None
        For each row, the first that is identical, if more are than by chance.
    rows : ndarray of shape (m,)
        The positions of the reference rows.
    transform : Transform
    reference : Reference
    settings : Settings
    """

    X: FloatArray
    margins: Margins
    originals: IntArray | None
    rows: IntArray
    transform: Transform
    reference: Reference
    settings: Settings

    @classmethod
    def of(cls, X: FloatArray, margins: Margins, settings: Settings) -> Self:
        """Fit the table, given its `margins`."""
        margins, originals = without_copies(X, margins)
        rows = np.arange(len(X))
        rows = rows if originals is None else rows[originals == rows]
        most = most_reference_rows(X.shape[1])
        if len(rows) > most and settings.estimator is None:
            rows = rows[drawn_rows(len(rows), most)]
        chosen = X if len(rows) == len(X) else X[rows]
        transform = Transform(margins.centres, margins.scales)
        reference = Reference(transform(chosen), margins.tied, margins.nugget)
        fit = reshaped(chosen, transform, reference)
        return cls(X, margins, originals, rows, *fit, settings)._alternated()

    def _alternated(self) -> Self:
        """Refit without the cells that are errors by law, if they upset the law."""
        reference = self.reference
        if reference.tied.mean() > 0.25 or reference.is_clean:
            return self
        start = unmasked(reference, ~self._in_large_groups)
        found = self if start is reference else replace(self, reference=start)
        for _ in range(3):
            model, cells, gross = found._own_errors
            if not model.lawful.any():
                return self
            mendable = cells.errors & model.lawful[cells.columns] & ~gross[cells.rows]
            marked = cells[mendable].mask(start.values.shape) & ~found._in_large_groups
            # Cells near the limit come and go, and barely move the fit.
            changes = np.count_nonzero(marked ^ found.reference.marked)
            if changes <= max(marked.size // 500, int(mendable.sum()) // 6):
                break
            found = replace(self, reference=found.reference.without(marked))
        return found

    @property
    def _in_large_groups(self) -> BoolArray:
        """A column that marks those reference rows. Mending them would hide a group."""
        numbers = self.reference.own_clusters
        large = np.bincount(numbers) > len(numbers) / 8
        return (large[numbers] & (numbers > 0))[:, None]

    @property
    def _is_whole(self) -> bool:
        return len(self.rows) == len(self.X)

    @property
    def _unsampled(self) -> IntArray:
        """The distinct rows that are not in the reference."""
        others = np.ones(len(self.X), bool)
        if self.originals is not None:
            others = self.originals == np.arange(len(self.X))
        others[self.rows] = False
        return np.flatnonzero(others)

    @cached_property
    def is_sampled(self) -> bool:
        return len(self._unsampled) > 0

    @cached_property
    def _calibrated(self) -> tuple[RowModel, FloatArray]:
        reference, m, n = self.reference, len(self.rows), len(self.X)
        Z = reference.filled[reference.fit.kept]
        if self.is_sampled:  # its rows have no neighbours
            Z = zero_filled(self.transform(self.X[(n - m) // 2 :][:m]).clip(-3, 3))
        options = self.settings.tails, self.settings.estimator
        with within(self.rows, None):
            return calibrate_rows(
                reference, self.transform, *options, serial=is_serial(Z)
            )

    @property
    def row_model(self) -> RowModel:
        return self._calibrated[0]

    @cached_property
    def scores(self) -> FloatArray:
        """The squared distances and the observed shares of all rows: shape (2, n)."""
        model, own = self._calibrated
        if self._is_whole:
            return own
        scores = model.score(self.X)
        scores[:, self.rows] = own
        return scores if self.originals is None else scores[:, self.originals]

    @property
    def pvalues(self) -> FloatArray:
        return self.row_model.law.pvalues(*self.scores)

    @property
    def support(self) -> BoolArray:
        """The rows that the fit kept, or would have."""
        kept = self.reference.fit.kept
        if self._is_whole:
            return kept
        sizes = self.scores[0] / self.scores[1]
        support = sizes <= np.quantile(sizes[self.rows], kept.mean())
        support[self.rows] = kept
        return support if self.originals is None else support[self.originals]

    @cached_property
    def clusters(self) -> IntArray:
        """The separate group of each row, from 1; or 0."""
        reference, numbers = self.reference, np.zeros(len(self.X), np.intp)
        if self.is_sampled and len(reference.clusters.shifts):
            far = self.scores[0] > reference.group_distance * self.scores[1]
            Z = self.transform(self.X[far]).clip(-CLIP, CLIP)
            filled = completed(Z, reference.imputer or reference.estimate)
            numbers[far] = reference.cluster_numbers(filled)
        numbers[self.rows] = reference.own_clusters
        if not reference.is_normal and reference.near.mean() < 0.9:
            # So many rows beyond a gap are a group too, even if they are scattered.
            beyond = self.scores[0] > reference.separation * self.scores[1]
            if np.mean(beyond := beyond & (numbers == 0)) > 0.05:
                numbers[beyond] = len(reference.clusters.shifts) + 1
        return numbers if self.originals is None else numbers[self.originals]

    @cached_property
    def _own_errors(self) -> tuple[ErrorModel, Cells, BoolArray]:
        """The model of the errors, and the reference's suspect cells and gross rows."""
        X = self.X if self._is_whole else self.X[self.rows]
        tails, n = self.margins.tails, len(self.X)
        model, marks = fit_errors(X, self.transform, self.reference, tails, n)
        return model, *model.judge(X, marks)

    @property
    def error_model(self) -> ErrorModel:
        return self._own_errors[0]

    @cached_property
    def errors(self) -> tuple[Cells, BoolArray]:
        """The suspect cells of all rows, and the mask of the gross rows."""
        model, own_cells, own_gross = self._own_errors
        if self._is_whole:
            return own_cells, own_gross
        gross, found = np.zeros(len(self.X), bool), [own_cells.within(self.rows)]
        gross[self.rows] = own_gross
        if len(others := self._unsampled):
            cells, gross[others] = model.find(self.X, others)
            found.append(cells)
        cells = Cells.joined(found)
        if self.originals is None:
            return cells, gross
        return cells.of_rows(self.originals), gross[self.originals]
