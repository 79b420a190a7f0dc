"""Flagged rows and suspect cells, as `fit` and `outliers` both report them."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from sigmahat._labels import Table
from sigmahat._types import BoolArray, FloatArray, IntArray
from sigmahat.cli.outputs import Files
from sigmahat.cli.terminal import aligned, section
from sigmahat.notes import counted
from sigmahat.tables import FileTable
from sigmahat.tables.writing import write_records

_MOST_IN_SUMMARY = 100


@dataclass(frozen=True, eq=False)
class Flags:
    """A detector's verdict on each row of a table."""

    detector: Any
    table: FileTable
    is_new: bool
    distances: FloatArray
    pvalues: FloatArray
    flagged: BoolArray

    @classmethod
    def of_fitted_rows(cls, detector: Any, table: FileTable) -> "Flags":
        verdict = detector.distances_, detector.pvalues_, detector.outliers_
        return cls(detector, table, False, *verdict)

    @classmethod
    def of_new_rows(cls, detector: Any, table: FileTable, *, rank: bool) -> "Flags":
        pvalues = (detector.rank_pvalues if rank else detector.pvalues)(table)
        flagged = pvalues <= detector._threshold(pvalues)
        return cls(detector, table, True, detector.mahalanobis(table), pvalues, flagged)

    @cached_property
    def cells(self) -> pl.DataFrame:
        return self.detector.suspect_cells(self.table)

    @cached_property
    def worst(self) -> list[dict[str, Any]]:
        """The flagged rows with the least p-values, and their reasons."""
        rows = np.flatnonzero(self.flagged)
        rows = rows[np.lexsort((-self.distances[rows], self.pvalues[rows]))]
        rows = rows[:_MOST_IN_SUMMARY]
        if not len(rows):
            return []
        labels, reasons = self.table.labels, self._explain(rows)
        return [
            {
                "row": label,
                "pvalue": float(self.pvalues[i]),
                "reasons": reasons.filter(pl.col("row") == i).drop("row").to_dicts(),
            }
            for i, label in zip(rows, labels.row_names(rows), strict=True)
        ]

    def _explain(self, rows: IntArray) -> pl.DataFrame:
        """Return reasons by position, since labels may repeat."""
        values, labels = self.table.values, replace(self.table.labels, rows=None)
        if not self.is_new:
            return self.detector.explain(Table(values, labels))
        # These rows may have been flagged by rank, so ask at a level that takes all.
        lenient = copy(self.detector).set_params(level=1 - 1e-9, fdr=None)
        reasons = lenient.explain(Table(values[rows], labels))
        return reasons.with_columns(row=rows[reasons["row"]])

    def summary(self) -> dict[str, Any]:
        return {
            "flagged": int(self.flagged.sum()),
            "level": self.detector.level,
            "fdr": self.detector.fdr,
            "heavy_tails": bool(self.detector.heavy_tails_),
            "suspect_cells": len(self.cells),
            "worst": self.worst,
            "notes": self.detector.notes_,
        }

    def lines(self, most: int) -> list[str]:
        notes = list(self.detector.notes_)
        if self.is_new:
            found, n = self.flagged.sum(), len(self.table)
            rule = f"; chance alone would flag {self.detector.level * n:,.1f}"
            if self.detector.fdr is not None:
                rule = f", at a false discovery rate of {self.detector.fdr:.3g}"
            notes = [f"Flagged {found:,} of {counted(n, 'new row')}{rule}."]
        notes.append(f"Found {counted(len(self.cells), 'suspect cell')}.")
        worst = [
            (row["row"], f"{row['pvalue']:.2g}", _in_words(row["reasons"]))
            for row in self.worst[:most]
        ]
        header = ["row", "p-value", "column = value (expected)"]
        table = aligned(header, worst) if worst else []
        return [*section("Outliers", notes, most=5), *section("Worst", table, most + 1)]

    def files(self, *, cells: bool) -> Files:
        spread = self.table.in_file_order
        rows = {
            "row": self.table.file_rows,
            "distance": spread(self.distances),
            "pvalue": spread(self.pvalues),
            "outlier": spread(self.flagged, False),
        }
        tables = {"outliers.csv": rows} | ({"cells.csv": self.cells} if cells else {})
        return {name: partial(write_records, fields=tables[name]) for name in tables}


def _in_words(reasons: list[dict[str, Any]]) -> str:
    return ", ".join(
        f"{reason['column']} = {reason['value']:.4g} ({reason['expected']:.4g})"
        for reason in reasons[:2]
    )
