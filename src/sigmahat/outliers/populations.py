"""Which model judges a row: that of its known group, on the columns that vary there."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sigmahat._data.columns import only
from sigmahat._data.labels import Labels
from sigmahat._data.rows import read_groups
from sigmahat._support.notes import listed
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.exceptions import LabelError, ParameterError
from sigmahat.outliers.cells.records import Cells
from sigmahat.scale.columns import median_and_mad


@stored("groups", labels="g", parts="g", centres="g p", factors="g")
@dataclass(frozen=True, eq=False)
class Groups:
    """Known populations. A large one has a model of its own, and small ones share one.

    Attributes
    ----------
    labels : tuple
    parts : ndarray of int, shape (g,)
        Each group's model.
    centres, factors : ndarray of shapes (g, p) and (g,)
        That model is of ``(x - centre) / factor``.
    """

    labels: tuple[Any, ...]
    parts: IntArray
    centres: FloatArray
    factors: FloatArray


@stored("layout", groups="p")
@dataclass(frozen=True, eq=False)
class Layout:
    """The `columns` that each model takes, and the `groups` that each one judges."""

    columns: tuple[IntArray, ...]
    groups: Groups | None = None

    def codes(self, groups: Any, labels: Labels, n_rows: int) -> IntArray | None:
        """Return the positions of new rows' groups among the fitted ones."""
        if (groups is None) != (self.groups is None):
            raise ParameterError(
                "The fit had no groups, so new rows take none. Leave groups out."
                if self.groups is None
                else "The fit was by groups, so new rows need theirs: pass groups."
            )
        if self.groups is None:
            return None
        codes, names = read_groups(groups, labels, n_rows)
        known = {name: code for code, name in enumerate(self.groups.labels)}
        used = np.unique(codes)
        unknown = [
            names[k] if k >= 0 else None for k in used if k < 0 or names[k] not in known
        ]
        if unknown:
            raise LabelError(
                f"The fit had no group {listed(map(repr, unknown), len(unknown))}. "
                "Leave such rows out, or fit again with them."
            )
        return np.array([known.get(name, 0) for name in names])[codes]

    def split(
        self, X: FloatArray, codes: IntArray | None
    ) -> Iterator[tuple[int, IntArray | None, FloatArray]]:
        """Yield the number of each model, its rows (None for all), and their values."""
        if self.groups is None or codes is None:
            (columns,) = self.columns
            yield 0, None, only(X, columns)
            return
        parts = self.groups.parts[codes]
        for part in np.unique(parts):
            rows = np.flatnonzero(parts == part)
            values = within_groups(X[rows], codes[rows], self.groups)
            yield int(part), rows, values.take(self.columns[part], axis=1)

    def restored(
        self,
        cells: Cells,
        part: int,
        rows: IntArray | None,
        X: FloatArray,
        codes: IntArray | None,
    ) -> Cells:
        """Turn cells of what `split` gave for one model into cells of X."""
        cells = cells.within(rows, self.columns[part])
        if self.groups is None or codes is None:
            return cells
        groups = codes[cells.rows]
        expected = cells.expected * self.groups.factors[groups]
        expected += self.groups.centres[groups, cells.columns]
        return replace(cells, values=X[cells.rows, cells.columns], expected=expected)


def within_groups(X: FloatArray, codes: IntArray, groups: Groups) -> FloatArray:
    return (X - groups.centres[codes]) / groups.factors[codes, None]


def centres_and_factors(
    X: FloatArray, codes: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return each group's robust mean, and its scale over that of all the groups.

    A group's scale is pulled towards the common one, as if by five more rows.
    """
    sizes = np.bincount(codes)
    members = np.split(np.argsort(codes, kind="stable"), sizes.cumsum()[:-1])
    medians = np.array([median_and_mad(X[rows])[0] for rows in members])
    medians = np.where(np.isnan(medians), median_and_mad(X)[0], medians)
    deviations = X - medians[codes]
    # In a group of odd size one deviation is 0 by construction.
    spreads = median_and_mad(np.abs(deviations[sizes[codes] > 1]))[0]
    clipped = np.nan_to_num(deviations.clip(-4 * spreads, 4 * spreads))
    known = ~np.isnan(X) & (spreads > 0)
    centres, logs = medians.copy(), np.zeros(len(sizes))
    for code, rows in enumerate(members):
        centres[code] += clipped[rows].sum(axis=0) / known[rows].sum(axis=0).clip(1)
        ratios = np.abs(X[rows] - centres[code]) / np.where(spreads > 0, spreads, 1)
        ratios = ratios[known[rows]]
        if len(ratios) and len(rows) > 1 and (median := np.median(ratios)) > 0:
            logs[code] = np.log(median / np.sqrt(1 - 1 / len(rows)))
    logs -= np.average(logs, weights=sizes)
    return centres, np.exp(logs * (sizes - 1) / (sizes + 4))
