"""The one result on a table, which `Auto`, the detector and `Cleaner` all read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from sigmahat._core.sample import Sample
from sigmahat._support.blas import serial_blas
from sigmahat._support.caching import cached_property
from sigmahat._support.checks import check_memory, check_rows, check_varying, within
from sigmahat._support.extremes import empty_rows, extremes
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.matrix.gaps import by_blocks
from sigmahat.outliers.cells.records import Cells
from sigmahat.outliers.identity import LEAST_ROWS, RowIndex
from sigmahat.outliers.margins import Margins
from sigmahat.outliers.models import Finder, Scorer, index_rows
from sigmahat.outliers.pipeline import Inspection, Settings, most_reference_rows
from sigmahat.outliers.populations import (
    Groups,
    Layout,
    centres_and_factors,
    within_groups,
)
from sigmahat.outliers.rows.model import RowModel

# A known group with fewer rows than this, or than two per column, shares a model.
_LEAST_FOR_OWN_MODEL = 50
# At its peak, a refit of a dirty table holds so many copies of its reference rows.
_COPIES = 24


class Part(NamedTuple):
    """The `inspection` of some `rows` and `columns`. It speaks for the `own` rows."""

    inspection: Inspection
    rows: IntArray
    columns: IntArray
    own: BoolArray


@dataclass(frozen=True, eq=False)
class Findings:
    """What the pipeline found in any table: with constant columns, empty rows, groups.

    Each figure is worked out when it is first read. Those for each row have NaN, 0 or
    False for a row that cannot be judged: it is empty, or alone in its group.

    Attributes
    ----------
    sample : Sample
        Its weights play no part.
    parts : tuple of Part
    groups : Groups or None
        As they apply to the fitted rows.
    """

    sample: Sample
    parts: tuple[Part, ...]
    groups: Groups | None = None

    @classmethod
    def of(cls, sample: Sample, settings: Settings | None = None) -> Self:
        """Run the pipeline on a sample, within its groups if it has any."""
        X, codes, settings = sample.values, sample.groups, settings or Settings()
        _check_memory(X, max(len(sample.group_labels), 1))
        if codes is None:
            return cls(sample, (_inspect(X, np.arange(len(X)), settings),))
        sizes = np.bincount(codes)
        large = sizes >= max(_LEAST_FOR_OWN_MODEL, 2 * X.shape[1])
        members = [np.flatnonzero(codes == code) for code in np.flatnonzero(large)]
        parts = [_inspect(X[rows], rows, settings) for rows in members]
        centres, factors = np.zeros((len(sizes), X.shape[1])), np.ones(len(sizes))
        numbers = np.where(large, large.cumsum() - 1, len(parts))
        groups = Groups(sample.group_labels, numbers, centres, factors)
        if not large.all():
            rows = np.flatnonzero(sizes[codes] > 1)
            check_rows(X[rows], LEAST_ROWS, "Finding outliers in groups of two or more")
            means, scales = centres_and_factors(X, codes)
            # A row is nearer to a mean that it is part of.
            scales *= np.sqrt(1 - 1 / np.maximum(sizes, 2))
            every = replace(groups, centres=means, factors=scales)
            centred = within_groups(X[rows], codes[rows], every)
            pooled = _inspect(centred, rows, settings)
            parts.append(pooled._replace(own=~large[codes[pooled.rows]]))
            centres[~large], factors[~large] = means[~large], scales[~large]
        return cls(sample, tuple(parts), groups)

    @cached_property
    def distances(self) -> FloatArray:
        """Each row's squared distance from the ordinary rows other than itself."""
        return self._per_row(lambda found: found.scores[0], np.nan)

    @cached_property
    def pvalues(self) -> FloatArray:
        return self._per_row(lambda found: found.pvalues, np.nan)

    @cached_property
    def support(self) -> BoolArray:
        """The rows that the robust fit took as ordinary."""
        return self._per_row(lambda found: found.support, False)

    @cached_property
    def clusters(self) -> IntArray:
        """The number, from 1, of the separate group that each row lies in; or 0."""
        numbers = np.zeros(len(self.sample), np.intp)
        for part in self.parts:
            own = part.inspection.clusters[part.own]
            if own.any():
                ranks = np.append(0, np.bincount(own)[1:] > 0).cumsum()[own]
                numbers[part.rows[part.own]] = ranks + (own > 0) * numbers.max()
        return numbers

    @cached_property
    def gross(self) -> BoolArray:
        """The rows that are errors as a whole."""
        return self._per_row(lambda found: found.errors[1], False)

    @cached_property
    @serial_blas()
    def cells(self) -> Cells:
        """The suspect cells, some of which are errors."""
        layout = Layout(self.layout.columns, self.groups)
        table, found = (self.sample.values, self.sample.groups), []
        for number, part in enumerate(self.parts):
            cells = part.inspection.errors[0]
            cells = cells if part.own.all() else cells[part.own[cells.rows]]
            found.append(layout.restored(cells, number, part.rows, *table))
        return Cells.joined(found)

    @cached_property
    def errors(self) -> Cells:
        """The cells that are errors, outside the gross rows."""
        return self.cells[self.cells.errors & ~self.gross[self.cells.rows]]

    @cached_property
    def layout(self) -> Layout:
        """The layout for new rows, which lie further from their group's mean."""
        groups, codes = self.groups, self.sample.groups
        if groups is not None and codes is not None:
            sizes, shared = np.bincount(codes), groups.centres.any(axis=1)
            further = np.sqrt((1 + 1 / sizes) / (1 - 1 / np.maximum(sizes, 2)))
            groups = replace(groups, factors=groups.factors * further**shared)
        return Layout(tuple(part.columns for part in self.parts), groups)

    @cached_property
    def index(self) -> RowIndex:
        return RowIndex.of(index_rows(self.sample.values, self.sample.groups))

    @property
    def models(self) -> tuple[RowModel, ...]:
        return tuple(part.inspection.row_model for part in self.parts)

    @cached_property
    def scorer(self) -> Scorer:
        """What gives any rows their distances and p-values."""
        return Scorer(
            self.layout, self.models, self.index, self.distances, self.pvalues
        )

    @cached_property
    def finder(self) -> Finder:
        """What finds the suspect cells and the errors of any rows."""
        models = tuple(part.inspection.error_model for part in self.parts)
        return Finder(self.layout, models, self.index, self.cells, self.gross)

    @serial_blas()
    def _per_row(self, figure: Callable[[Inspection], Any], fill: Any) -> Any:
        if self.groups is None and len(self.parts[0].rows) == len(self.sample):
            return figure(self.parts[0].inspection)
        whole = np.full(len(self.sample), fill)
        for part in self.parts:
            whole[part.rows[part.own]] = figure(part.inspection)[part.own]
        return whole


