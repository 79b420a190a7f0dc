"""A list of cells, each with what was expected of it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sigmahat._support.stored import stored
from sigmahat._support.types import BoolArray, FloatArray, IntArray


@stored(
    "cells",
    rows="k < n",
    columns="k < p",
    **dict.fromkeys(["values", "expected", "residuals", "shares", "errors"], "k"),
)
@dataclass(frozen=True, eq=False)
class Cells:
    """Cells by row, and within a row the furthest from what was expected first.

    Attributes
    ----------
    rows, columns : ndarray of int, shape (k,)
    values, expected : ndarray of shape (k,)
        In the table's units.
    residuals : ndarray of shape (k,)
        In standard deviations.
    shares : ndarray of shape (k,)
        Of the row's squared distance.
    errors : ndarray of bool, shape (k,)
        Whether the evidence is enough to take the value out.
    """

    rows: IntArray
    columns: IntArray
    values: FloatArray
    expected: FloatArray
    residuals: FloatArray
    shares: FloatArray
    errors: BoolArray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Any) -> Self:
        return type(self)(*(part[chosen] for part in vars(self).values()))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Merge lists of different rows."""
        if len(parts) == 1:
            return parts[0]
        none = [np.empty(0, kind) for kind in [np.intp] * 2 + [float] * 4 + [bool]]
        fields = zip(none, *(vars(part).values() for part in parts), strict=True)
        whole = cls(*map(np.concatenate, fields))
        if (whole.rows[1:] >= whole.rows[:-1]).all():
            return whole
        return whole[np.argsort(whole.rows, kind="stable")]

    def within(self, rows: IntArray | None, columns: IntArray | None = None) -> Self:
        """Turn cells of ``X[rows][:, columns]`` into cells of X."""
        return replace(
            self,
            rows=self.rows if rows is None else rows[self.rows],
            columns=self.columns if columns is None else columns[self.columns],
        )

    def of_rows(self, rows: IntArray) -> Self:
        """Turn cells of X into cells of ``X[rows]``. A row of -1 has none."""
        starts = self.rows.searchsorted(rows)
        counts = self.rows.searchsorted(rows, side="right") - starts
        owners = np.arange(len(rows)).repeat(counts)
        at = np.arange(len(owners)) + (starts - counts.cumsum() + counts)[owners]
        return replace(self[at], rows=owners)

    def first(self, count: int) -> Self:
        """Return at most so many cells of each row."""
        return self[np.arange(len(self)) - self.rows.searchsorted(self.rows) < count]

    def mask(self, shape: tuple[int, ...]) -> BoolArray:
        marked = np.zeros(shape, bool)
        marked[self.rows, self.columns] = True
        return marked
