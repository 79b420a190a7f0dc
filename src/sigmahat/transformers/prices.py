"""Splits and bad ticks in a table of prices."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sigmahat._core.sample import Sample
from sigmahat._data.prices import simple_returns
from sigmahat._support.checks import check_rows
from sigmahat._support.types import BoolArray, FloatArray, IntArray
from sigmahat.outliers.cells.records import Cells
from sigmahat.outliers.findings import Findings, emptied
from sigmahat.outliers.identity import LEAST_ROWS
from sigmahat.outliers.mixture.fitting import choose, fit_mixture
from sigmahat.scale.normal import MAD
from sigmahat.transformers.changes import Changes

# New shares for each old one, and roughly how common each is beside two for one.
_SPLITS = {
    **{2: 1.0, 3 / 2: 0.3, 3: 0.1, 4: 0.05, 5 / 4: 0.02, 4 / 3: 0.02},
    **dict.fromkeys([5, 10, 1 / 2, 1 / 3, 1 / 4, 1 / 5, 1 / 10], 0.02),
    **dict.fromkeys([5 / 2, 6, 7, 8, 15, 20, 25, 30, 40, 50, 100], 0.01),
    **{1 / k: 0.01 for k in [6, 7, 8, 12, 15, 20, 25, 30, 40, 50, 100]},
}
_RATIOS, _FREQUENCIES = np.array(list(_SPLITS.items())).T
# A stock splits about once in ten years of days, and no table is taken to do so more.
_MOST_SPLITS_A_ROW = 4e-4
# A price is changed only at these odds against a real move.
_ODDS = 3.0
_RATE_STEPS = 10
# Prices are rounded, so no return is known more closely than this.
_LEAST_ERROR = 1e-3
# Moves this large are looked at, even where a stock's own tail reaches them.
_LARGE_MOVE = np.log(1.35)
# A bad tick lasts up to so many quotes. It lies so many standard deviations out, by
# the model and by so many moves on either side, as real swings come in storms.
_LONGEST_TICK, _LEAST_TICK, _NEIGHBOURS = 5, 10.0, 10


@dataclass(frozen=True, eq=False)
class MendedPrices:
    """Prices without splits and bad ticks, and each change with its ratio, or NaN."""

    prices: FloatArray
    changes: Changes
    ratios: FloatArray


def mend_prices(prices: FloatArray) -> MendedPrices:
    """Name each error among the returns of prices in time order, and undo it.

    An error is a "bad tick" if the price soon comes back, and that price is moved to
    where it was expected. It is a "split" if it lasts and is a usual ratio from what
    the other assets foretold: earlier prices are divided by the ratio. Any other is a
    "jump", which may be news, and stays. Empty cells stay empty.
    """
    found = simple_returns(prices)
    check_rows(found.values, LEAST_ROWS, "Mending prices")
    assets = np.flatnonzero(np.count_nonzero(~np.isnan(found.values), axis=0) > 1)
    moves = _Moves.of(np.log1p(found.values[:, assets]))
    mended, records = prices.copy(), []
    for k in np.flatnonzero((moves.errors > 0).any(axis=0)):
        j, quoted = assets[k], ~np.isnan(moves.surprises[:, k])
        own = _Moves(*(part[quoted, k] for part in moves))
        for row, *rest in _mend(prices[:, j], mended[:, j], found.rows[quoted], own):
            records.append((row, j, *rest))
    table = np.sort(np.array(records, "i8, i8, f8, f8, f8, U8, f8"))
    *fields, ratios = (table[name] for name in table.dtype.names or ())
    return MendedPrices(mended, Changes(*fields), ratios)


def name_returns(returns: FloatArray, cells: Cells) -> tuple[FloatArray, BoolArray]:
    """Return each suspect return's split ratio or NaN, and which belong to bad ticks.

    These are the tests of `mend_prices`, on what a detector expected of the returns.
    """
    with np.errstate(all="ignore"):
        surprises = np.log1p(cells.values) - np.log1p(cells.expected)
        errors = np.abs((cells.values - cells.expected) / cells.residuals)
    known, errors = np.isfinite(surprises * errors), errors.clip(_LEAST_ERROR)
    ratios, in_tick = np.full(len(cells), np.nan), np.zeros(returns.shape, bool)
    count = int(np.count_nonzero(~np.isnan(returns)))
    ratios[known] = _split_ratios(surprises[known], errors[known], count)
    looked_at = known & ((np.abs(surprises) > _LEAST_TICK * errors) | (ratios > 0))
    for k in np.flatnonzero(looked_at)[np.argsort(cells.rows[looked_at])]:
        row, column = cells.rows[k], cells.columns[k]
        if not in_tick[row, column]:
            ahead = returns[row : row + _LONGEST_TICK + 1, column].clip(-1 + 1e-15)
            if back := _reversal(np.log1p(ahead), errors[k]):
                in_tick[[row, row + back], column] = True
    is_tick = in_tick[cells.rows, cells.columns] & cells.errors
    return np.where(is_tick, np.nan, ratios), is_tick


class _Moves(NamedTuple):
    """Log returns, less what the other assets foretold for those that are suspect.

    `errors` are those predictions' standard errors, and 0 for the other returns.
    `ratios` is NaN where a split is not likely.
    """

    surprises: FloatArray
    errors: FloatArray
    is_error: BoolArray
    ratios: FloatArray

    @classmethod
    def of(cls, returns: FloatArray) -> Self:
        is_error = Findings.of(Sample(returns)).errors.mask(returns.shape)
        trusted = emptied(returns, is_error | (np.abs(returns) > _LARGE_MOVE))
        gaps, suspect = np.isnan(trusted), np.isnan(trusted) & ~np.isnan(returns)
        fills = fit_mixture(trusted, *choose(trusted)).fills(trusted, errors=True)
        surprises, errors = returns.copy(), np.zeros(returns.shape)
        surprises[gaps] -= fills.values
        errors[suspect] = fills.errors[suspect[gaps]].clip(_LEAST_ERROR)
        ratios, count = np.full(returns.shape, np.nan), np.sum(~np.isnan(returns))
        ratios[suspect] = _split_ratios(surprises[suspect], errors[suspect], count)
        return cls(surprises, errors, is_error, ratios)


def _split_ratios(surprises: FloatArray, errors: FloatArray, count: int) -> FloatArray:
    """Return the likeliest ratio of each of a few among `count` returns, or NaN.

    Real moves follow a t law of 3 degrees of freedom, as returns do. The chance of a
    split is the table's own rate of them, so adjusted prices keep their crashes.
    """
    left = (surprises[:, None] + np.log(_RATIOS)) / errors[:, None]
    evidence = ((1 + (surprises / errors)[:, None] ** 2) / (1 + left**2)) ** 2
    evidence *= _FREQUENCIES * (np.abs(left) < np.abs(surprises / errors)[:, None] / 4)
    best, rate = evidence.max(axis=1), _MOST_SPLITS_A_ROW
    for _ in range(_RATE_STEPS):
        expected = np.sum(rate * best / (1 + rate * best))
        rate = min(expected / count, _MOST_SPLITS_A_ROW)
    return np.where(rate * best > _ODDS, _RATIOS[evidence.argmax(axis=1)], np.nan)


def _mend(
    quoted: FloatArray, mended: FloatArray, rows: IntArray, moves: _Moves
) -> Iterator[tuple[int, float, float, float, str, float]]:
    """Mend one asset in place, and yield its records. Its moves end at `rows`."""
    surprises, done = moves.surprises, -1
    for i in np.flatnonzero(moves.errors).tolist():
        if i <= done:
            continue
        row, error, ratio = rows[i], moves.errors[i], moves.ratios[i]
        nearby = np.abs(surprises[max(0, i - _NEIGHBOURS) : i + _NEIGHBOURS + 1])
        deviation = max(error, np.median(nearby) / MAD)
        stands_out = abs(surprises[i]) > _LEAST_TICK * deviation
        back = _reversal(surprises[i : i + _LONGEST_TICK + 1], deviation)
        if back and (stands_out or ratio > 0):
            done, factor = i + back, np.exp((surprises[i + back] - surprises[i]) / 2)
            for at in row + np.flatnonzero(quoted[row : rows[done]] > 0):
                new = mended[at] = quoted[at] * factor
                yield at, quoted[at], new, new * error / 2**0.5, "bad tick", np.nan
        elif ratio > 0:
            last = quoted[:row][quoted[:row] > 0][-1]
            mended[:row] /= ratio
            yield row, last, last / ratio, np.nan, "split", ratio
        elif stands_out and moves.is_error[i]:
            yield row, quoted[row], quoted[row], np.nan, "jump", np.nan


def _reversal(surprises: FloatArray, deviation: float) -> int:
    """Return how many moves later the first is undone, or 0."""
    left = np.abs(surprises[0] + surprises)
    return int(np.argmax(left < min(abs(surprises[0]) / 3, 5 * deviation)))
