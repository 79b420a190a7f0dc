"""A table with its empty cells filled and its errors mended."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from sigmahat._core.sample import Sample
from sigmahat._core.table import Footprint, TableEstimator
from sigmahat._support.blas import serial_blas
from sigmahat._support.checks import check_choice, check_integer, check_random_state
from sigmahat._support.masks import positions
from sigmahat._support.notes import Note, counted
from sigmahat._support.stored import stored
from sigmahat._support.types import BoolArray, FloatArray, IntArray, Seed, TableLike
from sigmahat.exceptions import TooFewRowsError, ZeroScaleError
from sigmahat.matrix.gaps import by_blocks, count_empty
from sigmahat.outliers.findings import Findings, emptied
from sigmahat.outliers.identity import LEAST_ROWS
from sigmahat.outliers.mixture.fitting import (
    MEMORY_PER_COLUMN,
    choose,
    describe,
    fit_mixture,
)
from sigmahat.outliers.models import Finder
from sigmahat.transformers.changes import Changes, reasons
from sigmahat.transformers.editing import edited
from sigmahat.transformers.kinds import Kinds

_POLICIES = ("replace", "empty", "keep")


@stored(
    finder=("_finder_", "p"),
    mixture=("_mixture_", "p"),
    kinds=("_kinds_", "p"),
    cells_="n p",
    support_="n",
)
class Cleaner(OneToOneFeatureMixin, TransformerMixin, TableEstimator):
    """Fill a table's empty cells and mend its errors. Other cells keep every bit.

    Errors are those that `Auto` leaves out: codes, slips of unit, spikes and gross
    rows, but not long tails or separate groups. A cell is predicted from the rest of
    its row by a mixture of regularised covariances, and stays within its column's
    range. The result is of the type that came in, with its labels and column types.
    Time and memory are linear in the rows. See docs/cleaning.md.

    Parameters
    ----------
    errors : {"replace", "empty", "keep"}, default="replace"
        What becomes of an error. In no case is it used to predict another cell.
    keep_kinds : bool, default=False
        Round the new values of a column that holds only whole numbers, or only two
        values. A column of an integer or boolean type is rounded in any case.
    n_jobs : int, default=None
        Threads for large tables. None uses every core where that pays.

    Attributes
    ----------
    cells_ : ndarray of bool, shape (n, p)
        The errors of the fitted table.
    support_ : ndarray of bool, shape (n,)
        False for a row that is an error as a whole.
    notes_ : list of Note

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = 10 + rng.standard_normal((200, 1)) + 0.1 * rng.standard_normal((200, 4))
    >>> X[:2].round()
    array([[10., 10., 10., 10.],
           [10., 10., 10., 10.]])
    >>> X[0, 0], X[1, 3] = np.nan, -999
    >>> cleaner = Cleaner().fit(X)
    >>> cleaner.transform(X)[:2].round()
    array([[10., 10., 10., 10.],
           [10., 10., 10., 10.]])
    >>> cleaner.changes(X)["row", "column", "reason"].rows()[:2]
    [(0, 0, 'empty'), (1, 3, 'outlying cell')]
    """

    _min_rows = 3
    _accepts_huge = True
    _footprint = Footprint(tables=4, per_column=MEMORY_PER_COLUMN)

    def __init__(
        self,
        errors: str = "replace",
        *,
        keep_kinds: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.errors = errors
        self.keep_kinds = keep_kinds
        self.n_jobs = n_jobs

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Learn from a table whose rows are observations; `y` is ignored."""
        self._fit(X)
        return self

    def _fit(self, X: TableLike) -> FloatArray:
        """Fit, and return the table's values."""
        check_choice("errors", self.errors, _POLICIES)
        with self._fitting(X) as (values, labels), serial_blas():
            try:
                findings = Findings.of(Sample(values))
                self._finder_: Finder | None = findings.finder
            except (TooFewRowsError, ZeroScaleError):
                self._finder_ = None
            self.cells_, gross = self._errors(values, fitted=True)
            self.support_, trusted = ~gross, emptied(values, self.cells_)
            recipe, scaling = choose(trusted)
            self._mixture_ = mixture = fit_mixture(trusted, recipe, scaling)
            self._kinds_ = Kinds.of(trusted, np.array([mixture.lows, mixture.highs]))
            found = _count(values, self.cells_, gross)
            if self._finder_ is None:
                text = f"Did not look for errors, which takes {LEAST_ROWS} varied rows."
                found.append(Note("unchecked", text))
            self.notes_ = labels.on([*found, describe(mixture, recipe)])
        return values

    def fit_transform(self, X: TableLike, y: object = None) -> Any:
        """Learn from a table, and return a cleaned copy of it; `y` is ignored."""
        return self._cleaned(X, self._fit(X), self.cells_)

    def transform(self, X: TableLike) -> Any:
        """Return a cleaned copy of the table, which may hold new rows."""
        with self._applying(X) as (values, _):
            return self._cleaned(X, values, self._errors(values)[0])

    def draws(self, X: TableLike, count: int = 5, random_state: Seed = 0) -> list[Any]:
        """Return `count` cleaned copies, whose new values are drawn at random.

        One fill understates the variance. Analyse each copy, and pool the results by
        Rubin's rules. The cells of a row are drawn jointly.
        """
        count = check_integer("count", count, minimum=1)
        rng = check_random_state(random_state)
        with self._applying(X) as (values, _):
            errors = self._errors(values)[0]
            gaps = self._gaps(values, errors, self._kinds(X), slice(0, None))
            drawn = (self._mixture_.draws(gaps.trusted, rng) for _ in range(count))
            return [edited(X, *gaps.cells, gaps.new_values(d)) for d in drawn]

    def changes(self, X: TableLike) -> Any:
        """Return a frame of the cells that `transform` changes, in the rows' order.

        It has ``row``, ``column``, ``old``, ``new``, ``standard_error`` (of the new
        value) and ``reason``: "empty", "code" (one far value that recurs), "unit" (a
        power of ten from what was expected), "outlying cell" or "outlying row".
        """
        with self._applying(X) as (values, labels):
            return self._changes(X, values).to_frame(labels)

    def _cleaned(self, X: TableLike, values: FloatArray, errors: BoolArray) -> Any:
        kinds = self._kinds(X)

        def edits(rows: slice) -> tuple[IntArray, IntArray, FloatArray]:
            gaps = self._gaps(values, errors, kinds, rows)
            fills = self._mixture_.fills(gaps.trusted).values
            return *gaps.cells, gaps.new_values(fills)

        with self._threads(), serial_blas():
            parts = zip(*by_blocks(edits, values), strict=True)
            return edited(X, *map(np.concatenate, parts))

    def _changes(self, X: TableLike, values: FloatArray) -> Changes:
        with self._threads(), serial_blas():
            wrong, gross = self._errors(values)
            gaps = self._gaps(values, wrong, self._kinds(X), slice(0, None))
            fills, errors = self._mixture_.fills(gaps.trusted, errors=True)
        (rows, columns), changed = gaps.cells, gaps.changed
        old = self._read(X)[0][rows, columns]  # a huge one is clipped in `values`
        new = gaps.new_values(fills)
        why = reasons(old, columns, fills[changed], errors[changed], gross[rows])
        errors = np.where(np.isnan(new), np.nan, errors[changed])
        every = Changes(rows, columns, old, new, errors, why)
        return every.only(old != new)  # a gross row may hold a value that was right

    def _errors(
        self, X: FloatArray, fitted: bool = False
    ) -> tuple[BoolArray, BoolArray]:
        """Return the mask of the wrong values, and that of the gross rows."""
        if (finder := self._finder_) is None:
            return np.zeros(X.shape, bool), np.zeros(len(X), bool)
        cells, gross = (finder.cells, finder.gross) if fitted else finder(X)
        errors = cells[cells.errors].mask(X.shape)
        errors[gross] = ~np.isnan(X[gross])
        return errors, gross

    def _kinds(self, X: TableLike) -> Kinds:
        kinds = self._kinds_ if self.keep_kinds else Kinds.none(self.n_features_in_)
        return kinds.or_typed(X)

    def _gaps(
        self, X: FloatArray, errors: BoolArray, kinds: Kinds, rows: slice
    ) -> "_Gaps":
        policy = check_choice("errors", self.errors, _POLICIES)
        trusted = X[rows].copy()
        trusted[errors[rows]] = np.nan
        at = np.flatnonzero(np.isnan(trusted))
        wrong = errors[rows].take(at)
        changed = ~wrong | (policy != "keep")
        cells = np.divmod(at[changed] + rows.start * X.shape[1], X.shape[1])
        emptied = wrong[changed] & (policy == "empty")
        return _Gaps(trusted, changed, cells, emptied, kinds)


