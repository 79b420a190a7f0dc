"""The result of a fit, before labels go back on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sigmahat._support.checks import check_varying, has_gaps
from sigmahat._support.notes import Note
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.matrix.dense import Dense
from sigmahat.matrix.gaps import count_empty
from sigmahat.matrix.observed import observed_distances, observed_logdets
from sigmahat.matrix.padded import Padded
from sigmahat.matrix.scatter import Scatter

_INHERITED = ("support", "cells")


@stored("estimate", location="p", scatter="p p", counts="p")
@dataclass(frozen=True, eq=False)
class Estimate:
    """A location and a scatter, with how much data they rest on and what was done.

    Attributes
    ----------
    location : ndarray of shape (p,)
    scatter : Scatter
    counts : ndarray of shape (p,)
        The effective number of rows behind each column: its values, or with
        weights ``sum(w)² / sum(w²)`` over them.
    notes : tuple of Note
    details : mapping
        What else the estimator found; ``"support"`` becomes its ``support_``.
    """

    location: FloatArray
    scatter: Scatter
    counts: NDArray[Any]
    notes: tuple[Note, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def n_effective(self) -> float:
        """The effective number of rows, for formulas that assume complete data."""
        return float(self.counts.mean())

    def with_scatter(
        self, scatter: Scatter, *notes: Note, **details: Any
    ) -> "Estimate":
        """Return what a regulariser made of this pilot.

        The pilot's notes carry over, and so do the rows and cells that it set aside.
        """
        details = {k: v for k, v in self.details.items() if k in _INHERITED} | details
        return replace(self, scatter=scatter, notes=self.notes + notes, details=details)

    def compacted(self) -> "Estimate":
        """Return the estimate with a dense scatter, unless its rows are smaller."""
        if isinstance(self.scatter, Dense) or self.scatter.wide_root() is not None:
            return self
        return replace(self, scatter=Dense(self.scatter.to_dense()))

    def standardized(self, standardize: bool = True) -> tuple[Scatter, FloatArray]:
        """Return the correlation matrix and the scales that `Scatter.scaled` undoes.

        With ``standardize=False`` the scales are ones. Either way a constant
        column is an error.
        """
        variances = self.scatter.diagonal()
        check_varying(variances)
        if not standardize:
            return self.scatter, np.ones(len(variances))
        scales = np.sqrt(variances)
        return self.scatter.scaled(1 / scales), scales

    def squared_distances(self, X: FloatArray) -> FloatArray:
        """Return each row's squared Mahalanobis distance on its observed cells."""
        scatter, centred = self._varying(X - self.location)
        return observed_distances(scatter, centred)

    def log_likelihoods(self, X: FloatArray) -> FloatArray:
        """Return the Gaussian log-density of each row's observed cells."""
        scatter, centred = self._varying(X - self.location)
        if has_gaps(centred):
            empty = np.isnan(centred)
            logdets = observed_logdets(scatter, empty)
            constant = logdets + (~empty).sum(axis=1) * np.log(2 * np.pi)
        else:
            constant = scatter.logdet() + scatter.size * np.log(2 * np.pi)
        return -0.5 * (constant + observed_distances(scatter, centred))

    def _varying(self, centred: FloatArray) -> tuple[Scatter, FloatArray]:
        """Leave out the constant columns that the fit set aside."""
        if isinstance(self.scatter, Padded):
            return self.scatter.inner, centred[:, self.scatter.varying]
        return self.scatter, centred


def count_observed(X: FloatArray) -> IntArray:
    """Return the number of values in each column."""
    return len(X) - count_empty(X)
