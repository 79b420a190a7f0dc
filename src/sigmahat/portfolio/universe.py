"""Which assets can be held at a date, and their covariance as an optimiser sees it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sigmahat._data.returns import without_stale
from sigmahat._support.notes import Note
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.exceptions import EmptyCellsError
from sigmahat.matrix import Diagonal, Scatter
from sigmahat.portfolio.cash import WithCash, is_constant, is_riskless

# A month of days. With fewer returns, correlations are noise that passes for a hedge.
_LEAST_RETURNS = 21
# An asset has left when it misses a week of rows, and three of its own usual steps.
_RECENT_ROWS, _RECENT_STEPS = 5, 3
# The returns that the peers' variance is worth. A variance from 20 fat-tailed returns
# errs about as much as stocks differ from one another.
_PEERS_WORTH = 20


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The covariance and means of some `assets`, among a table's `n_columns`."""

    assets: IntArray
    n_columns: int
    scatter: Scatter
    means: FloatArray | None = None
    notes: tuple[Note, ...] = ()

    @property
    def is_cash(self) -> BoolArray:
        if isinstance(self.scatter, WithCash):
            return self.scatter.cash.varying
        return np.zeros(len(self.assets), bool)

    def spread(self, values: FloatArray, fill: float = 0.0) -> FloatArray:
        """Return one value for each column, from one for each asset."""
        whole = np.full(self.n_columns, fill)
        whole[self.assets] = values
        return whole


@dataclass(frozen=True, eq=False)
class Universe:
    """The returns so far, less stale zeros, and the columns that can be held next."""

    returns: FloatArray
    counts: IntArray
    risky: IntArray
    cash: IntArray
    notes: tuple[Note, ...]

    @classmethod
    def of(
        cls,
        X: FloatArray,
        min_periods: int | None = None,
        riskless: BoolArray | None = None,
    ) -> Self:
        """Apply the one rule: an asset needs enough returns, and a recent one.

        A part of a table cannot tell cash from padding, so the whole table must say
        which columns are `riskless`.
        """
        riskless = is_riskless(X) if riskless is None else riskless
        X, stale = without_stale(X)
        seen = ~np.isnan(X)
        counts = seen.sum(axis=0)
        least = min_periods or max(2, min(_LEAST_RETURNS, counts.max() // 2))
        idle = seen[::-1].argmax(axis=0)
        step = (len(X) - idle - seen.argmax(axis=0)) / np.maximum(counts, 1)
        young = (counts < least) | (is_constant(X) & ~riskless)
        gone = ~young & (idle >= np.maximum(_RECENT_ROWS, _RECENT_STEPS * step))
        live = ~(young | gone)
        cases = [
            ("young", young, f"too young, with fewer than {least} returns that vary"),
            ("delisted", gone, "delisted or frozen, with no return in the last rows"),
        ]
        notes = [
            Note(kind, f"Gave no weight to {{columns}}: {why}.", columns=which)
            for kind, flags, why in cases
            if len(which := np.flatnonzero(flags))
        ]
        risky, cash = np.flatnonzero(live & ~riskless), np.flatnonzero(live & riskless)
        if len(cash):
            text = "Took {columns} for cash, with no risk: the return hardly varies."
            notes.append(Note("cash", text, columns=cash))
        return cls(X, counts, risky, cash, (*stale, *notes))

    def check(self) -> None:
        """Refuse a universe with nothing in it."""
        if not len(self.risky) + len(self.cash):
            raise EmptyCellsError(
                "No asset can be held after {rows}: none has enough returns and a "
                "recent one. Drop empty rows at the end, or supply more rows.",
                rows=[len(self.returns) - 1],
            )

    def among(self, columns: IntArray) -> Self:
        """Return the universe of those assets that are also in `columns`."""
        risky, cash = (np.intersect1d(x, columns) for x in (self.risky, self.cash))
        return replace(self, risky=risky, cash=cash)

    def snapshot(
        self, scatter: Scatter | None, means: FloatArray | None = None
    ) -> Snapshot:
        """Join the cash to the covariance of the risky assets, if there are any."""
        assets = np.concatenate([self.risky, self.cash])
        if means is None:
            means = self._means[self.risky]
        if scatter is None:
            scatter = Diagonal(np.empty(0))
        if len(self.cash):
            scatter = WithCash.after(scatter, len(self.cash))
            means = np.r_[means, self._means[self.cash]]
        return Snapshot(assets, len(self.counts), scatter, means, self.notes)

    @property
    def _means(self) -> FloatArray:
        sums = self.returns.sum(axis=0, where=~np.isnan(self.returns))
        return sums / self.counts.clip(1)

    def pulled_to_peers(self, scatter: Scatter) -> tuple[Scatter, tuple[Note, ...]]:
        """Raise the variances of the risky assets that are young.

        One that is below its peers' takes a geometric mean with theirs, as variances
        differ by multiples. Each then gets a margin, since the errors in its
        correlations pass for a hedge too.
        """
        counts, variances = self.counts[self.risky], scatter.diagonal()
        young = counts < counts.max() / 2
        if not young.any():
            return scatter, ()
        shortfall = np.maximum(np.median(variances[~young]) / variances, 1)
        doubt = young * _PEERS_WORTH / (_PEERS_WORTH + counts)
        growth = shortfall**doubt * (1 + doubt)
        text = "Pulled up the variance of {columns}, with few returns, towards peers'."
        note = Note("pulled", text, columns=self.risky[young])
        return scatter.scaled(np.sqrt(growth)), (note,)
