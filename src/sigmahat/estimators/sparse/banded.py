"""A covariance with the entries far from its diagonal set to zero."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, dia_array, eye_array

from sigmahat._core.base import CovarianceEstimator, Footprint, can_refit
from sigmahat._core.sample import Sample
from sigmahat._support.checks import check_choice, check_integer, check_memory
from sigmahat._support.notes import Note
from sigmahat._support.products import tiles
from sigmahat._support.types import FloatArray
from sigmahat.estimators.pilot import fit_pilot
from sigmahat.estimators.pilot.overlap import least_overlap
from sigmahat.estimators.sparse.entries import MatrixEntries, Observed, Scaling
from sigmahat.matrix import Dense, Estimate, Scatter, Sparse, repair
from sigmahat.matrix.band import band_cholesky
from sigmahat.matrix.definite import ROUNDING
from sigmahat.matrix.iterative import least_eigenpair

_FIRST_LAGS = 512
# Past this width a full eigendecomposition costs far more than the estimate.
_LARGEST_REPAIRED = 2000


class Banded(CovarianceEstimator):
    """Covariance with the entries far from the diagonal set to zero.

    For columns with a natural order, such as time or wavelength. Reads
    O(p * bandwidth) entries of the pilot. Empty cells are never filled, and a
    pair that shares too few rows gets 0. A band that is not positive definite
    is repaired, with a note; up to 2,000 columns that gives up its zeros.

    Parameters
    ----------
    bandwidth : int or "auto", default="auto"
        Diagonals kept on each side of the main one. "auto" minimises an unbiased
        estimate of the squared error of the correlations, in which r has the
        variance (1 - r²)² / (N - 1) on the N rows that its pair shares. It is
        at most n / 2.
    taper : bool, default=False
        Fade the outer half of the band linearly to zero, which suits
        correlations that decay smoothly.
    pilot : covariance estimator, default=None
        Supplies the entries and handles empty cells. None means `Empirical()`.
    standardize : bool, default=True
        False weights each entry's error by its variances in choosing the bandwidth.

    Attributes
    ----------
    bandwidth_ : int

    References
    ----------
    After Bickel and Levina (2008), Annals of Statistics 36, 199-227.
    Cai, Zhang and Zhou (2010), Annals of Statistics 38, 2118-2144.

    Examples
    --------
    >>> noise = np.random.default_rng(0).standard_normal((300, 41))
    >>> Banded().fit(noise[:, 1:] + 0.5 * noise[:, :-1]).bandwidth_
    1
    """

    _accepts_weights = True
    _footprint = Footprint(tables=2, squares=9)

    def __init__(
        self,
        bandwidth: int | str = "auto",
        *,
        taper: bool = False,
        pilot: Any = None,
        standardize: bool = True,
    ) -> None:
        self.bandwidth = bandwidth
        self.taper = taper
        self.pilot = pilot
        self.standardize = standardize

    def _estimate(self, sample: Sample) -> Estimate:
        if isinstance(self.bandwidth, str):
            check_choice("bandwidth", self.bandwidth, ["auto"])
        else:
            check_integer("bandwidth", self.bandwidth, minimum=0)
        pilot = fit_pilot(self.pilot, sample, entries=True)
        correlation, scales = pilot.standardized()
        observed = Observed.of(sample) if can_refit(self.pilot) else None
        entries = MatrixEntries(
            scales,
            pilot.n_effective,
            Scaling("correlation", len(scales)),
            correlation,
            observed,
        )
        least = 0 if observed is None else least_overlap(round(sample.n_effective))
        notes: list[Note] = []
        if isinstance(self.bandwidth, str):
            values, shared = self._best_band(entries, least)
            text = f"Chose the bandwidth {len(values)} by its estimated error."
            notes.append(Note("bandwidth", text, bandwidth=len(values)))
        else:
            values, shared = _diagonals(entries, min(self.bandwidth, len(scales) - 1))
        lags, columns = np.nonzero(shared < least)
        if len(lags):
            values[lags, columns] = 0.0
            text = f"Set {{pairs}} to 0 in the band: fewer than {least} shared rows."
            pairs = np.column_stack([columns, columns + lags + 1])
            notes.append(Note("thin_pairs", text, columns=pairs, value=0.0))
        values *= self._weights(len(values))[:, None]
        band = _assemble(values)
        scatter, repairs = (band, ()) if _is_definite(values) else _made_definite(band)
        return pilot.with_scatter(
            scatter.scaled(scales), *notes, *repairs, bandwidth=len(values)
        )

    def _weights(self, bandwidth: int) -> FloatArray:
        """Return the weights of lags 1 to `bandwidth`."""
        fading = 2 * (1 - np.arange(1, bandwidth + 1) / (bandwidth + 1))
        return np.minimum(fading, 1.0) if self.taper else np.ones(bandwidth)

    def _best_band(
        self, entries: MatrixEntries, least: int
    ) -> tuple[FloatArray, FloatArray]:
        """Read twice as many lags until the best band lies in the first half."""
        # A band as wide as the rows are many has singular blocks.
        n_lags, widest = _FIRST_LAGS, min(entries.size - 1, int(entries.n_samples) // 2)
        while True:
            values, shared = _diagonals(entries, min(n_lags, widest))
            signal, noise = np.empty((2, len(values)))
            for lag, (r, counts) in enumerate(zip(values, shared, strict=True), 1):
                r, counts = r[:-lag], counts[:-lag]
                weights = (counts >= least).astype(float)
                if not self.standardize:
                    relative = entries.scales / entries.scales.max()
                    weights *= (relative[lag:] * relative[:-lag]) ** 2
                signal[lag - 1] = weights @ r**2
                noise[lag - 1] = weights @ ((1 - r**2) ** 2 / np.maximum(counts - 1, 1))
            gains = [
                (w * (2 - w)) @ signal[: len(w)] - 2 * w @ noise[: len(w)]
                for w in map(self._weights, range(len(values) + 1))
            ]
            best = int(np.argmax(gains))
            if n_lags >= min(2 * best, widest):
                return values[:best], shared[:best]
            n_lags *= 2


def _diagonals(entries: MatrixEntries, n_lags: int) -> tuple[FloatArray, FloatArray]:
    """Return the correlation of columns j and j + lag at [lag - 1, j], and its rows.

    Past the last column the correlation is 0 and the rows are infinite.
    """
    p = entries.size
    check_memory(
        48 * n_lags * p,
        f"A band of {n_lags:,} diagonals in {p:,} columns",
        "Give a smaller bandwidth, or use POET if distant columns are correlated",
    )
    values, shared = np.zeros((n_lags, p)), np.full((n_lags, p), np.inf)
    for rows in tiles(p, max(64, n_lags // 4)):
        columns = slice(rows.start, min(p, rows.stop + n_lags))
        block = entries.correlation.block(rows, columns)
        counts = np.broadcast_to(entries.shared_rows(rows, columns), block.shape)
        for lag in range(1, min(n_lags + 1, block.shape[1])):
            band = np.s_[lag - 1, rows.start : min(rows.stop, p - lag)]
            values[band], shared[band] = block.diagonal(lag), counts.diagonal(lag)
    return values, shared


def _assemble(diagonals: FloatArray) -> Sparse:
    n_lags, p = diagonals.shape
    upper = [np.roll(values, lag) for lag, values in enumerate(diagonals, 1)]
    stored = np.vstack([diagonals[::-1], np.ones(p), *upper])
    return Sparse(dia_array((stored, np.arange(-n_lags, n_lags + 1)), (p, p)).tocsr())


def _is_definite(diagonals: FloatArray) -> bool:
    """Tell whether the band's eigenvalues clear rounding, by a banded factor."""
    band = np.vstack([np.full(diagonals.shape[1], 1 - ROUNDING), diagonals])
    return band_cholesky(band) is not None


def _made_definite(band: Sparse) -> tuple[Scatter, tuple[Note, ...]]:
    if band.size <= _LARGEST_REPAIRED:
        repaired, notes = repair(band.to_dense())
        return Dense(repaired) if notes else band, notes
    # Shifting every eigenvalue lifts the least as far as `repair` would, in a band.
    shift = 0.0
    while True:
        least, error, _ = least_eigenpair(band, -shift)
        if least - error > -shift:
            break
        shift = 2 * max(error - least, 1e-3)
    note = Note(
        "repair",
        f"Repaired a band that was not positive definite (least eigenvalue {least:.3g} "
        f"on the correlation scale) by dividing its correlations by {1 + shift:.3g}.",
        least_eigenvalue=least,
    )
    shifted = csr_array(band.matrix + shift * eye_array(band.size))
    return Sparse(shifted / (1 + shift)), (note,)
