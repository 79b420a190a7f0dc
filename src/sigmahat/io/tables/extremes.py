"""A column's least and greatest values: infinities, and codes for an empty cell."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from sigmahat._data.labels import Table
from sigmahat._support.notes import Note, counted
from sigmahat._support.types import FloatArray
from sigmahat.exceptions import InputError
from sigmahat.io.tables.sheet import quoted

# Of a value as %g writes it: -200, 888 or 1e+20; and -9, 97, -999.25 or a type's limit.
_ROUND = re.compile(r"-?(0\.0*)?([1-9])(\.?\2)*0*(e.*)?")
_NINES = re.compile(r"-9|-?(9[789]|9\.?9.*|3276[78]|65535|214748364[78]|3\.4.*e\+38)")
_LEAST_POSITIVE_CODE = 9  # below it lie ratings and counts
_MOST_CODES = 3  # as in 97, 98 and 99
# The gap to the nearest other value, in units of that one's distance from the median.
_FAR = 3.0  # ten standard deviations out, in a normal column
_FAR_IF_TELLTALE = 1.0
_FAR_IF_KNOWN = 0.25


@dataclass(frozen=True)
class _Suspect:
    """A round value at one end of a column, beyond a gap."""

    value: float
    column: int
    count: int
    is_far: bool


def check_finite(table: Table, low: FloatArray, high: FloatArray) -> None:
    if np.isinf([low, high]).any():
        rows, columns = np.nonzero(np.isinf(table.values))
        message = "Found infinity in {cells}. Correct it, or pass `na_values='inf'`."
        with table.labels.naming_errors():
            raise InputError(message, rows=rows, columns=columns)


def empty_codes(table: Table, low: FloatArray, high: FloatArray) -> list[Note]:
    """Empty, in place, each repeated round value far outside the rest of its column."""
    suspects = [
        suspect
        for sign, ends in [(-1, low), (1, high)]
        for j in np.flatnonzero((ends < 0) | (ends >= _LEAST_POSITIVE_CODE)).tolist()
        if _spelt(_ROUND, ends[j]) or _spelt(_NINES, ends[j])
        for suspect in _beyond_a_gap(table.values[:, j], j, sign)
    ]
    far = [suspect for suspect in suspects if suspect.is_far]
    # A -1 in each of two columns may be two total losses, but a -999 is a code.
    nines = Counter(each.value for each in far if _spelt(_NINES, each.value))
    codes = {each.value for each in far if each.count > 1 or nines[each.value] > 1}
    notes = []
    for code in sorted(codes | nines.keys()):
        found = [each for each in suspects if each.value == code]
        names = table.labels.column_names([each.column for each in found])
        if code not in codes:
            message = (
                f"The value {code:.10g} in {quoted(names)} may mark an empty cell, and "
                f"was read as a number. If it does, pass `na_values={code:.10g}`."
            )
            notes.append(Note("warning", message))
            continue
        for each in found:
            column = table.values[:, each.column]
            column[column == code] = np.nan
        message = (
            f"Read {code:.10g} in {quoted(names)} as a code for empty, in "
            f"{counted(sum(each.count for each in found), 'cell')}: it lies far from "
            "the other values. To keep it, pass `keep_codes=True`."
        )
        notes.append(Note("code", message, code=code, names=names))
    return notes


def _spelt(pattern: re.Pattern[str], value: float) -> bool:
    # Six digits survive single precision, in which -999.9 is not quite that.
    is_single = value % 1 and float(np.float32(min(abs(value), 1e38))) == abs(value)
    return bool(pattern.fullmatch(f"{value:.{6 if is_single else 12}g}"))


def _beyond_a_gap(column: FloatArray, j: int, sign: int) -> list[_Suspect]:
    """Return the highest values of a column, or the lowest, if they stand apart."""
    levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    levels, counts = levels[::-sign], counts[::-sign]
    n_nines = np.cumprod([_spelt(_NINES, end) for end in levels[:_MOST_CODES]]).sum()
    for k in range(min(max(n_nines, 1), len(levels) - 2), 0, -1):
        rest, shares = levels[k:], np.cumsum(counts[k:]) / counts[k:].sum()
        gap, reach = abs(levels[k - 1] - rest[0]), abs(rest[0] - rest[shares >= 0.5][0])
        if gap <= max(_FAR_IF_KNOWN * reach, 2 * np.abs(np.diff(rest)).min()):
            continue
        if n_nines or (rest * levels[0] <= 0).all():
            is_far = gap > _FAR_IF_TELLTALE * reach
        else:  # among doses of 1, 10 and 100, it says nothing that 1,000 is round
            is_dose = all(_spelt(_ROUND, end) for end in rest[:_MOST_CODES] if end)
            is_far = gap > _FAR * max(reach, np.ptp(rest) / 2) and not is_dose
        return [_Suspect(float(levels[i]), j, int(counts[i]), is_far) for i in range(k)]
    return []
