"""What `Auto` fits to a clean table: a weighted sum of up to three estimates."""

from dataclasses import replace

from sigmahat._core.base import CovarianceEstimator
from sigmahat._core.ranges import within_range
from sigmahat._core.sample import Sample
from sigmahat._support.blas import serial_blas
from sigmahat._support.checks import check_varying
from sigmahat._support.extremes import widths
from sigmahat._support.notes import Note, counted
from sigmahat._support.types import FloatArray
from sigmahat.auto.filling import fill, noise_tolerance
from sigmahat.auto.limits import held_near_sample, made_definite
from sigmahat.auto.pairs import Pairing, close_pairs
from sigmahat.auto.parts import Parts, weighted_sum
from sigmahat.auto.weights import Weights, can_tune, tune_weights
from sigmahat.estimators.factor.count import count_factors
from sigmahat.estimators.incomplete.algorithm import Fit, column_moments, fit_em
from sigmahat.estimators.pilot.overlap import note_thin_pairs
from sigmahat.matrix import Dense, Diagonal, Estimate
from sigmahat.matrix.cholesky import to_correlation
from sigmahat.matrix.moments import effective_counts

# With so many rows per column, no shrinkage could gain 0.001 a cell in log-likelihood.
_VERY_TALL = 300


class Blend(CovarianceEstimator):
    """`Auto` without its cleaning, as docs/methods/blend.md describes it.

    `weights` are an earlier fit's, or None to tune them.
    """

    _min_rows = 3
    _accepts_weights = True

    def __init__(
        self, weights: dict[str, float] | None = None, n_jobs: int | None = None
    ) -> None:
        self.weights = weights
        self.n_jobs = n_jobs

    def _estimate(self, sample: Sample) -> Estimate:
        X, counts = sample.values, sample.counts
        if counts.min() >= _VERY_TALL * len(counts):
            estimate = self._unshrunk(sample, counts)
        else:
            check_varying(widths(X))
            estimate = within_range(self._shrunk(sample), sample, keep_relations=True)
        notes = sorted(estimate.notes, key=lambda note: note.kind == "blend")
        return replace(estimate, counts=counts, notes=(*_gap_notes(sample), *notes))

    def _unshrunk(self, sample: Sample, counts: FloatArray) -> Estimate:
        """Return the sample covariance, or EM's, with no copy of the table."""
        X, n = sample.values, sample.n_effective
        weights = sample.row_weights
        location, variances = column_moments(X, weights)
        check_varying(variances)
        start, tol = Fit(location, Diagonal(variances)), noise_tolerance(sample)
        fit = fit_em(X, weights, start=start, tol=tol)
        scatter = made_definite(fit.scatter.to_dense() * n / (n - 1))
        values = Dense(to_correlation(scatter.matrix)[0]).spectrum()[0]
        count = count_factors(values, n, len(values))
        text = "Took the sample covariance: with so many rows it needs no shrinking."
        notes = (Note("blend", text, n_factors=count),)
        details = {"n_factors": count, "weights": Weights()._asdict()}
        return Estimate(fit.location, scatter, counts, notes, details)

    def _shrunk(self, sample: Sample) -> Estimate:
        """Fill the gaps, take close pairs apart, blend, and undo the first two."""
        # BLAS's threads spin after each call, on the cores that ours need. They are of
        # use only for the decomposition in `_blend`.
        with serial_blas():
            (parts, lacking), pairing = fill(sample), None
            if can_tune(sample) and len(pairs := close_pairs(sample, parts)):
                pairing = Pairing.of(sample, pairs)
                parts, lacking = fill(pairing.reduced)
            weights = Weights(**self.weights) if self.weights else tune_weights(parts)
        estimate = _blend(parts, weights, lacking)
        return pairing.restore(estimate) if pairing else estimate


def _blend(parts: Parts, weights: Weights, lacking: FloatArray | None) -> Estimate:
    makers = parts.spectral, parts.sparse_factor, parts.linear
    terms = ((w, make()) for w, make in zip(weights, makers, strict=True) if w)
    blend, share = weighted_sum(list(terms)), 0.0
    if parts.is_tall:
        blend, share = held_near_sample(blend, parts)
    blend = blend.scaled(parts.scales)
    if lacking is not None:
        blend = Dense(blend.to_dense() + lacking)
    note = _blend_note(weights, parts, share)
    details = {"n_factors": parts.n_factors, "weights": weights._asdict()}
    return Estimate(parts.location, blend, parts.sample.counts, (note,), details)


def _blend_note(weights: Weights, parts: Parts, share: float) -> Note:
    names = [
        "the sample eigenvectors, with the variances that left-out rows show",
        f"{counted(parts.n_factors, 'factor')} and the strong correlations left",
        "Ledoit-Wolf shrinkage",
    ]
    pieces = (
        f"{w:.0%} from {name}" for w, name in zip(weights, names, strict=True) if w
    )
    text = f"Took the covariance {'; '.join(pieces)}."
    if share:
        text += f" Then moved it {share:.0%} of the way back to the sample's."
    return Note("blend", text, n_factors=parts.n_factors, sample_share=share)


def _gap_notes(sample: Sample) -> tuple[Note, ...]:
    X = sample.values
    counts = sample.counts if sample.weights is None else effective_counts(X)
    if not (count := X.size - int(counts.sum())):
        return ()
    text = (
        f"For the fit only, predicted {counted(count, 'empty cell')} "
        f"({100 * count / X.size:.2g}% of all) from the rest of the row, and allowed "
        "for the variance that predictions lack."
    )
    return Note("filled", text, count=count), *note_thin_pairs(X, counts)
