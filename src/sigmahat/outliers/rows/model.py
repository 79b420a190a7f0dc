"""What it takes to score a row: a transform, a fit, and the law of distances."""

from dataclasses import dataclass

import numpy as np

from sigmahat._support.checks import has_gaps
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray
from sigmahat.matrix import Estimate
from sigmahat.matrix.gaps import by_blocks
from sigmahat.matrix.observed import complete
from sigmahat.outliers.laws import NullLaw
from sigmahat.outliers.transform import Transform

# In robust units, fits see no cell further out than this. Rows are scored unclipped.
CLIP = 10.0


@stored("row_model", transform="p", fits="p", imputer="p", weights="p")
@dataclass(frozen=True, eq=False)
class RowModel:
    """A row's distance is its mean over `fits`, after the transform.

    Attributes
    ----------
    transform : Transform
    fits : tuple of Estimate
        One, or one for each fold.
    law : NullLaw
    new_law : NullLaw or None
        The law of new rows, where serial dependence makes it another.
    imputer : Estimate or None
        Completes rows first. Without it a row is scored on its observed cells.
    weights : ndarray of shape (p,), or None
        Each column's share of a complete row's distance. None means equal shares.
    """

    transform: Transform
    fits: tuple[Estimate, ...]
    law: NullLaw
    new_law: NullLaw | None = None
    imputer: Estimate | None = None
    weights: FloatArray | None = None

    def score(self, X: FloatArray) -> FloatArray:
        """Return the rows' squared distances, and the shares of them that are observed.

        The shape is (2, n), and both are NaN for a row with no values.
        """
        return np.hstack(by_blocks(lambda rows: self._score(X[rows]), X))

    def _score(self, X: FloatArray) -> FloatArray:
        Z = self.transform(X)
        shares = observed_shares(Z, self.weights)
        if self.imputer and has_gaps(Z):
            Z = np.where(np.isnan(Z), completed(Z.clip(-CLIP, CLIP), self.imputer), Z)
        distances = sum(fit.squared_distances(Z) for fit in self.fits) / len(self.fits)
        return np.array([distances + 0 * shares, shares])


def completed(Z: FloatArray, fit: Estimate) -> FloatArray:
    """Return the rows with their empty cells at their conditional means."""
    return fit.location + complete(fit.scatter, Z - fit.location)


def observed_shares(X: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """Return the share of each row that holds values; NaN if none does."""
    weights = np.full(X.shape[1], 1 / X.shape[1]) if weights is None else weights
    if not has_gaps(X):
        return np.full(len(X), round(weights.sum(), 12))
    shares = (~np.isnan(X) @ weights).round(12)
    return np.where(shares > 0, shares, np.nan)
