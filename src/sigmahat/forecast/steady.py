"""Until risk is seen to change, every row counts alike, and `Auto` is the forecast."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky
from scipy.signal import lfilter

from sigmahat._core.base import estimate_with
from sigmahat._data.columns import only, usable_columns
from sigmahat._data.returns import stale_cells
from sigmahat._kernels.experts import LARGEST_SQUARE
from sigmahat._support.extremes import empty_rows
from sigmahat._support.notes import Note, counted
from sigmahat._support.stored import stored
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.auto.estimator import Auto
from sigmahat.exceptions import SigmahatError
from sigmahat.forecast.correlations import with_others
from sigmahat.matrix import Dense, Estimate
from sigmahat.matrix.estimate import count_observed
from sigmahat.scale.columns import median_and_mad

_MOST_CELLS = 1_000_000  # that are kept, which bounds memory and the cost of a fit
# Auto is fitted again when the number of rows changes in its first five bits. So its
# correlations lack 6% of the rows at most, and its cost for each row does not grow.
_BITS = 5
# Of the test for clusters of large moves: its memory, the t statistic that steady rows
# pass about once in a hundred, and one that is safe to act on for good.
_HALF_LIFE, _CRITICAL_T, _FINAL_T = 8, 2.4, 3.5
_LEAST_VALUES = 60  # of a young column, for correlations of its own
_WIDEST_DENSE = 2000


@stored("forecast_steady", chunks="_ p")
@dataclass(eq=False)
class Steady:
    """The rows so far, in `chunks`; None once they have shown change, or are many."""

    chunks: list[FloatArray] | None = field(default_factory=list)
    n_rows: int = 0
    _fitted: dict[int, Estimate | None] = field(default_factory=dict, init=False)

    def feed(self, X: FloatArray, splits: BoolArray) -> None:
        """Keep the rows, without their `splits`, as long as they may be needed."""
        before, self.n_rows = self.n_rows, self.n_rows + len(X)
        if self.chunks is None or self.n_rows * X.shape[1] > _MOST_CELLS:
            self.chunks, self._fitted = None, {}
            return
        self.chunks.append(np.where(splits, np.nan, X))
        # What shows at a power of two is final, however the rows arrive.
        powers = range(max(before.bit_length(), _BITS + 1), self.n_rows.bit_length())
        if any(clustering(self._rows(2**power)) > _FINAL_T for power in powers):
            self.chunks, self._fitted = None, {}

    def widen(self, count: int) -> None:
        """Add columns that have been empty so far."""
        if self.chunks:
            self.chunks = [widened(np.concatenate(self.chunks), count, np.nan)]
        self._fitted = {}

    def estimate(self) -> Estimate | None:
        """Return `Auto`'s estimate, unless risk changes or `Auto` cannot be fitted.

        Its `counts` are 0 for a column that is too young. That has a variance of about
        1, and a typical asset's correlations.
        """
        if not self.chunks:
            return None
        spare = max(self.n_rows.bit_length() - _BITS, 0)
        count = self.n_rows >> spare << spare
        if count not in self._fitted:
            X = self._rows(count)
            self._fitted = {count: None if clustering(X) > _CRITICAL_T else _auto(X)}
        if (fitted := self._fitted[count]) is None or count == self.n_rows:
            return fitted
        return _updated(
            fitted, np.concatenate([self.chunks[0][count:], *self.chunks[1:]])
        )

    def _rows(self, count: int) -> FloatArray:
        """Return the first rows, with no stale zeros in columns that may be returns."""
        self.chunks = [np.concatenate(self.chunks or [])]
        X = self.chunks[0][:count].copy()
        rows, columns = stale_cells(X)
        signed = ((X < 0) & (np.rint(X) != X)).any(axis=0)[columns]
        X[rows[signed], columns[signed]] = np.nan
        return X


def widened(rows: NDArray[Any], count: int, fill: float) -> NDArray[Any]:
    """Return the rows with `count` more columns, which hold `fill`."""
    return np.pad(rows, [(0, 0), (0, count)], constant_values=fill)


def clustering(X: FloatArray) -> float:
    """Return how clearly large moves cluster in time: the columns' own, or common ones.

    Sizes are regressed on their moving averages. If the rows could be in any order, the
    t statistic is about normal, whatever their law.
    """
    X = only(X, np.flatnonzero(usable_columns(X, _HALF_LIFE)))
    if not X.size:
        return 0.0
    errors = X - median_and_mad(X)[0]
    errors = (errors / np.nanmean(np.abs(errors), axis=0)).clip(-3, 3)
    agreement = np.nansum(np.sign(errors), axis=1, keepdims=True)
    agreement /= np.sqrt((~np.isnan(X)).sum(axis=1, keepdims=True).clip(1))
    agreement = agreement[~empty_rows(X)]
    return max(_t_statistic(errors), _t_statistic(agreement))


def _t_statistic(errors: FloatArray) -> float:
    sizes = np.abs(errors)
    sizes = np.nan_to_num(sizes - np.nanmean(sizes, axis=0))
    decay, n = 0.5 ** (1 / _HALF_LIFE), len(sizes)
    past = lfilter([0, 1], [1, -decay], sizes, axis=0)
    # Centring gives any two sizes a covariance of -1 / (n - 1) of their variance.
    bias = np.vdot(sizes, sizes) / n / (n - 1) / (1 - decay)
    products = np.einsum("ij,ij->i", past, sizes) + bias * (1 - decay ** np.arange(n))
    return float(products.sum() / (np.linalg.norm(products) + 1e-12))


def _updated(fitted: Estimate, X: FloatArray) -> Estimate:
    """Add a few later rows to the variances."""
    variances = fitted.scatter.diagonal()
    errors = np.abs(X - fitted.location) / np.sqrt(variances)
    excess = np.nansum(np.minimum(errors, np.sqrt(LARGEST_SQUARE)) ** 2 - 1, axis=0)
    counts = fitted.counts + count_observed(X)
    ratios = np.where(fitted.counts > 0, 1 + excess / counts.clip(1), 1)
    return replace(fitted, scatter=fitted.scatter.scaled(np.sqrt(ratios)))


def _auto(X: FloatArray) -> Estimate | None:
    p, least = X.shape[1], min(_LEAST_VALUES, count_observed(X).max() // 2)
    known = np.flatnonzero(usable_columns(X, max(least, 3)))
    if not len(known) or (len(known) < p and p > _WIDEST_DENSE):
        return None
    try:
        fitted = estimate_with(Auto(), only(X, known))
    except SigmahatError:  # the online model takes any rows, and a stream must go on
        return None
    text = (
        f"Found no sign of changing risk in the first {counted(len(X), 'row')}, so "
        "the forecast is Auto's estimate from them. Later rows add to its variances."
    )
    notes = Note("steady", text), *(note.within(None, known) for note in fitted.notes)
    if len(known) == p:
        return replace(fitted, notes=notes, details={})
    correlation, scales = fitted.standardized()
    R, size = correlation.to_dense(), len(known)
    beta = (R.sum() - size) / max(size - 1, 1) * size / R.sum()
    loadings, own = with_others(cholesky(R, lower=True), 0.0, known, max(beta, 0), p)
    location, counts, deviations = np.zeros(p), np.zeros(p), np.ones(p)
    location[known], counts[known] = fitted.location, fitted.counts
    deviations[known] = scales
    scatter = Dense(loadings @ loadings.T + np.diag(own)).scaled(deviations)
    return Estimate(location, scatter, counts, notes)
