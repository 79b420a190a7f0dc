"""Each column on a common scale, through arcsinh where its tail is long."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.estimators.incomplete.algorithm import column_moments
from sigmahat.matrix.gaps import by_blocks

# So many quantiles show a column's shape.
_N_QUANTILES = 100
# A transform must raise a column's normal log-likelihood by this much a row. Less
# is within the noise of a small table, and too little to matter in a large one.
_LEAST_GAIN = 0.1
# A constant column's scale, as a share of its value: any real change is then far out.
_CONSTANT_SCALE = 1e-9
# With a fifth of its values equal, a column's likelihood says nothing of its tails.
_MOST_TIED = _N_QUANTILES // 5
# The noise given to rounded values, in steps. The whole rounding error, 0.29, would
# blur exact relations, such as that among the yes/no columns of one category.
_JITTER = 0.03


@stored(
    "arcsinh_scaling", centres="p", scales="p", bent="b < p", origins="b", widths="b"
)
@dataclass(frozen=True, eq=False)
class Scaling:
    """The map from a table to columns of mean 0 and variance 1.

    The `bent` columns first become ``arcsinh((x - origins) / widths)``, which is
    linear near the origin and logarithmic beyond, and is defined for any new value.
    """

    centres: FloatArray
    scales: FloatArray
    bent: IntArray
    origins: FloatArray
    widths: FloatArray

    @classmethod
    def of(cls, X: FloatArray) -> Self:
        """Standardise X, with no transform."""
        return cls(*_moments(X), np.empty(0, np.intp), np.empty(0), np.empty(0))

    def bending(self, X: FloatArray) -> Self:
        """Add transforms to the plain scaling of X, for the columns that gain by it."""
        bent, origins, widths = _best_bends(X)
        if not len(bent):
            return self
        new = type(self)(self.centres.copy(), self.scales.copy(), bent, origins, widths)
        parts = by_blocks(lambda rows: np.arcsinh(new._arguments(X[rows])), X)
        new.centres[bent], new.scales[bent] = _moments(np.concatenate(parts))
        return new

    def __call__(self, X: FloatArray) -> FloatArray:
        return ((self._bent(X) - self.centres) / self.scales).clip(-1e50, 1e50)

    def _bent(self, X: FloatArray) -> FloatArray:
        if len(self.bent):
            X = X.copy()
            X[:, self.bent] = np.arcsinh(self._arguments(X))
        return X

    def undo(self, cells: FloatArray, columns: IntArray) -> FloatArray:
        """Return in the table's units cells whose last axis runs with `columns`."""
        values = cells * self.scales[columns] + self.centres[columns]
        at = np.flatnonzero(np.isin(columns, self.bent))
        which = np.searchsorted(self.bent, columns[at])
        unbent = np.sinh(values[..., at].clip(-200, 200))
        values[..., at] = unbent * self.widths[which] + self.origins[which]
        return values

    def inverse(self, Z: FloatArray, X: FloatArray) -> FloatArray:
        """Return in the table's units what was expected, as Z, of the rows X."""
        return self.undo(Z, np.arange(X.shape[1]))

    def log_slopes(self, X: FloatArray) -> FloatArray:
        """Return each row's log Jacobian, less that of a row at the origins."""
        return -np.nansum(np.log(np.hypot(1, self._arguments(X))), axis=1)

    def log_units(self) -> FloatArray:
        """Return minus the log of each column's slope at its origin."""
        logs = np.log(self.scales)
        logs[self.bent] += np.log(self.widths)
        return logs

    def _arguments(self, X: FloatArray) -> FloatArray:
        return (X[:, self.bent] - self.origins) / self.widths


def rounding_variances(Z: FloatArray) -> FloatArray:
    """Return the least variance to allow in each standardised column.

    Without it, a component that sits on tied values has an unbounded likelihood.
    A column that does not vary in these rows gets the variance of the whole table.
    """
    steps = np.diff(np.sort(Z, axis=0), axis=0)
    least = np.where(steps > 0, steps, np.inf).min(axis=0, initial=np.inf)
    return np.minimum(_JITTER * least, 1) ** 2


def _moments(X: FloatArray) -> tuple[FloatArray, FloatArray]:
    centres, variances = column_moments(X, np.ones(len(X)))
    tiny = _CONSTANT_SCALE * np.where(centres == 0, 1, np.abs(centres))
    return centres, np.where(variances > 0, np.sqrt(variances), tiny)


def _best_bends(X: FloatArray) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return the columns to transform, their origins and their widths.

    The candidates suit two long tails, or one on either side.
    """
    X = X[:: max(1, len(X) // (20 * _N_QUANTILES))]
    counts = np.count_nonzero(~np.isnan(X), axis=0)
    ranks = np.outer(np.arange(_N_QUANTILES) + 0.5, counts / _N_QUANTILES)
    values = np.take_along_axis(np.sort(X, axis=0), ranks.astype(np.intp), axis=0)
    columns = np.flatnonzero((values[_MOST_TIED:] > values[:-_MOST_TIED]).all(axis=0))
    values = values[:, columns]
    low, lower, middle, upper, high = values[[0, 25, 50, -26, -1]]
    origins = np.array([middle, low, low, high, high])
    below, above = middle - low, high - middle
    widths = np.array([upper - lower, below, below / 4, above, above / 4])
    arguments = (values[:, None] - origins) / widths
    gains = np.log(arguments.std(axis=0) / np.arcsinh(arguments).std(axis=0))
    gains -= np.log(np.hypot(1, arguments)).mean(axis=0)
    worth = np.flatnonzero(gains.max(axis=0) > _LEAST_GAIN)
    best = gains.argmax(axis=0)[worth]
    return columns[worth], origins[best, worth], widths[best, worth]
