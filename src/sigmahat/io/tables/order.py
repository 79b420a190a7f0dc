"""The order of a table's rows in time, where their labels settle it."""

import re
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sigmahat._support.types import IntArray
from sigmahat.exceptions import FileFormatError
from sigmahat.io.tables.dates import Times, read_dates, without_zones
from sigmahat.io.tables.keys import TIME_NAME
from sigmahat.io.tables.sheet import quoted

# Other labels have misreadings that sort without complaint: 24-01-15, 2021.1, 3112024.
_FULL_DATE = re.compile(r"(?![0-9]+\.[0-9]+$).*[0-9]{4}")
_YEAR_OR_UNIX_TIME = re.compile(r"[0-9]{4}|1[0-9]{9}([0-9]{3})*(\.[0-9]*)?")
# A spreadsheet's count of days, for the years 1927 to 2064.
_SERIAL_ZERO, _SERIAL_DAYS = np.datetime64("1899-12-30", "us"), (10_000, 60_000)
_UNEVEN = 20  # times the other reading's longest step, which no holiday explains


class Timeline(NamedTuple):
    """Local dates, the same in UTC, and the rows from the oldest; each if certain."""

    dates: Times | None = None
    instants: Times | None = None
    order: IntArray | None = None


def read_timeline(
    labels: pl.Series, date_format: str | None, *, required: bool, has_order: bool
) -> Timeline:
    """Read labels as times, and refuse any doubt if the order is `required`.

    Rows that run forwards or backwards bear a reading out. If the file `has_order`
    and they do neither, they are sorted only by labels that cannot be misread.
    """
    text, offsets = without_zones(labels)
    dates, readings, is_sure = _readings(text, date_format)
    if offsets is not None:
        readings = [times - offsets for times in dates]
    if not readings:
        return Timeline()
    runs = _runs(readings)  # only a wrong reading puts a sorted file out of order
    orders = runs or {k: np.argsort(t, kind="stable") for k, t in enumerate(readings)}
    (best, order), *rivals = orders.items()
    times = readings[best]
    repeats = order[:0]
    if required or not runs:
        repeats = order[1:][times[order[1:]] == times[order[:-1]]]
    if (failed := np.isnan(times) & (text != "").to_numpy()).any():
        place = failed.argmax()
        fault = "is not a date like the others. Correct it, or give a `date_format`"
    elif any((other != order).any() for _, other in rivals):
        place = (times != readings[rivals[0][0]]).argmax()
        fault = "may have the day or the month first. Give a `date_format`"
    elif len(repeats) and required:
        place = repeats[0]
        fault = "comes twice. Keep one row a date, or pass `long=(ROW, NAME, VALUE)`"
    elif has_order and not (runs or is_sure):
        rising = times[1:] > times[:-1]
        place = 1 + (rising != rising[0]).argmax()
        fault = "is out of turn. Give a `date_format`, or `exclude` the column"
    else:
        certain = dates and all((readings[k] == times).all() for k, _ in rivals)
        return Timeline(
            dates[best] if certain else None,
            times if certain and offsets is not None else None,
            None if len(repeats) else order,  # a clock that is set back repeats too
        )
    if required or (date_format and failed.any()):
        label = quoted([labels[int(place)]])
        raise FileFormatError(f"The order in time is unknown: {label} {fault}.")
    return Timeline()


def _readings(
    text: pl.Series, date_format: str | None
) -> tuple[list[Times], list[Any], bool]:
    """Return the readings as dates, those to order by, and whether to trust them."""
    dates, written = read_dates(text, date_format), (text != "").to_numpy()
    first = text[int(written.argmax())]
    is_sure = bool(date_format or _FULL_DATE.match(first))
    is_read = dates and (is_sure or not np.isnat(dates[0][written]).any())
    if is_read or not TIME_NAME.fullmatch(text.name):
        return dates, dates, is_sure
    numbers = text.cast(pl.Float64, strict=False).to_numpy()
    if dates and np.isnan(numbers).all():
        return dates, dates, False
    first_day, last_day = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    if _SERIAL_DAYS[0] < first_day and last_day < _SERIAL_DAYS[1]:
        dates = [_SERIAL_ZERO + np.round(86_400 * numbers).astype("timedelta64[s]")]
        return dates, dates, True
    return [], [numbers], bool(_YEAR_OR_UNIX_TIME.fullmatch(first))


def _runs(readings: list[Any]) -> dict[int, IntArray]:
    """Return the order of the rows under each reading that finds them sorted."""
    found = {k: _run_of(times) for k, times in enumerate(readings)}
    runs = {k: order for k, order in found.items() if order is not None}
    if len(runs) < 2:
        return runs
    # The first day of each month is not the first twelve of each January.
    gaps = {k: _longest_step(readings[k]) for k in runs}
    return {k: runs[k] for k in runs if gaps[k] <= _UNEVEN * min(gaps.values())}


def _longest_step(times: Times) -> float:
    """Return the longest step between times, in units of the median one."""
    steps = np.diff(np.unique(times[~np.isnat(times)]))
    return float(steps.max() / np.median(steps)) if len(steps) else 1.0


def _run_of(times: Any) -> IntArray | None:
    """Return the rows forwards or backwards, if either is their order in time."""
    known, rows = pl.Series(times, nan_to_null=True).drop_nulls(), np.arange(len(times))
    if known.is_sorted():
        return rows
    return rows[::-1] if known.is_sorted(descending=True) else None
