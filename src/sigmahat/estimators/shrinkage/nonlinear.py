"""Nonlinear shrinkage: a new value for each eigenvalue of a pilot."""

import warnings
from typing import Any

import numpy as np

from sigmahat._core.ranges import within_range
from sigmahat._core.sample import Sample
from sigmahat._core.table import learns_from_rows
from sigmahat._support.checks import check_choice
from sigmahat._support.notes import Note
from sigmahat._support.stored import stored
from sigmahat._support.types import FloatArray
from sigmahat.estimators.shrinkage.base import Shrinker
from sigmahat.estimators.shrinkage.leave_one_out import held_out_eigenvalues
from sigmahat.estimators.shrinkage.ridge_risk import calibrated_ridge
from sigmahat.estimators.shrinkage.spectrum import (
    above_rounding,
    with_eigenvalues,
)
from sigmahat.exceptions import (
    DataWarning,
    SingularError,
    TooFewRowsError,
)
from sigmahat.matrix import Estimate

_METHODS = ["auto", "qis", "lis", "gis", "loo"]
# When p is this near n - 1, the least eigenvalue is too near 0 to be inverted.
_SQUARE_MARGIN = 10
# Weights that leave this share of the rows are even enough for the unweighted theory.
_EVEN = 0.9


@stored(sample_eigenvalues_="p", eigenvalues_="p")
class NonlinearShrinkage(Shrinker):
    """The pilot's eigenvectors, each with an estimate of its true variance.

    Sample eigenvalues are too spread out. This undoes the spreading where it
    happens, and so leaves strong factors alone, which linear shrinkage cannot.
    The cost is one eigendecomposition of size min(n, p), and with p > n the
    result stays diagonal plus low rank. The theory is for the sample covariance
    of complete rows: with another pilot or with empty cells it is a heuristic.

    Parameters
    ----------
    pilot : covariance estimator, default=None
        Supplies the matrix and handles empty cells. None means `Empirical()`,
        but with over twice as many columns as rows, factors fill the empty cells.
    standardize : bool, default=True
        Shrink the correlation matrix, so that units do not change the answer.
        The authors' code does not.
    method : {"auto", "qis", "lis", "gis", "loo"}, default="auto"
        Quadratic-, linear- or geometric-inverse shrinkage, for the Frobenius,
        Stein and symmetrised Kullback-Leibler losses; the last two need p < n.
        All three break down when p is within 10 of n - 1, columns are collinear
        or the pilot was repaired. ``"auto"`` is ``"qis"``, but there takes the
        calibrated `RidgePrecision`, with a note. ``"loo"`` measures each row's
        variance along the eigenvectors of the others. It holds for any shape and
        under heavy tails, but without complete rows it gives way to ``"auto"``.
        With p far above n, where QIS would cut a strong factor to a fraction of
        its variance, and with uneven weights, which only ``"loo"`` allows for in full,
        ``"auto"`` is ``"loo"``.

    Attributes
    ----------
    method_ : str
        The method used, which may be ``"ridge"``.
    sample_eigenvalues_, eigenvalues_ : ndarray of shape (p,)
        Before and after shrinking, on the scale that was shrunk.

    References
    ----------
    For QIS, LIS and GIS: Ledoit and Wolf (2022), Bernoulli 28(3), 1519-1547.

    Examples
    --------
    >>> X = np.random.RandomState(0).standard_normal((100, 50))
    >>> model = NonlinearShrinkage().fit(X)
    >>> np.std([model.sample_eigenvalues_, model.eigenvalues_], axis=1).round(1)
    array([0.7, 0.1])
    """

    _min_rows = 4

    def __init__(
        self, pilot: Any = None, standardize: bool = True, *, method: str = "auto"
    ) -> None:
        self.pilot = pilot
        self.standardize = standardize
        self.method = method

    def _estimate(self, sample: Sample) -> Estimate:
        method = check_choice("method", self.method, _METHODS)
        weighted = method == "auto" and sample.n_effective < _EVEN * len(sample)
        needs_rows = weighted or method == "loo"
        pilot, dof = self._sample_like(sample, needs_rows)
        scatter, scales = pilot.compacted().standardized(self.standardize)
        size = scatter.size
        spectrum, vectors = scatter.spectrum()
        spectrum = above_rounding(spectrum, size, dof)
        rank, root = len(spectrum), pilot.scatter.root()
        vectors = vectors[:, :rank]
        notes: tuple[Note, ...] = ()
        whole_rows = root is not None and len(root) == len(sample)
        crushed = method == "auto" and rank == dof and _crushes_factors(size, dof)
        if whole_rows and (weighted or crushed):
            method = "loo"
        if method == "loo" and root is not None and whole_rows:
            scores = root @ (vectors / scales[:, None])
            shrunk = held_out_eigenvalues(root, spectrum, scores, sample.weights)
        else:
            method, notes = _usable_method(method, pilot, rank, dof)
            shrunk = _shrink_eigenvalues(spectrum, size, dof, method)
        result = with_eigenvalues(vectors, shrunk)
        estimate = pilot.with_scatter(
            result.scaled(scales),
            *notes,
            method=method,
            sample_eigenvalues=np.append(spectrum, np.zeros(size - rank)),
            eigenvalues=shrunk,
        )
        # The other settings ask for a formula, whatever variances it gives.
        free = self.method == "auto" and self.standardize and learns_from_rows(self)
        return within_range(estimate, sample, pilot) if free else estimate


