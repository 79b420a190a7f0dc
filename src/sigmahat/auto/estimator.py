"""The default estimator: take out the errors, then blend."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from sigmahat._core.base import CovarianceEstimator, Footprint, estimate_with
from sigmahat._core.origin import Origin
from sigmahat._core.sample import Sample
from sigmahat._data.labels import LARGEST, read_matrix
from sigmahat._data.returns import warn_of_prices
from sigmahat._support.checks import check_varying, within
from sigmahat._support.extremes import extremes
from sigmahat._support.notes import Note, counted
from sigmahat._support.types import TableLike
from sigmahat.auto.account import about_dominant_values, about_errors
from sigmahat.auto.blend import Blend
from sigmahat.auto.cleaning import Cleaned, within_groups, without_errors
from sigmahat.exceptions import TooFewRowsError
from sigmahat.matrix import Estimate
from sigmahat.matrix.moments import centre
from sigmahat.matrix.padded import Padded
from sigmahat.outliers.detector import OutlierDetector
from sigmahat.outliers.findings import Findings
from sigmahat.outliers.identity import LEAST_ROWS


class Auto(CovarianceEstimator):
    """The covariance that a table would have without its errors, with nothing to tune.

    Splits, unit slips, codes and gross rows are errors, and are taken out. Crashes,
    long tails, rare answers and subgroups are data, and stay: on a tall table with no
    errors the result is the sample covariance. Empty cells are allowed for by their
    likelihood. With few rows per column, shrunk estimates are blended by held-out
    likelihood. `notes_` says what was taken out, and how far it moved each variance.

    The result is positive definite, but for constant columns, which have zeros in
    `covariance_` and `precision_`. Units and offsets do not change it. The cost is
    O(np²), and with p > n the result stays low rank plus sparse. For the scatter of
    the core of the rows, use `MCD`, `MRCD` or `CellMCD`.

    Parameters
    ----------
    clean : bool, default=True
        False takes nothing out.
    n_jobs : int, default=None
        Threads for large tables. None uses every core where that pays.

    Attributes
    ----------
    support_ : ndarray of bool, shape (n,)
        The rows that were used: all but the gross and the empty ones.
    cells_ : ndarray of bool, shape (n, p)
        The errors in those rows, which were treated as empty.
    n_factors_ : int
        The factors that stand clear of the rest of the spectrum.
    weights_ : dict
        The share of each part of the blend.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.RandomState(0).standard_normal((200, 5))
    >>> X[:10] += 8
    >>> X[50, 2] = np.nan
    >>> model = Auto().fit(X)
    >>> int(model.support_[:10].sum())
    0
    >>> model.covariance_.diagonal().round()
    array([1., 1., 1., 1., 1.])
    """

    _min_rows = Blend._min_rows
    _accepts_weights = True
    _accepts_huge = True
    _footprint = Footprint(tables=7, squares=9)

    def __init__(self, *, clean: bool = True, n_jobs: int | None = None) -> None:
        self.clean = clean
        self.n_jobs = n_jobs

    def fit(  # type: ignore[override]
        self,
        X: TableLike,
        y: object = None,
        sample_weight: TableLike = None,
        *,
        groups: Any = None,
    ) -> Self:
        """Fit to a table whose rows are observations, and return the estimator.

        Parameters
        ----------
        X : array or frame of shape (n, p)
        y : ignored
        sample_weight : array or series of shape (n,), optional
            Relative weights: their scale changes nothing, and a zero removes the row.
            Errors are sought among all the other rows alike.
        groups : array or series of shape (n,), optional
            The known population of each row. The result is then the pooled covariance
            within the groups, and `location_` the mean of all rows.
        """
        self._fit(X, sample_weight, groups)
        return self

    def _fit(
        self, X: TableLike, sample_weight: TableLike, groups: Any
    ) -> tuple[Findings | None, Origin]:
        side = {"sample_weight": sample_weight, "groups": groups}
        with self._sampling(X, **side) as (sample, origin):
            warning, findings = warn_of_prices(sample.values), self._inspect(sample)
            estimate = self._given(sample, findings)
            estimate = replace(estimate, notes=warning + estimate.notes)
            self._keep(origin.estimate(estimate), origin.labels)
        return findings, origin

    def _fit_with_detector(
        self, X: TableLike, sample_weight: TableLike = None, groups: Any = None
    ) -> OutlierDetector | None:
        """Fit, and return the default detector too if it comes from the same work."""
        findings, origin = self._fit(X, sample_weight, groups)
        if findings is None or origin.rows is not None:
            return None
        detector = OutlierDetector()
        with detector._sampling(X):
            detector._keep(findings, origin)
        return detector

    def _estimate(self, sample: Sample) -> Estimate:
        return self._given(sample, self._inspect(sample))

    def _goes_dense(self, sample: Sample) -> bool:
        return False

    def _inspect(self, sample: Sample) -> Findings | None:
        if not self.clean:
            return None
        try:
            return Findings.of(sample)
        except TooFewRowsError:
            return None

    def _given(self, sample: Sample, findings: Findings | None) -> Estimate:
        """Return the estimate without the errors that were found."""
        at, gross = (np.empty(0, np.intp),) * 2, np.empty(0, np.intp)
        if findings:
            at = findings.errors.rows, findings.errors.columns
            gross = np.flatnonzero(findings.gross)
        cleaned = without_errors(sample, at, gross)
        with within(cleaned.rows, None):
            if max(cleaned.high.max(), -cleaned.low.min()) >= LARGEST:
                read_matrix(cleaned.sample.values)  # refuses what was left in
            estimate = self._blended(cleaned)
        notes = [
            *cleaned.notes,
            *(note.within(cleaned.rows) for note in estimate.notes),
        ]
        if findings:
            notes[:0] = about_errors(findings, estimate)
        elif self.clean:
            text = f"Did not look for errors, which takes {LEAST_ROWS} rows."
            notes.insert(0, Note("unchecked", text))
        cells = np.zeros(sample.values.shape, bool)
        support = np.zeros(len(sample), bool)
        cells[at] = support[cleaned.rows] = True
        support[gross] = False  # even if a value of it was spared
        details = {**estimate.details, "support": support, "cells": cells}
        return replace(estimate, notes=tuple(notes), details=details)

    def _blended(self, cleaned: Cleaned) -> Estimate:
        """Blend the columns that vary, within the groups if there are any."""
        sample, _, low, high, _ = cleaned
        location, notes, groups = low.copy(), [], sample.groups
        if groups is not None:
            location = centre(sample.values, sample.weights)[1]
            sample, scales = within_groups(sample, groups)
            low, high = extremes(sample.values)
            count = counted(len(np.unique(groups)), "known group")
            notes.append(Note("pooled", f"Pooled the covariance within {count}."))
        if not (varying := low < high).any():
            check_varying(high - low)
        columns = np.flatnonzero(varying)
        used = sample.columns(columns)
        with within(None, columns):
            found = estimate_with(Blend(n_jobs=self.n_jobs), used)
        dominant = about_dominant_values(used, found, low[columns], high[columns])
        notes += [note.within(None, columns) for note in (*dominant, *found.notes)]
        if groups is None:
            location[columns], scatter = found.location, found.scatter
        else:
            scatter = found.scatter.scaled(scales[columns])
        if not varying.all():
            text = (
                "Set aside {columns}, whose values are constant"
                f"{' within the groups' * (groups is not None)}. The covariance and "
                "the precision have zeros there."
            )
            constant = np.flatnonzero(~varying)
            notes.insert(0, Note("constant_columns", text, columns=constant))
            scatter = Padded(scatter, varying)
        counts = found.counts if varying.all() else sample.counts
        return Estimate(location, scatter, counts, tuple(notes), found.details)

    def _for_refits(self, sample: Sample, estimate: Estimate) -> tuple[Blend, Sample]:
        """Return an estimator with the choices of `estimate`, and the cleaned rows."""
        details = estimate.details
        errors = np.nonzero(details["cells"]), np.flatnonzero(~details["support"])
        cleaned = without_errors(sample, *errors)
        return Blend(details["weights"], self.n_jobs), cleaned.sample
