"""Linear shrinkage: a weighted mean of a pilot and a structured target."""

from typing import Any

import numpy as np

from sigmahat._core.sample import Sample
from sigmahat._support.checks import check_choice, check_number, has_gaps
from sigmahat._support.notes import Note
from sigmahat._support.types import FloatArray
from sigmahat.estimators.pilot.overlap import least_overlap, shared_rows
from sigmahat.estimators.shrinkage.base import Shrinker
from sigmahat.estimators.shrinkage.spectrum import smaller_product
from sigmahat.estimators.shrinkage.targets import TARGETS, Target
from sigmahat.matrix import Estimate, Scatter
from sigmahat.matrix.moments import row_blocks
from sigmahat.matrix.repair import repair_estimate


class LinearShrinkage(Shrinker):
    """The weighted mean ``(1 - w) S + w F`` of a pilot S and a target F.

    The weight w is the noise in S over its squared distance from F, which
    minimises the expected squared error of the entries. With
    ``standardize=False, pilot=Empirical(ddof=0)`` the result is that of
    scikit-learn's ``LedoitWolf`` or ``OAS``. The cost is O(np min(n, p)), and
    with p > n the result stays diagonal plus low rank.

    Parameters
    ----------
    pilot : covariance estimator, default=None
        Supplies S and handles empty cells. None means `Empirical()`,
        but with over twice as many columns as rows, factors fill the empty cells.
    standardize : bool, default=True
        Shrink the correlation matrix, so that units do not change the answer.
    method : {"ledoit-wolf", "oas"}, default="ledoit-wolf"
        How the noise is measured: from the rows' fourth moments, or by the
        Gaussian formula, in which each pair counts the rows that it shares.
        Only the sample covariance of complete rows has fourth moments: any
        other pilot gets ``"oas"``, with a note.
    target : {"identity", "constant-correlation", "single-factor"}
        The mean variance times I (the default); the variances with the mean
        correlation; or the regression on the mean of all columns.
    shrinkage : float in [0, 1] or "auto", default="auto"
        The weight w.

    Attributes
    ----------
    shrinkage_ : float
        The weight of the target.

    References
    ----------
    Ledoit and Wolf (2003), Journal of Empirical Finance 10(5), 603-621;
    (2004), Journal of Multivariate Analysis 88(2), 365-411;
    (2004), Journal of Portfolio Management 30(4), 110-119.
    Chen, Wiesel, Eldar and Hero (2010), IEEE Trans. Signal Processing 58(10).

    Examples
    --------
    >>> X = [[0, 1], [2, 5], [4, 3]]
    >>> LinearShrinkage(shrinkage=0.25).fit(X).covariance_.round(3)
    array([[4. , 1.5],
           [1.5, 4. ]])
    """

    _min_rows = 3

    def __init__(
        self,
        pilot: Any = None,
        standardize: bool = True,
        *,
        method: str = "ledoit-wolf",
        target: str = "identity",
        shrinkage: float | str = "auto",
    ) -> None:
        self.pilot = pilot
        self.standardize = standardize
        self.method = method
        self.target = target
        self.shrinkage = shrinkage

    def _estimate(self, sample: Sample) -> Estimate:
        check_choice("method", self.method, ["ledoit-wolf", "oas"])
        check_choice("target", self.target, TARGETS)
        needs_rows = self.shrinkage == "auto" and self.method == "ledoit-wolf"
        pilot, n = self._fit_pilot(sample, needs_rows)
        root = pilot.scatter.root()
        if needs_rows and root is None:
            pilot = repair_estimate(pilot)
        scatter, scales = pilot.compacted().standardized(self.standardize)
        target = TARGETS[self.target if scatter.size > 1 else "identity"](scatter)

        notes = []
        if self.shrinkage != "auto":
            weight = check_number("shrinkage", self.shrinkage, 0, 1)
        elif needs_rows and root is not None:
            weight = best_weight(scatter, target, (root, scales), n)
        else:
            counts = n if self._fills(sample) else _pair_counts(sample, pilot)
            weight = best_weight(scatter, target, None, counts)
            if self.method != "oas":
                text = "Measured the noise as OAS does, for want of fourth moments."
                notes.append(Note("method", text))
        shrunk = target.mixed(scatter, weight).scaled(scales)
        estimate = pilot.with_scatter(shrunk, *notes, shrinkage=weight)
        return repair_estimate(estimate) if root is None else estimate


def best_weight(
    scatter: Scatter,
    target: Target,
    rows: tuple[FloatArray, FloatArray] | None,
    counts: FloatArray | float,
) -> float:
    """Return noise over distance, within [0, 1].

    `rows` are the pilot's root and its columns' scales. Without them noise is Gaussian.
    """
    product = smaller_product(scatter)
    squares, inner = float(np.vdot(product, product)), target.inner(scatter)
    distance = squares - 2 * inner + target.squared_norm()
    if rows is None:
        noise = _gaussian_noise(scatter, squares, target, counts)
    else:
        root, scales = rows
        n = float(np.mean(counts))
        weights = scales**-2
        lengths = np.concatenate([block**2 @ weights for block in row_blocks(root)])
        noise = float(lengths @ lengths) - squares / n
        if target.echo is not None:
            noise -= target.echo(root / scales) - inner / n
    if distance <= 1e-14 * squares:  # the pilot is its own target
        return 0.0
    if noise <= 1e-14 * squares and rows is not None:
        # Rows that are all +y or -y show no noise, and would stay singular.
        return best_weight(scatter, target, None, counts)
    return float(np.clip(noise / distance, 0, 1))


def _gaussian_noise(
    scatter: Scatter, squares: float, target: Target, counts: FloatArray | float
) -> float:
    """Sum the entries' variances, ``(s_ii s_jj + s_ij²) / (n_ij + 1)``.

    A target that keeps the variances shares enough noise to reverse that sign.
    """
    variances, sign = scatter.diagonal(), 1 if target.echo is None else -1
    if isinstance(counts, float):
        return float(variances.sum() ** 2 + sign * squares) / (counts + 1)
    entries = np.outer(variances, variances) + sign * scatter.to_dense() ** 2
    return float((entries / (counts + 1)).sum())


def _pair_counts(sample: Sample, pilot: Estimate) -> FloatArray | float:
    X, n = sample.values, sample.n_effective
    if (pilot.counts == n).all() or not has_gaps(X):
        return pilot.n_effective
    return np.maximum(shared_rows(X, sample.weights), least_overlap(round(n)))
