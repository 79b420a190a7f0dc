"""How large a residual must be: by a law where the cells bear one out, else by rank."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, stdtrit

from sigmahat._kernels.margins import GAP, LARGE_SHARE
from sigmahat._support.masks import count_by_row, zero_filled
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.matrix.estimate import count_observed
from sigmahat.matrix.gaps import by_columns
from sigmahat.matrix.moments import centre, sums_of_squares
from sigmahat.outliers.cells.model import CellModel, Marks, few_cells
from sigmahat.outliers.laws import NullLaw, count_discoveries, discovery_threshold
from sigmahat.outliers.margins import sorted_columns
from sigmahat.outliers.rows.reference import Reference
from sigmahat.outliers.rows.tails import TESTED_ROWS, weigh_tails

# In standard deviations. Until the limits are known, cells past this are taken out.
FIRST_LIMIT = 3.0
# Cells are marked at this false discovery rate, but never over 0.5% of the sound ones.
_CELL_FDR, _LEAST_LIMIT = 0.1, 2.81
# Where no law holds, a large residual past this is worth a look, but is no error.
_SUSPECT = 5.0
# So many residuals settle their law.
_ENOUGH_CELLS = 2**18


def calibrate_cells(
    reference: Reference, ordinary: BoolArray, far: FloatArray
) -> tuple[CellModel, BoolArray, Marks]:
    """Return the cells' model, the columns whose residuals follow a law, and the marks.

    `ordinary` are the rows that are not far out, and `far` the sizes past which
    values stand out in their columns.
    """
    model, fit = _first_model(reference, far), reference.fit
    pulls = model.precision.pulls(reference.filled - fit.location, fit.inflations)
    model, lawful = _with_limits(model, reference, pulls, ordinary, far)
    return model, lawful, model.mark(reference.values, pulls)


def _with_limits(
    model: CellModel,
    reference: Reference,
    pulls: FloatArray,
    ordinary: BoolArray,
    far: FloatArray,
) -> tuple[CellModel, BoolArray]:
    tied, rows = reference.tied, slice(None, None, 1 + len(pulls) // (2 * TESTED_ROWS))
    marks = model.mark(reference.values[rows], pulls[rows])
    ordinary = ordinary[rows] | (ordinary[rows].sum() < 3)
    spreads, large = _spreads(marks.residuals, ordinary, tied)
    residuals = np.divide(marks.residuals, spreads, out=marks.residuals)
    mendable = count_by_row(marks.marked) <= few_cells(residuals)

    credited = reference.reweighted.size * reference.credence
    nu = min(reference.law.nu + len(tied) - 1, credited)
    some = residuals[:, np.flatnonzero(~tied)[:: 1 + residuals.size // _ENOUGH_CELLS]]
    law = _cell_law(some[ordinary], some[mendable], nu)
    trusted = ordinary & mendable & reference.fit.kept[rows]

    def misfit(run: slice) -> FloatArray:
        sound = np.where(marks.marked[:, run], np.nan, residuals[:, run])
        values = np.where(np.isnan(sound), np.nan, marks.rows[:, run])[trusted]
        return np.maximum(_kolmogorov(sound[ordinary], law), _skewness(values))

    # A misfit is 1 at the 1% level. Many slight ones count against the whole table.
    misfits = np.concatenate(by_columns(misfit, residuals))
    misfits[tied | np.isnan(misfits)] = np.inf
    lawful = (misfits < 1.6) & (np.count_nonzero(misfits > 1) <= 1 + len(tied) // 8)

    tested = residuals[mendable[:, None] & lawful & ~np.isnan(residuals)]
    limit = _limit(np.square(tested, out=tested), law, reference.credence)
    own = np.maximum(large, _SUSPECT) / spreads
    values = np.where(lawful, limit * model.deviations, far)
    return model.with_limits(spreads, np.where(lawful, limit, own), values), lawful


def _first_model(reference: Reference, far: FloatArray) -> CellModel:
    law, tied, fit = reference.law, reference.tied, reference.estimate
    fit = replace(fit, scatter=fit.scatter.scaled(np.full(len(tied), law.scale**0.5)))
    # Rows of counts and yes/no answers have no scale of their own: many are all zeros.
    nu = float(law.nu) if tied.mean() < 0.5 else 1e9
    limits = np.where(tied, np.inf, FIRST_LIMIT)
    values = np.where(tied, far, FIRST_LIMIT * np.sqrt(fit.scatter.diagonal()))
    return CellModel(fit, reference.imputer, nu, np.ones(len(tied)), limits, values)


def _spreads(
    residuals: FloatArray, rows: BoolArray, tied: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Return each column's scale of residuals in these rows, and a large one's size.

    A MAD is noisy, so each is moved some standard errors towards 1. A column takes the
    one that all share, unless its own is clearly larger.
    """

    def measure(run: slice) -> FloatArray:
        sizes = sorted_columns(np.abs(residuals[rows, run]))
        counts = count_observed(sizes.T)
        top = counts - 1 - np.maximum(3, LARGE_SHARE * counts).astype(np.intp)
        found = sizes[np.arange(len(sizes)), [counts // 2, top.clip(0)]]
        return np.vstack([counts, zero_filled(found)])

    counts, medians, large = np.hstack(by_columns(measure, residuals))
    mads = medians / 0.6745
    common = max(float(np.median(mads[~tied])), 0.1) if not tied.all() else 1.0
    common = min(common * (1 + 3 / np.sqrt(counts.sum() + 1)), max(common, 1))
    low, high = mads * (1 + [[-2], [2]] / np.sqrt(counts + 4))
    return np.where(low > common, np.clip(1, low, high), common), large


def _cell_law(ordinary: FloatArray, mendable: FloatArray, nu: float) -> NullLaw:
    """Return the law of squared residuals: Student's with `nu`, or a `heavy` one."""
    law, squares = NullLaw(1.0, 1.0, nu), ordinary[~np.isnan(ordinary)] ** 2
    past = np.abs(mendable[np.abs(mendable) > FIRST_LIMIT])
    # A tail thins out from the limit on, so half of it lies within 1.5 times that.
    if not (len(past) and len(squares) and np.median(past) < 1.5 * FIRST_LIMIT):
        return law
    n_ordinary = int(np.count_nonzero(squares <= FIRST_LIMIT**2))
    fitted, chance = weigh_tails(squares, n_ordinary, law, points=4000)
    return replace(fitted, heavy=True) if chance > 0.65 or nu < 10 else law


def _kolmogorov(residuals: FloatArray, law: NullLaw) -> FloatArray:
    """Return each column's distance from the shape of the law, over its 1% point."""
    ordered, counts = sorted_columns(residuals), count_observed(residuals)
    ranks = (np.linspace(0.05, 0.95, 19)[:, None] * counts).astype(np.intp)
    quantiles = ordered[np.arange(len(counts)), ranks]
    scales = (quantiles[15] - quantiles[3] + 1e-150) / (2 * stdtrit(law.nu, 0.8))
    t = ((quantiles - quantiles[9]) / scales).clip(-1e100, 1e100)
    # Student's law by its normalising transform, which errs by far less than a sample.
    levels = ndtr(
        np.sign(t) * np.sqrt(max(law.nu - 0.5, 0.5) * np.log1p(t**2 / law.nu))
    )
    misses = np.abs(levels - (ranks + 0.5) / np.maximum(counts, 1)).max(axis=0)
    return misses * np.sqrt(np.minimum(counts, TESTED_ROWS)) / 1.3


def _skewness(values: FloatArray) -> FloatArray:
    """Return each column's skewness over its 1% point, whatever its tails."""
    if not len(values):
        return np.zeros(values.shape[1])
    with np.errstate(invalid="ignore"):  # a column may have no values here
        centred, counts = centre(values)[0], count_observed(values).clip(1)
    centred /= np.sqrt(sums_of_squares(centred) / counts) + 1e-300
    cubes = zero_filled(centred * (centred**2 - 3))
    variances = sums_of_squares(cubes) * np.maximum(1, counts / TESTED_ROWS) + 1e-300
    return np.abs(cubes.sum(axis=0)) / np.sqrt(variances) / 2.576


def _limit(squares: FloatArray, law: NullLaw, credence: float) -> float:
    """Return the size past which residuals are discoveries, given their squares."""
    tests = max(1, len(squares))
    pvalues = law.pvalues(squares[squares > _LEAST_LIMIT**2])
    # Most tables have no errors, so a stricter rate must first show that there are any.
    strict = 0.4 * _CELL_FDR * credence**2
    fdr = _CELL_FDR if count_discoveries(pvalues, strict, tests) else strict
    level = discovery_threshold(pvalues, fdr, tests)
    square = max(float(law.critical(level)), _LEAST_LIMIT**2)
    if law.heavy and tests > 1:
        # The far end of a fitted law is a guess. A cubic tail is about the heaviest
        # that has a variance, so it overstates the false discoveries.
        large = float(np.quantile(squares, 1 - LARGE_SHARE))
        pvalues = LARGE_SHARE * (large / squares[squares > large]) ** 1.5
        level = discovery_threshold(pvalues, 4 * _CELL_FDR, tests)
        square = max(square, large * max(GAP**2, (LARGE_SHARE / level) ** (2 / 3)))
    return float(square) ** 0.5
