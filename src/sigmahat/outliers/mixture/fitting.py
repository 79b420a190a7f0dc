"""Fit a mixture, with every choice made by the likelihood of held-out rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from sigmahat._core.folds import drawn_rows
from sigmahat._support.extremes import extremes
from sigmahat._support.notes import Note, counted
from sigmahat._support.types import FloatArray
from sigmahat.estimators.incomplete.algorithm import Fit, fit_em
from sigmahat.matrix import Dense, Diagonal, Scatter
from sigmahat.outliers.mixture.components import Components, split
from sigmahat.outliers.mixture.model import DF, Mixture
from sigmahat.outliers.mixture.scaling import Scaling, rounding_variances
from sigmahat.outliers.rows.fit import ROWS_PER_COLUMN

_RIDGES = (1e-6, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 0.6, 0.9)
_FACTORS = (1, 2, 3, 5, 8, 12, 20, 32)
# A step of EM holds several squares of the factors for each column.
MEMORY_PER_COLUMN = 8 * _FACTORS[-1] ** 2
_COMPONENTS = (4, 16)
_ROWS_PER_COMPONENT = 10
# More rows than these, or than so many a column, hardly improve 16 components.
_MOST_ROWS, _MOST_ROWS_PER_COLUMN = 5000, 20
# A wider row says more of which candidate is best, so cells limit that sample too.
_CELLS_TO_CHOOSE = 50_000
# Beyond this, each inverse takes longer than a whole fit of factors.
_MOST_DENSE_COLUMNS = 500
# Rows are held out in runs, which a row's neighbours in time say little about, and
# in one fold after another until there are enough, or enough cells in them, to tell
# candidates apart.
_N_FOLDS, _N_RUNS, _ENOUGH_ROWS, _ENOUGH_CELLS = 5, 25, 300, 20_000
# EM slows with the share of a column that is empty, so it gets more steps then. The
# factor form does not. It stops once a row's deviance moves by less than the last.
_LEAST_STEPS, _MOST_STEPS, _EM_TOLERANCE = 4, 50, 1e-3


@dataclass(frozen=True)
class Recipe:
    """The choices behind a mixture.

    Attributes
    ----------
    bend : bool
        Whether columns with long tails go through arcsinh.
    n_factors : int or None
        None is a dense covariance. Factors allow one component only.
    ridge : float
        The share by which a dense covariance's correlations shrink.
    n_components : int
        The most that there are: one that loses all its rows is dropped.
    """

    bend: bool = False
    n_factors: int | None = None
    ridge: float = 0.0
    n_components: int = 1


def choose(X: FloatArray) -> tuple[Recipe, Scaling]:
    """Return the recipe under which held-out rows are likeliest, one choice at a time.

    It comes with its scaling of X, which has three rows or more, and no empty column.
    """
    whole, X = X, sampled(X, min(_MOST_ROWS, _CELLS_TO_CHOOSE // X.shape[1]))
    n, p = X.shape
    runs = np.arange(n) * min(n, _N_RUNS) // n % _N_FOLDS
    enough = min(_ENOUGH_ROWS, _ENOUGH_CELLS / p)
    n_folds = min(n, _N_FOLDS, math.ceil(enough * _N_FOLDS / n))
    folds = [runs == k for k in range(n_folds)]

    plain = Scaling.of(whole)
    scalings = plain, plain.bending(whole)

    @cache
    def trainings(bend: bool) -> list[Training]:
        return [Training(X[~fold], scalings[bend]) for fold in folds]

    @cache
    def scores(recipe: Recipe) -> FloatArray:
        pairs = zip(trainings(recipe.bend), folds, strict=True)
        return np.hstack([t.fit(recipe).log_likelihoods(X[fold]) for t, fold in pairs])

    def climb(recipes: Iterable[Recipe], margin: float = 0.0) -> Recipe:
        """Go on while each recipe beats the last by `margin` standard errors."""
        best, *others = recipes
        for recipe in others:
            gains = scores(recipe) - scores(best)
            if gains.sum() <= margin * gains.std() * len(gains) ** 0.5:
                break
            best = recipe
        return best

    dense, starts = p < min(n, _MOST_DENSE_COLUMNS), []
    if dense:
        starts.append(climb(Recipe(ridge=ridge) for ridge in _RIDGES))
    if n < ROWS_PER_COLUMN * p or not dense:
        # In a short table, more factors than these cost far more than they gain.
        most = max(1, min((min(n, p) - 1) // 2, 2.5 * n**0.5))
        counts = [k for k in _FACTORS if k <= most]
        starts.append(climb(Recipe(n_factors=k) for k in counts))
    best = climb(starts)
    if len(scalings[True].bent):
        best = climb([best, replace(best, bend=True)], margin=1)
    if dense:  # a table of groups looks like one of factors, until it is split
        counts = sorted(
            {min(k, n // _ROWS_PER_COMPONENT) for k in _COMPONENTS} - {0, 1}
        )
        splits = (replace(starts[0], bend=best.bend, n_components=k) for k in counts)
        best = climb([best, *splits], margin=1)
    return best, scalings[best.bend]


def fit_mixture(X: FloatArray, recipe: Recipe, scaling: Scaling) -> Mixture:
    """Fit to X, or to a sample of its rows if they are many.

    Part of a table takes the `scaling` of the whole, as a column may not vary in it.
    """
    mixture, (lows, highs) = Training(sampled(X), scaling).fit(recipe), extremes(X)
    return replace(mixture, lows=lows, highs=highs)


def describe(mixture: Mixture, recipe: Recipe) -> Note:
    """Say what was chosen."""
    count, bent = len(mixture.weights), mixture.scaling.bent
    form = "one covariance" if count == 1 else f"a mixture of {count} covariances"
    if recipe.n_factors:
        form = counted(recipe.n_factors, "factor")
    scale = ", with a logarithmic scale for the tails of {columns}" * bool(len(bent))
    text = f"Modelled the rows by {form}{scale}."
    return Note("mixture", text, columns=bent, n_components=count)


class Training:
    """Some rows on a common scale, and the fits that recipes share."""

    def __init__(self, X: FloatArray, scaling: Scaling) -> None:
        self.scaling, self.Z = scaling, scaling(X)
        self.Z[0, np.isnan(self.Z).all(axis=0)] = 0  # EM needs a value in each column
        self.nugget = rounding_variances(self.Z)
        self._normal = cache(self._fit_normal)

    def fit(self, recipe: Recipe) -> Mixture:
        """Return the mixture, with no limits on its fills."""
        normal, (n, p) = self._normal(recipe.n_factors), self.Z.shape
        location, scatter = normal.location, normal.scatter
        ridge, variances = recipe.ridge, scatter.diagonal()
        if ridge:
            scatter = Dense(
                (1 - ridge) * scatter.to_dense() + np.diag(ridge * variances)
            )
        if recipe.n_components == 1:
            found = Components(np.ones(1), location[None], (_as_scale(scatter),))
        else:
            count = min(recipe.n_components, n)
            # A ridge beyond what so few rows need would only blur tight components.
            floor = self.nugget + min(ridge, count * p / n) * variances
            found = split(self.Z, location, scatter, count, floor)
        # Estimating q coefficients adds q/n to an error, and hides as much of it.
        q = 1 + (recipe.n_factors or (p - 1) * (1 - ridge))
        no_limit = np.full(len(location), np.inf)
        return Mixture(self.scaling, *found, -no_limit, no_limit, 1 + q / n)

    def _fit_normal(self, n_factors: int | None) -> Fit:
        low, high = extremes(self.Z)
        if (low == high).all():  # there is no direction for a factor to take
            return Fit(low, Diagonal(self.nugget))
        lacking = 0.1 if n_factors else np.isnan(self.Z).mean(axis=0).max()
        steps = min(_LEAST_STEPS + round(100 * lacking**2), _MOST_STEPS)
        tol = _EM_TOLERANCE / len(low)
        # A t fit would pass over the far rows, which hold most of the variance.
        return fit_em(
            self.Z, n_factors=n_factors, nugget=self.nugget, max_steps=steps, tol=tol
        )


def _as_scale(covariance: Scatter) -> Scatter:
    """Return about the scale matrix of the t law that best fits this normal one."""
    p = covariance.size
    return covariance.scaled(np.full(p, math.sqrt(1 - 2 / (DF + p))))


def sampled(X: FloatArray, most: int = _MOST_ROWS) -> FloatArray:
    """Return the rows to fit, in their order."""
    most = max(most, _MOST_ROWS_PER_COLUMN * X.shape[1])
    return X if len(X) <= most else X[drawn_rows(len(X), most)]
