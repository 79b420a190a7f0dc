"""What `Thresholded` and `POET` share: choosing a threshold and applying it."""

import itertools
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from sigmahat._core.base import CovarianceEstimator, Footprint, can_refit
from sigmahat._core.folds import Fold, given_folds
from sigmahat._core.folds import Split as RowSplit
from sigmahat._core.sample import Sample
from sigmahat._core.tuning import N_FOLDS, Tuning, cross_validate
from sigmahat._support.checks import check_choice, check_integer, check_number
from sigmahat._support.notes import Note
from sigmahat._support.products import TILE
from sigmahat._support.types import FloatArray, IntArray, TableLike
from sigmahat.estimators.pilot import fit_pilot
from sigmahat.estimators.sparse.definite import (
    eigenvalue_floor,
    first_definite,
    smallest_definite,
)
from sigmahat.estimators.sparse.entries import (
    Components,
    Observed,
    SampleEntries,
    Scaling,
)
from sigmahat.estimators.sparse.rules import RULES, Rule
from sigmahat.estimators.sparse.validation import (
    held_out_losses,
    threshold_grid,
    validate_sample,
)
from sigmahat.exceptions import SigmahatError, SigmahatWarning
from sigmahat.matrix import Estimate, LowRankPlus, Scatter, Sparse
from sigmahat.matrix.definite import ROUNDING, exceeds

# The loss is a sum over pairs, and two million of them settle its minimum.
_MOST_VALIDATED_COLUMNS = 2048


class Split(NamedTuple):
    """A pilot, and its components after its columns were divided by `scales`."""

    pilot: Estimate
    scales: FloatArray
    components: Components


