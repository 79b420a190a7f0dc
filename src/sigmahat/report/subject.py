"""What a report is about, and how it names that table's rows, columns and values."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sigmahat._data.dated import Dates, dates_of
from sigmahat._data.labels import Labels, Table
from sigmahat._data.returns import LIKE_PRICES
from sigmahat._display.axes import in_order
from sigmahat._display.correlations import MOST_COLUMNS, Correlations, Fit, is_ordered
from sigmahat._display.distances import read_for
from sigmahat._support.caching import cached_property
from sigmahat._support.extremes import extremes
from sigmahat._support.notes import Note, bands
from sigmahat._support.types import BoolArray, FloatArray, IntArray, TableLike
from sigmahat.exceptions import ParameterError, SigmahatError, ZeroScaleError
from sigmahat.matrix.gaps import count_empty
from sigmahat.outliers.detector import OutlierDetector
from sigmahat.outliers.flags import Flags
from sigmahat.report.charts import Axis
from sigmahat.report.parts import (
    fill,
    is_doubt,
    link,
    minus,
    number,
    percent,
    series,
    whole,
)

_MOST_LISTED_COLUMNS = 500
_ROWS_TO_SEE_ORDER = 200


@dataclass(frozen=True, eq=False)
class Subject:
    """A fitted model, with its `table` and the `flags` on it where there are any.

    A detector has no `fit`, since the matrix that it measures distances with is
    no estimate of the covariance. `unchecked` says why a table has no flags.
    """

    model: Any
    fit: Fit | None
    table: Table | None
    flags: Flags | None
    unchecked: str
    are_returns: bool

    @classmethod
    def of(
        cls, model: Any, X: TableLike, detector: Any, groups: Any, returns: bool | None
    ) -> Self:
        fit = None if isinstance(model, OutlierDetector) else Fit.of(model)
        table, unchecked = None, ""
        if X is not None:
            values, labels = read_for(model, X)
            given = X if isinstance(X, Table) else Table(values, labels)
            table = replace(given, values=values, labels=labels)
        if detector is None and fit is None:
            detector = model
        if detector is None and table is not None:
            if groups is None and of_kind(getattr(model, "notes_", ()), "pooled"):
                raise ParameterError(
                    "The model was fitted within groups. Pass the same groups, so that "
                    "each row is judged within its own."
                )
            try:
                detector = OutlierDetector().fit(table, groups=groups)
            except SigmahatError as error:
                if groups is not None:
                    raise
                unchecked = str(error)
        flags = None if detector is None else Flags.of(detector, table, groups=groups)
        if returns is None:
            returns = bool(table and of_kind(table.notes, "prices", "simulated"))
        return cls(model, fit, table, flags, unchecked, returns)

    @property
    def labels(self) -> Labels:
        known = self.table or self.flags or self.fit
        return known.labels if known else Labels()

    @property
    def notes(self) -> list[Note]:
        """The estimator's notes."""
        return getattr(self.model, "notes_", []) if self.fit else []

    @property
    def flag_notes(self) -> list[Note]:
        """The detector's notes, if they speak of this table."""
        return self.flags.detector.notes_ if self.flags and not self.is_new else []

    def is_doubt(self, note: Note) -> bool:
        """Tell whether a note should be settled before the rest is believed."""
        if self.is_new:  # a sensor's rows are as close to one another as prices are
            return note.kind == "drift" or (is_doubt(note) and LIKE_PRICES not in note)
        return is_doubt(note)

    @property
    def is_new(self) -> bool:
        """Whether the rows were scored against another table."""
        return bool(self.flags and self.flags.is_new)

    @property
    def values(self) -> FloatArray:
        """The table's cells; no rows if there is no table."""
        if self.table:
            return self.table.values
        p = self.fit.scatter.size if self.fit else self.model.n_features_in_
        return np.empty((0, p))

    @property
    def n_rows(self) -> int:
        return len(self.flags.flagged if self.flags else self.values)

    @cached_property
    def dates(self) -> Dates | None:
        return in_order(dates_of(self.table or self.labels)) if self.n_rows else None

    @cached_property
    def row_axis(self) -> Axis:
        return Axis.of_rows(self.labels, self.n_rows, self.dates)

    @cached_property
    def used_rows(self) -> BoolArray | None:
        """The rows that the estimate rests on, if the estimator tells."""
        return self._mask("support_", (self.n_rows,))

    @cached_property
    def taken_out(self) -> BoolArray | None:
        """The cells that the estimate left out of those rows, if it leaves any out."""
        return self._mask("cells_", (self.n_rows, self.values.shape[1]))

    @cached_property
    def wrong_rows(self) -> IntArray:
        """The positions of those that are wrong as a whole. New rows may be real."""
        if self.flags is None or self.is_new:
            return np.empty(0, np.intp)
        return np.flatnonzero(self.flags.detector._finder_.gross)

    @cached_property
    def wrong_cells(self) -> BoolArray:
        """The mask, among the suspect cells, of the errors in the other rows."""
        if self.flags is None:
            return np.empty(0, bool)
        cells = self.flags.cells
        return cells.errors & ~np.isin(cells.rows, self.wrong_rows) & (not self.is_new)

    @cached_property
    def empty_cells(self) -> IntArray:
        """The count in each column."""
        return count_empty(self.values)

    @cached_property
    def suspect_cells(self) -> IntArray:
        """The count in each column."""
        columns = self.flags.cells.columns if self.flags else np.empty(0, np.intp)
        return np.bincount(columns, minlength=self.values.shape[1])

    @cached_property
    def has_ordered_columns(self) -> bool:
        """Whether the columns make a curve, as the wavelengths of a spectrum do."""
        n, p = self.values.shape
        if n < 3:
            return False
        X = self.values[:: 1 + n // _ROWS_TO_SEE_ORDER, :: 1 + p // MOST_COLUMNS]
        ranks = np.where(np.isnan(X), 0, X.argsort(axis=0).argsort(axis=0) + 1.0)
        counts = np.count_nonzero(ranks, axis=0)
        ranks = np.where(ranks > 0, ranks - (counts + 1) / 2, 0)
        ranks = ranks[:, np.less(*extremes(X))]
        ranks /= np.linalg.norm(ranks, axis=0)
        return is_ordered(ranks.T @ ranks)

    @cached_property
    def correlations(self) -> Correlations | None:
        """Those of as many columns as a figure can show, if any of them varies."""
        with suppress(ZeroScaleError):
            return self.fit.correlations() if self.fit else None
        return None

    @cached_property
    def listed_columns(self) -> IntArray:
        """All the columns or, of very many, those with the most suspect cells."""
        order = np.lexsort((-self.empty_cells, -self.suspect_cells))
        return np.sort(order[:_MOST_LISTED_COLUMNS])

    def row_name(self, row: int) -> str:
        return whole(self.labels.row_names([row])[0])

    def row(self, row: int) -> str:
        """Return a row's name as a sentence has it: "row 5", or "2020-03-16"."""
        name = self.row_name(row)
        return f"row {name}" if name.isdecimal() else name

    def column_name(self, column: int) -> str:
        (name,) = self.labels.column_names([column])
        return whole(name) if isinstance(name, str) else f"column {whole(name)}"

    def column(self, column: int) -> str:
        """Return a column's name, linked to its line if it has one."""
        name, is_listed = self.column_name(column), column in self.listed_columns
        return link(f"column-{column}", name) if is_listed else name

    def columns(self, columns: IntArray, most: int = 4) -> str:
        """Name columns, the first few as given, or as ranges if they have an order."""
        if self.has_ordered_columns:
            return link("columns", bands(np.sort(columns), self.column_name))
        return series([self.column(j) for j in columns[:most]], len(columns))

    def value(self, value: float, showing: float = 0.0) -> str:
        if self.are_returns:
            return percent(value, "+")
        is_whole = abs(value) < 1e12 and value % 1 == 0
        return minus(f"{value:z,.0f}") if is_whole else number(value, showing)

    def against(self, value: float, expected: float) -> str:
        """Return a value beside what was expected of it."""
        miss = value - expected
        side = ("above", "▲") if miss > 0 else ("below", "▼")
        template = '<b class="{}">{}</b>&nbsp;{} <small>(expected&nbsp;{})</small>'
        texts = self.value(value, miss), self.value(expected, miss)
        return fill(template, *side, *texts)

    def _mask(self, name: str, shape: tuple[int, ...]) -> BoolArray | None:
        mask = np.asarray(getattr(self.model, name, False), bool)
        return mask if self.fit and mask.shape == shape else None


def of_kind(notes: Any, *kinds: str) -> list[Note]:
    return [note for note in notes if note.kind in kinds]
