"""What the shrinkers share: the pilot, and the number of rows that it is worth."""

from typing import Any

import numpy as np

from sigmahat._core.base import CovarianceEstimator, Footprint
from sigmahat._core.sample import Sample
from sigmahat._support.checks import check_memory, check_varying, has_gaps
from sigmahat._support.extremes import widths
from sigmahat._support.notes import Note
from sigmahat.estimators.incomplete.algorithm import fit_em
from sigmahat.estimators.incomplete.completion import complete_rows
from sigmahat.estimators.pilot.empirical import fit_pilot, rows_are_costly
from sigmahat.estimators.pilot.overlap import note_thin_pairs
from sigmahat.matrix import Estimate, Gram
from sigmahat.matrix.definite import clears
from sigmahat.matrix.moments import centre, covariance_root, variances
from sigmahat.matrix.repair import repair_estimate

_LEAST_SHARE_KEPT = 0.01
# With more columns to a row, most of a pairwise matrix's spectrum is noise.
_WIDEST_PAIRWISE = 2
# The factors only fill in, so they need not be exact.
_FILLING_STEPS = 8


class Shrinker(CovarianceEstimator):
    """Base of the shrinkers, whose formulas are those of a sample covariance."""

    _accepts_any_order = True
    _accepts_weights = True
    _footprint = Footprint(tables=2, squares=9)

    pilot: Any

    def _fills(self, sample: Sample) -> bool:
        n, p = sample.values.shape
        wide = self.pilot is None and p > _WIDEST_PAIRWISE * n
        return wide and has_gaps(sample.values)

    def _goes_dense(self, sample: Sample) -> bool:
        return super()._goes_dense(sample) and not self._fills(sample)

    def _fit_pilot(self, sample: Sample, entries: bool) -> tuple[Estimate, float]:
        """Return the pilot, and the rows of a sample covariance that is as noisy."""
        if self._fills(sample):
            return _filled_covariance(sample), sample.n_effective
        pilot = fit_pilot(self.pilot, sample, entries=entries)
        return pilot, pilot.n_effective

    def _sample_like(
        self, sample: Sample, needs_rows: bool = False
    ) -> tuple[Estimate, int]:
        """Return a pilot with no more rank than its degrees of freedom, and those.

        A wide pairwise matrix has further eigenvalues of both signs, which are noise.
        Whole rows are left as they are, though with weights they outnumber those.
        """
        entries = needs_rows or not rows_are_costly(sample.values)
        pilot, n = self._fit_pilot(sample, entries)
        dof = max(1, round(n) - 1)
        if pilot.scatter.root() is not None:
            return pilot, dof
        if pilot.scatter.size > dof:
            return _cut_to_rank(pilot, dof), dof
        # The formulas allow for the collinear columns of a summed table.
        sound = not entries and clears(pilot.scatter.to_dense(), -1e-10)
        return pilot if sound else repair_estimate(pilot), dof


def _cut_to_rank(pilot: Estimate, rank: int) -> Estimate:
    correlation, scales = pilot.standardized()
    values, vectors = correlation.spectrum(rank)
    root = (vectors * np.sqrt(values.clip(0))).T
    shares = Gram(root).diagonal()
    if shares.min() < _LEAST_SHARE_KEPT:  # what would be cut is no noise
        return repair_estimate(pilot)
    root *= scales / np.sqrt(shares)
    text = f"Cut the pilot to rank {rank}, that of a sample covariance of its rows."
    return pilot.with_scatter(Gram(root), Note("rank", text, rank=rank))


def _filled_covariance(sample: Sample) -> Estimate:
    """Return the correlations of completed rows, with each column's own variance."""
    X, weights = np.ascontiguousarray(sample.values), sample.row_weights
    check_memory(6 * X.nbytes, "Filling the empty cells", "Use fewer columns")
    check_varying(widths(X))
    fit = fit_em(X, weights, n_factors="auto", max_steps=_FILLING_STEPS)
    root, location = covariance_root(complete_rows(X, weights, fit), sample.weights)
    own = variances(centre(X, sample.weights)[0], sample.weights)
    root *= np.sqrt(own / Gram(root).diagonal())
    text = (
        "For the fit only, filled the empty cells from a factor model, and kept the "
        "variance of each column's own values."
    )
    notes = Note("filled", text), *note_thin_pairs(X)
    return Estimate(location, Gram(root), sample.counts, notes)
