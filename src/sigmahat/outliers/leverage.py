"""Ridge leverages and leave-one-out distances, from one decomposition."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sigmahat._support.types import FloatArray
from sigmahat.matrix import Gram


@dataclass(frozen=True, eq=False)
class Leverages:
    """Rows Z in the eigenbasis of ``Z.T @ Z``, which serves every ridge at once.

    Attributes
    ----------
    values, vectors : ndarray of shapes (r,) and (p, r)
        The nonzero eigenpairs.
    scores : ndarray of shape (n, r)
    """

    values: FloatArray
    vectors: FloatArray
    scores: FloatArray

    @classmethod
    def of(cls, centred: FloatArray) -> Self:
        return cls(*Gram(centred).components())

    def fitted(self, ridge: Any) -> FloatArray:
        """Return ``z @ inv(Z.T @ Z + ridge I) @ z`` per row of Z, and per ridge."""
        return self.scores**2 @ (1 / np.add.outer(self.values, ridge))

    def new(self, centred: FloatArray, ridge: float) -> FloatArray:
        """Return the same for other rows, which may leave the span of Z."""
        scores = centred @ self.vectors
        inside = scores**2 @ (1 / (self.values + ridge))
        if len(self.values) == len(self.vectors):
            return inside
        outside = centred - scores @ self.vectors.T
        return inside + np.einsum("ij,ij->i", outside, outside) / ridge

    def hat(self, rows: Any, ridge: float) -> FloatArray:
        """Return the hat matrix on these rows of Z, or on each of several sets."""
        weighted = self.scores[rows] / np.sqrt(self.values + ridge)
        return weighted @ weighted.mT


def inflation(leverages: FloatArray, centring: float) -> FloatArray:
    """Return the factor by which leaving a row out stretches ``inv(A) @ z``.

    `centring` is n/(n - 1) if the mean is estimated, and 1 if it is known. The
    row's leave-one-out leverage is ``centring * leverage`` times this factor.
    """
    return centring / np.maximum(1 - centring * leverages, 1e-12)
