"""The last standardised rows, from which a basis is found again as each block ends."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sigmahat._kernels.directions import fill
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.forecast.basis import Basis, Rows, draft_basis

# The basis is found again after each block of rows, and its links, which cost far
# more, after every few blocks. Blocks are counted from the first row, so the way in
# which the rows arrive changes nothing.
BLOCK, LENGTH, BLOCKS_PER_LINKS = 10, 1000, 6
_MANY_MEMBERS = 1000  # past which both are found half as often
_SPARE_ROWS = 20 * BLOCK  # for the window to move into, so that it is seldom copied
# A row's weight by its age, oldest first: half for the last months, half for years.
_DECAYS = 0.5 ** (np.arange(LENGTH)[::-1, None] / np.array([100, 800]))
_AGEING = (_DECAYS / _DECAYS.sum(axis=0)).mean(axis=1)


class Block(NamedTuple):
    """The standardised rows of a block, or of part of one, from row `start` on.

    If a basis is due after them it has `members`, and perhaps their `deviations`.
    """

    start: int
    Z: FloatArray
    weights: FloatArray
    members: IntArray | None
    deviations: FloatArray | None


class Filled(NamedTuple):
    """The arguments of `Correlations.track`, and any basis that follows those rows.

    That comes with its window's `rows` only if its links are to be found again.
    """

    tracked: tuple[FloatArray, BoolArray, FloatArray]
    basis: Basis | None = None
    rows: Rows | None = None
    deviations: FloatArray | None = None


def rows_per_basis(n_members: int) -> int:
    return BLOCK * (2 if n_members > _MANY_MEMBERS else 1)


@dataclass(eq=False)
class Window:
    """The arrays of a `Stream` being fed, and the newest basis with its rows."""

    standardized: FloatArray
    quoted: BoolArray
    weights: FloatArray
    basis: Basis | None
    rows: Rows | None = None
    _rest: list[NDArray[Any]] = field(default_factory=list)

    def take(self, block: Block) -> Filled:
        """Fill the block's gaps and add it; then draft a basis, if one is due."""
        Z, quoted, end = block.Z, ~np.isnan(block.Z), block.start + len(block.Z)
        unseen = fill(Z, self.basis.directions) if self.basis else np.empty((0, 0))
        first = len(self.weights) - BLOCK + block.start % BLOCK
        slots = slice(first, first + len(Z))
        self.standardized[slots], self.quoted[slots] = Z, quoted
        self.weights[slots] = block.weights
        weights = _AGEING[-len(self.weights) :] * self.weights
        filled, members, previous = (
            Filled((Z, quoted, unseen)),
            block.members,
            self.basis,
        )
        if members is not None and weights.any():
            window = self.standardized, self.quoted, weights / weights.sum()
            self.basis, self.rows = draft_basis(*window, members, previous)
            due = end % (rows_per_basis(len(members)) * BLOCKS_PER_LINKS) == 0
            rows = self.rows if due or not (previous and previous.is_wide) else None
            filled = Filled(filled.tracked, self.basis, rows, block.deviations)
        if end % BLOCK == 0:
            self._move_on()
        return filled

    def _move_on(self) -> None:
        """Make room for a block. `_rest` is the arrays, and then their spare rows."""
        size = len(self.weights)
        if not self._rest or len(self._rest[0]) == size:
            spare = min(size, _SPARE_ROWS)
            self._rest = [
                np.concatenate([it, np.zeros((spare, *it.shape[1:]), it.dtype)])
                for it in (self.standardized, self.quoted, self.weights)
            ]
        if size == LENGTH:
            self._rest = [it[BLOCK:] for it in self._rest]
        size = min(size + BLOCK, LENGTH)
        self.standardized, self.quoted, self.weights = (it[:size] for it in self._rest)
