"""New rows against a trusted reference: a mixture, and cross-conformal p-values."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, polygamma

from sigmahat._core.folds import contiguous_folds
from sigmahat._support.notes import Note
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray
from sigmahat.outliers.conformal import Conformal
from sigmahat.outliers.drift import N_RUNS, drift_notes
from sigmahat.outliers.laws import NullLaw
from sigmahat.outliers.mixture.fitting import choose, describe, fit_mixture
from sigmahat.outliers.mixture.model import Mixture
from sigmahat.outliers.rows.model import observed_shares

# From tails too heavy for any table to those of a normal law.
_LEAST_NU, _MOST_NU = 0.01, 1e4


@stored("conformal_law")
@dataclass(frozen=True, eq=False)
class ConformalLaw:
    """The law of a new row's distance, by its rank among held-out rows.

    An F law serves only to turn the distance of a row with empty cells into that of a
    complete row. `pvalues` and `critical` are as for `NullLaw`.
    """

    shape: NullLaw
    ranks: Conformal
    heavy: ClassVar[bool] = True  # no normal law is assumed

    @classmethod
    def of(cls, distances: FloatArray, sizes: FloatArray, p: int) -> Self:
        """Calibrate on held-out rows that have `sizes` of their p cells each."""
        shape = _f_law(distances[sizes > 0], sizes[sizes > 0], p)
        return cls(shape, Conformal.of(shape.as_complete(distances, sizes / p)))

    def pvalues(
        self, distances: FloatArray, share: FloatArray | float = 1.0
    ) -> FloatArray:
        shares = np.broadcast_to(share, distances.shape)
        return self.ranks.pvalues(self.shape.as_complete(distances, shares))

    def critical(self, pvalue: FloatArray | float) -> FloatArray:
        return self.ranks.critical(pvalue)


@stored("novelty", mixture="p")
@dataclass(frozen=True, eq=False)
class Novelty:
    """What a trusted reference says of new rows."""

    mixture: Mixture
    law: ConformalLaw

    @property
    def new_law(self) -> ConformalLaw:
        """The fitted rows were held out, so new rows have the same law."""
        return self.law

    def score(self, X: FloatArray) -> FloatArray:
        """Return the rows' distances and their observed shares, as `RowModel` does."""
        return np.array([self.mixture.distances(X), observed_shares(X)])


def fit_novelty(X: FloatArray) -> tuple[Novelty, FloatArray, tuple[Note, ...]]:
    """Return the model of a table free of errors, its rows' distances, and notes.

    Each run of consecutive rows is scored by a fit to the other runs, so the p-values
    nearly hold under serial dependence. New rows are scored by a fit to all the runs,
    which is a little closer, and so errs towards fewer alarms.
    """
    (recipe, scaling), distances = choose(X), np.empty(len(X))
    mixture = fit_mixture(X, recipe, scaling)
    for training, held_out in contiguous_folds(len(X), N_RUNS):
        without = fit_mixture(X[training], recipe, scaling)
        distances[held_out] = without.distances(X[held_out])
    sizes = X.shape[1] - np.isnan(X).sum(axis=1)
    law = ConformalLaw.of(distances, sizes, X.shape[1])
    one = fit_mixture(X, replace(recipe, n_components=1), scaling)
    drift = drift_notes(one.scaling(X), one.locations[0], one.scatters[0])
    return Novelty(mixture, law), distances, (describe(mixture, recipe), *drift)


def _f_law(distances: FloatArray, sizes: FloatArray, p: int) -> NullLaw:
    """Return the F law with the mean and the variance of the log distances."""
    # The log of χ²(k) / k has mean digamma(k/2) - log(k/2) and variance trigamma(k/2).
    halves, counts = np.unique(sizes / 2, return_counts=True)
    logs = np.log(distances.clip(1e-9) / 2) - digamma(sizes / 2)
    excess = logs.var() - np.average(polygamma(1, halves), weights=counts)
    ends = np.array([_MOST_NU, _LEAST_NU]) / 2
    excess = np.clip(excess, *polygamma(1, ends))
    half = brentq(lambda half: polygamma(1, half) - excess, *ends)
    return NullLaw(float(np.exp(logs.mean() + digamma(half)) / half), p, 2 * half)