@dataclass(frozen=True, eq=False)
class _Gaps:
    """Some rows with their errors emptied, and what becomes of each of their gaps.

    `changed` picks among the gaps; `cells` and `emptied` run with those that it picks.
    """

    trusted: FloatArray
    changed: BoolArray
    cells: tuple[IntArray, IntArray]
    emptied: BoolArray
    kinds: Kinds

    def new_values(self, fills: FloatArray) -> FloatArray:
        rounded = self.kinds.rounded(fills[self.changed], self.cells[1])
        return np.where(self.emptied, np.nan, rounded)


def _count(X: FloatArray, errors: BoolArray, gross: BoolArray) -> list[Note]:
    """Say what the fitted table lacks, and what is wrong in it."""
    notes, (rows, columns) = [], positions(errors)
    rows, columns = rows[~gross[rows]], columns[~gross[rows]]
    if empty := int(count_empty(X).sum()):
        notes.append(
            Note("empty", f"Found {counted(empty, 'empty cell')}.", count=empty)
        )
    if len(rows):
        text = f"Took {counted(len(rows), 'value')} for errors: {{cells}}."
        notes.append(Note("errors", text, rows=rows, columns=columns))
    if gross.any():
        text = "Took every value for an error in {rows}, far from all the others."
        notes.append(Note("gross_rows", text, rows=np.flatnonzero(gross)))
    return notes
