"""Columns of whole numbers or of two values, and rounding to them."""

from dataclasses import dataclass, replace
from typing import Self

import narwhals.stable.v2 as nw
import numpy as np

from sigmahat._support.stored import stored
from sigmahat._support.types import BoolArray, FloatArray, IntArray, TableLike
from sigmahat.matrix.gaps import by_blocks

_FIRST_ROWS = 100  # which rule out nearly every column of measurements


@stored("column_kinds", whole="p", pairs="sides p")
@dataclass(frozen=True, eq=False)
class Kinds:
    """Which columns hold only `whole` numbers, and the two values of a yes/no column.

    `pairs` has shape (2, p), and is NaN for the other columns.
    """

    whole: BoolArray
    pairs: FloatArray

    @classmethod
    def of(cls, X: FloatArray, ends: FloatArray) -> Self:
        """Find the kinds of the columns, given their least and greatest values."""
        kinds = _kinds(X[:_FIRST_ROWS], ends)
        if len(at := np.flatnonzero(kinds.any(axis=0))):
            found = by_blocks(lambda rows: _kinds(X[rows, at], ends[:, at]), X)
            kinds[:, at] = np.all(found, axis=0)
        return cls(kinds[0], np.where(kinds[1], ends, np.nan))

    @classmethod
    def none(cls, p: int) -> Self:
        return cls(np.zeros(p, bool), np.full((2, p), np.nan))

    def or_typed(self, X: TableLike) -> Self:
        """Add the columns of X whose type holds only whole numbers."""
        typed: bool | list[bool] = isinstance(X, np.ndarray) and X.dtype.kind in "biu"
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            typed = [t.is_integer() or t == nw.Boolean for t in frame.schema.dtypes()]
        return replace(self, whole=self.whole | typed)

    def rounded(self, values: FloatArray, columns: IntArray) -> FloatArray:
        """Return the nearest values that these columns can hold."""
        if not self.whole.any() and np.isnan(self.pairs).all():
            return values
        low, high = self.pairs[:, columns]
        values = np.where(self.whole[columns], values.round() + 0.0, values)
        nearer = np.where(2 * values > low + high, high, low)
        return np.where(np.isnan(low), values, nearer)


def _kinds(X: FloatArray, ends: FloatArray) -> BoolArray:
    """Tell which columns hold only whole numbers, and which only their two `ends`."""
    tests = X.round() == X, (ends[0] == X) | (ends[1] == X)
    return np.array([(np.isnan(X) | passed).all(axis=0) for passed in tests])