class ThresholdingEstimator(CovarianceEstimator):
    """Base of the estimators that threshold what is left of a pilot."""

    _accepts_weights = True
    _footprint = Footprint(tables=5, squares=12)

    threshold: float | str
    rule: str
    scaling: str
    cv: int | str | list[Any]
    pilot: Any
    standardize: bool
    n_jobs: int | None

    def _components(
        self, scatter: Scatter, n_samples: float, observed: Observed | None
    ) -> Components:
        """Split a scatter into the loadings to keep and the entries to threshold."""
        raise NotImplementedError

    def _for_folds(self, components: Components) -> "ThresholdingEstimator":
        """Return the estimator to refit on a fold, given the fit to all rows."""
        return self

    def smallest_threshold(
        self,
        X: TableLike,
        sample_weight: TableLike = None,
        *,
        factors: TableLike = None,
    ) -> float:
        """Return the threshold at which the thresholded part turns positive definite.

        The answer is at most 0.001 too high (less under the other scalings).
        Under the soft rule higher thresholds stay definite in practice; under the
        others they may not. The estimator is not fitted.
        """
        side = {"sample_weight": sample_weight, "factors": factors}
        with clone(self, safe=False)._sampling(X, **side) as (sample, _):
            rule, entries = self._rule(), self._split(sample).components.residuals
            typical = float(threshold_grid(entries)[-1]) / 3
            return smallest_definite(entries, rule, typical)

    def _rule(self) -> Rule:
        return RULES[check_choice("rule", self.rule, RULES)]

    def _split(self, sample: Sample) -> Split:
        check_choice("scaling", self.scaling, ["adaptive", "correlation", "universal"])
        pilot = fit_pilot(self.pilot, sample, entries=True)
        scatter, scales = pilot.standardized(self.standardize)
        observed = Observed.of(sample) if can_refit(self.pilot) else None
        return Split(
            pilot, scales, self._components(scatter, pilot.n_effective, observed)
        )

    def _thresholded(self, sample: Sample) -> tuple[Estimate, FloatArray, FloatArray]:
        """Return the thresholded part, the loadings, and the columns' scales.

        The loadings are those of the columns divided by these scales.
        """
        rule = self._rule()
        if isinstance(self.threshold, str):
            check_choice("threshold", self.threshold, ["auto"])
            split = self._split(sample)
            threshold, correlation, tuning, notes = self._choose(sample, split, rule)
        else:
            threshold, tuning = check_number("threshold", self.threshold, 0), None
            split = self._split(sample)
            entries = split.components.residuals
            pairs = entries.surviving(threshold)
            correlation = pairs.matrix(entries.size, threshold, rule)
            notes = _check_definite(correlation, split.components, threshold)
        pilot, scales, components = split
        estimate = pilot.with_scatter(
            correlation.scaled(components.residuals.scales * scales),
            *components.notes,
            *notes,
            threshold=threshold,
            tuning=tuning,
        )
        return estimate, components.loadings, scales

    def _choose(
        self, sample: Sample, split: Split, rule: Rule
    ) -> tuple[float, Sparse, Tuning | None, tuple[Note, ...]]:
        """Take the best threshold among those that leave a well-conditioned matrix."""
        entries = split.components.residuals
        grid = threshold_grid(entries)
        tuning = self._validate(sample, split, grid, rule)
        if tuning is None:
            order = grid[len(grid) // 3 :]
            how = "without cross-validation, as the pilot cannot be fitted to folds"
        else:
            order = grid[np.argsort(tuning.scores, kind="stable")]
            how = "by cross-validation"
        floor = eigenvalue_floor(entries)
        candidates = _candidates(order, grid[-1], revisit=entries.size <= TILE)
        threshold, correlation = first_definite(entries, candidates, rule, floor)
        if threshold != order[0]:
            how += (
                f". {order[0]:.3g} would have left an eigenvalue below {floor:.2g} "
                "on the correlation scale"
            )
        note = Note(
            "threshold",
            f"Chose the threshold {threshold:.3g} {how}.",
            threshold=threshold,
            preferred=float(order[0]),
            floor=floor,
        )
        notes = (note,) if tuning is None else (*tuning.notes, note)
        return threshold, correlation, tuning, notes

    def _folds(self, sample: Sample) -> int | list[RowSplit]:
        if isinstance(self.cv, str):
            check_choice("cv", self.cv, ["loo"])
            return len(sample)
        if isinstance(self.cv, list | tuple):
            return given_folds(self.cv, sample)
        return check_integer("cv", self.cv, minimum=2)

    def _validate(
        self, sample: Sample, split: Split, grid: FloatArray, rule: Rule
    ) -> Tuning | None:
        folds = self._folds(sample)
        if len(sample) < 3 or not can_refit(self.pilot):
            return None
        entries = split.components.residuals
        if entries.size > _MOST_VALIDATED_COLUMNS:
            columns = _spread_sample(sample.values, split.pilot)
            sample, entries = sample.columns(columns), entries.marginal(columns)
        if isinstance(entries, SampleEntries) and isinstance(folds, int):
            return validate_sample(entries, sample, grid, rule, folds)
        try:
            return cross_validate(
                _refitted_losses,
                grid,
                sample,
                *(self._for_folds(split.components), entries.scaling),
                n_folds=folds,
                n_jobs=self.n_jobs,
                seconds=N_FOLDS * entries.size**2 * (2e-8 + 1e-10 * len(sample)),
            )
        except SigmahatError:  # the pilot fits all the rows, but no fold of them
            return None


def _refitted_losses(
    estimator: ThresholdingEstimator, scaling: Scaling, grid: FloatArray, fold: Fold
) -> FloatArray:
    pilot, scales, components = estimator._split(fold.training)
    entries = replace(components.residuals, scaling=scaling)
    centred = fold.held_out.with_values(
        (fold.held_out.values - pilot.location) / scales
    )
    return held_out_losses(
        entries, components.loadings, centred, grid, estimator._rule()
    )


def _candidates(order: FloatArray, top: float, *, revisit: bool) -> Iterator[float]:
    """Yield thresholds in order of merit, and then ever higher ones.

    Going back below one that failed takes a new pass over the entries, and helps
    only under a rule with jumps, so only narrow tables `revisit`.
    """
    if not revisit:
        order = np.unique(np.maximum.accumulate(order))
    yield from map(float, order)
    yield from (float(top) * 1.1**power for power in itertools.count(1))


def _spread_sample(X: FloatArray, pilot: Estimate) -> IntArray:
    """Pick columns as if at random, but whatever their order and units."""
    probe = np.cos(np.arange(len(X)) ** 2) @ np.nan_to_num(X - pilot.location, False)
    order = np.argsort(probe**2 / pilot.scatter.diagonal(), kind="stable")
    picks = np.linspace(0, len(order) - 1, _MOST_VALIDATED_COLUMNS).astype(np.intp)
    return np.sort(order[picks])


def _check_definite(
    correlation: Sparse, components: Components, threshold: float
) -> tuple[Note, ...]:
    """Note, and warn of, a threshold of the user's that leaves no covariance."""
    if exceeds(correlation, ROUNDING):
        return ()
    loadings = components.loadings / components.residuals.scales[:, None]
    if loadings.size and exceeds(LowRankPlus(loadings, correlation), ROUNDING):
        text = (
            f"At the threshold {threshold:g} the covariance is positive definite, "
            "but its residual part alone is not."
        )
        return (Note("indefinite_residual", text),)
    text = (
        f"At the threshold {threshold:g} the covariance is not positive definite, so "
        "it has no precision, distances or score. Use threshold='auto', or one above "
        "smallest_threshold(X)."
    )
    warnings.warn(text, SigmahatWarning, stacklevel=5)
    return (Note("indefinite", text),)
