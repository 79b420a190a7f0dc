"""Forecasts made as the rows arrive, set against the returns that followed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import clone

from sigmahat._data.columns import only
from sigmahat._support.caching import cached_property
from sigmahat._support.checks import has_gaps, within
from sigmahat._support.notes import Note, counted
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.matrix import Scatter
from sigmahat.portfolio.cash import is_riskless
from sigmahat.portfolio.universe import Snapshot, Universe
from sigmahat.scale.normal import MAD

# A year of days gives the ratio of risks to within about 7%.
_RECORD_ROWS = 250
_HOLD = 5
# While risk is steady, each forecast is a fit of its own, and all are much alike.
_STEADY_FITS = 4
# In standard deviations. The forecast has met a crash already; it should not also
# raise the ratio for a year.
_WILDEST = 4
# Weights are held for days, over which a wild or a calm forecast fades. So its
# logarithm goes this share of the way to the record's.
_REVERSION = 0.1


def walks(estimator: Any) -> bool:
    """Tell whether an estimator is for rows in time order, as `Forecast` is."""
    return hasattr(estimator, "walk")


def first_scored_row(n_rows: int) -> int:
    """Return the row from which forecasts are scored, for a decision after these.

    Those from under half the rows were worse than today's, and say little of it.
    """
    return n_rows - min(_RECORD_ROWS, n_rows // 2) // _HOLD * _HOLD


class Walker:
    """An estimator that takes in a table piece by piece.

    Attributes
    ----------
    riskless : ndarray of bool, shape (p,)
    columns : ndarray of int
        The others, which are fitted.
    returns : ndarray of shape (n, p)
        The table, with the splits that have been met emptied.
    """

    def __init__(self, estimator: Any, X: FloatArray) -> None:
        self.model, self.returns, self.row = clone(estimator), X.copy(), 0
        self.riskless = is_riskless(X)
        self.columns = np.flatnonzero(~self.riskless)
        self._splits = np.empty((0, 2), np.intp)

    def advance(self, row: int) -> None:
        """Take in the rows before `row`."""
        if row > self.row and len(self.columns):
            rows = np.arange(self.row, row)
            with within(rows, self.columns):
                self.model.partial_fit(only(self.returns[rows], self.columns))
            found = self.model.splits_
            found = np.column_stack([rows[found[:, 0]], self.columns[found[:, 1]]])
            self.returns[tuple(found.T)] = np.nan
            self._splits = np.vstack([self._splits, found])
        self.row = row

    def snapshot(self, universe: Universe) -> Snapshot:
        """Return the forecast for a universe, as of the rows taken in."""
        if not len(universe.risky):
            return universe.snapshot(None)
        scatter = self.model.scatter_
        if len(universe.risky) < len(self.columns):
            scatter = scatter.marginal(np.searchsorted(self.columns, universe.risky))
        snapshot = universe.snapshot(scatter)
        notes = tuple(
            note.within(None, self.columns)
            for note in self.model.estimate_.notes
            if note.kind not in ("inactive", "prices")  # these have been said
        )
        return replace(snapshot, notes=snapshot.notes + notes)

    @property
    def split_notes(self) -> tuple[Note, ...]:
        """A note on all the splits so far, if there were any."""
        rows, columns = self._splits.T
        text = f"Took {counted(len(rows), 'split')} out of the fit, in {{cells}}."
        return (Note("errors", text, rows=rows, columns=columns),) if len(rows) else ()


class Record:
    """What was held in each row of a table, and the variance forecast for it.

    Both count only the holdings that have a return within the horizon.
    """

    def __init__(self, X: FloatArray, horizon: int) -> None:
        self._X, self._risky, self.horizon = X, ~is_riskless(X), horizon
        self._holdings: list[tuple[range, IntArray, FloatArray]] = []
        self._variances = np.full(len(X), np.nan)

    def hold(
        self, rows: range, assets: IntArray, weights: FloatArray, scatter: Scatter
    ) -> None:
        """Enter weights of these assets, chosen before the first of the rows."""
        weights = weights * self._risky[assets]
        self._holdings.append((rows, assets, weights))
        ahead = self._X[rows.start : rows.stop + self.horizon - 1, assets]
        if has_gaps(ahead):
            seen = _ahead(~np.isnan(ahead), self.horizon)[: len(rows)] > 0
            held = (seen * weights).T
            self._variances[rows] = np.einsum("jt,jt->t", held, scatter @ held)
        else:
            self._variances[rows] = weights @ (scatter @ weights)

    def gains(self, X: FloatArray) -> FloatArray:
        """Return each row's gain over the horizon, from returns `X` less errors.

        It is NaN where nothing was held, or the horizon runs past the table.
        """
        gains = np.full(len(X), np.nan)
        for rows, assets, weights in self._holdings:
            ahead = X[rows.start : rows.stop + self.horizon - 1, assets]
            earned = np.nan_to_num(ahead) @ weights
            gains[rows] = _ahead(earned, self.horizon)[: len(rows)]
        gains[max(len(X) + 1 - self.horizon, 0) :] = np.nan
        return gains

    @property
    def risks(self) -> FloatArray:
        """The standard deviation that was forecast for each of the `gains`."""
        variances = np.where(self._variances > 0, self._variances, np.nan)
        return np.sqrt(self.horizon * variances)


def _ahead(values: Any, horizon: int) -> FloatArray:
    """Return the sum of each row and those after it within the horizon."""
    padding = np.zeros((horizon - 1, *values.shape[1:]))
    padded = np.concatenate([values, padding])
    return sliding_window_view(padded, horizon, axis=0).sum(axis=-1)


def checked_risk(
    seeming: float, gains: FloatArray, risks: FloatArray, row: int, horizon: int
) -> float:
    """Return a `seeming` risk, corrected by the record that is known before `row`."""
    rows = np.arange(first_scored_row(row), row + 1 - horizon)
    rows = rows[~np.isnan(gains[rows] * risks[rows])]
    if not len(rows) or not seeming:
        return seeming
    usual = np.sqrt((risks[rows] ** 2).mean())
    past, now = (
        risk * (usual / risk) ** _REVERSION
        for risk in (risks[rows], seeming * horizon**0.5)
    )
    return float(now / horizon**0.5 * _understatement(gains[rows] / past, horizon))


def _understatement(known: FloatArray, horizon: int) -> float:
    """Return realised over forecast risk, from standardised outcomes.

    The logarithm of the ratio shrinks to 0 by the share of it that noise explains,
    as in James and Stein's estimator, so an honest forecast is left as it is.
    """
    if len(np.unique(known)) < 2:
        return 1.0
    sizes = np.abs(known - np.clip(known, -_WILDEST, _WILDEST).mean())
    squares = np.minimum(sizes, _WILDEST * max(1, np.median(sizes) / MAD)) ** 2
    mean = squares.mean()
    noise = max(squares.var() / mean**2, 2) * horizon / len(squares)
    excess = np.log(mean)
    return float(np.exp((excess - noise / excess) / 2)) if excess**2 > noise else 1.0


@dataclass(frozen=True, eq=False)
class WalkForward:
    """The weekly forecasts of the last year, made again when first asked for a risk.

    The returns are `steady` if they have shown no sign that risk changes.
    """

    estimator: Any
    returns: FloatArray
    without_errors: FloatArray
    assets: IntArray
    steady: bool

    def risk(self, optimise: Callable[[Snapshot], FloatArray], seeming: float) -> float:
        """Scale a `seeming` risk by how far past optimal weights exceeded theirs."""
        horizon, n = self.estimator.horizon, len(self.returns)
        record = Record(self.returns, horizon)
        for start, snapshot in self._snapshots.items():
            rows = range(start, start + self._hold)
            record.hold(rows, snapshot.assets, optimise(snapshot), snapshot.scatter)
        gains = record.gains(self.without_errors)
        return checked_risk(seeming, gains, record.risks, n, horizon)

    @property
    def _hold(self) -> int:
        scored = len(self.returns) - first_scored_row(len(self.returns))
        return max(_HOLD, scored // _STEADY_FITS) if self.steady else _HOLD

    @cached_property
    def _snapshots(self) -> dict[int, Snapshot]:
        walker, n = Walker(self.estimator, self.returns), len(self.returns)
        snapshots, hold = {}, self._hold
        for start in reversed(range(n - hold, first_scored_row(n) - 1, -hold)):
            walker.advance(start)
            universe = Universe.of(walker.returns[:start], None, walker.riskless)
            universe = universe.among(self.assets)
            if len(universe.risky):
                snapshots[start] = walker.snapshot(universe)
        return snapshots
