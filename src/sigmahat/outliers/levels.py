"""How much evidence makes an error, as the reference rows decide it."""

from dataclasses import replace

import numpy as np

from sigmahat._kernels.margins import GAP
from sigmahat._support.extremes import extremes
from sigmahat._support.masks import count_by_row, zero_filled
from sigmahat._support.types import BoolArray, FloatArray
from sigmahat.outliers.cells.limits import calibrate_cells
from sigmahat.outliers.cells.model import Marks, few_cells, most_cells
from sigmahat.outliers.errors import ErrorModel
from sigmahat.outliers.laws import discovery_threshold
from sigmahat.outliers.margins import STRICT, Margins, Tails
from sigmahat.outliers.rows.clusters import is_population
from sigmahat.outliers.rows.fit import is_tall
from sigmahat.outliers.rows.reference import Reference
from sigmahat.outliers.transform import Transform

_ROW_FDR = 0.01


def fit_errors(
    X: FloatArray, transform: Transform, reference: Reference, tails: Tails, n_rows: int
) -> tuple[ErrorModel, Marks]:
    """Return the model and the marks of reference rows X, from a table of `n_rows`."""
    ordinary, Z, law = _ordinary(reference), reference.values, reference.law
    cells, lawful, marks = calibrate_cells(reference, ordinary, tails.far.min(axis=0))
    plausible = np.where(marks.marked | ~ordinary[:, None], np.nan, Z)
    ranges = zero_filled(np.array(extremes(plausible)))
    credited = reference.reweighted.size * reference.credence
    nu = min(law.nu, max(law.df, credited - law.df))
    law = replace(law, scale=1.0, nu=nu if is_tall(Z) else law.nu)
    parts = transform, cells, ranges, lawful, law
    most = most_cells(count_by_row(marks.marked))
    model = ErrorModel(*parts, tails, reference.clusters, most_cells=most)

    numbers = model.cluster_numbers(marks)
    populations = int(is_population(np.bincount(numbers)[1:], len(X)).sum())
    row_level = 0.0
    if reference.is_normal:
        pvalues = model.row_pvalues(X, marks)[(numbers == 0) | (numbers > populations)]
        row_level = discovery_threshold(pvalues, _ROW_FDR)
        row_level *= not is_population(np.count_nonzero(pvalues <= row_level), len(X))

    # Distances have a tail of their own, in which gross rows lie beyond a gap.
    sizes = np.sqrt(marks.distances) + 1e-6 * np.linspace(0, 1, len(X))  # no ties
    own = Margins.of(sizes[:, None]).tails
    far = own.centres[0] + own.scales[0] * own.gaps[1, 0] if own.scales[0] else np.inf
    model = replace(model, n_populations=populations, far_distance=float(far) ** 2)
    return replace(
        model,
        row_level=row_level,
        tail_level=_tail_level(model, tails, X, marks, n_rows),
        spans=GAP * np.fmax.reduce(np.abs(Z[~model.may_be_gross(marks)]), initial=0),
    ), marks


def _ordinary(reference: Reference) -> BoolArray:
    """Mark the rows that are not far out, under the law or else in their own tail."""
    if reference.is_normal:
        limit = reference.law.critical(0.001)
        return reference.fit.distances <= limit * np.sqrt(reference.shares)
    sizes = reference.distances / reference.shares
    return reference.near & (sizes <= np.quantile(sizes, 0.975))


def _tail_level(
    model: ErrorModel, tails: Tails, X: FloatArray, marks: Marks, n_rows: int
) -> float:
    """Return the level down to which more values are seen than the tails could hold.

    Many values just past a limit show that the table is dirty, and so lower it. Gross
    rows, and values out of all proportion, say nothing of what lies near the limit.
    """
    values = model.far_values(X, marks)
    alone = (np.bincount(values.rows, minlength=len(X)) <= few_cells(X))[values.rows]
    telling = alone & (values.ratios < 10) & (values.counts < np.inf)
    counts = np.sort(values.counts[telling])
    # A tail adds no more than it holds past the size from which values stand out.
    most = np.sort(tails.expected_counts(tails.far, ...), axis=None)
    full = most.searchsorted(counts)
    held = np.append(0, most.cumsum())[full] + counts * (len(most) - full)
    held *= len(X) / n_rows
    shown = held + 2 * np.sqrt(held) < np.arange(1, len(counts) + 1)
    return float(counts[shown].max(initial=STRICT / 2))
