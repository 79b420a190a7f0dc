"""From a table's own units to those in which its rows are judged, and back."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigmahat._kernels.jit import plain
from sigmahat._kernels.margins import standardise
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.outliers.margins import quantiles

# What a gross cell leads us to expect of another must stay finite.
_MOST_LOG = 200.0


@stored("shifted_log", columns="k", centres="k", rates="k", floors="k")
@dataclass(frozen=True, eq=False)
class ShiftedLog:
    """``centre + log1p(rate * (x - centre)) / rate`` for x in each of `columns`.

    Near its centre a column keeps its units. The logarithm would end where its
    argument reaches -1, so below `floors` it continues along its tangent.
    """

    columns: IntArray
    centres: FloatArray
    rates: FloatArray
    floors: FloatArray

    @classmethod
    def of(cls, X: FloatArray, columns: IntArray) -> Self:
        """Put these columns' 5% and 95% points equally far from their medians."""
        low, centres, high = quantiles(X[:, columns], [0.05, 0.5, 0.95])
        short, long = np.sort([centres - low, high - centres], axis=0)
        # Two standard errors of the ratio of a normal column's arms.
        bent = (short > 0) & (long > short * (1 + 4 / len(X) ** 0.5))
        floors = np.maximum(short[bent] / long[bent], 0.005) - 1
        rates = floors / np.copysign(short, 2 * centres - low - high)[bent]
        return cls(columns[bent], centres[bent], rates, floors)

    def __call__(self, X: FloatArray) -> FloatArray:
        steps, logged = self._steps(X), X.copy()
        curved = np.maximum(steps, self.floors)
        logs = np.log1p(curved) + (steps - curved) / (1 + self.floors)
        logged[:, self.columns] = self.centres + logs / self.rates
        return logged

    def inverse(self, logged: FloatArray) -> FloatArray:
        logs, X = self._steps(logged), logged.copy()
        curved = np.maximum(logs, np.log1p(self.floors))
        steps = np.expm1(curved.clip(max=_MOST_LOG))
        steps += (logs - curved) * (1 + self.floors)
        X[:, self.columns] = self.centres + steps / self.rates
        return X

    def log_slopes(self, X: FloatArray) -> FloatArray:
        """Return each column's sum over the rows of the log of the slope."""
        return -np.nansum(np.log1p(np.maximum(self._steps(X), self.floors)), axis=0)

    def _steps(self, X: FloatArray) -> FloatArray:
        return self.rates * (X[:, self.columns] - self.centres)


@stored("indicator", shift="p")
@dataclass(frozen=True, eq=False)
class Indicator:
    """Rows that hold `value` in `column` are expected to lie `shift` further on."""

    column: int
    value: float
    shift: FloatArray


@stored("transform", centres="p", scales="p", indicator="p")
@dataclass(frozen=True, eq=False)
class Transform:
    """Any logarithms, then robust units, less what a yes/no column accounts for."""

    centres: FloatArray
    scales: FloatArray
    log: ShiftedLog | None = None
    indicator: Indicator | None = None

    def __call__(self, X: FloatArray) -> FloatArray:
        values, Z = plain(self.log(X) if self.log else X), np.empty(X.shape)
        standardise(values, plain(self.centres), plain(self.scales), Z)
        return Z - self._shifts(X) if self.indicator else Z

    def inverse(self, Z: FloatArray, X: FloatArray) -> FloatArray:
        """Return in the table's units what was expected, as Z, of the rows X."""
        values = (Z + self._shifts(X)) * self.scales + self.centres
        return self.log.inverse(values) if self.log else values

    def _shifts(self, X: FloatArray) -> FloatArray | float:
        if self.indicator is None:
            return 0.0
        holds = X[:, self.indicator.column] == self.indicator.value
        return np.outer(holds, self.indicator.shift)
