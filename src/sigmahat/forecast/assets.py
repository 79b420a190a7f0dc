"""Each asset on its own: its mean, its variance, and how well these are known."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from sigmahat._kernels.arrivals import LONGEST_HOLIDAY, N_FIRST, Quotes, standardize
from sigmahat._kernels.jit import plain
from sigmahat._support.stored import stored
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.forecast.variances import Variances
from sigmahat.matrix import Scatter

_LEAST_RETURNS = 20
_SHOCK = 2.0  # times the usual squares, which chance alone seldom gives for long
_MATURE = 120  # returns, from which an asset is judged by itself alone
# The variance of the logarithm of a variance from n fat-tailed returns is this over n,
# and it grows by the second figure with each row of silence.
_LOG_ERROR, _LOG_DRIFT = 8.0, 0.02
_LEAST_LOG_SPREAD = 0.25  # the variance of log variances, even among like assets


@stored(
    "forecast_assets",
    means="p",
    first="p first",
    extremes="p ends",
    jumps="p ends",
    previous="p",
    idle="p",
    signed="p",
    variances="p",
    n_splits="one",
)
@dataclass(frozen=True, eq=False)
class Assets:
    """What `_kernels.arrivals` knows of p columns. The kernel writes into the arrays.

    Attributes
    ----------
    means, previous : ndarray of shape (p,)
        The running mean, and the last value.
    first : ndarray of shape (p, 10)
        The first values, from which the scale starts.
    extremes : ndarray of shape (p, 2)
        The least and the greatest value.
    jumps : ndarray of shape (p, 2)
        The last large move, as a logarithm, and the count of returns before it.
    idle : ndarray of int, shape (p,)
        The rows since the last return.
    signed : ndarray of bool, shape (p,)
        Whether a negative fraction has shown that the column may hold returns.
    variances : Variances
    n_splits : ndarray of shape (1,)
        The number of splits so far, each counted by its chance.
    """

    means: FloatArray
    first: FloatArray
    extremes: FloatArray
    jumps: FloatArray
    previous: FloatArray
    idle: IntArray
    signed: BoolArray
    variances: Variances
    n_splits: FloatArray = field(default_factory=lambda: np.zeros(1))

    @classmethod
    def start(cls, p: int) -> Self:
        return cls(
            np.zeros(p),
            np.zeros((p, N_FIRST)),
            np.tile([np.inf, -np.inf], (p, 1)),
            np.zeros((p, 2)),
            np.full(p, np.nan),
            np.zeros(p, np.intp),
            np.zeros(p, bool),
            Variances.start(p),
        )

    def joined(self, other: Self) -> Self:
        """Return the state with the other's columns after its own."""
        pairs = zip(self._quotes, other._quotes, strict=True)
        parts: list[Any] = [np.concatenate(pair) for pair in pairs]
        parts += [self.variances.joined(other.variances), self.n_splits]
        return type(self)(*parts)

    @property
    def _quotes(self) -> Quotes:
        return (
            self.means,
            self.first,
            self.extremes,
            self.jumps,
            self.previous,
            self.idle,
            self.signed,
        )

    @property
    def counts(self) -> FloatArray:
        return self.variances.counts

    def standardize(
        self, X: FloatArray, splits: BoolArray
    ) -> tuple[FloatArray, FloatArray]:
        """Take in rows and mark their `splits`; return the kernel's other arrays."""
        Z, weights = np.empty(X.shape), np.empty(len(X))
        known = self._quotes, self.variances.state, self.n_splits
        standardize(plain(X), *known, Z, weights, splits)
        return Z, weights

    def quoted_lately(self) -> BoolArray:
        return self.idle <= LONGEST_HOLIDAY

    def active(self) -> BoolArray:
        """Tell which are still quoted, and have enough returns for such a table."""
        least = max(2, min(_LEAST_RETURNS, self.counts.max() / 2))
        return (self.counts >= least) & self.quoted_lately()

    def in_shock(self) -> bool:
        """Tell whether the last few rows moved far more than the columns usually do."""
        return bool(self.variances.panel[0] > _SHOCK)

    def within_ranges(self, scatter: Scatter, n_rows: int) -> Scatter:
        """Scale down any variance that no counts or dummies in such a range have.

        The most is that of the rows split evenly between the two ends. Returns are
        spared: in a crash, the next may well be wilder than any so far.
        """
        if self.signed.all():
            return scatter
        widths = self.extremes[:, 1] - self.extremes[:, 0]
        shares = widths**2 / (4 - 4 / max(n_rows, 2)) / scatter.diagonal()
        known = (self._log_errors() == 0) & (self.counts > 1)
        over = (shares < 1) & known & ~self.signed
        return (
            scatter.scaled(np.sqrt(np.where(over, shares, 1)))
            if over.any()
            else scatter
        )

    def cautious(self, variances: FloatArray) -> FloatArray:
        """Raise the variances of young and stale assets, by how little is known.

        The logarithm goes to one deviation above its posterior mean, with the peers
        for a prior. Columns in unlike units make that prior vague, so it hardly pulls.
        """
        errors, known = self._log_errors(), variances > 0
        if not errors.any():
            return variances
        if not known.any():
            return np.ones(len(variances))
        logs = np.log(variances, where=known, out=np.zeros(len(variances)))
        peers = logs[known & (self.counts >= self.counts[known].max() / 2)]
        spread = max(peers.var(), _LEAST_LOG_SPREAD)
        doubt = np.where(known, errors / (errors + spread), 1.0)
        logs += doubt * (np.median(peers) - logs)
        raised = np.exp(logs + np.sqrt(doubt * min(spread, 1.0)))
        return np.where(doubt > 0, np.maximum(variances, raised), variances)

    def _log_errors(self) -> FloatArray:
        """Return by how much each log variance is less certain than a mature one."""
        mature = min(_MATURE, max(self.counts.max() / 2, 2))
        youth = np.maximum(1 / np.maximum(self.counts, 1) - 1 / mature, 0)
        return _LOG_ERROR * youth + _LOG_DRIFT * np.maximum(
            self.idle - LONGEST_HOLIDAY, 0
        )


def find_splits(X: FloatArray) -> BoolArray:
    """Tell which returns a forecast takes for splits, each from earlier rows alone."""
    splits = np.zeros(X.shape, bool)
    Assets.start(X.shape[1]).standardize(X, splits)
    return splits