def emptied(X: FloatArray, errors: BoolArray) -> FloatArray:
    """Return X with NaN for its errors, but in a column that would have no values."""
    if not errors.any():
        return X
    trusted = np.empty(X.shape)

    def empty(rows: slice) -> BoolArray:
        trusted[rows] = X[rows]
        trusted[rows][errors[rows]] = np.nan
        return np.isnan(extremes(trusted[rows])[0])

    lost = np.all(by_blocks(empty, X), axis=0)
    trusted[:, lost] = X[:, lost]
    return trusted


def _check_memory(X: FloatArray, n_groups: int) -> None:
    (n, p), most = X.shape, most_reference_rows(X.shape[1])
    # The groups are fitted in turn, and each keeps about half of its copies.
    rows = n + _COPIES / 2 * (min(n, most) + min(n, most * n_groups))
    work = f"Finding errors and outliers in {n:,} rows of {p:,} columns"
    check_memory(8 * rows * p, work, "Use fewer columns")


@serial_blas()  # whose idle threads would spin on the cores that ours need
def _inspect(X: FloatArray, rows: IntArray, settings: Settings) -> Part:
    """Inspect the columns that vary, in the rows that hold any of their values."""
    margins, columns = Margins.of(X), np.arange(X.shape[1])
    if not (varying := margins.scales > 0).all():
        if not varying.any():
            check_varying(margins.scales)
        X, columns = X.compress(varying, axis=1), columns[varying]
        margins = Margins.of(X)
    if (empty := empty_rows(X)).any():
        X, rows = X.compress(~empty, axis=0), rows[~empty]
    check_rows(X, LEAST_ROWS, "Finding outliers", "Supply more rows with values.")
    with within(rows, columns):
        inspection = Inspection.of(X, margins, settings)
        if settings.estimator is not None:
            _ = inspection.row_model  # its refusal must speak of the whole table
    return Part(inspection, rows, columns, np.ones(len(rows), bool))
