"""What a report is about: a model, its table, and a verdict on the rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from sigmahat._labels import Labels, Table
from sigmahat._types import FloatArray, IntArray, TableLike
from sigmahat.exceptions import SigmahatError
from sigmahat.notes import Note
from sigmahat.outliers.detector import OutlierDetector
from sigmahat.plots.correlations import Fit
from sigmahat.plots.verdict import Verdict


@dataclass(frozen=True, eq=False)
class Subject:
    """A fitted model, with its `table` and a `verdict` where there are any.

    `unchecked` says why a table has no verdict.
    """

    model: Any
    fit: Fit
    table: Table | None
    verdict: Verdict | None
    unchecked: str = ""

    @classmethod
    def of(cls, model: Any, X: TableLike, detector: Any) -> Self:
        fit, table = Fit.of(model), None
        if X is not None:
            table = Table(*fit.read(X), X.notes if isinstance(X, Table) else ())
        if detector is None and isinstance(model, OutlierDetector):
            detector = model
        if detector is None and table is not None:
            try:
                detector = OutlierDetector().fit(table)
            except SigmahatError as error:
                return cls(model, fit, table, None, str(error))
        verdict = None if detector is None else Verdict.of(detector, table)
        return cls(model, fit, table, verdict)

    @property
    def labels(self) -> Labels:
        return self.fit.labels if self.table is None else self.table.labels

    @property
    def is_detector(self) -> bool:
        return isinstance(self.model, OutlierDetector)

    @property
    def notes(self) -> list[Note]:
        """The estimator's notes. A detector's belong with its verdict."""
        return [] if self.is_detector else getattr(self.model, "notes_", [])

    @property
    def values(self) -> FloatArray:
        """The table's cells; no rows if there is no table."""
        if self.table is None:
            return np.empty((0, self.fit.scatter.size))
        return self.table.values

    @cached_property
    def empty_cells(self) -> IntArray:
        """The count in each column."""
        return np.isnan(self.values).sum(axis=0)

    @cached_property
    def suspect_cells(self) -> IntArray:
        """The count in each column."""
        if self.verdict is None:
            return np.zeros(self.fit.scatter.size, np.intp)
        return self.verdict.suspect.sum(axis=0)