def _shrink_eigenvalues(
    sample: FloatArray, size: int, dof: int, method: str
) -> FloatArray:
    """Return all `size` shrunk eigenvalues, given the positive ones, descending."""
    if method == "ridge":
        ridge, factor = calibrated_ridge(sample, size, dof)
        return (np.append(sample, np.zeros(size - len(sample))) + ridge) / factor
    ratio, inverses = size / dof, 1 / sample[:dof]
    theta, hilbert = _smoothed_transforms(inverses, ratio, size)
    if size > dof:
        quadratic = np.full(size, 1 / ((ratio - 1) * inverses.mean()))
        quadratic[:dof] = sample[:dof] / (theta**2 + hilbert**2)
    else:
        quadratic = sample / ((1 - ratio + ratio * theta) ** 2 + (ratio * hilbert) ** 2)
    if method == "qis":
        return quadratic * (sample.sum() / quadratic.sum())
    linear = 1 / np.maximum(inverses * (1 - ratio + 2 * ratio * theta), inverses[0])
    return linear if method == "lis" else np.sqrt(quadratic * linear)


def _smoothed_transforms(
    inverses: FloatArray, ratio: float, size: int
) -> tuple[FloatArray, FloatArray]:
    """Return the smoothed Stein shrinker and its conjugate at each inverse."""
    bandwidth = _bandwidth(ratio, size)
    gaps = 1 - inverses[:, None] / inverses
    kernel = 1 / (gaps**2 + bandwidth**2)
    return (gaps * kernel).mean(axis=1), bandwidth * kernel.mean(axis=1)


def _bandwidth(ratio: float, size: int) -> float:
    return min(ratio, 1 / ratio) ** 0.7 / size**0.35


def _crushes_factors(size: int, dof: int) -> bool:
    """Tell whether, with p far above n, QIS takes a tenth off any lone eigenvalue.

    Its kernel then gives the eigenvalue itself the weight of a dense cluster.
    """
    return size >= dof + _SQUARE_MARGIN and dof * _bandwidth(size / dof, size) < 3


def _usable_method(
    method: str, pilot: Estimate, rank: int, dof: int
) -> tuple[str, tuple[Note, ...]]:
    """Resolve ``"auto"``; refuse or warn where the method asked for breaks down."""
    if method == "loo":
        method, notes = _usable_method("auto", pilot, rank, dof)
        text = f"Used {method!r} in place of 'loo', which needs a pilot of whole rows."
        return method, (Note("method", text), *notes)
    size = pilot.scatter.size
    if method in ("lis", "gis") and size > dof:
        raise TooFewRowsError(
            f"method={method!r} needs more rows than columns, but there are "
            f"{dof + 1} rows of {size} columns. Use method='auto'."
        )
    collinear = rank < min(size, dof)
    if collinear:
        cause = f"the rank is {rank}, not {min(size, dof)} (collinear columns or rows)"
    elif abs(size - dof) < _SQUARE_MARGIN:
        cause = f"the table is nearly square ({dof + 1} rows of {size} columns)"
    elif method == "auto" and _crushes_factors(size, dof):
        cause = f"there are far more columns ({size}) than rows"
    elif any(note.kind == "repair" for note in pilot.notes):
        cause = "the pilot's least eigenvalues come from a repair"
    else:
        return "qis" if method == "auto" else method, ()
    if method == "auto":
        text = f"Used a calibrated ridge in place of nonlinear shrinkage: {cause}."
        return "ridge", (Note("method", text),)
    text = f"method={method!r} breaks down when {cause}. Use method='auto'."
    if collinear:
        raise SingularError(text, rank=rank)
    warnings.warn(text, DataWarning, stacklevel=4)
    return method, (Note("method", text),)
