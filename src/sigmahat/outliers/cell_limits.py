"""How large a cell's residual must be to make it suspect."""

import numpy as np

from sigmahat._types import FloatArray
from sigmahat.matrix.observed import complete
from sigmahat.outliers.bulk import Bulk
from sigmahat.outliers.laws import NullLaw, count_discoveries, discovery_threshold
from sigmahat.outliers.standardized import Standardized
from sigmahat.outliers.tails import SIGNIFICANT_GAIN, fit_truncated
from sigmahat.scale.columns import median_and_mad

# A residual of this many standard deviations is suspect whatever the tails or ties.
ALWAYS_SUSPECT = 10.0

# Cells are marked at the second rate only if the first shows that some are bad.
_FIRST_FDR, _FDR = 0.01, 0.15
# A bad cell's neighbours count as discoveries too, so the p-value is capped.
_MOST_FALSE = 0.005
_MOST_SAMPLED_ROWS, _LEAST_TESTED_CELLS = 5000, 100
_HEAVY_NU = 8.0


def tail_of_values(table: Standardized) -> float:
    """Return the degrees of freedom of a t law for the values; infinity if normal."""
    squares = _sorted_squares(_sampled(table.values)[:, ~table.tied])
    if len(squares) < _LEAST_TESTED_CELLS:
        return np.inf
    law, gain = _fit_middle(squares, len(table.values))
    return law.nu if gain > SIGNIFICANT_GAIN else np.inf


def calibrate(bulk: Bulk, rows: FloatArray, tail: float) -> tuple[FloatArray, float]:
    """Return the residuals' standard deviations, and the limit in units of those.

    Fat tails shape the middle of a law, and bad cells do not. Values and residuals
    must agree on that: a bad cell spreads to the residuals of its whole row, and a
    few large factor scores to the values.
    """
    n, maybe_heavy = len(rows), tail < 1.5 * _HEAVY_NU
    # Under heavy tails, the rows left out of the fit are part of the law.
    spreads, squares = _residuals(
        bulk, _sampled(rows if maybe_heavy else rows[bulk.kept])
    )
    law = NullLaw(1.0, 1.0, n)
    if maybe_heavy and (fitted := _fit_middle(squares, n)[0]).nu + tail < 2 * _HEAVY_NU:
        law = fitted
    pvalues = law.pvalues(squares[squares > law.critical(_MOST_FALSE)])
    some_bad = not law.heavy and count_discoveries(pvalues, _FIRST_FDR, len(squares))
    threshold = discovery_threshold(
        pvalues, _FDR if some_bad else _FIRST_FDR, len(squares)
    )
    limit = np.sqrt(law.critical(min(threshold, _MOST_FALSE)))
    return spreads, min(float(limit), ALWAYS_SUSPECT)


def _residuals(bulk: Bulk, rows: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each column's spread, and all the standardised squares in order."""
    slopes = bulk.scatter.solve(complete(bulk.scatter, rows).T).T
    slopes[np.isnan(rows)] = np.nan
    # A column's own MAD is noisy, and 0 under ties: it only ever raises the spread.
    modelled, seen = np.sqrt(bulk.precisions), np.nan_to_num(median_and_mad(slopes)[1])
    typical = max(float(np.median(seen / modelled)), 0.5)
    spreads = np.maximum(typical * modelled, seen * (1 - 1 / np.sqrt(len(rows))))
    return spreads, _sorted_squares(slopes / spreads)


def _fit_middle(squares: FloatArray, n_rows: int) -> tuple[NullLaw, float]:
    return fit_truncated(squares[: int(0.95 * len(squares))], NullLaw(1.0, 1.0, n_rows))


def _sampled(rows: FloatArray) -> FloatArray:
    return rows[:: 1 + len(rows) // _MOST_SAMPLED_ROWS]


def _sorted_squares(values: FloatArray) -> FloatArray:
    return np.sort(values[~np.isnan(values)] ** 2)
