"""A measure applied along one axis of a user's array, frame or series."""

import math
from typing import Any

import numpy as np

from sigmahat._data.labels import Labels, read_array
from sigmahat._support.checks import check_integer
from sigmahat._support.types import FloatArray, IntArray, TableLike
from sigmahat.exceptions import InputError, TooFewRowsError
from sigmahat.scale.columns import measure_columns
from sigmahat.scale.measures import Measure

# Sums of two ranges of values below these still fit a float, and their squares.
LARGEST = 1e307
LARGEST_TO_SQUARE = 1e150


def along(
    x: TableLike,
    axis: int | None,
    measure: Measure,
    least: int = 2,
    largest: float = LARGEST,
) -> Any:
    """Return the measure of each slice that has `least` values, or refuse them all.

    One slice gives a float, and more give an array, labelled if `x` was.
    """
    values, labels = read_array(x, largest=largest)
    if axis is not None:
        if values.ndim == 0:
            raise InputError("Expected an array of values, but got a single number.")
        axis = check_integer(
            "axis", axis, minimum=-values.ndim, maximum=values.ndim - 1
        )
        if values.ndim > 1:
            return _along_table(values, labels, axis % values.ndim, measure, least)
    out, counts = measure_columns(values.reshape(-1, 1), measure)
    if counts[0] < least:
        raise _too_few(least, f"there are only {counts[0]}")
    return out.item(1)


def _along_table(
    values: FloatArray, labels: Labels, axis: int, measure: Measure, least: int
) -> Any:
    moved = np.moveaxis(values, axis, 0)
    shape = moved.shape[1:]
    if math.prod(shape) == 0:
        return np.empty(shape)
    out, counts = measure_columns(moved.reshape(len(moved), math.prod(shape)), measure)
    if counts.min() < least:
        with labels.naming_errors():
            raise _too_few_in(np.flatnonzero(counts < least), shape, axis, least)
    result = out[1].reshape(shape)
    return labels.per_row(result) if axis else labels.per_column(result)


def _too_few_in(
    short: IntArray, shape: tuple[int, ...], axis: int, least: int
) -> TooFewRowsError:
    if len(shape) > 1:
        place = tuple(map(int, np.unravel_index(short[0], shape)))
        return _too_few(least, f"there are fewer in the slice at {place}")
    if axis:
        return _too_few(least, "there are fewer in {rows}", rows=short)
    return _too_few(least, "there are fewer in {columns}", columns=short)


def _too_few(least: int, found: str, **where: Any) -> TooFewRowsError:
    return TooFewRowsError(
        f"This statistic needs at least {least} values that are not empty, but "
        f"{found}. Supply more values, or leave those out.",
        **where,
    )
