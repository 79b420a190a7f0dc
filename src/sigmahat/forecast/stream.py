"""All that a forecast remembers of the rows so far, and how it takes in more."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from sigmahat._kernels.arrivals import N_FIRST
from sigmahat._kernels.experts import SLOW
from sigmahat._support.notes import Note
from sigmahat._support.parallel import beside
from sigmahat._support.stored import stored
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.forecast.assets import Assets
from sigmahat.forecast.basis import with_lags, with_links
from sigmahat.forecast.correlations import Correlations
from sigmahat.forecast.steady import Steady, widened
from sigmahat.forecast.window import (
    BLOCK,
    BLOCKS_PER_LINKS,
    Block,
    Window,
    rows_per_basis,
)
from sigmahat.matrix import Estimate

_LEAST_ROWS_FOR_SAFEST = 130  # before which that portfolio is mostly noise
_FOR_EVER = 10**6  # rows
# With fewer columns, most of a block's time is Python's, which threads cannot share.
_LEAST_THREADED, _SECONDS_PER_CELL = 64, 3e-7

_INACTIVE = (
    "Cannot forecast {columns}: too few returns, or none lately. Each has the "
    "correlations of a typical asset, and a variance raised towards its peers'."
)
_LAG = "The previous row predicts {columns}, as when markets close at different times. "
_LAG_ADVICE = (
    "One row's covariance then misstates the risk of longer spans: set a horizon.",
    "The horizon allows for it.",
)


@stored(
    "forecast_stream",
    assets="p",
    correlations="p",
    steady="p",
    standardized="rows p",
    quoted="rows p",
    weights="rows",
)
@dataclass(eq=False)
class Stream:
    """The online model. Its size, and its cost for each row, are bounded.

    Attributes
    ----------
    assets : Assets
    correlations : Correlations
    steady : Steady
    standardized, quoted, weights : ndarray
        The window, and then room for the current block: the rows over their forecast
        deviations, the cells that were not filled, and each row's weight.
    n_rows : int
    """

    assets: Assets
    correlations: Correlations
    steady: Steady
    standardized: FloatArray
    quoted: BoolArray
    weights: FloatArray
    n_rows: int = 0

    @classmethod
    def start(cls, p: int, may_be_steady: bool = True) -> Self:
        block = np.zeros((BLOCK, p)), np.zeros((BLOCK, p), bool), np.zeros(BLOCK)
        steady = Steady([] if may_be_steady else None)
        return cls(Assets.start(p), Correlations.start(p), steady, *block)

    def feed(self, X: FloatArray) -> BoolArray:
        """Take in the rows, and tell which of their cells were splits.

        The bases depend on nothing that is learnt along them, so they can be drafted
        on a thread of their own, which does about half of the work.
        """
        splits, correlations = np.zeros(X.shape, bool), self.correlations
        window = Window(
            self.standardized, self.quoted, self.weights, correlations.basis
        )
        blocks, ahead = self._blocks(X, splits), 4 * BLOCKS_PER_LINKS
        seconds = (
            _SECONDS_PER_CELL * X[2 * BLOCK :].size * (X.shape[1] >= _LEAST_THREADED)
        )
        for it in beside(window.take, blocks, ahead, seconds):
            correlations.track(*it.tracked)
            if it.basis is not None:
                basis = with_links(it.basis, it.rows, correlations.basis)
                correlations.rebase(basis, it.deviations)
        if window.rows and correlations.basis:  # only a forecast reads the lags
            correlations.basis = with_lags(correlations.basis, window.rows)
        self.standardized, self.quoted = window.standardized, window.quoted
        self.weights = window.weights
        self.steady.feed(X, splits)
        return splits

    def widen(self, count: int) -> None:
        """Add columns, as if they had been there, empty, from the start."""
        new, correlations = self.start(count), self.correlations
        self.assets = self.assets.joined(new.assets)
        correlations.specific = correlations.specific.joined(new.correlations.specific)
        self.steady.widen(count)
        self.standardized = widened(self.standardized, count, np.nan)
        self.quoted = widened(self.quoted, count, False)

    def forecast(self, horizon: int) -> Estimate:
        """Return the law of a row, on average over the next `horizon` rows."""
        assets, basis = self.assets, self.correlations.basis
        late = np.empty(0, np.intp) if basis is None else basis.members[basis.late]
        location, counts = assets.means.copy(), assets.counts.astype(np.intp)
        calm = self.steady.chunks and not assets.in_shock()
        steady = self.steady.estimate() if calm else None
        if steady is None or (horizon > 1 and len(late)):
            # Auto knows no lags. If risk is steady, all news is noise, and so fades.
            fading = horizon if steady is None else _FOR_EVER
            deviations = self._deviations(fading)
            scatter = self.correlations.covariance(deviations, horizon, fading)
            notes: tuple[Note, ...] = ()
        else:
            known, variances = steady.counts > 0, steady.scatter.diagonal()
            wanted = np.where(known, variances, assets.variances.levels[:, SLOW])
            scatter = steady.scatter.scaled(
                np.sqrt(assets.cautious(wanted) / variances)
            )
            location, notes = np.where(known, steady.location, location), steady.notes
        scatter, active = assets.within_ranges(scatter, self.n_rows), assets.active()
        if not active.all():
            notes += (Note("inactive", _INACTIVE, columns=np.flatnonzero(~active)),)
        if len(late):
            notes += (Note("lag", _LAG + _LAG_ADVICE[horizon > 1], columns=late),)
        return Estimate(location, scatter, counts, notes, {"active": active})

    def _deviations(self, horizon: int) -> FloatArray:
        return np.sqrt(self.assets.cautious(self.assets.variances.ahead(horizon)))

    def _blocks(self, X: FloatArray, splits: BoolArray) -> Iterator[Block]:
        """Standardise the rows, up to the end of one block at a time."""
        assets, done = self.assets, 0
        while done < len(X):
            start, rows = self.n_rows, slice(done, done + BLOCK - self.n_rows % BLOCK)
            Z, weights = assets.standardize(X[rows], splits[rows])
            done, self.n_rows = done + len(Z), start + len(Z)
            members = np.flatnonzero((assets.counts > N_FIRST) & assets.quoted_lately())
            if not len(members) or self.n_rows % rows_per_basis(len(members)):
                yield Block(start, Z, weights, None, None)
            elif self.n_rows < _LEAST_ROWS_FOR_SAFEST:
                yield Block(start, Z, weights, members, None)
            else:
                yield Block(start, Z, weights, members, self._deviations(1))
