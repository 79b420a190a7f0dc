"""What a detector makes of a table, by position and ready to be shown."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sigmahat._caching import cached_property
from sigmahat._labels import Labels
from sigmahat._types import BoolArray, FloatArray, IntArray, TableLike
from sigmahat.exceptions import ParameterError
from sigmahat.outliers.detection import observed_share
from sigmahat.outliers.detector import OutlierDetector
from sigmahat.outliers.reasons import Inspected
from sigmahat.plots.correlations import Fit


def read_for(model: Any, X: TableLike) -> tuple[FloatArray, Labels]:
    """Return a table and its labels, if it suits this detector or estimator."""
    if not isinstance(model, OutlierDetector):
        return Fit.of(model).read(X)
    with model._applying(X) as table:
        return table


@dataclass(frozen=True, eq=False)
class Verdict:
    """A detector's scores for the rows of a table.

    Attributes
    ----------
    new : table or None
        None for the table that the detector was fitted to.
    distances : ndarray of shape (n,)
        Not squared. A row with empty cells has the distance of a complete row with
        its p-value, so that one `limit` divides the flagged rows from the rest.
    """

    detector: OutlierDetector
    new: TableLike
    labels: Labels
    distances: FloatArray
    pvalues: FloatArray
    flagged: BoolArray
    limit: float

    @classmethod
    def of(cls, detector: Any, X: TableLike = None) -> Self:
        """Score `X`, or the fitted table. A verdict is returned as it is."""
        if isinstance(detector, cls):
            return detector
        if not isinstance(detector, OutlierDetector):
            raise ParameterError(
                "Expected a detector, such as OutlierDetector().fit(X), but got "
                f"{type(detector).__name__}. To measure distances with an estimator, "
                "use OutlierDetector(estimator)."
            )
        detector._check_fitted()
        law, labels = detector.law_, detector._labels
        squared, pvalues = detector.distances_, detector.pvalues_
        if X is None:
            uneven = pvalues != law.pvalues(squared)  # the rows with empty cells
        else:
            values, labels = read_for(detector, X)
            share = observed_share(values)
            if detector._index_.is_of(values):
                X = None
            else:
                squared = detector.mahalanobis(X)
                pvalues = law.pvalues(squared, share)
            uneven = share < 1
        squared, threshold = squared.copy(), detector._threshold(pvalues)
        squared[uneven] = law.critical(np.maximum(pvalues[uneven], 1e-100))
        distances, limit = np.sqrt(squared.clip(0)), law.critical(threshold) ** 0.5
        flagged = pvalues <= threshold
        if X is None and (flagged != detector.outliers_).any():
            raise ParameterError("level or fdr has changed since the fit. Fit again.")
        return cls(detector, X, labels, distances, pvalues, flagged, float(limit))

    @cached_property
    def worst(self) -> IntArray:
        """The flagged rows, furthest first."""
        rows = np.flatnonzero(self.flagged)
        return rows[np.argsort(-self.distances[rows], kind="stable")]

    @cached_property
    def suspect(self) -> BoolArray:
        """The mask of the cells that do not fit the rest of their row."""
        if self.new is None:
            return self.detector.cells_
        model = self._inspected.model
        return model.suspects(self._inspected._rows())[0] != 0

    def residuals(self, rows: IntArray) -> FloatArray:
        """Return the residuals of these rows' suspect cells, else 0; NaN if empty."""
        inspected = self._only(rows)
        z = inspected.model.suspects(inspected._rows())[0]
        return np.where(np.isnan(inspected.values), np.nan, z)

    def reasons(self, rows: IntArray) -> list[dict[str, Any]]:
        """Return the records of `OutlierDetector.explain` for these flagged rows."""
        return self._only(rows).explain(Labels(), rows, top=3).to_dicts()

    def _only(self, rows: IntArray) -> Inspected:
        """Return these rows alone. Each must be flagged, or hold a suspect cell."""
        every = self._inspected
        at = np.searchsorted(every.positions, rows)
        return Inspected(every.model, rows, every.values[at], every.offsets[at])

    @cached_property
    def _inspected(self) -> Inspected:
        return self.detector._inspect(self.new)[0]
