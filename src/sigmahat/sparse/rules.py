"""What a threshold does to an entry that survives it."""

from dataclasses import dataclass

import numpy as np

from sigmahat._types import FloatArray


@dataclass(frozen=True)
class Rule:
    """The share of an entry that is kept, as a function of x = threshold / |entry|.

    On each piece ``(end, a, b)`` the share is ``a - b * x**power``, from the end
    of the piece before. The last piece ends at x = 1, where the entry dies.
    """

    pieces: tuple[tuple[float, float, float], ...]
    power: int = 1

    def share(self, x: FloatArray) -> FloatArray:
        """Return the share kept, for 0 <= x <= 1."""
        *earlier, (_, a, b) = self.pieces
        powers = x**self.power
        share = a - b * powers
        for end, a, b in reversed(earlier):
            share = np.where(x <= end, a - b * powers, share)
        return share


_SCAD = 3.7  # Fan and Li's choice

RULES = {
    "soft": Rule(((1, 1, 1),)),
    "hard": Rule(((1, 1, 0),)),
    "scad": Rule(
        (
            (1 / _SCAD, 1, 0),
            (1 / 2, (_SCAD - 1) / (_SCAD - 2), _SCAD / (_SCAD - 2)),
            (1, 1, 1),
        )
    ),
    "adaptive-lasso": Rule(((1, 1, 1),), power=2),
}
