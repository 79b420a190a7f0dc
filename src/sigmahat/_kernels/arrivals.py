"""Rows of returns as they arrive: stale zeros and splits out, the rest standardised."""

from typing import TypeAlias

import numpy as np

from sigmahat._kernels.experts import (
    LARGEST_SQUARE,
    SLOW,
    State,
    observe,
    predict_next,
    typical_levels,
)
from sigmahat._kernels.jit import kernel
from sigmahat._support.types import BoolArray, FloatArray, IntArray

# A column's first values give it a scale, robustly, before any is judged by it.
N_FIRST = 10
LONGEST_HOLIDAY = 10  # rows; an asset that is silent for longer has left, or is frozen
_LEAST_MEAN_RATE = 1 / 2000
# A split is a move of so many deviations, in a column of fractions, that lands within
# three deviations, and 8% at most, of a ratio such as 3 for 2, 2 for 1 or 1 for 10.
_SPLIT_DEVIATIONS, _LARGEST_DEVIATION, _SPLIT_TOLERANCE = 6.0, 0.15, 0.08
_LEAST_SPLIT = 0.25  # under the move of any such split
# Splits for each return. A stock has about 4e-4, and adjusted prices miss one in 100.
_LEAST_SPLIT_RATE = 4e-6
_THREE_FOR_TWO = 0.3  # how common it is, beside two for one
_LONGEST_BAD_PRICE = 5  # returns

# means, first, extremes, jumps, previous, idle, signed: see `Assets`.
Quotes: TypeAlias = tuple[
    FloatArray, FloatArray, FloatArray, FloatArray, FloatArray, IntArray, BoolArray
]


@kernel
def standardize(
    X: FloatArray,
    quotes: Quotes,
    state: State,
    n_splits: FloatArray,
    standardized: FloatArray,
    weights: FloatArray,
    splits: BoolArray,
) -> None:
    """Divide each row by its forecast deviations, and then learn from it.

    Cells that give no return are NaN in `standardized`. A row's weight is the share
    of the assets that it quotes, times their volatility over its long-run level:
    turbulent rows show the correlations that cost the most.
    """
    means, first, extremes, jumps, _, idle, _ = quotes
    levels, counts = state[0], state[1]
    for t in range(len(X)):
        variances, z = predict_next(state), standardized[t]
        row = _fresh(X[t], quotes, counts)
        _take_out_splits(row, means, variances, counts, jumps, n_splits, splits[t])
        squares = np.full(len(row), np.nan)
        z[:] = np.nan
        seen, total, level = 0, 0.0, 0.0
        oldest, backdating = max(counts.max(), 1), np.empty(0)
        if not np.isnan(row).all():
            idle += 1
        for j in range(len(row)):
            if np.isnan(row[j]):
                continue
            idle[j] = 0
            extremes[j, 0] = min(extremes[j, 0], row[j])
            extremes[j, 1] = max(extremes[j, 1], row[j])
            if counts[j] < N_FIRST:
                if not len(backdating):
                    backdating = typical_levels(state, variances)
                missed = 1 - counts[j] / oldest
                first[j, int(counts[j])] = row[j]
                counts[j] += 1
                means[j], levels[j] = _first_moments(first[j, : int(counts[j])])
                levels[j] *= 1 + missed * (backdating - 1)
                continue
            deviation, rate = np.sqrt(variances[j]), 1 / (counts[j] + 1)
            limit = np.sqrt(LARGEST_SQUARE) * deviation
            error = min(max(row[j] - means[j], -limit), limit)
            means[j] += max(rate, _LEAST_MEAN_RATE) * error
            squares[j] = error**2 * (1 - rate)  # less the error of the mean
            z[j] = error / deviation
            seen, total = seen + 1, total + z[j]
            level += variances[j] / levels[j, SLOW]
        # On most assets' holiday, the few that trade say little of the whole panel.
        live = ((counts >= N_FIRST) & (idle <= LONGEST_HOLIDAY)).sum()
        quoted = seen / max(live, 1)
        weights[t] = quoted * np.sqrt(level / max(seen, 1))
        observe(state, squares, variances, total < 0, quoted)


