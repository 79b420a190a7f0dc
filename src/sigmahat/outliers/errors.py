"""Which values are errors. Tails, crashes, rare answers and populations are not.

There are two kinds of evidence. Where the data bear out a law, a cell or row is an
error if it is a discovery under that law. Anywhere, a value is one if its column's own
tail would not reach it, and the rest of its row does not foretell it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sigmahat._support.masks import count_by_row, positions
from sigmahat._support.stored import stored
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.matrix.gaps import by_blocks
from sigmahat.outliers.cells.model import CellModel, Marks, few_cells
from sigmahat.outliers.cells.records import Cells
from sigmahat.outliers.laws import NullLaw
from sigmahat.outliers.margins import STRICT, Tails, quantiles
from sigmahat.outliers.mixture.scaling import Scaling
from sigmahat.outliers.rows.clusters import Clusters
from sigmahat.outliers.rows.model import observed_shares
from sigmahat.outliers.transform import Transform

# A crash lies within this many standard deviations; a row in the wrong unit does not.
_CRASH = 30.0


class FarValues(NamedTuple):
    """Values that stand out in their columns, and how many so far out the tails hold.

    `counts` is infinite where the row foretells the value. `ratios` are the sizes, in
    units of that from which values stand out.
    """

    rows: IntArray
    columns: IntArray
    counts: FloatArray
    ratios: FloatArray


@stored(
    "error_model",
    **dict.fromkeys(["transform", "cells", "lawful", "tails", "clusters"], "p"),
    spans="p",
    ranges="sides p",
)
@dataclass(frozen=True, eq=False)
class ErrorModel:
    """Finds the suspect cells of any rows, and tells which cells and rows are errors.

    Attributes
    ----------
    transform, cells, tails, clusters
    ranges : ndarray of shape (2, p)
        No cell is expected to lie outside these, in robust units.
    lawful : ndarray of bool, shape (p,)
        The columns whose suspect cells are errors.
    law : NullLaw
        Of the distances that `cells` measures.
    n_populations : int
        So many of the clusters, the largest, are data.
    most_cells : float
        More marked cells than this are the doing of the row as a whole.
    row_level : float
        A row with a smaller p-value is an error, unless a few cells explain it.
    tail_level : float
        A value is an error if its column's tail holds no more than this so far out.
    far_distance : float
    spans : ndarray of shape (p,)
        A row past that distance, or in a small cluster, is an error if over a quarter
        of its values are past these.
    """

    transform: Transform | Scaling
    cells: CellModel
    ranges: FloatArray
    lawful: BoolArray
    law: NullLaw
    tails: Tails | None = None
    clusters: Clusters | None = None
    n_populations: int = 0
    most_cells: float = np.inf
    row_level: float = 0.0
    tail_level: float = 0.0
    far_distance: float = np.inf
    spans: FloatArray | None = None

    def mark(self, X: FloatArray) -> Marks:
        return self.cells.mark(self.transform(X))

    def residuals(self, X: FloatArray) -> FloatArray:
        return self.mark(X).residuals

    def find(
        self, X: FloatArray, rows: IntArray | None = None
    ) -> tuple[Cells, BoolArray]:
        """Return the suspect cells of new rows of X, and which of those are gross."""
        chosen = np.arange(len(X)) if rows is None else rows

        def in_block(block: slice) -> tuple[Cells, BoolArray]:
            values = X.take(chosen[block], axis=0)
            cells, gross = self.judge(values, self.mark(values))
            return cells.within(chosen[block]), gross

        cells, gross = zip(*by_blocks(in_block, X[: len(chosen)]), strict=True)
        return Cells.joined(list(cells)), np.concatenate(gross)

    def judge(self, X: FloatArray, marks: Marks) -> tuple[Cells, BoolArray]:
        """Return the same from these rows' marks."""
        rows, gross = np.flatnonzero(self._is_odd(X, marks)), np.zeros(len(X), bool)
        X, marks = X[rows], Marks._make(part[rows] for part in marks)
        Z, few, numbers = self.transform(X), few_cells(X), self.cluster_numbers(marks)
        population = (numbers > 0) & (numbers <= self.n_populations)

        # The first kind of evidence.
        by_law = (count_by_row(marks.marked) <= few) & ~population
        by_law = marks.marked & by_law[:, None] & self.lawful
        far = self.row_pvalues(X, marks) < self.row_level
        if self.row_level and self.clusters:
            # Taking out a few cells flatters a group's rows, and would let them in.
            small = np.arange(len(self.clusters.shifts)) >= self.n_populations
            sizes = np.vecdot(self.clusters.shifts, self.clusters.slopes)
            small &= self.law.pvalues(sizes + self.law.df) < self.row_level
            along = self.clusters.along(marks.rows) > 0.6
            far |= (along & small & ~self.clusters.in_one_column).any(axis=1)
        far &= ~population

        # The second.
        in_tails, values = np.zeros(X.shape, bool), self.far_values(X, marks)
        in_tails[values.rows, values.columns] = values.counts <= self.tail_level
        far |= count_by_row(in_tails) > few
        if self.spans is not None:
            beyond = count_by_row(np.abs(Z) > self.spans) > few
            far |= beyond & self.may_be_gross(marks)

        crash = self._lies_along_factors(Z, marks, few) & (numbers == 0)
        gross[rows], errors, sizes = far & ~crash, by_law | in_tails, np.abs(Z[crash])
        # A crash excuses the values that are in proportion to the rest of its row.
        excused = sizes <= _CRASH * quantiles(sizes.T, [0.5]).T.clip(1)
        errors[crash] &= by_law[crash] | ~excused
        suspect = marks.marked | in_tails
        return self._records(X, marks, suspect, errors).within(rows), gross

    def strongest(self, X: FloatArray) -> Cells:
        """Return the cells that stand out most in rows that hold no suspect one.

        A cell stands out from the rest of its row or, if more so, in its column.
        """
        marks = self.mark(X)
        own = (self.transform(X) - self.cells.fit.location) / self.cells.deviations
        marginal = np.abs(own) > np.abs(marks.residuals)
        marks = marks._replace(
            expected=np.where(marginal, self.cells.fit.location, marks.expected),
            residuals=np.where(marginal, own, marks.residuals),
        )
        sizes = np.nan_to_num(np.abs(marks.residuals), nan=-1.0)
        chosen = sizes >= sizes.max(axis=1, keepdims=True).clip(0) / 1.5
        return self._records(X, marks, chosen, np.zeros_like(chosen))

    def far_values(self, X: FloatArray, marks: Marks) -> FarValues:
        if self.tails is None:
            return FarValues(*np.empty((2, 0), np.intp), *np.empty((2, 0)))
        rows, columns = at = positions(self.tails.far_cells(X))
        values = (X[at] - self.tails.centres[columns]) / self.tails.scales[columns]
        tail, sizes = ((values > 0).astype(np.intp), columns), np.abs(values)
        expected = (
            marks.rows[at] - marks.slopes[at] / self.cells.precision.diagonal[columns]
        )
        own = np.minimum(np.abs(marks.rows[at]), self.tails.far[tail])
        # Errors can coincide, so the row cannot excuse a value out of all proportion.
        foretold = 2 * expected * np.sign(values) > own
        if 0 < self.tail_level < STRICT:  # in a clean table, far values come together
            together, few = np.bincount(rows)[rows], few_cells(X)[rows]
            foretold |= (together > 1 + X.shape[1] // 50) & (together <= few)
        foretold &= self.tails.expected_counts(sizes / 2.5, tail) > STRICT
        # A value that its row contradicts counts as further out than it is.
        misses = np.abs(marks.residuals[at]) / self.cells.limits[columns]
        further = np.maximum(sizes, misses * self.tails.large[tail])
        counts = np.where(foretold, np.inf, self.tails.expected_counts(further, tail))
        return FarValues(rows, columns, counts, sizes / self.tails.far[tail])

    def row_pvalues(self, X: FloatArray, marks: Marks) -> FloatArray:
        """Return rows' p-values: on the unmarked cells, if a few explain the row."""
        observed, counts = count_by_row(~np.isnan(X)), count_by_row(marks.marked)
        shares = np.maximum([observed, observed - counts], 0.5) / X.shape[1]
        whole = self.law.pvalues(marks.distances, shares[0])
        rest, some = whole.copy(), counts > 0
        rest[some] = self.law.pvalues(marks.remainders[some], shares[1, some])
        # Taking out several of its worst cells flatters any row.
        explained = rest > np.where(counts > 1, 0.01, 0.001)
        few = np.minimum(few_cells(X), self.most_cells)
        explained &= (counts <= few) & (counts < observed)
        return np.where(explained, rest, whole)

    def cluster_numbers(self, marks: Marks) -> IntArray:
        if self.clusters is None:
            return np.zeros(len(marks.rows), np.intp)
        return self.clusters.numbers(marks.rows, marks.distances)

    def may_be_gross(self, marks: Marks) -> BoolArray:
        """Mark the rows that lie beyond a gap, or in a group that is no population."""
        small = self.cluster_numbers(marks) > self.n_populations
        return small | (marks.distances > self.far_distance)

    def _is_odd(self, X: FloatArray, marks: Marks) -> BoolArray:
        """Mark the rows that need a closer look."""
        cells = marks.marked | self.tails.far_cells(X) if self.tails else marks.marked
        odd = (count_by_row(cells) > 0) | self.may_be_gross(marks)
        if self.row_level:
            shares = observed_shares(X)
            odd |= marks.distances > self.law.critical(self.row_level) * shares
        return odd

    def _lies_along_factors(
        self, Z: FloatArray, marks: Marks, few: IntArray
    ) -> BoolArray:
        """Mark the rows that are far in many columns, yet not so far as a whole."""
        squares = (marks.rows / self.cells.deviations) ** 2
        along = 2 * marks.distances < squares.sum(axis=1)
        along &= count_by_row(squares > 4) > few
        return along & (count_by_row(np.abs(Z) > _CRASH) <= few)

    def _records(
        self, X: FloatArray, marks: Marks, chosen: BoolArray, errors: BoolArray
    ) -> Cells:
        rows, columns = at = positions(chosen)
        expected, residuals = marks.expected.clip(*self.ranges), marks.residuals[at]
        sizes = np.abs(self.transform(X) - expected)[at]
        sizes /= self.cells.deviations[columns]
        squares = residuals.clip(-1e100, 1e100) ** 2
        rests = np.where(marks.marked.any(axis=1), marks.remainders, 0.0)
        totals = np.bincount(rows, squares, len(X)) + rests
        totals = np.maximum(totals, (rests == 0) * marks.distances).clip(1e-300)
        shares = squares / totals[rows]
        expected = self.transform.inverse(expected, X)[at]
        cells = Cells(rows, columns, X[at], expected, residuals, shares, errors[at])
        return cells[np.lexsort((-sizes, rows))]
