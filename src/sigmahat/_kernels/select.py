"""Order statistics by counting, which vectorises where partitioning does not.

Guess a value, count the values up to it, and correct the guess by the error in
rank, until few enough values are bracketed to rank them all against each other.
Guesses affect the time only: the result is exact.

Call `select`, `select_near` and `median` from Python or from another kernel.
`values` is a contiguous 1-D float64 array, such as a row of a C-ordered matrix,
and is left as it is. NaN is skipped, and `count` is the number of other values;
none is -inf. Ranks start at 1. Nothing is allocated.
"""

import math

import numba
import numpy as np

from sigmahat._kernels.jit import kernel
from sigmahat._kernels.vectors import (
    WIDE,
    count_bits,
    count_wide,
    lowest_bit,
    mask_between,
    stack_space,
)
from sigmahat._types import FloatArray

# After this many trials the values are too irregular for interpolation.
PATIENCE = 10
_TINY = 5e-324


@kernel
def median(values: FloatArray, count: int) -> float:
    """Return the median; of an even count, the mean of the middle two."""
    lower, upper = select(values, count, (count + 1) // 2)
    return lower if count % 2 else (lower + upper) / 2


@kernel
def select(values: FloatArray, count: int, rank: int) -> tuple[float, float]:
    """Return the `rank`-th smallest value, and the next (inf after the last)."""
    guess, slope = 0.0, 0.0
    if len(values) > WIDE:
        guess, slope = _guess_from_sample(values, count, rank)
    return select_near(values, count, rank, guess, slope)


@kernel
def select_near(
    values: FloatArray, count: int, rank: int, guess: float, slope: float
) -> tuple[float, float]:
    """Like `select`, given a guess of the result and of its change per rank."""
    low, high, below, through = -np.inf, np.inf, 0, count
    trial, last_trial, last_reached, step, stalled = guess, 0.0, 0, 0, False
    while through - below > WIDE:
        if stalled or step >= PATIENCE or not low < trial < high:
            least, high = _extremes(values, low, high)
            if least == high:
                return high, high if through > rank else _least_above(values, high)
            trial = trial_within(trial, least, high, step)
        reached = _count_at_most(values, trial)
        stalled = reached in (below, through)
        if reached < rank:
            low, below = trial, reached
        else:
            high, through = trial, reached
        if step:
            slope = updated_slope(slope, trial - last_trial, reached - last_reached)
        last_trial, last_reached, step = trial, reached, step + 1
        trial += slope * ranks_to_move(reached, rank, below, through, WIDE)

    few = numba.carray(stack_space(), WIDE)
    _collect(values, low, high, few)
    value, following = _rank_few(few, through - below, rank - below, rank - below + 1)
    return value, following if through > rank else _least_above(values, high)


@kernel
def ranks_to_move(
    reached: int, rank: int, below: int, through: int, room: int
) -> float:
    """Aim a little past `rank`, on the side where the bracket is wider.

    `below` and `through` are the counts at the bracket's ends, and the search
    ends when they are at most `room` apart.
    """
    error = rank - reached
    margin = min(0.3 * room, 4 + 3 * math.sqrt(abs(error)) + 0.15 * abs(error))
    return error + math.copysign(margin, below + through - 2 * rank)


@kernel
def updated_slope(slope: float, moved: float, ranks_moved: int) -> float:
    """Return the secant's slope, steadied by the old one when it spans few ranks."""
    return (abs(moved) + 4 * slope) / (abs(ranks_moved) + 4)


@kernel
def trial_within(trial: float, least: float, greatest: float, step: int) -> float:
    """Return a trial that is sure to split candidates with these extremes.

    Once patience has run out this bisects, by value and by magnitude in turn,
    so that the 64 bits of a float bound the number of steps.
    """
    if step >= PATIENCE and step % 2:
        size = math.sqrt(abs(least) + _TINY) * math.sqrt(abs(greatest) + _TINY)
        trial = 0.0 if least < 0 < greatest else math.copysign(size, least + greatest)
    elif step >= PATIENCE:
        trial = least / 2 + greatest / 2
    if trial >= greatest:
        return np.nextafter(greatest, -np.inf)
    return trial if trial > least else least


@kernel
def _guess_from_sample(
    values: FloatArray, count: int, rank: int
) -> tuple[float, float]:
    few = numba.carray(stack_space(), WIDE)
    stride, size = len(values) // WIDE, 0
    for k in range(WIDE):
        few[k] = np.nan
        few[size] = values[k * stride]
        size += not math.isnan(few[size])
    middle = int(size * rank / count)
    first, last = max(middle - 4, 1), min(middle + 5, size)
    lower, upper = _rank_few(few, size, first, last)
    return (lower + upper) / 2, (upper - lower) * size / (count * (last - first))


@kernel
def _count_at_most(values: FloatArray, limit: float) -> int:
    whole = len(values) // WIDE * WIDE
    total = count_bits(_mask_of_tail(values, -np.inf, limit))
    for i in range(whole):
        total += values[i] <= limit
    return total


@kernel
def _mask_of_tail(values: FloatArray, low: float, high: float) -> int:
    """Mask what follows the last whole vector, by a load that overlaps it."""
    overlap = WIDE - len(values) % WIDE
    return mask_between(values, len(values) - WIDE, low, high) >> overlap


@kernel
def _collect(values: FloatArray, low: float, high: float, few: FloatArray) -> None:
    """Copy the values in (low, high] to the front of `few`, and NaN behind them."""
    for k in range(WIDE):
        few[k] = np.nan
    size = 0
    if len(values) < WIDE:
        for i in range(len(values)):
            few[size] = values[i]
            size += not math.isnan(values[i])
        return
    for start in range(0, len(values), WIDE):
        if start + WIDE <= len(values):
            bits = mask_between(values, start, low, high)
        else:
            bits = _mask_of_tail(values, low, high)
        while bits:
            few[size] = values[start + lowest_bit(bits)]
            size += 1
            bits &= bits - 1


@kernel
def _rank_few(
    few: FloatArray, size: int, first: int, second: int
) -> tuple[float, float]:
    """Return the values of two ranks, by comparing all pairs without a branch."""
    at_first = at_second = np.inf
    for k in range(size):
        reached = count_wide(few, 0, 0.0, few[k])
        at_first = min(at_first, few[k] if reached >= first else np.inf)
        at_second = min(at_second, few[k] if reached >= second else np.inf)
    return at_first, at_second


@kernel
def _extremes(values: FloatArray, low: float, high: float) -> tuple[float, float]:
    """Return the least value above `low` and the greatest up to `high`."""
    least, greatest = np.inf, -np.inf
    for i in range(len(values)):
        least = min(least, values[i] if values[i] > low else np.inf)
        greatest = max(greatest, values[i] if values[i] <= high else -np.inf)
    return least, greatest


@kernel
def _least_above(values: FloatArray, low: float) -> float:
    return _extremes(values, low, np.inf)[0]