@kernel
def _fresh(row: FloatArray, quotes: Quotes, counts: FloatArray) -> FloatArray:
    """Return the row without the values that only repeat a price.

    One zero is a day without a move. A second is a stale price, and so are zeros in
    most of a row: a holiday. But only returns are read so, not counts or dummies.
    """
    _, first, _, _, previous, _, signed = quotes
    fresh, zeros, quoted = row.copy(), 0, 0
    for j in range(len(row)):
        if signed[j] and not np.isnan(row[j]):
            zeros, quoted = zeros + (row[j] == 0), quoted + 1
    holiday = zeros > max(1, quoted / 2)
    for j in range(len(row)):
        if np.isnan(row[j]):
            continue
        stale = signed[j] and row[j] == 0 and (previous[j] == 0 or holiday)
        starting = 0 < counts[j] < N_FIRST  # a scale needs values that differ
        if stale or (starting and row[j] == first[j, int(counts[j]) - 1]):
            fresh[j] = np.nan
        previous[j] = row[j]
        signed[j] |= row[j] < 0 and row[j] != np.rint(row[j])
    return fresh


@kernel
def _take_out_splits(
    row: FloatArray,
    means: FloatArray,
    variances: FloatArray,
    counts: FloatArray,
    jumps: FloatArray,
    n_splits: FloatArray,
    splits: BoolArray,
) -> None:
    """Empty the returns that, net of the market's, are those of a split.

    The chance of one is the table's own rate, so adjusted prices keep their crashes:
    `n_splits` holds the sum of the chances that the moves so far were splits.

    So too a return that just undoes a recent jump, which shows that the price was
    wrong. `jumps` holds each column's last, as a logarithm, and its count then.
    """
    market = np.nan
    for j in range(len(row)):
        if not (abs(row[j]) > _LEAST_SPLIT and counts[j] >= N_FIRST):
            continue
        deviation = np.sqrt(variances[j])
        if not abs(means[j]) < deviation < _LARGEST_DEVIATION:
            continue
        if np.isnan(market):
            quoted = np.sort(row[~np.isnan(row)])
            middle = (quoted[len(quoted) // 2] + quoted[(len(quoted) - 1) // 2]) / 2
            market = middle if len(quoted) > 2 else 0.0
        # A fall may be a simple return or a logarithmic one. A rise by half, or by the
        # logarithm of 2, is more often a takeover than a reverse split.
        simple, fell = np.log1p(row[j]) - np.log1p(market), row[j] < market
        evidence = _evidence(simple, deviation, 1.5 if fell else 2.0)
        if fell:
            evidence = max(evidence, _evidence(row[j] - market, deviation, 2.0))
        odds = evidence * max((n_splits[0] + 0.5) / counts.sum(), _LEAST_SPLIT_RATE)
        splits[j] = odds > 1
        n_splits[0] += odds / (1 + odds)
        tolerance = min(3 * deviation, _SPLIT_TOLERANCE)
        recent = counts[j] - jumps[j, 1] <= _LONGEST_BAD_PRICE
        undoes = recent and abs(simple + jumps[j, 0]) < tolerance
        jumps[j, 0], jumps[j, 1] = 0.0 if undoes else simple, counts[j]
        splits[j] |= undoes and abs(simple) > _SPLIT_DEVIATIONS * deviation
        if splits[j]:
            row[j] = np.nan


@kernel
def _evidence(move: float, deviation: float, least_ratio: float) -> float:
    """Return how much likelier a move is as a split, under t with 3 degrees."""
    ratio = np.exp(min(abs(move), 50.0))
    nearest = least_ratio if ratio < 1.75 else np.rint(ratio)
    tolerance = min(3 * deviation, _SPLIT_TOLERANCE)
    if nearest < 2:  # bad news often costs about a third
        tolerance /= 2
    left = np.log(ratio / nearest)
    if not (abs(left) < tolerance and abs(move) > _SPLIT_DEVIATIONS * deviation):
        return 0.0
    likelier = (deviation**2 + move**2) / (deviation**2 + left**2)
    return float(min(likelier, 1e9) ** 2 * (_THREE_FOR_TWO if nearest < 2 else 1.0))


@kernel
def _first_moments(values: FloatArray) -> tuple[float, float]:
    """Return the mean and variance of a few values, pulled in to six median moves."""
    count = len(values)
    if count < 2:
        return values[0], 0.0
    ordered = np.sort(values)
    middle = (ordered[count // 2] + ordered[(count - 1) // 2]) / 2
    limit = 6 * np.sort(np.abs(values[1:] - values[:-1]))[(count - 2) // 2]
    errors = np.minimum(np.maximum(values - middle, -limit), limit)
    return middle + errors.mean(), max(errors.var() * count / (count - 1), 1e-290)
