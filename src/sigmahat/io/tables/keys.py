"""The columns that say which row this is, and are no variables: dates, names, IDs."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from sigmahat._support.notes import Note
from sigmahat._support.types import FloatArray
from sigmahat.io.tables.cells import DATE, Cells, Kind, nearly_numbers
from sigmahat.io.tables.dates import read_dates, without_zones
from sigmahat.io.tables.sheet import Sheet, as_text, quoted

_DATE_NAME = re.compile(r"(?i)date|datum|datetime|timestamp")
TIME_NAME = re.compile(f"{_DATE_NAME.pattern}|month|quarter|year|period")
_CLOCK_NAME = re.compile(r"(?i)time|(uhr)?zeit")
_IDENTIFIED = "case|client|customer|order|patient|person|record|sample|subject|user"
ID_NAME = re.compile(rf"(?i:(.*[ _.]|{_IDENTIFIED})?id|unnamed: 0(\.\d)?)|.*[a-z]I[Dd]")
_INDEX = re.compile(r"(?i)#|no\.|nr\.?|.* n[or]\.?|index|row|rownames|obs")
# How each part of a date follows the one before.
_CALENDAR = {"year": "", "quarter": "Q", "month": "-", "day": "-", "hour": " "}
_CLOCK = r"^[0-9]{1,2}(?::[0-9]{2}|(?:\.[0-9]{2}){2}$)"
_WORD = "[A-Za-z]{3}"
_PROBES = 50
_LEAST_COUNTED = 10
# More lines than this without a date are no stray ones: each may mean "the same day".
_MOST_UNDATED = 1 / 3


class Key(NamedTuple):
    """Some columns of a sheet, and the label that they give each row."""

    columns: list[int]
    labels: pl.Series

    @classmethod
    def at(cls, sheet: Sheet, *columns: int) -> "Key":
        labels, *others = map(as_text, sheet.as_written(columns))
        for other in others:
            labels = labels + " " + other
        return cls(list(columns), labels.alias(sheet.names[columns[0]]))


def find_keys(sheet: Sheet, candidates: list[int]) -> tuple[Key | None, list[int]]:
    """Return the best labels for the rows, and the columns that only number them."""
    if len(sheet.columns) < 2 or not candidates:
        return None, []
    texts = text_columns(sheet, candidates)
    serial = [j for j in candidates if j not in texts and is_serial(sheet, j)]
    declared = [j for j in candidates if sheet.names[j] in sheet.index]
    ranked = sorted([*serial, *texts])
    ranked.sort(key=lambda j: j in serial and not sheet.names[j])  # bare numbers last
    times = time_keys(sheet, candidates, texts)
    if declared:
        time = next(times, None)
        covers = time and set(declared) <= set(time.columns)
        return time if covers else Key.at(sheet, *declared), serial
    dated = (key for key in times if key.columns[0] in texts or _is_unique(key.labels))
    names = (j for j in ranked if j in serial or _holds_words(sheet.columns[j]))
    others = (Key.at(sheet, j) for j in names)
    distinct = (key for key in others if _is_unique(key.labels))
    return next(itertools.chain(dated, distinct), None), serial


def text_columns(sheet: Sheet, candidates: list[int]) -> dict[int, bool]:
    """Return the columns that hold mostly words or dates, and which hold dates."""
    found: dict[int, bool] = {}
    written = []
    for j in candidates:
        kind = sheet.columns[j].dtype
        if _DATE_NAME.fullmatch(sheet.names[j]) and not kind.is_nested():
            found[j] = True
        elif kind == pl.String:
            written.append(j)
        elif kind.is_temporal() or kind in (pl.Categorical, pl.Enum):
            found[j] = kind in (pl.Date, pl.Datetime)
    if written:
        n = len(sheet.columns[0])
        rows = np.linspace(0, n - 1, min(n, _PROBES)).astype(np.intp)
        text = pl.concat([sheet.columns[j] for j in written], rechunk=True)
        cells = Cells.of(text.gather((n * np.c_[: len(written)] + rows).ravel()), [])
        kinds = cells.kinds().reshape(len(written), -1)
        # NA is neither here nor there: it may be a ticker, or Namibia.
        spelt_empty = (cells.empty & cells.matching(".")).reshape(kinds.shape)
        half = (~spelt_empty).sum(axis=1) / 2
        for k in np.flatnonzero((kinds > Kind.NUMBER).sum(axis=1) > half):
            found[written[k]] = bool((kinds[k] == Kind.DATE).sum() > half[k])
    return dict(sorted(found.items()))


def time_keys(
    sheet: Sheet, candidates: list[int], texts: dict[int, bool]
) -> Iterator[Key]:
    """Yield each column of dates with its times of day, then dates in parts."""
    for j in filter(texts.__getitem__, texts):
        day = Key.at(sheet, j)
        has_clock = j + 1 in candidates and _is_clock(sheet, j + 1)
        needs_clock = has_clock and not _is_unique(day.labels)
        yield Key.at(sheet, j, j + 1) if needs_clock else day
    places = {sheet.names[j].lower(): j for j in candidates if j not in texts}
    parts = {unit: places[unit] for unit in _CALENDAR if unit in places}
    if len(parts) > 1 and all(is_whole(sheet.columns[j]) for j in parts.values()):
        labels = pl.Series([""])  # such as 1959Q1 or 2024-05-31
        for unit, j in parts.items():
            digits = as_text(sheet.columns[j]).str.replace(r"\.0*$", "")
            labels += _CALENDAR[unit] + digits.str.zfill(1 if unit == "quarter" else 2)
        labels += ":00" * ("hour" in parts)
        yield Key(list(parts.values()), labels.str.strip_chars_start("-Q"))


def without_undated(sheet: Sheet, key: Key) -> tuple[Sheet, Key]:
    """Skip the few lines among dated ones that have words or nothing for a date."""
    labels = key.labels
    # Most dates begin and end with a digit, which is quick to see.
    odd = (labels < "0") | (labels >= ":") | labels.str.contains("[^0-9]$")
    undated, text = odd.to_numpy(writable=True), labels.filter(odd).str
    # Among dates with words, such as Feb 2020, Mrz 2020 is one in another language.
    is_date = text.contains(DATE)
    is_worded = (is_date & text.contains(_WORD)).any()
    words = "^[^0-9]*$" + ("" if is_worded else f"|{_WORD}")
    undated[undated] = text.contains(words) & ~is_date
    if not 0 < undated.mean() <= _MOST_UNDATED:
        return sheet, key
    probes = without_zones(labels.filter(~undated).head(_PROBES))[0]
    if not (
        _DATE_NAME.fullmatch(labels.name) or read_dates(probes) or _are_years(probes)
    ):
        return sheet, key
    cells = zip(*sheet.with_rows(undated).columns, strict=True)
    has_content = [any(cell not in (None, "") for cell in row) for row in cells]
    filled = np.flatnonzero(undated)[has_content]
    if len(filled):
        first = quoted([labels[int(filled[0])]])
        message = f"Skipped {sheet.places(filled)}, with no date, starting {first}."
        sheet = sheet.noting(Note("skipped", message))
    return sheet.with_rows(~undated), Key(key.columns, labels.filter(~undated))


def counting_columns(values: FloatArray) -> list[int]:
    """Return the columns that go up by one from each row with values to the next."""
    start = values[: 2 * _LEAST_COUNTED]
    likely = (np.diff(start, axis=0) == 1).sum(axis=0) >= _LEAST_COUNTED - 1
    filled = {j: values[~np.isnan(values[:, j]), j] for j in np.flatnonzero(likely)}
    return [int(j) for j, column in filled.items() if (np.diff(column) == 1).all()]


def is_serial(sheet: Sheet, j: int) -> bool:
    """Tell whether numbers are IDs or, in the first column, an index or dates."""
    name, column = sheet.names[j], sheet.columns[j]
    if name in sheet.index or name in sheet.partitions:
        return True
    if ID_NAME.fullmatch(name):
        return is_whole(column)
    if j > 0:
        return False
    if not name and any(sheet.names):
        return is_whole(column) or _is_unique(column)
    if TIME_NAME.fullmatch(name) or (_INDEX.fullmatch(name) and is_whole(column)):
        return _is_unique(column)
    return is_whole(column) and are_compact_dates(as_text(column))


def is_whole(column: pl.Series) -> bool:
    return _all_match(column, r"^[0-9]+(\.0*)?$")


def are_compact_dates(text: pl.Series) -> bool:
    """Tell whether numbers such as 202401 are dates that follow closely in a run."""
    readings = read_dates(text) if len(text) > 2 else []
    if not readings:
        return False
    days = np.diff(readings[0]) / np.timedelta64(1, "D")
    return bool(((days > 0).all() or (days < 0).all()) and np.median(abs(days)) < 93)


def _are_years(text: pl.Series) -> bool:
    return _all_match(text, "^(18|19|20)[0-9]{2}$")


def _is_clock(sheet: Sheet, j: int) -> bool:
    is_named = _CLOCK_NAME.fullmatch(sheet.names[j])
    dotted = r"|^[0-9]{1,2}\.[0-5][0-9]$" if is_named else ""
    return _all_match(sheet.columns[j], _CLOCK + dotted)


def _all_match(column: pl.Series, pattern: str) -> bool:
    """Tell whether the first few cells follow a pattern, blanks apart."""
    probes = as_text(column.head(_PROBES))
    matches = probes.filter(probes != "").str.contains(pattern)
    return matches.any() and matches.all()


def _holds_words(column: pl.Series) -> bool:
    probes = as_text(column.head(_PROBES))
    return nearly_numbers(probes).sum() <= len(probes) / 2


def _is_unique(column: pl.Series) -> bool:
    labels = as_text(column)
    labels = labels.filter(labels != "")
    return 0 < len(labels) == labels.n_unique()
