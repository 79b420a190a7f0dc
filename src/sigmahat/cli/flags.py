"""Flagged rows and suspect cells, as `fit` and `outliers` both report them."""

from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sigmahat._support.caching import cached_property
from sigmahat._support.notes import counted
from sigmahat.cli.terminal import aligned, section
from sigmahat.io.tables import FileTable
from sigmahat.io.tables.writing import write_records
from sigmahat.outliers.cells.reasons import Reason
from sigmahat.outliers.flags import Flags

_MOST_IN_SUMMARY = 100
_LINE = 90


@dataclass(frozen=True, eq=False)
class FlaggedTable:
    """A detector's flags on a file's rows, which `are_new` if it had another file."""

    flags: Flags
    table: FileTable
    are_new: bool = False

    @cached_property
    def worst(self) -> dict[int, list[Reason]]:
        """The furthest single outliers, then the rows of groups; and why."""
        rows = self.flags.worst
        rows = rows[np.argsort(self.flags.clusters[rows] > 0, kind="stable")]
        rows = rows[:_MOST_IN_SUMMARY]
        return dict(zip(rows.tolist(), self.flags.reasons(rows), strict=True))

    def summary(self) -> dict[str, Any]:
        flags, labels, detector = self.flags, self.table.labels, self.flags.detector
        groups = [note for note in detector.notes_ if note.kind == "group"]
        return {
            "flagged": int(flags.flagged.sum()),
            "level": detector.level,
            "fdr": detector.fdr,
            "heavy_tails": bool(detector.heavy_tails_),
            "suspect_cells": len(flags.cells),
            "groups": [
                note.facts | {"columns": labels.column_names(note.columns)}
                for note in groups * (not flags.is_new)
            ],
            "worst": [
                {
                    "row": labels.row_names([row])[0],
                    "pvalue": float(flags.pvalues[row]),
                    "group": int(flags.clusters[row]),
                    "reasons": [self._record(reason) for reason in reasons[:3]],
                }
                for row, reasons in self.worst.items()
            ],
            "notes": detector.notes_,
        }

    def lines(self, most: int, said: Container[str] = ()) -> list[str]:
        """Return the `most` worst rows, under the notes that were not `said` before."""
        flags, detector = self.flags, self.flags.detector
        ordered = sorted(detector.notes_, key=lambda note: note.kind != "flags")
        notes: list[str] = [note for note in ordered if note not in said]
        if self.are_new:
            found, n = flags.flagged.sum(), len(self.table)
            rule = f"; chance alone would flag {detector.level * n:,.1f}"
            if detector.fdr is not None:
                rule = f", at a false discovery rate of {detector.fdr:.3g}"
            notes = [f"Flagged {found:,} of {counted(n, 'new row')}{rule}."]
            if found == n:
                notes.append(
                    "None is ordinary. Check that the file has the units of the fit, "
                    "and --prices if the fit had it."
                )
        notes.insert(1, f"Found {counted(len(flags.cells), 'suspect cell')}.")
        rows = list(self.worst)[:most]
        names = self.table.labels.row_names(rows)
        pvalues = (f"{pvalue:.2g}" for pvalue in flags.pvalues[rows])
        heads = aligned(["row", "p-value"], zip(names, pvalues, strict=True))
        room = max(map(len, heads), default=0)
        lines = zip(heads, ["reason", *map(self._why, rows)], strict=False)
        table = [f"{head:{room}}  {why}" for head, why in lines]
        return [*section("Outliers", notes, most=7), *section("Worst", table, most + 1)]

    def write_rows(self, path: Path) -> None:
        """Write a line for each row of the file."""
        spread, flags = self.table.in_file_order, self.flags
        rows = self.table.file_rows
        fields = {
            "row": rows if isinstance(rows, range) else rows.text,
            "distance": spread(flags.squared),
            "pvalue": spread(flags.pvalues),
            "outlier": spread(flags.flagged, False),
            "group": spread(flags.clusters, 0),
            "score": spread(flags.distances),
        }
        write_records(path, fields)

    def write_cells(self, path: Path) -> None:
        write_records(path, self.flags.suspect_cells())

    def _why(self, row: int) -> str:
        """Return a row's first two reasons if they fit a line, and else the first."""
        flags, reasons = self.flags, self.worst[row]
        group = f"group {flags.clusters[row]}: " * bool(flags.clusters[row])
        both = group + flags.in_words(reasons, most=2)
        return both if len(both) <= _LINE else group + flags.in_words(reasons, most=1)

    def _record(self, reason: Reason) -> dict[str, Any]:
        names = self.table.labels.column_names
        return {
            "column": names([reason.column])[0],
            "value": reason.value,
            "expected": reason.expected,
            "share": reason.share,
            "together": names(reason.columns),
        }
