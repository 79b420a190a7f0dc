"""For an estimator that ignores time: the risk of weights on rows held out from it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sigmahat._core.base import estimate_with, for_refits
from sigmahat._core.folds import Fold, Split, contiguous_folds
from sigmahat._core.sample import Sample
from sigmahat._data.columns import only
from sigmahat._support.caching import cached_property
from sigmahat._support.checks import check_rows, has_gaps, within
from sigmahat._support.parallel import parallel_map
from sigmahat._support.types import FloatArray, IntArray
from sigmahat.auto.estimator import Auto
from sigmahat.estimators.given import fit_seconds
from sigmahat.exceptions import TooFewRowsError
from sigmahat.matrix import Estimate, Scatter
from sigmahat.matrix.estimate import count_observed
from sigmahat.matrix.moments import centre
from sigmahat.matrix.observed import complete
from sigmahat.portfolio.universe import Snapshot, Universe

_ENOUGH_RETURNS = 10


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """An estimator, fitted to the risky assets, and refitted when asked for a risk."""

    estimator: Any
    universe: Universe
    sample: Sample
    estimate: Estimate
    n_folds: int
    _guides: dict[bytes, Scatter] = field(default_factory=dict, init=False)

    def risk(self, optimise: Callable[[Snapshot], FloatArray], seeming: float) -> float:
        """Return the standard deviation of each refit's weights on its held-out rows.

        A row that lacks some holdings earns the return expected from its other
        cells. That shows only a share of the variance, so the row counts for that
        share. Scoring the observed holdings alone would diversify less, and err high.
        """
        X = centre(self._refitted[1].values)[0]
        weights = np.zeros((len(self._refits), X.shape[1]))
        folds = np.empty(len(X), np.intp)
        for fold, (held_out, refit) in enumerate(self._refits):
            weights[fold] = refit.spread(optimise(refit))[self.universe.risky]
            folds[held_out] = fold
        held = np.flatnonzero(weights.any(axis=0))
        X, weights = only(X, held), only(weights, held)
        returns, shares = (X @ weights.T)[np.arange(len(X)), folds], np.ones(len(X))
        if has_gaps(returns):
            rows = np.isnan(returns)
            returns[rows], shares[rows] = _expected_returns(
                self._guide(held), weights[folds[rows]], X[rows]
            )
        if shares.sum() < 2:
            raise TooFewRowsError(
                "The held-out rows observe too little of the portfolio to forecast "
                "its risk. Supply more rows."
            )
        return float(np.sqrt(returns @ returns / (shares.sum() - 1)))

    @cached_property
    def without_errors(self) -> FloatArray:
        """The table, empty where the estimator found errors in cells or rows."""
        X, details = self.universe.returns.copy(), self.estimate.details
        rows, columns = np.nonzero(details.get("cells", np.zeros((0, 0))))
        X[rows, self.universe.risky[columns]] = np.nan
        X[np.flatnonzero(~details.get("support", np.ones(0, bool)))] = np.nan
        return X

    @cached_property
    def _refitted(self) -> tuple[Any, Sample]:
        """The estimator to refit, and the rows to fit it to and to score."""
        # A recording error among the held-out returns is no risk of the portfolio.
        return for_refits(self.estimator, self.sample, self.estimate)

    @cached_property
    def _refits(self) -> list[tuple[IntArray, Snapshot]]:
        estimator, sample = self._refitted
        X = sample.values
        check_rows(X, 2 * self.n_folds, f"A forecast from {self.n_folds} folds")
        with within(None, self.universe.risky):
            return parallel_map(
                _refit,
                contiguous_folds(len(X), self.n_folds),
                estimator,
                sample,
                self.universe,
                n_jobs=None,
                seconds=self.n_folds * fit_seconds(*X.shape),
            )

    def _guide(self, assets: IntArray) -> Scatter:
        """Return the covariance that predicts empty cells: `Auto`'s, in every case.

        A poor estimator would otherwise hide there the very risk that it overlooks.
        """
        if isinstance(self.estimator, Auto):
            return self.estimate.scatter.marginal(assets)
        if (key := assets.tobytes()) not in self._guides:
            X = only(self.sample.values, assets)
            self._guides[key] = estimate_with(Auto(), X).scatter
        return self._guides[key]


def _refit(
    estimator: Any, sample: Sample, universe: Universe, split: Split
) -> tuple[IntArray, Snapshot]:
    enough = np.minimum(_ENOUGH_RETURNS, count_observed(sample.values) // 2)
    fold = Fold.of(sample, split, enough)
    preface = f"The forecast failed to refit on {len(split[0])} of {len(sample)} rows."
    estimate = fold.refit(estimator, preface)
    universe = replace(universe, risky=universe.risky[fold.columns])
    scatter = universe.pulled_to_peers(estimate.scatter)[0]
    return split[1], universe.snapshot(scatter, estimate.location)


def _expected_returns(
    scatter: Scatter, positions: FloatArray, X: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each row's expected return, and the share of variance that it explains."""
    covariances = positions @ scatter
    seen = np.where(np.isnan(X), np.nan, covariances)
    completed = complete(scatter, np.vstack([X, seen])).reshape(2, *X.shape)
    returns, explained = np.einsum("ktj,tj->kt", completed, positions)
    whole = np.einsum("tj,tj->t", covariances, positions)
    return returns, np.divide(explained, whole, np.ones(len(X)), where=whole > 0)
