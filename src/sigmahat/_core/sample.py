"""What an estimator is fitted to: rows, their weights, and their side data."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sigmahat._support.caching import cached_property
from sigmahat._support.types import BoolArray, FloatArray, Index, IntArray
from sigmahat.matrix.moments import effective_counts, effective_size

_PER_ROW = ("values", "weights", "factors", "groups", "positions")


@dataclass(frozen=True, eq=False)
class Sample:
    """A checked table, with everything that must follow its rows into a fold.

    Attributes
    ----------
    values : ndarray of shape (n, p)
        Float64, with NaN for an empty cell. It may be the caller's: do not write to it.
    weights : ndarray of shape (n,), or None
        Positive and relative. None means that they are equal.
    factors : ndarray of shape (n, k), or None
        Observed factors, with NaN where a row has none.
    groups : ndarray of int, shape (n,), or None
        The known population of each row, as a position in `group_labels`.
    factor_names, group_labels : tuple
        As the user gave them. Factors may have no names.
    positions : ndarray of int, shape (n,), or None
        Where each row is in the user's table. None means that this is all of it.

    Examples
    --------
    >>> sample = Sample(np.eye(3), weights=np.array([2.0, 1.0, 1.0]))
    >>> round(sample.n_effective, 2), sample.rows(np.array([1, 2])).n_effective
    (2.67, 2.0)
    """

    values: FloatArray
    weights: FloatArray | None = None
    factors: FloatArray | None = None
    groups: IntArray | None = None
    factor_names: tuple[Any, ...] = ()
    group_labels: tuple[Any, ...] = ()
    positions: IntArray | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_effective(self) -> float:
        """Kish's effective number of rows, ``sum(w)² / sum(w²)``."""
        if self.weights is None:
            return float(len(self))
        return effective_size(self.weights)

    @cached_property
    def counts(self) -> FloatArray:
        """The effective number of rows in which each column has a value."""
        return effective_counts(self.values, self.weights)

    @property
    def row_weights(self) -> FloatArray:
        """The weights, which are ones if there are none."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def total_weight(self) -> float:
        """The sum of the weights, which is the number of rows if there are none."""
        return float(len(self) if self.weights is None else self.weights.sum())

    def mean(self, per_row: FloatArray) -> Any:
        """Return the weighted mean of something that has one entry for each row."""
        return np.average(per_row, axis=0, weights=self.weights)

    def rows(self, rows: Index | BoolArray) -> Self:
        """Return the sample of these rows."""
        parts = {name: getattr(self, name) for name in _PER_ROW}
        if self.positions is None:
            parts["positions"] = np.arange(len(self))
        return replace(self, **{k: v[rows] for k, v in parts.items() if v is not None})

    def columns(self, columns: IntArray) -> Self:
        """Return the sample of these columns, which are in order."""
        if len(columns) == self.values.shape[1]:
            return self
        return self.with_values(np.take(self.values, columns, axis=1))

    def with_values(self, values: FloatArray) -> Self:
        """Return other values for the same rows, such as their residuals."""
        return self if values is self.values else replace(self, values=values)


def as_sample(data: Sample | FloatArray) -> Sample:
    """Return a sample as it is, and an array as a sample of equal weights."""
    return data if isinstance(data, Sample) else Sample(data)
